// The real coding agents, each with an empty home and a bare environment that leads only to the scripted model.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { mkdtemp, realpath } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "../peer.ts";

export interface Place {
  home: string;
  project: string;
  /** The scripted model's URL. */
  model: string;
  /** A file that gets a copy of all that the agent sends. */
  tape: string;
}

export interface RealAgent {
  name: string;
  kind: string;
  /** The npm package that it comes from. */
  source: string;
  /** Another model that a request may pick, and its name in the model's API. */
  second: [string, string];
  /** It asks about two calls one after the other. */
  oneAtATime?: boolean;
  /** It has a tool that puts a question to the user. */
  asksQuestions?: boolean;
  /** A mode that it does not start in. */
  otherMode: string;
  /** One of its slash commands, and one of its extension methods that only reads. */
  command: string;
  extension?: string;
  /** Returns its settings in the bridge's configuration, and its command if the bridge starts it. */
  start(place: Place): Promise<{ settings: Record<string, unknown>; command?: string[]; close?(): Promise<unknown> }>;
}

export const modules = fileURLToPath(new URL("node_modules/", import.meta.url));

export function version({ source }: RealAgent): string {
  return (JSON.parse(readFileSync(join(modules, source, "package.json"), "utf8")) as { version: string }).version;
}

function put(path: string, content: string | object): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
}

function environment({ home, model }: Place, own: Record<string, string>): Record<string, string> {
  mkdirSync(join(home, "tmp"), { recursive: true });
  const PATH = `${dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`;
  // The model's server is the proxy too, and passes nothing on.
  const proxy = { HTTP_PROXY: model, HTTPS_PROXY: model, NO_PROXY: "127.0.0.1,localhost" };
  return { HOME: home, TMPDIR: join(home, "tmp"), PATH, SHELL: "/bin/sh", ...proxy, ...own };
}

function onStdio(kind: string, place: Place, env: Record<string, string>, ...command: string[]) {
  const variables = Object.entries(environment(place, env)).map((pair) => pair.join("="));
  const taped = process.env.RECORD ? ["sh", "-c", '"$@" | tee -a "$0"', place.tape] : [];
  const words = ["env", "-i", ...variables, ...taped, ...command];
  const target = `${kind}:${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")}`;
  return { settings: { target }, command: words };
}

function inMode(mode: string, { settings, command }: ReturnType<typeof onStdio>) {
  return { settings: { ...settings, mode }, command };
}

const all = (names: string, value: string) => Object.fromEntries(names.split(" ").map((name) => [name, value]));

// The package's own launcher is made by an install script, which is not run.
const openCode = join(modules, `opencode-${process.platform}-${process.arch}/bin/opencode`);

function openCodeSetUp({ home, model }: Place): Record<string, string> {
  const own = join(home, ".config/opencode");
  mkdirSync(join(own, "node_modules"), { recursive: true });
  put(join(own, "package-lock.json"), { packages: { "": { dependencies: { "@opencode-ai/plugin": "*" } } } });
  const limit = { context: 100_000, output: 1000 };
  const options = { baseURL: `${model}/v1`, apiKey: "dummy" };
  const off = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE EXTERNAL_SKILLS PROJECT_CONFIG";
  return {
    OPENCODE_CONFIG_CONTENT: JSON.stringify({
      model: "scripted/one",
      enabled_providers: ["scripted"],
      share: "disabled",
      autoupdate: false,
      lsp: false,
      formatter: false,
      permission: { bash: "ask", edit: "ask" },
      provider: { scripted: { npm: "@ai-sdk/openai-compatible", options, models: { one: { limit }, two: { limit } } } },
    }),
    OPENCODE_PURE: "1",
    npm_config_offline: "true",
    ...all(off.replaceAll(/\w+/g, "OPENCODE_DISABLE_$&"), "1"),
  };
}

function codexSetUp({ home, model }: Place): Record<string, string> {
  const lines = (names: string, value: string) => names.replaceAll(/(\w+) ?/g, `$1 = ${value}\n`);
  put(
    join(home, ".codex/config.toml"),
    `model = "scripted"
model_provider = "scripted"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
[model_providers.scripted]
name = "Scripted"
base_url = "${model}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
[features]
${lines("apps plugins remote_plugin tool_suggest api_key_model_discovery daemon_auto_start daemon_updates", "false")}
${lines("in_app_updates skill_mcp_dependency_install", "false")}
[otel]
${lines("exporter metrics_exporter trace_exporter", '"none"')}`,
  );
  return { SCRIPTED_KEY: "dummy" };
}

function bin(name: string): string {
  const path = join(modules, ".bin", name);
  if (!existsSync(path)) throw new Error(`${name} is not installed: run npm ci in interop/live`);
  return path;
}

