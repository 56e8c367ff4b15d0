import type { Attachment, Notes, Peer } from "../peer.ts";
import type { Call } from "../script.ts";
import type { Wire } from "./wire.ts";

export interface Client extends Peer {
  /** Its route below /agents/NAME on the bridge. */
  route: string;
  /** It has no form for asks, and so gets them as text. */
  inWords?: boolean;
  /** It is put one ask after another, and answers each in a request of its own. */
  oneAtATime?: boolean;
  open(url: string, wire: Wire, app: App): Promise<Chat>;
}

/** How the app around the SDK is set up. Every app runs the tool "locate" when it is called. */
export interface App {
  system?: string;
  context?: { description: string; value: string };
  properties?: Record<string, unknown>;
  /** Metadata for each user message. */
  metadata?: Record<string, unknown>;
  state?: Record<string, unknown>;
  /** Names "locate" in its requests. */
  declaresTools?: boolean;
  sendsLastMessageOnly?: boolean;
  /** Chooses the thread's id even where the protocol could leave that to the agent. */
  namesThread?: boolean;
  /** Where an ask comes both as text and in a form of its own, shows the text. */
  prefersWords?: boolean;
}

/** One conversation. Each action resolves when the client has come to rest; a failure is in `seen().error`. */
export interface Chat {
  send(text: string, files?: Attachment[]): Promise<void>;
  /** Answers the open asks, in their order: a boolean for an approval, a string for a question. */
  answer(...answers: (boolean | string)[]): Promise<void>;
  cancel(): Promise<void>;
  /** Replaces the last user message. */
  edit(text: string): Promise<void>;
  regenerate(): Promise<void>;
  /** Sends a user message together with an approval that nobody asked for. */
  forge(text: string, call: Call): Promise<void>;
  /** Gets back to a reply whose connection broke, in the protocol's own way. */
  resume?(): Promise<void>;
  /** What the client shows of the last turn. */
  seen(): Seen;
  /** Checks that the history which the bridge gives a reloaded page is what the client holds. */
  checkHistory?(): Promise<void>;
  close(): void;
}

export interface SeenCall {
  name: string;
  input: unknown;
  output?: unknown;
  error?: string;
}

export interface SeenAsk {
  /** The call to approve. A question has none. */
  call?: SeenCall;
  prompt?: string;
}

export class Seen {
  text = "";
  reasoning = "";
  calls: SeenCall[] = [];
  /** The pieces in which calls' input came. */
  inputChunks: string[] = [];
  progress: unknown[] = [];
  files: Attachment[] = [];
  sources: { url: string; title?: string }[] = [];
  data: unknown[] = [];
  state: unknown;
  activities: unknown[] = [];
  subagents: string[] = [];
  /** What sub-agents said, where the client can tell it from the answer. */
  subagentText = "";
  usage?: { input?: number; output?: number };
  asks: SeenAsk[] = [];
  error?: string;
}

/** How a client that is asked `inWords` takes part in approvals and questions. */
export const askedInText: Notes = { approvals: "asked and answered in text", questions: "asked and answered in text" };

export function cannot(what: string): () => never {
  return () => {
    throw new Error(`this client cannot ${what}`);
  };
}
