// The harness on its own: if a scenario fails here, the bridge is not at fault.
import { after, describe, test } from "node:test";
import { directPairs } from "../direct.ts";
import { Play } from "../scenarios/scenario.ts";

for (const { agent, client, scenarios } of directPairs) {
  describe(`${client.name} directly to ${agent.name}`, async () => {
    const { target, close } = await agent.start();
    after(close);
    for (const scenario of scenarios) {
      test(scenario.name, { timeout: 30_000 }, async () => void (await Play.run(scenario, client, agent, target)));
    }
  });
}
