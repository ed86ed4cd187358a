// The JS SDK's A2A server, with both versions and bindings at one address.
// For each message it posts the message's text to the URL given.
// Usage: node a2a_agent.mjs URL. It prints its own URL.

import { once } from "node:events";
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

/** @type {import("@a2a-js/sdk/server").AgentExecutor} */
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const task = Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } });
    bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
    const response = await fetch(process.argv[2], {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: userMessage.parts[0].content?.value,
    });
    const artifact = { artifactId: "receipt", parts: [{ data: await response.json() }] };
    bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
    const status = { state: "TASK_STATE_COMPLETED" };
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })));
    bus.finished();
  },
  async cancelTask() {},
};

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

const card = AgentCard.fromJSON({
  name: "payer",
  capabilities: { streaming: true },
  supportedInterfaces: ["1.0", "0.3"].flatMap((protocolVersion) =>
    ["JSONRPC", "HTTP+JSON"].map((protocolBinding) => ({ url: `${url}/a2a`, protocolBinding, protocolVersion })),
  ),
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat: { enabled: true } };
const [rpc, rest] = [jsonRpcHandler(options), restHandler(options)];
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/a2a", (request, response, next) => (request.path === "/" ? rpc : rest)(request, response, next));
console.log(url);