export const realAgents: RealAgent[] = [
  {
    name: "gemini-cli",
    kind: "acp",
    source: "@google/gemini-cli",
    command: "/about",
    otherMode: "plan",
    second: ["gemini-2.5-pro", "gemini-2.5-pro"],
    oneAtATime: true,
    async start(place) {
      put(join(place.home, ".gemini/settings.json"), {
        security: { auth: { selectedType: "gemini-api-key" } },
        model: { name: "gemini-2.5-flash" },
        tools: { useRipgrep: false },
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
      });
      const env = {
        GEMINI_API_KEY: "dummy",
        GOOGLE_GEMINI_BASE_URL: place.model,
        GEMINI_CLI_TRUST_WORKSPACE: "true",
        METADATA_SERVER_DETECTION: "none",
      };
      return inMode("default", onStdio("acp", place, env, bin("gemini"), "--acp"));
    },
  },
  {
    name: "opencode-acp",
    kind: "acp",
    source: "opencode-ai",
    command: "/init",
    otherMode: "plan",
    second: ["scripted/two", "two"],
    oneAtATime: true,
    start: async (place) => onStdio("acp", place, openCodeSetUp(place), openCode, "acp"),
  },
  {
    name: "codex-acp",
    kind: "acp",
    source: "@agentclientprotocol/codex-acp",
    command: "/status",
    otherMode: "agent",
    second: ["gpt-6.2-sol", "gpt-6.2-sol"],
    async start(place) {
      return inMode("read-only", onStdio("acp", place, codexSetUp(place), bin("codex-acp")));
    },
  },
  {
    name: "claude",
    kind: "acp",
    source: "@agentclientprotocol/claude-agent-acp",
    command: "/context",
    otherMode: "plan",
    extension: "_session/read",
    second: ["haiku", 'claude-haiku[^"]*'],
    oneAtATime: true,
    asksQuestions: true,
    async start(place) {
      const env = {
        ANTHROPIC_BASE_URL: place.model,
        ANTHROPIC_API_KEY: "dummy",
        SHELL: "/bin/bash",
        ...all("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER", "1"),
      };
      return inMode("default", onStdio("acp", place, env, bin("claude-agent-acp")));
    },
  },
  {
    name: "qwen-code",
    kind: "acp",
    source: "@qwen-code/qwen-code",
    command: "/status",
    otherMode: "plan",
    second: ["two(openai)", "two"],
    oneAtATime: true,
    asksQuestions: true,
    async start(place) {
      const baseUrl = `${place.model}/v1`;
      put(join(place.home, ".qwen/settings.json"), {
        security: { auth: { selectedType: "openai" } },
        model: { name: "one" },
        modelProviders: { openai: ["one", "two"].map((id) => ({ id, baseUrl, envKey: "OPENAI_API_KEY" })) },
        tools: { useRipgrep: false },
        memory: { enableManagedAutoMemory: false },
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
      });
      return inMode("default", onStdio("acp", place, { OPENAI_API_KEY: "dummy" }, bin("qwen"), "--acp"));
    },
  },
  {
    name: "codex",
    kind: "codex",
    source: "@openai/codex",
    command: "/compact",
    otherMode: "untrusted",
    second: ["gpt-6.2-sol", "gpt-6.2-sol"],
    async start(place) {
      return inMode(
        "on-request",
        onStdio("codex", place, codexSetUp(place), bin("codex"), "app-server", "-c", "sandbox_mode=read-only"),
      );
    },
  },
  {
    name: "opencode",
    kind: "opencode",
    source: "opencode-ai",
    command: "/init",
    otherMode: "plan",
    second: ["scripted/two", "two"],
    asksQuestions: true,
    async start(place) {
      const env = environment(place, { ...openCodeSetUp(place), OPENCODE_SERVER_PASSWORD: "sesame" });
      const child = spawn(openCode, ["serve", "--port", "0"], {
        env,
        cwd: place.home,
        stdio: ["ignore", "pipe", "ignore"],
      });
      process.once("exit", () => child.kill());
      let output = "";
      child.stdout.on("data", (chunk) => (output += chunk));
      await until("OpenCode prints its URL", () => /http:\S+\s/.test(output));
      const url = String(/http:\S+/.exec(output));
      const headers = { Authorization: `Basic ${btoa("opencode:sesame")}` };
      if (process.env.RECORD) {
        const { body } = await fetch(`${url}/event?directory=${encodeURIComponent(place.project)}`, { headers });
        void body?.pipeTo(new WritableStream({ write: (chunk) => appendFileSync(place.tape, chunk) })).catch(() => {});
      }
      return {
        settings: { target: `opencode:${url}`, headers },
        close: async () => child.kill() && once(child, "close"),
      };
    },
  },
];

/** The agents that AGENTS names, or else all. */
export function chosenAgents(): RealAgent[] {
  const named = (name: string) => realAgents.find((agent) => agent.name === name) ?? assert.fail(`no agent ${name}`);
  return process.env.AGENTS?.split(",").map(named) ?? realAgents;
}

/** Makes the folders for one start of an agent, below a root that the caller removes. */
export async function newPlace(model: string): Promise<Place & { root: string }> {
  const root = await realpath(await mkdtemp(join(tmpdir(), "agentbridge-live-")));
  const place = { root, home: join(root, "home"), project: join(root, "project"), tape: join(root, "tape"), model };
  for (const folder of [place.home, place.project]) mkdirSync(folder);
  put(place.tape, "");
  return place;
}
