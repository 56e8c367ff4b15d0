import assert from "node:assert/strict";
import type { Agent } from "../agents/agent.ts";
import { cuesIn, Journal, type Heard } from "../agents/journal.ts";
import type { App, Chat, Client, Seen } from "../clients/client.ts";
import { Wire } from "../clients/wire.ts";
import type { Feature } from "../peer.ts";

export interface Scenario {
  /** A slug: it names fixtures and agents on the bridge. */
  name: string;
  /** What it shows, as a row of docs/pairs.md. */
  title: string;
  /** What both sides must be able to express, and what only one must. */
  needs?: Feature[];
  clientNeeds?: Feature[];
  agentNeeds?: Feature[];
  /** Why it does not apply to a pair, for a reason that is no feature of either side. */
  unless?(client: Client, agent: Agent): string | undefined;
  /** It tests what the bridge adds, and would fail without one. */
  bridged?: boolean;
  /** Why the bridge's history is rightly not what the client holds in the end. */
  otherHistory?: string;
  app?: App;
  headers?: Record<string, string>;
  /** Settings for the agent in the bridge's configuration. */
  config?: Record<string, unknown>;
  run(play: Play): Promise<void>;
}

/** What the bridge calls an agent in a scenario. One with settings of its own gets its own entry. */
export function agentName(agent: Agent, scenario: Scenario): string {
  const name = agent.name.replaceAll(".", "-");
  return scenario.config ? `${name}-${scenario.name}` : name;
}

/** How a pair fares in a scenario that passes, or why it cannot take part. */
export interface Result {
  carried: "natively" | "by extension" | "not expressible";
  notes: string[];
}

export function resultFor(scenario: Scenario, client: Client, agent: Agent): Result {
  const { needs = [], clientNeeds = [], agentNeeds = [] } = scenario;
  const notes = (of: "lacks" | "extensions") => [
    ...[...needs, ...clientNeeds].flatMap((feature) => client[of][feature] ?? []),
    ...[...needs, ...agentNeeds].flatMap((feature) => agent[of][feature] ?? []),
  ];
  const reasons = [...notes("lacks"), scenario.unless?.(client, agent) ?? []].flat();
  if (reasons.length > 0) return { carried: "not expressible", notes: reasons };
  const forms = notes("extensions");
  return { carried: forms.length > 0 ? "by extension" : "natively", notes: forms };
}

/** One conversation, seen from both ends. */
export class Play {
  static #count = 0;

  /** Runs a scenario with a client that talks to `url`, and returns what crossed the wire. */
  static async run(
    scenario: Scenario,
    client: Client,
    agent: Agent,
    url: string,
    number = ++Play.#count,
  ): Promise<Wire> {
    const wire = new Wire(scenario.headers);
    const chat = await client.open(url, wire, scenario.app ?? {});
    const play = new Play(client, agent, chat, wire, number);
    try {
      await scenario.run(play);
      if (url.includes("/agents/") && !scenario.otherHistory) await chat.checkHistory?.();
    } finally {
      play.journal.release();
      chat.close();
    }
    return wire;
  }

  readonly client: Client;
  readonly agent: Agent;
  readonly chat: Chat;
  readonly wire: Wire;
  readonly journal: Journal;
  readonly #number: number;

  private constructor(client: Client, agent: Agent, chat: Chat, wire: Wire, number: number) {
    this.client = client;
    this.agent = agent;
    this.chat = chat;
    this.wire = wire;
    this.journal = Journal.open(number);
    this.#number = number;
  }

  /** The user message that calls for a scene. */
  cue(scene: string): string {
    return `${scene} #${this.#number}`;
  }

  /** Sends a cue, and returns what the client then shows. */
  async say(scene: string): Promise<Seen> {
    await this.chat.send(this.cue(scene));
    return this.seen();
  }

  /** What the client shows, which must not be an error. */
  seen(): Seen {
    const seen = this.chat.seen();
    assert.equal(seen.error, undefined);
    return seen;
  }

  /** What the agent had before it in its latest run. */
  get heard(): Heard {
    const heard = this.journal.runs.at(-1);
    assert.ok(heard, "the agent has not run");
    return heard;
  }

  /** The user's messages as the agent knows them. */
  get cuesHeard(): string[] {
    return cuesIn(this.heard.texts.join("\n")).map(({ cue }) => cue);
  }
}

/** Compares as JSON would, where an undefined member is an absent one. */
export function same(actual: unknown, expected: unknown): void {
  assert.deepEqual(JSON.parse(JSON.stringify(actual ?? null)), expected);
}

export function contains(text: string | undefined, part: string): void {
  assert.ok(text?.includes(part), `${JSON.stringify(text)} lacks ${JSON.stringify(part)}`);
}
