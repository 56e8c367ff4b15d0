import type { Seen } from "./client.ts";

/** Reads a data part, which is also where the bridge puts what the AI SDK has no form for. */
export function readData(seen: Seen, name: string, data: unknown): void {
  if (name === "state") seen.state = data;
  else if (name === "activity") seen.activities.push((data as { content: unknown }).content);
  else if (name === "subagent") seen.subagents.push((data as { name: string }).name);
  else if (name !== "ask" && name !== "progress") seen.data.push(data);
}
