// LangGraph's own server, with its AG-UI adapter in front. /GRAPH has the adapter's defaults,
// and /GRAPH/standard also reports interrupts in the form of AG-UI 1.0.
import type { AddressInfo } from "node:net";
import type { RunAgentInput } from "@ag-ui/client";
import { LangGraphAgent } from "@ag-ui/langgraph";
import { serve } from "@hono/node-server";
import { startServer } from "@langchain/langgraph-api/server";
import { serveRun } from "./agui.ts";
import { ready } from "./support.ts";

const graphs = Object.fromEntries(
  ["middleware", "perCall", "plain"].map((name) => [name, `${import.meta.dirname}/graphs.ts:${name}`]),
);
const { host } = await startServer({ port: 0, host: "127.0.0.1", nWorkers: 10, cwd: process.cwd(), graphs });

async function run(request: Request): Promise<Response> {
  const [, graphId = "", form] = new URL(request.url).pathname.split("/");
  const standard = form === "standard" && { emitInterruptOutcome: true };
  const agent = new LangGraphAgent({ deploymentUrl: `http://${host}`, graphId, ...standard });
  return serveRun(agent, (await request.json()) as RunAgentInput);
}

serve({ fetch: run, port: 0, hostname: "127.0.0.1" }, ({ port }: AddressInfo) => ready(`http://127.0.0.1:${port}`));
