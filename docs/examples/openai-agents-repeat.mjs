// An OpenAI Agents SDK agent whose model calls one tool twice, with its
// arguments in another order. The model is a script, so no API key is needed.
// Nothing here knows about Semel.
//
//   node openai-agents-repeat.mjs               # refunds made: 2
//   semel run -- node openai-agents-repeat.mjs  # refunds made: 1

import { once } from "node:events";
import { createServer } from "node:http";
import { Agent, run, setTracingDisabled, tool, Usage } from "@openai/agents";
import { z } from "zod";

setTracingDisabled(true);

// Stands in for a payments API, and counts its refunds.
let refunds = 0;
const shop = createServer((_request, response) => {
  response.writeHead(201, { "content-type": "application/json" }).end(JSON.stringify({ id: ++refunds }));
});
await once(shop.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (shop.address());

const refund = tool({
  name: "refund",
  description: "Refunds an order.",
  parameters: z.object({ order: z.number(), cents: z.number() }),
  async execute(input) {
    const response = await fetch(`http://127.0.0.1:${port}/refunds`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(input),
    });
    const result = await response.text();
    console.log("the tool got", result);
    return result;
  },
});

/** @type {import("@openai/agents").AgentOutputItem[]} */
const turns = [
  { type: "function_call", callId: "call_1", name: "refund", arguments: '{"order":7,"cents":500}' },
  { type: "function_call", callId: "call_2", name: "refund", arguments: '{"cents":500,"order":7}' },
  { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text: "Refunded." }] },
];

/** @type {import("@openai/agents").Model} */
const model = {
  getResponse: async () => ({ usage: new Usage(), output: turns.splice(0, 1) }),
  getStreamedResponse() {
    throw new Error("the script does not stream");
  },
};

const result = await run(new Agent({ name: "support", model, tools: [refund] }), "Refund order 7.");
console.log("the agent said:", result.finalOutput);
console.log("refunds made:", refunds);
shop.close();
shop.closeAllConnections();
