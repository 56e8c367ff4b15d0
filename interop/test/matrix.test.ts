// Every client drives every agent through the real binary, in every scenario that the two can express.
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { after, describe, test } from "node:test";
import { agents as allAgents } from "../agents/index.ts";
import { startBridge } from "../bridge.ts";
import { clients as allClients } from "../clients/index.ts";
import { page, protocols, render, Results } from "../pairs.ts";
import type { Peer } from "../peer.ts";
import { startReplicas } from "../replicas.ts";
import { agentKey, propertyMarker } from "../scenarios/app.ts";
import { scenarios } from "../scenarios/index.ts";
import { agentName, Play, resultFor } from "../scenarios/scenario.ts";

const kinds = process.env.KINDS?.split(",");
const isNewest = (peer: Peer, all: Peer[]) => all.find(({ kind }) => kind === peer.kind) === peer;
const wanted = (peer: Peer, _: number, all: Peer[]) =>
  (kinds?.includes(peer.kind) ?? peer.kind in protocols) && (!process.env.NEWEST || isNewest(peer, all));
const agents = allAgents.filter(wanted);
const clients = allClients.filter(wanted);
const whole = agents.length === allAgents.length && !process.env.FEW_PAIRS;

/** With FEW_PAIRS, an older SDK meets only itself, and the newest SDK of one other protocol. */
function meet(client: Peer, agent: Peer): boolean {
  if (!process.env.FEW_PAIRS || client.name === agent.name) return true;
  const isPartner = (newest: Peer, older: Peer) => newest.kind === (older.kind === "agui" ? "aisdk" : "agui");
  if (isNewest(client, clients)) return isNewest(agent, agents) || isPartner(client, agent);
  return isNewest(agent, agents) && isPartner(agent, client);
}

const running = await Promise.all(agents.map(async (agent) => ({ agent, ...(await agent.start()) })));
after(() => running.forEach(({ close }) => close()));

const entries = running.flatMap(({ agent, target }) =>
  scenarios.map((scenario) => [
    agentName(agent, scenario),
    { target: `${agent.kind}:${target}`, ...agent.config, ...scenario.config },
  ]),
);
const config = { agents: Object.fromEntries(entries) };
const bridge = await (process.env.REPLICAS ? startReplicas(config, process.env.REPLICAS) : startBridge(config));
after(() => bridge.stop());

const results = new Results();

for (const client of clients) {
  describe(`from ${client.name}`, { concurrency: true }, () => {
    for (const agent of agents.filter((other) => meet(client, other))) {
      describe(`${client.name} to ${agent.name}`, { concurrency: 4 }, () => {
        for (const scenario of scenarios) {
          const result = resultFor(scenario, client, agent);
          if (result.carried === "not expressible") {
            results.set(scenario, client, agent, result);
            continue;
          }
          test(scenario.name, { timeout: 60_000 }, async () => {
            await Play.run(
              scenario,
              client,
              agent,
              `${bridge.url}/agents/${agentName(agent, scenario)}${client.route}`,
            );
            results.set(scenario, client, agent, result);
          });
        }
      });
    }
  });
}

test("the store has the conversations, but not the app's properties", async () => {
  const stored = await bridge.stored();
  assert.ok(stored.includes("You said hello."));
  assert.ok(!stored.includes(propertyMarker));
  assert.ok(!stored.includes(agentKey));
});

test("the log has no messages or credentials", () => {
  for (const text of ["You said hello.", "hello #", propertyMarker, agentKey])
    assert.ok(!bridge.output().includes(text), text);
});

test("docs/pairs.md shows these results", { skip: !whole && "some pairs were left out" }, async () => {
  const committed = await readFile(page, "utf8");
  const current = render(committed, results);
  if (process.env.UPDATE_PAIRS) await writeFile(page, current);
  else assert.equal(committed, current, "docs/pairs.md is stale: run `npm run pairs`");
});
