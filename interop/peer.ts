import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/** Something that a scenario needs, and that not every protocol or SDK can say. */
export type Feature =
  | "streaming"
  | "reasoning"
  | "tools"
  | "streamed input"
  | "progress"
  | "tool errors"
  | "files in"
  | "files out"
  | "sources"
  | "data"
  | "state"
  | "activity"
  | "sub-agents"
  | "usage"
  | "rewind"
  | "client tools"
  | "declared tools"
  | "system"
  | "context"
  | "metadata"
  | "properties"
  | "headers"
  | "partial history"
  | "state in"
  | "cancel"
  | "statuses"
  | "forgery"
  | "approvals"
  | "questions";

export type Notes = Partial<Record<Feature, string>>;

/** What agents and clients have in common: a row in the matrix. */
export interface Peer {
  /** The package and its version, as folders under fixtures/ are named. */
  name: string;
  /** The protocol, as the bridge's configuration names it. */
  kind: string;
  /** Set where one kind has wire formats that cannot read each other. */
  format?: string;
  /** What it cannot express, each with the reason. */
  lacks: Notes;
  /** What it expresses through an extension point, each with the form. */
  extensions: Notes;
}

export interface Attachment {
  mediaType: string;
  base64: string;
}

export function dataURL({ mediaType, base64 }: Attachment): string {
  return `data:${mediaType};base64,${base64}`;
}

export function fromDataURL(url: string): Attachment {
  const [, mediaType, base64] = /^data:([^;,]+);base64,(.*)$/.exec(url) ?? [];
  if (!mediaType || !base64) throw new Error(`not a base64 data URL: ${url}`);
  return { mediaType, base64 };
}

/** Reads text that may hold JSON, as tool results do in protocols that carry only text. */
export function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export interface Listener {
  url: string;
  server: Server;
  close(): void;
}

/** Serves on a free loopback port. */
export async function listen(handler: RequestListener): Promise<Listener> {
  const server = createServer({ keepAliveTimeout: 0 }, handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    server,
    close: () => server.close().closeAllConnections(),
  };
}

/** Waits for a condition, and fails with `what` if it does not come. */
export async function until(what: string, condition: () => unknown): Promise<void> {
  const deadline = Date.now() + Number(process.env.PATIENCE_MS ?? 15_000);
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(5);
  }
}
