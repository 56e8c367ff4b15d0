// Writes the tables of docs/pairs.md from the results of the matrix.
import { agents as allAgents } from "./agents/index.ts";
import { clients as allClients } from "./clients/index.ts";
import type { Peer } from "./peer.ts";
import { scenarios } from "./scenarios/index.ts";
import type { Result, Scenario } from "./scenarios/scenario.ts";

export const page = new URL("../docs/pairs.md", import.meta.url);

/** The protocols in the matrix, by kind. */
export const protocols: Record<string, string> = { aisdk: "AI SDK", agui: "AG-UI", a2a: "A2A", acp: "ACP", mcp: "MCP" };
const agents = allAgents.filter(({ kind }) => kind in protocols);
const clients = allClients.filter(({ kind }) => kind in protocols);

const words: Record<Result["carried"], string> = {
  natively: "native",
  "by extension": "extension",
  "not expressible": "no",
};

/** The results of the tests that passed, and of those that a pair cannot play. */
export class Results {
  readonly #results = new Map<string, Result>();

  set(scenario: Scenario, client: Peer, agent: Peer, result: Result): void {
    this.#results.set([scenario.name, client.name, agent.name].join(), result);
  }

  get(scenario: Scenario, client: Peer, agent: Peer): Result {
    const result = this.#results.get([scenario.name, client.name, agent.name].join());
    if (!result) throw new Error(`no result for "${scenario.name}" from ${client.name} to ${agent.name}`);
    return result;
  }
}

/** Replaces the generated part of the page. */
export function render(text: string, results: Results): string {
  const notes: string[] = [];
  const cell = (result: Result) => {
    for (const note of result.notes) if (!notes.includes(note)) notes.push(note);
    const numbers = new Set(result.notes.map((note) => notes.indexOf(note) + 1));
    return words[result.carried] + (numbers.size > 0 ? ` (${[...numbers].join(", ")})` : "");
  };

  const sections = leaders(clients).map((client) =>
    table(
      `From ${protocols[client.kind]} clients`,
      ["Scenario", ...leaders(agents).map(({ kind }) => `${protocols[kind]} agent`)],
      scenarios.map((scenario) => [
        scenario.title,
        ...leaders(agents).map((agent) => cell(results.get(scenario, client, agent))),
      ]),
    ),
  );
  const variants = [
    ...differences("client", clients, agents, (scenario, client, agent) => results.get(scenario, client, agent), cell),
    ...differences("agent", agents, clients, (scenario, agent, client) => results.get(scenario, client, agent), cell),
  ];
  sections.push(table("Where other clients and agents differ", ["Peer", "Scenarios", "Result"], variants));
  sections.push(`## Notes\n\n${notes.map((note, i) => `${i + 1}. ${note}`).join("\n")}`);

  const all = scenarios.flatMap((s) => clients.flatMap((c) => agents.map((a) => results.get(s, c, a))));
  const names = (peers: Peer[]) => peers.map(({ name }) => `\`${name}\``).join(", ");
  const summary = [
    `- Clients: ${names(clients)}.`,
    `- Agents: ${names(agents)}.`,
    `- ${all.filter(({ carried }) => carried !== "not expressible").length} conversations, in ${scenarios.length} scenarios.`,
  ].join("\n");
  const marker = "<!-- The rest is written by `npm run pairs` in interop/. -->";
  return `${[text.slice(0, text.indexOf(marker)) + marker, summary, ...sections].join("\n\n")}\n`;
}

/** The first peer of each protocol, which stands for it in the tables. */
function leaders<P extends Peer>(peers: P[]): P[] {
  return peers.filter((peer) => peer === peers.find(({ kind }) => kind === peer.kind));
}

/** Rows for the scenarios in which a peer, at its best, fares otherwise than its protocol's leader. */
function differences(
  role: string,
  peers: Peer[],
  others: Peer[],
  get: (scenario: Scenario, peer: Peer, other: Peer) => Result,
  cell: (result: Result) => string,
): string[][] {
  const rank = ({ carried, notes }: Result) => Object.keys(words).indexOf(carried) * 100 + notes.length;
  const best = (scenario: Scenario, peer: Peer) =>
    others.map((other) => get(scenario, peer, other)).reduce((a, b) => (rank(b) < rank(a) ? b : a));
  return peers.flatMap((peer) => {
    const leader = peers.find(({ kind }) => kind === peer.kind) ?? peer;
    const differing = scenarios.filter((scenario) => best(scenario, peer).carried !== best(scenario, leader).carried);
    return [...Map.groupBy(differing, (scenario) => cell(best(scenario, peer)))].map(([result, group]) => [
      `\`${peer.name}\` ${role}`,
      group.map(({ title }) => title).join("; "),
      result,
    ]);
  });
}

function table(heading: string, header: string[], rows: string[][]): string {
  const line = (cells: string[]) => `| ${cells.join(" | ")} |`;
  return [`## ${heading}`, "", line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}
