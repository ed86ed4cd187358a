// Calls create_payment with a TypeScript MCP client, and prints the result.
//
//   node mcp_call.mjs v1|v2|v2-stateless|v1-sse|v1-task|v1-stdio ARGUMENTS URL|COMMAND...
//
// It lists first, so that the client checks the result against the tool's schema.
// Then it prints "ready", and calls when its standard input ends.
import { text } from "node:stream/consumers";

const [kind, json, target, ...args] = process.argv.slice(2);
const info = { name: kind, version: "1" };
const request = { name: "create_payment", arguments: JSON.parse(json) };

async function connectV1() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const client = new Client(info);
  if (kind === "v1-sse") {
    const { SSEClientTransport } = await import("@modelcontextprotocol/sdk/client/sse.js");
    await client.connect(new SSEClientTransport(new URL(target)));
  } else if (kind === "v1-stdio") {
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    await client.connect(new StdioClientTransport({ command: target, args }));
  } else {
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    await client.connect(new StreamableHTTPClientTransport(new URL(target)));
  }
  const callAsTask = async () => {
    for await (const message of client.experimental.tasks.callToolStream(request, undefined, {
      task: { ttl: 60000 },
    })) {
      if (message.type === "result") return message.result;
      if (message.type === "error") throw message.error;
    }
    throw new Error("the task ended with no result");
  };
  return { client, call: kind === "v1-task" ? callAsTask : () => client.callTool(request) };
}

async function connectV2() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const client = new Client(info, kind === "v2-stateless" ? { versionNegotiation: { mode: "auto" } } : {});
  await client.connect(new StreamableHTTPClientTransport(new URL(target)));
  return { client, call: () => client.callTool(request) };
}

const { client, call } = await (kind.startsWith("v1") ? connectV1() : connectV2());
await client.listTools();
console.log("ready");
await text(process.stdin);
const result = await call();
await client.listTools(); // the client has survived its answer
console.log(JSON.stringify(result));
await client.close();
