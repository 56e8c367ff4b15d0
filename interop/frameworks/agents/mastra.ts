// Mastra's own server, which speaks A2A, with the routes of its AI SDK and AG-UI adapters.
import type { AddressInfo } from "node:net";
import { MastraAgent } from "@ag-ui/mastra";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { serve } from "@hono/node-server";
import { chatRoute } from "@mastra/ai-sdk";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { registerApiRoute } from "@mastra/core/server";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { createHonoServer } from "@mastra/deployer/server";
import { Memory } from "@mastra/memory";
import { serveRun } from "./agui.ts";
import { instructions, lookup, modelURL, order, ready, refund } from "./support.ts";

const definition = {
  instructions,
  model: createOpenAICompatible({ name: "scripted", baseURL: modelURL })("scripted"),
  tools: {
    lookup: createTool({ id: "lookup", description: "Looks up an order.", inputSchema: order, execute: lookup }),
    refund: createTool({
      id: "refund",
      description: "Refunds an order.",
      inputSchema: order,
      requireApproval: true,
      execute: refund,
    }),
  },
};
const support = new Agent({ id: "support", name: "Support", ...definition, memory: new Memory() });
// useChat sends the whole history and names no thread of Mastra's, so this one has no memory.
const chat = new Agent({ id: "chat", name: "Support", ...definition });

const agui = registerApiRoute("/agui", {
  method: "POST",
  handler: async (c) => serveRun(new MastraAgent({ agent: support, resourceId: "customer" }), await c.req.json()),
});
const mastra = new Mastra({
  agents: { support, chat },
  storage: new InMemoryStore(),
  logger: false,
  server: {
    apiRoutes: [
      agui,
      chatRoute({ path: "/chat", agent: "chat", version: "v7" }),
      chatRoute({ path: "/chat-v5", agent: "chat" }),
    ],
  },
});

const app = await createHonoServer(mastra, { tools: {} });
serve({ fetch: app.fetch, port: 0, hostname: "127.0.0.1" }, ({ port }: AddressInfo) =>
  ready(`http://127.0.0.1:${port}`),
);
