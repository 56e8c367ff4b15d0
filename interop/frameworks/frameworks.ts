// The agents under test: how each is started, and what it cannot do with or without a bridge.
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** One way to reach a framework's agent. */
export interface Setup {
  /** A slug: it names the agent on the bridge, and its recordings. */
  name: string;
  /** The file in agents/ that serves it. */
  server: string;
  /** The row of the README's table that it belongs to. */
  framework: string;
  kind: "agui" | "a2a" | "aisdk";
  path: string;
  /** The package whose version names the folder of its recordings. */
  recordedFrom: string;
  config?: Record<string, unknown>;
  /** It asks in words of its own, and not for the approval of a call. */
  asksInWords?: boolean;
  /** Its approvals do not name the call. */
  namesNoCall?: boolean;
  /** It asks about two calls one after the other. */
  oneAtATime?: boolean;
  /** It shows only the calls that need approval. */
  hidesCalls?: boolean;
  /** It runs a call with the arguments that the user put in. */
  takesEdits?: boolean;
  /** It is a variation, which only useChat and AG-UI drive. */
  variation?: boolean;
}

const langGraph = {
  server: "langgraph",
  framework: "LangGraph",
  kind: "agui",
  recordedFrom: "@ag-ui/langgraph",
} as const;
const mastra = { server: "mastra", framework: "Mastra", oneAtATime: true } as const;
const variation = { ...langGraph, variation: true };

export const setups: Setup[] = [
  { ...langGraph, name: "langgraph", path: "/middleware", takesEdits: true },
  { ...variation, name: "langgraph-standard", path: "/middleware/standard", takesEdits: true },
  { ...variation, name: "langgraph-per-call", path: "/perCall/standard", takesEdits: true },
  { ...variation, name: "langgraph-plain", path: "/plain", asksInWords: true },
  { ...variation, name: "langgraph-plain-standard", path: "/plain/standard", asksInWords: true },
  {
    ...variation,
    name: "langgraph-own-answers",
    path: "/plain",
    namesNoCall: true,
    config: { approve_with: { go: 1 }, refuse_with: 0 },
  },
  { ...mastra, name: "mastra-agui", kind: "agui", path: "/agui", recordedFrom: "@ag-ui/mastra" },
  {
    ...mastra,
    name: "mastra-a2a",
    kind: "a2a",
    path: "/api/a2a/support",
    recordedFrom: "@mastra/core",
    hidesCalls: true,
  },
  { ...mastra, name: "mastra-aisdk", kind: "aisdk", path: "/chat", recordedFrom: "@mastra/ai-sdk" },
  {
    ...mastra,
    name: "mastra-aisdk-v5",
    kind: "aisdk",
    path: "/chat-v5",
    recordedFrom: "@mastra/ai-sdk",
    variation: true,
  },
  { name: "adk", server: "adk", framework: "Google ADK", kind: "a2a", path: "/support", recordedFrom: "@google/adk" },
  {
    name: "tool-loop",
    server: "aisdk",
    framework: "AI SDK `ToolLoopAgent`",
    kind: "aisdk",
    path: "/",
    recordedFrom: "ai",
  },
];

export function versionOf(name: string): string {
  const manifest = readFileSync(join(import.meta.dirname, "node_modules", name, "package.json"), "utf8");
  return (JSON.parse(manifest) as { version: string }).version;
}

/** Starts a server of agents/ in an empty folder, and returns its address. It ends with this process. */
export async function startServer(server: string, modelURL: string): Promise<string> {
  const cwd = mkdtempSync(join(tmpdir(), "agentbridge-frameworks-"));
  const quiet = { LANGSMITH_TRACING: "false", MASTRA_TELEMETRY_DISABLED: "1", LOG_LEVEL: "error" };
  const child = spawn(process.execPath, [join(import.meta.dirname, "agents", `${server}.ts`)], {
    cwd,
    env: { PATH: process.env.PATH, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE, MODEL_URL: modelURL, ...quiet },
    stdio: ["ignore", "pipe", process.env.SHOW_LOG ? "inherit" : "ignore"],
  });
  process.once("exit", () => {
    child.kill("SIGKILL");
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 });
  });
  for await (const line of createInterface({ input: child.stdout })) {
    const url = /^agent at (\S+)/.exec(line)?.[1];
    if (!url) continue;
    child.unref();
    (child.stdout.resume() as unknown as { unref(): void }).unref();
    return url;
  }
  throw new Error(`agents/${server}.ts did not start; SHOW_LOG=1 says why`);
}
