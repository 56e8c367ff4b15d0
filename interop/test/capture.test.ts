// Each official client and agent takes part once, and both sides of its runs are captured.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, describe, test } from "node:test";
import { agents } from "../agents/index.ts";
import { binary, startBridge } from "../bridge.ts";
import { clients } from "../clients/index.ts";
import { propertyMarker } from "../scenarios/app.ts";
import { scenarios } from "../scenarios/index.ts";
import { Play, resultFor } from "../scenarios/scenario.ts";

const running = await Promise.all(agents.map(async (agent) => ({ agent, ...(await agent.start()) })));
after(() => running.forEach(({ close }) => close()));

const plays = running.flatMap(({ agent, target }, index) =>
  scenarios
    .filter(({ name }) => ["text", "approval", "properties"].includes(name))
    .map((scenario) => ({ agent, target, scenario, client: clients[(index + 5) % clients.length]! }))
    .filter(({ scenario, client }) => resultFor(scenario, client, agent).carried !== "not expressible"),
);
const entries = plays.map(({ agent, target, scenario }, index) => [
  `agent-${index}`,
  { target: `${agent.kind}:${target}`, ...agent.config, ...scenario.config },
]);
const bridge = await startBridge({ capture: true, agents: Object.fromEntries(entries) });
after(() => bridge.stop());

const get = async <T>(path: string) => (await (await fetch(`${bridge.url}/admin/agents/${path}`)).json()) as T;
const lastWords: Record<string, string> = { text: "wörld", approval: "Removed a.txt", properties: "You said" };

describe("capture", { concurrency: 4 }, () => {
  for (const [index, { agent, client, scenario }] of plays.entries()) {
    test(`${client.name} to ${agent.name}: ${scenario.name}`, { timeout: 60_000 }, async () => {
      await Play.run(scenario, client, agent, `${bridge.url}/agents/agent-${index}${client.route}`);
      const { threads } = await get<{ threads: { id: string }[] }>(`agent-${index}/threads`);
      const path = `agent-${index}/threads/${encodeURIComponent(threads[0]!.id)}/runs`;
      const { runs } = await get<{ runs: { id: string; frames: { kind: string; data: string }[] }[] }>(path);
      for (const side of ["agent", "client"]) {
        const texts = runs.map(({ frames }) =>
          frames.flatMap(({ kind, data }) => (kind === side ? data : [])).join("\n"),
        );
        assert.ok(texts.at(-1)?.includes(lastWords[scenario.name]!), `the ${side}'s side is ${texts.join("\n")}`);
        assert.ok(texts.every((text) => text && !text.includes(propertyMarker)));
        assert.equal(runs.length > 1, scenario.name === "approval");
      }
      if (scenario.name !== "text") return;
      const { kind, stream } = await get<{ kind: string; stream: string }>(`${path}/${runs[0]!.id}`);
      const translated = execFileSync(binary, ["translate", "--from", kind, "--to", "agui"], { input: stream });
      assert.match(translated.toString(), /wörld[^]*RUN_FINISHED/, "a saved run is one that translate reads");
    });
  }
});
