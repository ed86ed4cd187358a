// In each of its forms, the JS SDK's A2A client sends a message whose reply is
// lost, and then sends it again in every form.
// Usage: node a2a_send.mjs URL. It prints a line of outcomes for each message.

import { randomUUID } from "node:crypto";
import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";

/** @typedef {{ via: import("@a2a-js/sdk").AgentInterface, streamed: boolean }} Form */

const card = await new DefaultAgentCardResolver().resolve(process.argv[2]);
const forms = card.supportedInterfaces.flatMap((via) => [false, true].map((streamed) => ({ via, streamed })));

/** @type {typeof fetch} */
const loseReply = async (input, init) => {
  await (await fetch(input, init)).body?.cancel();
  throw new Error("the reply was lost");
};

/**
 * @param {Form} form
 * @param {SendMessageRequest} request
 * @param {typeof fetch} fetchImpl
 * @returns {Promise<string>} the task's id, state and receipt
 */
async function send({ via, streamed }, request, fetchImpl) {
  const options = { fetchImpl, legacyCompat: { enabled: true } };
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  const client = await new ClientFactory({ transports }).createFromAgentCard({ ...card, supportedInterfaces: [via] });
  /** @type {Partial<import("@a2a-js/sdk").Task>} */
  let task = streamed ? {} : await client.sendMessage(request);
  for await (const { payload } of streamed ? client.sendMessageStream(request) : []) {
    if (payload?.$case === "task") task = payload.value;
    if (payload?.$case === "statusUpdate") task.status = payload.value.status;
    if (payload?.$case === "artifactUpdate" && payload.value.artifact) task.artifacts = [payload.value.artifact];
  }
  const receipt = JSON.stringify(task.artifacts?.[0]?.parts[0].content?.value);
  return `${task.id} ${TaskState[task.status?.state ?? 0]} ${receipt}`;
}

for (const [cents, first] of forms.entries()) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text: JSON.stringify({ cents }) }] };
  const request = SendMessageRequest.fromJSON({ message });
  await send(first, request, loseReply).catch(() => {});
  const outcomes = await Promise.all(forms.map((form) => send(form, request, fetch).catch(String)));
  console.log(JSON.stringify(outcomes));
}
