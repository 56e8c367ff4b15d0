// Lays a run's frames out in rows, with a stream of like frames folded into one entry.
import type { Frame } from "./api.ts";

/** Frames in a row that have the same name. */
export interface Entry {
  name: string;
  gist: string;
  frames: Frame[];
}

/** What the agent sent, and what the client got before the agent's next frame; or else a request or a report. */
export interface Row {
  ms: number;
  agent: Entry[];
  client: Entry[];
  alone?: Frame;
}

export function rowsOf(frames: Frame[]): Row[] {
  const rows: Row[] = [];
  for (const frame of frames) {
    const { ms, kind } = frame;
    let row = rows.at(-1);
    if (kind !== "agent" && kind !== "client") {
      rows.push({ ms, agent: [], client: [], alone: frame });
      continue;
    }
    if (!row || row.alone || (kind === "agent" && row.client.length > 0))
      rows.push((row = { ms, agent: [], client: [] }));
    append(row[kind], entryOf(frame));
  }
  const folded: Row[] = [];
  for (const row of rows) {
    const last = folded.at(-1);
    const continues = (side: "agent" | "client") => row[side].every(({ name }) => name === last?.[side].at(-1)?.name);
    if (!last || row.alone || !continues("agent") || !continues("client")) folded.push(row);
    else for (const side of ["agent", "client"] as const) for (const entry of row[side]) append(last[side], entry);
  }
  return folded;
}

function append(entries: Entry[], entry: Entry): void {
  const last = entries.at(-1);
  if (last?.name !== entry.name) return void entries.push(entry);
  last.gist += entry.gist;
  last.frames.push(...entry.frames);
}

/** Where the protocols say what a frame is, and where they put its substance. */
const names = ["sessionUpdate", "type", "event", "kind", "object", "method"];
const gists = [
  "delta",
  "inputTextDelta",
  "text",
  "content",
  "toolName",
  "toolCallName",
  "name",
  "errorText",
  "message",
  "state",
  "stopReason",
];

function entryOf(frame: Frame): Entry {
  const payload = /^data: ?(.*)/m.exec(frame.data)?.[1] ?? frame.data;
  const code = /^\w:/.exec(payload)?.[0]; // of AI SDK 4
  const frames = [frame];
  try {
    const value = JSON.parse(payload.slice(code?.length));
    const inner = value?.params?.update ?? value?.result ?? value;
    const named = names.map((key) => inner?.[key]).find((name) => typeof name === "string");
    const name =
      code ?? named ?? Object.keys(Object(inner)).find((key) => key !== "jsonrpc" && key !== "id") ?? "result";
    return { name, gist: typeof inner === "string" ? inner : (find(inner) ?? ""), frames };
  } catch {
    return { name: payload.slice(0, 32).split("\n")[0] || "(too long)", gist: "", frames };
  }
}

function find(value: unknown, depth = 6): string | undefined {
  if (typeof value !== "object" || value === null || depth === 0) return undefined;
  const members = Object.entries(value);
  for (const wanted of gists)
    for (const [key, member] of members)
      if (typeof member === "string" && key.toLowerCase() === wanted.toLowerCase()) return member;
  for (const [, member] of members) {
    const found = find(member, depth - 1);
    if (found !== undefined) return found;
  }
  return undefined;
}
