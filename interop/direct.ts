import { a2a1RESTAgent, a2aPolledAgent } from "./agents/a2a.ts";
import type { Agent } from "./agents/agent.ts";
import { agui1Agent, langGraphAgent } from "./agents/agui.ts";
import { agents } from "./agents/index.ts";
import { a2aRESTClient, a2aTextClient } from "./clients/a2a.ts";
import { agui0Client } from "./clients/agui.ts";
import type { Client } from "./clients/client.ts";
import { copilotKitClient } from "./clients/copilotkit.ts";
import { clients } from "./clients/index.ts";
import { scenarios } from "./scenarios/index.ts";
import { resultFor, type Scenario } from "./scenarios/scenario.ts";

function pair(client: Client, agent: Agent): { client: Client; agent: Agent; scenarios: Scenario[] } {
  const playable = ({ bridged, needs }: Scenario) => !bridged && !(client.inWords && needs?.includes("approvals"));
  return {
    client,
    agent,
    scenarios: scenarios.filter((s) => playable(s) && resultFor(s, client, agent).carried !== "not expressible"),
  };
}

/** Each agent with a client of its own protocol, and the scenarios that the two can play with no bridge. */
export const directPairs = [
  ...agents.flatMap((agent) =>
    clients.filter((client) => client.name === agent.name).map((client) => pair(client, agent)),
  ),
  pair(agui0Client, langGraphAgent),
  pair(copilotKitClient, agui1Agent),
  pair(a2aRESTClient, a2a1RESTAgent),
  pair(a2aTextClient, a2aPolledAgent),
];
