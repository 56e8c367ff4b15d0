// Every client protocol drives each framework's agent through the real binary.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, describe, test } from "node:test";
import { startBridge } from "../bridge.ts";
import { clients as allClients } from "../clients/index.ts";
import { Wire } from "../clients/wire.ts";
import { setups as allSetups, startServer, versionOf } from "./frameworks.ts";
import { startModel } from "./model.ts";
import { openAIClient } from "./openai.ts";
import { particulars } from "./particulars.ts";
import { scenarios, Talk } from "./scenarios.ts";

const wanted = process.env.FRAMEWORKS?.split(",");
const setups = allSetups.filter(({ server }) => wanted?.includes(server) ?? true);
/** Leaves the conversations to useChat and AG-UI clients, and of the variations keeps only a plain interrupt(). */
const quick = Boolean(process.env.QUICK);
const newest = allClients.filter(({ kind }, i) => allClients.findIndex((client) => client.kind === kind) === i);
const clients = [...newest, openAIClient];

const model = await startModel();
after(() => model.close());
const servers = [...new Set(setups.map(({ server }) => server))];
const urls = Object.fromEntries(await Promise.all(servers.map(async (s) => [s, await startServer(s, model.url)])));

const agents = setups.map(
  ({ name, kind, server, path, config }) => [name, { target: `${kind}:${urls[server]}${path}`, ...config }] as const,
);
const denying = agents.map(([name, agent]) => [
  `${name}-denied`,
  { ...agent, policy: [{ tool: "refund", action: "deny" }] },
]);
const bridge = await startBridge({ agents: Object.fromEntries([...agents, ...denying]) });
after(() => bridge.stop());

const passed = new Map<string, number>();

describe("conversations", { concurrency: 3 }, () => {
  for (const setup of setups) {
    if (quick && setup.variation && setup.name !== "langgraph-plain") continue;
    describe(setup.name, { concurrency: 4 }, () => {
      for (const client of clients) {
        if ((quick || setup.variation) && client.kind !== "aisdk" && client.kind !== "agui") continue;
        for (const scenario of scenarios) {
          if (scenario.unless?.(client, setup)) continue;
          test(`${client.kind} to ${setup.name}: ${scenario.name}`, { timeout: 60_000 }, async (t) => {
            const chat = await client.open(`${bridge.url}/agents/${setup.name}${client.route}`, new Wire(), {});
            t.after(() => chat.close());
            await scenario.run(new Talk(chat, client, setup, model));
            passed.set(setup.name, (passed.get(setup.name) ?? 0) + 1);
          });
        }
      }
    });
  }
});

describe("particulars", { concurrency: 4 }, () => particulars({ setups, urls, model, bridge, quick }));

test("the README's table shows these results", { skip: quick && "some conversations were left out" }, async () => {
  const readme = await readFile(new URL("../../README.md", import.meta.url), "utf8");
  const protocols = { agui: "AG-UI", a2a: "A2A", aisdk: "AI SDK" };
  for (const { name, framework, kind, recordedFrom, takesEdits, variation } of setups) {
    if (variation) continue;
    const cells = [
      protocols[kind],
      `\`${recordedFrom}\` ${versionOf(recordedFrom)}`,
      passed.get(name),
      takesEdits ? "runs" : "refused",
    ];
    const row = `| ${cells.join(" | ")} |`;
    const found = readme.split("\n").some((line) => line.startsWith(`| [${framework}]`) && line.endsWith(row));
    assert.ok(found, `README.md lacks ${framework} ${row}`);
  }
});
