// A stdio MCP server on the TypeScript SDK. Its one tool posts to the URL given.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "payments", version: "1" });
server.registerTool(
  "create_payment",
  { inputSchema: { amount: z.number(), note: z.string().optional() }, outputSchema: { id: z.number() } },
  async ({ amount }) => {
    const reply = await fetch(process.argv[2], { method: "POST", body: JSON.stringify({ amount }) });
    const text = await reply.text();
    return { content: [{ type: "text", text }], structuredContent: JSON.parse(text) };
  },
);
await server.connect(new StdioServerTransport());
