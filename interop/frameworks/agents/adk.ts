// Google's ADK over A2A. /default is toA2a as it comes, which ignores approvals; /support takes them.
import { DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import * as adk from "@google/adk";
import express from "express";
import { listen } from "../../peer.ts";
import { ScriptedLlm } from "./adk-model.ts";
import { instructions, lookup, order, ready, refund } from "./support.ts";

const agent = new adk.LlmAgent({
  name: "support",
  instruction: instructions,
  model: new ScriptedLlm({ model: "scripted" }),
  tools: [
    new adk.FunctionTool({ name: "lookup", description: "Looks up an order.", parameters: order, execute: lookup }),
    new adk.FunctionTool({
      name: "refund",
      description: "Refunds an order.",
      parameters: order,
      requireConfirmation: true,
      execute: refund,
    }),
  ],
});

const app = express().use(express.json());
const { url } = await listen(app);

const port = Number(new URL(url).port);
await adk.toA2a(agent, { app, host: "127.0.0.1", port, basePath: "/default", allowUnauthenticated: true });

const card = await adk.getA2AAgentCard(agent, [{ url: `${url}/support/jsonrpc`, transport: "JSONRPC" }]);
const executor = new adk.A2AAgentExecutor({
  runner: { agent, appName: agent.name, sessionService: new adk.InMemorySessionService() },
  runConfig: { streamingMode: adk.StreamingMode.SSE, allowRemoteToolConfirmation: true },
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
app.use("/support/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/support/jsonrpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));

ready(url);
