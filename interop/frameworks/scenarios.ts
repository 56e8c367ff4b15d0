// The conversations, written once for every client and framework.
import assert from "node:assert/strict";
import type { Chat, Client, Seen } from "../clients/client.ts";
import { until } from "../peer.ts";
import { contains, same } from "../scenarios/scenario.ts";
import type { Setup } from "./frameworks.ts";
import type { Model } from "./model.ts";

/** One conversation, with two orders that no other mentions. */
export class Talk {
  static #orders = 0;
  readonly a = `A${++Talk.#orders}`;
  readonly b = `B${Talk.#orders}`;
  readonly chat: Chat;
  readonly client: Client;
  readonly setup: Setup;
  readonly #model: Model;

  constructor(chat: Chat, client: Client, setup: Setup, model: Model) {
    this.chat = chat;
    this.client = client;
    this.setup = setup;
    this.#model = model;
  }

  /** What the client shows, which must not be an error. */
  seen(): Seen {
    const seen = this.chat.seen();
    assert.equal(seen.error, undefined);
    return seen;
  }

  async say(text: string): Promise<Seen> {
    await this.chat.send(text);
    return this.seen();
  }

  /** Checks that exactly these tools have run in this conversation. */
  ran(...entries: string[]): void {
    const own = this.#model.ledger.filter((entry) => [this.a, this.b].includes(String(entry.split(" ")[1])));
    same(own.toSorted(), entries.toSorted());
  }

  /** Checks that the user can see what they are asked about. */
  asked(order: string): void {
    const { text, asks } = this.seen();
    const shown = this.client.inWords ? text : JSON.stringify(asks);
    if (this.setup.asksInWords || this.setup.namesNoCall) {
      // useChat has the prompt of an approval that names no call as that call's input.
      contains(shown, `Refund ${order}?`);
    } else if (this.client.inWords) {
      for (const word of ["refund", order]) contains(shown, word);
    } else {
      same([asks[0]?.call?.name, asks[0]?.call?.input], ["refund", { order }]);
    }
  }

  async answer(...approved: boolean[]): Promise<void> {
    const words = approved.map((yes) => (yes ? "yes" : "no"));
    if (this.client.inWords) await this.chat.send(String(words[0]));
    else await this.chat.answer(...(this.setup.asksInWords ? words : approved));
  }

  /** Checks that the turn is over, and that its last words were shown once. */
  settled(): void {
    const { text, asks } = this.seen();
    same(asks, []);
    assert.match(text, /^(One moment\.\s*)?(Refund \w+\?)*That is settled\.$/);
  }

  /** Checks that the thread takes another message, and has not forgotten the first. */
  async goesOn(): Promise<void> {
    same((await this.say("Who am I?")).text, "You are Ada.");
  }
}

export interface Scenario {
  name: string;
  unless?(client: Client, setup: Setup): boolean;
  run(talk: Talk): Promise<void>;
}

async function decide(talk: Talk, approved: boolean): Promise<void> {
  await talk.say(`I am Ada. Refund ${talk.a}.`);
  talk.asked(talk.a);
  talk.ran();
  await talk.answer(approved);
  talk.settled();
  await talk.goesOn();
}

export const scenarios: Scenario[] = [
  {
    name: "two turns",
    async run(talk) {
      const { text, reasoning } = await talk.say("I am Ada.");
      same(text, "Hello there.");
      assert.match(reasoning, /^(Thinking\.|Generating response\.\.\.\s*)?$/);
      await talk.goesOn();
    },
  },
  {
    name: "a turn after a tool",
    async run(talk) {
      const { calls } = await talk.say(`I am Ada. Look up ${talk.a}.`);
      talk.settled();
      if (!talk.setup.hidesCalls && !talk.client.inWords)
        same(calls, [{ name: "lookup", input: { order: talk.a }, output: { status: "shipped" } }]);
      await talk.goesOn();
      await talk.say(`Look up ${talk.b}.`);
      await talk.goesOn();
      talk.ran(`lookup ${talk.a}`, `lookup ${talk.b}`);
    },
  },
  {
    name: "approve",
    async run(talk) {
      await decide(talk, true);
      talk.ran(`refund ${talk.a}`);
    },
  },
  {
    name: "refuse",
    async run(talk) {
      await decide(talk, false);
      talk.ran();
    },
  },
  {
    name: "a message in place of an answer",
    async run(talk) {
      await talk.say(`I am Ada. Refund ${talk.a} and ${talk.b}.`);
      await talk.goesOn();
      await talk.goesOn();
      await talk.say(`Refund ${talk.b}.`);
      await talk.answer(true);
      talk.settled();
      talk.ran(`refund ${talk.b}`);
    },
  },
  {
    name: "two calls at once",
    async run(talk) {
      const { setup, client } = talk;
      await talk.say(`I am Ada. Refund ${talk.a} and ${talk.b}.`);
      // A word answers all that is open, and so does an AG-UI client's one value for on_interrupt.
      const together = client.inWords && !setup.oneAtATime;
      if (together) {
        await talk.answer(true);
      } else if (setup.oneAtATime || (setup.name === "langgraph-plain" && client.kind === "agui")) {
        await talk.answer(false);
        if (setup.oneAtATime) talk.asked(talk.b);
        await talk.answer(true);
      } else {
        await talk.answer(false, true);
      }
      talk.settled();
      await talk.goesOn();
      talk.ran(`refund ${talk.b}`, ...(together ? [`refund ${talk.a}`] : []));
    },
  },
  {
    name: "edit",
    unless: (client) => client.lacks.rewind !== undefined,
    async run(talk) {
      await talk.say("I am Bob.");
      await talk.chat.edit("I am Ada.");
      await talk.say(`Look up ${talk.a}.`);
      await talk.say("I am Eve.");
      await talk.chat.edit("Who am I?");
      same(talk.seen().text, "You are Ada.");
      await talk.say(`Refund ${talk.a}.`);
      await talk.chat.edit("Who am I?");
      same(talk.seen().text, "You are Ada.");
      talk.ran(`lookup ${talk.a}`);
    },
  },
  {
    name: "stop",
    async run(talk) {
      await talk.say("I am Ada.");
      const sent = talk.chat.send("Count.");
      await until("the count has begun", () => talk.chat.seen().text.includes("2 "));
      await talk.chat.cancel();
      await sent;
      assert.doesNotMatch(talk.chat.seen().text, /30/);
      await talk.goesOn();
    },
  },
];
