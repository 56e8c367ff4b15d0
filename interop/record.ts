// Records fixtures/ from the SDKs, each client talking to its own agent with no bridge between.
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { replyText } from "./clients/wire.ts";
import { directPairs } from "./direct.ts";
import { Play } from "./scenarios/scenario.ts";

/** The scenarios whose replies are kept, and those whose requests are. */
const both = ["text", "client-tool", "approval", "denial", "approvals-together", "question"];
const replies = [
  ...both,
  "reasoning",
  "tool",
  "parallel-tools",
  "progress",
  "tool-error",
  "file",
  "source",
  "data",
  "state",
  "activity",
  "subagent",
  "usage",
  "failure",
];
const requests = [...both, "attachments", "turn-after-tool", "edit", "regenerate", "as-sent"];

const suffixes: Record<string, string> = { "text/event-stream": "sse", "application/x-ndjson": "ndjson" };

/** These producers are much like another, and add only what sets them apart. */
const variants: [RegExp, string[]][] = [
  [/on-interrupt$/, ["question"]],
  [/-rest$/, ["tool", "failure"]],
  [/^copilotkit/, ["client-tool", "approval"]],
  [/^ai-5/, ["text", "tool", "client-tool", "file", "usage", "failure", "as-sent"]],
  [/^ai-6/, ["text", "tool", "approval", "denial", "usage", "as-sent"]],
];

/** Returns a function that numbers ids in the order that they appear, and stops the clock. */
function scrubber(): (text: string) => string {
  const ids = new Map<string, string>();
  return (text) =>
    text
      .replaceAll(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, (id) => {
        if (!ids.has(id)) ids.set(id, `00000000-0000-4000-8000-${String(ids.size + 1).padStart(12, "0")}`);
        return String(ids.get(id));
      })
      .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "2026-01-01T00:00:00.000Z")
      .replaceAll(/^id: \d{13}$/gm, "id: 1767225600000");
}

for (const { agent, client, scenarios } of directPairs) {
  const producer = agent.name.startsWith(client.name) ? agent.name : client.name;
  const only = variants.find(([pattern]) => pattern.test(producer))?.[1];
  if (client.inWords || process.env.KINDS?.split(",").includes(agent.kind) === false) continue;
  const folder = new URL(`../fixtures/${agent.kind}/${producer}/`, import.meta.url);
  await mkdir(folder, { recursive: true });
  for (const name of await readdir(folder)) {
    if (/^[a-z0-9-]+\.(sse|txt|ndjson|request\.json)$/.test(name)) await rm(new URL(name, folder));
  }

  const { target, close } = await agent.start();
  for (const scenario of scenarios.filter(({ name }) => (only ?? [...replies, ...requests]).includes(name))) {
    const { exchanges } = await Play.run(scenario, client, agent, target, 1);
    const scrub = scrubber();
    for (const [i, exchange] of exchanges.entries()) {
      const write = (suffix: string, text: string) =>
        writeFile(new URL(`${scenario.name}${i > 0 ? `-${i + 1}` : ""}.${suffix}`, folder), scrub(text));
      // The last request holds all that the earlier ones would show.
      if (requests.includes(scenario.name) && i === exchanges.length - 1) {
        await write("request.json", `${JSON.stringify(JSON.parse(exchange.body), null, 2)}\n`);
      }
      const kept = replies.includes(scenario.name) && (i === 0 || both.includes(scenario.name));
      if (kept && producer === agent.name && replyText(exchange) !== "") {
        const [type = ""] = String(exchange.response?.headers.get("content-type")).split(";");
        await write(suffixes[type] ?? "txt", replyText(exchange));
      }
    }
  }
  close();
}
