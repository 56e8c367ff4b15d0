// The AI SDK's ToolLoopAgent, behind the route that its docs give.
import type { AddressInfo } from "node:net";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { serve } from "@hono/node-server";
import { createAgentUIStreamResponse, tool, ToolLoopAgent } from "ai";
import { instructions, lookup, modelURL, order, ready, refund } from "./support.ts";

const agent = new ToolLoopAgent({
  model: createOpenAICompatible({ name: "scripted", baseURL: modelURL })("scripted"),
  instructions,
  tools: {
    lookup: tool({ description: "Looks up an order.", inputSchema: order, execute: lookup }),
    refund: tool({ description: "Refunds an order.", inputSchema: order, needsApproval: true, execute: refund }),
  },
});

async function chat(request: Request): Promise<Response> {
  const { messages } = (await request.json()) as { messages: unknown[] };
  return createAgentUIStreamResponse({ agent, uiMessages: messages, abortSignal: request.signal });
}

serve({ fetch: chat, port: 0, hostname: "127.0.0.1" }, ({ port }: AddressInfo) => ready(`http://127.0.0.1:${port}`));
