// Posts to the URL in its argument with Node's own fetch.
const response = await fetch(process.argv[2], {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ amount: 7 }),
});
console.log(`${response.status} ${response.headers.get("semel-outcome")} ${await response.text()}`);
