// Creates a payment with stripe-node, at the host of the URL in its argument.
import Stripe from "stripe";

const { hostname, port } = new URL(process.argv[2]);
const stripe = new Stripe("sk_test_example", { host: hostname, port, telemetry: false });
const payment = await stripe.paymentIntents.create({ amount: 700, currency: "usd" });
const { statusCode, headers } = payment.lastResponse;
console.log(`${statusCode} ${headers["semel-outcome"]} ${JSON.stringify(payment)}`);
