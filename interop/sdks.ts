import { readFileSync } from "node:fs";
import * as ai5 from "ai-5";
import * as ai6 from "ai-6";
import * as ai7 from "ai-7";

/** Names a peer for the installed version of a package: "ai-7.1.5". */
export function versioned(producer: string, alias: string): string {
  const manifest = readFileSync(new URL(`node_modules/${alias}/package.json`, import.meta.url), "utf8");
  return `${producer}-${(JSON.parse(manifest) as { version: string }).version}`;
}

/** What the agents and clients use of `ai` is alike from 5 to 7, so one set of types serves. */
export const ai = { 5: ai5 as unknown as typeof ai7, 6: ai6 as unknown as typeof ai7, 7: ai7 };
export type AIMajor = keyof typeof ai;
