// A2A's HTTP+JSON binding, on both sides of the bridge, with the official SDKs.
import { after, describe, test } from "node:test";
import { a2a0RESTAgent, a2a1RESTAgent } from "../agents/a2a.ts";
import { agui1Agent } from "../agents/agui.ts";
import { startBridge } from "../bridge.ts";
import { a2aRESTClient } from "../clients/a2a.ts";
import { agui1Client } from "../clients/agui.ts";
import { scenarios } from "../scenarios/index.ts";
import { agentName, Play, resultFor } from "../scenarios/scenario.ts";

for (const [client, agent] of [
  [a2aRESTClient, agui1Agent],
  [agui1Client, a2a1RESTAgent],
  [agui1Client, a2a0RESTAgent],
] as const) {
  describe(`${client.name} to ${agent.name}`, { concurrency: 4 }, async () => {
    const { target, close } = await agent.start();
    const entries = scenarios.map((s) => [agentName(agent, s), { target: `${agent.kind}:${target}`, ...s.config }]);
    const bridge = await startBridge({ agents: Object.fromEntries(entries) });
    after(() => bridge.stop().finally(close));
    for (const scenario of scenarios.filter((s) => resultFor(s, client, agent).carried !== "not expressible")) {
      test(scenario.name, { timeout: 60_000 }, async () => {
        await Play.run(scenario, client, agent, `${bridge.url}/agents/${agentName(agent, scenario)}${client.route}`);
      });
    }
  });
}
