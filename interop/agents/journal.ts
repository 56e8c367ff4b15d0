import type { IncomingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Attachment } from "../peer.ts";
import type { Call } from "../script.ts";

/** What an agent had before it when it began a run. */
export interface Heard {
  /** The texts that it knows of the conversation, oldest first, whoever said them. */
  texts: string[];
  files: Attachment[];
  /** System messages and context. */
  instructions?: string;
  /** The app's own properties, and the metadata of the last user message. */
  properties?: Record<string, unknown>;
  metadata?: unknown;
  state?: unknown;
  /** The names of the tools that the request declared. */
  tools?: string[];
}

/** The agent's side of one conversation, for a test to read and to steer. */
export class Journal {
  static #all = new Map<string, Journal>();

  /** Starts a conversation whose cues end in the number. */
  static open(number: number): Journal {
    const journal = new Journal();
    Journal.#all.set(String(number), journal);
    return journal;
  }

  /** Finds the latest cue in a text, and the conversation that it belongs to. */
  static find(text: string): { cue: string; journal: Journal } | undefined {
    const last = cuesIn(text).at(-1);
    const journal = last && Journal.#all.get(last.number);
    return journal && { cue: last.cue, journal };
  }

  /** Notes the start of a run. */
  static hear(heard: Heard): { cue: string; journal: Journal } {
    const found = Journal.find(heard.texts.join("\n"));
    if (!found) throw new Error(`no cue in ${JSON.stringify(heard.texts)}`);
    found.journal.runs.push(heard);
    return found;
  }

  readonly runs: Heard[] = [];
  readonly requests: { headers: IncomingHttpHeaders; body: unknown }[] = [];
  /** One entry for each time that the guarded tool ran. */
  readonly removed: string[] = [];
  holding = false;
  cancelled = false;
  readonly #released = Promise.withResolvers<void>();

  release(): void {
    this.#released.resolve();
  }

  /** Waits until the test releases the agent or the run is cancelled. */
  async hold(signal: AbortSignal): Promise<void> {
    this.holding = true;
    const cancel = () => {
      this.cancelled = true;
      this.release();
    };
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    await this.#released.promise;
    signal.removeEventListener("abort", cancel);
  }

  /** Runs one of the agent's own tools. It yields its progress, and last its result. */
  async *run({ name, input }: Pick<Call, "name" | "input">): AsyncGenerator<unknown> {
    switch (name) {
      case "weather":
        // Long enough to be still running when a sibling call asks for approval.
        await sleep(10);
        return yield { city: input.city, celsius: 14 };
      case "search":
        yield { found: 1 };
        return yield { found: 2 };
      case "remove":
        this.removed.push(String(input.path));
        return yield { removed: input.path };
      case "broken":
        throw new Error("the disk is full");
      case "locate":
        throw new Error("locate is the client's tool");
    }
  }

  /** Runs a tool for its result alone. */
  async result(call: Pick<Call, "name" | "input">): Promise<unknown> {
    return (await Array.fromAsync(this.run(call))).at(-1);
  }
}

export function cuesIn(text: string): { cue: string; number: string }[] {
  return [...text.matchAll(/([a-z][a-z0-9-]*) #(\d+)/g)].map(([, cue = "", number = ""]) => ({ cue, number }));
}
