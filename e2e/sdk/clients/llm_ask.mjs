// The OpenAI and Anthropic SDKs ask one thing twice, in each API and form.
// Usage: node llm_ask.mjs URL. It prints the two answers to each on a line.

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const openai = new OpenAI({ baseURL: `${process.argv[2]}/v1`, apiKey: "none" });
const anthropic = new Anthropic({ baseURL: process.argv[2], apiKey: "none" });

/** @type {{ model: string, messages: { role: "user", content: string }[] }} */
const chat = { model: "mock", messages: [{ role: "user", content: "hi" }] };
const response = { model: "mock", input: "hi" };
const message = { ...chat, max_tokens: 9 };

/** @param {Anthropic.Message} reply */
const textOf = (reply) => reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");

/** @type {(() => Promise<string | null>)[]} */
const questions = [
  async () => (await openai.chat.completions.create(chat)).choices[0].message.content,
  async () => openai.chat.completions.stream(chat).finalContent(),
  async () => (await openai.responses.create(response)).output_text,
  async () => (await openai.responses.stream(response).finalResponse()).output_text,
  async () => textOf(await anthropic.messages.create(message)),
  async () => textOf(await anthropic.messages.stream(message).finalMessage()),
];
for (const ask of questions) {
  console.log(JSON.stringify([await ask().catch(String), await ask().catch(String)]));
}
