// The real coding agents, each with an empty home and a bare environment that leads only to the scripted model.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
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
  /** Returns its settings in the bridge's configuration. */
  start(place: Place): Promise<{ settings: Record<string, unknown>; close?(): Promise<unknown> }>;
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
  return { settings: { target: `${kind}:${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")}` } };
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
      const { settings } = onStdio("acp", place, env, bin("gemini"), "--acp");
      return { settings: { ...settings, mode: "default" } };
    },
  },
  {
    name: "opencode-acp",
    kind: "acp",
    source: "opencode-ai",
    second: ["scripted/two", "two"],
    oneAtATime: true,
    start: async (place) => onStdio("acp", place, openCodeSetUp(place), openCode, "acp"),
  },
  {
    name: "codex-acp",
    kind: "acp",
    source: "@agentclientprotocol/codex-acp",
    second: ["gpt-6.2-sol", "gpt-6.2-sol"],
    async start(place) {
      const { settings } = onStdio("acp", place, codexSetUp(place), bin("codex-acp"));
      return { settings: { ...settings, mode: "read-only" } };
    },
  },
  {
    name: "codex",
    kind: "codex",
    source: "@openai/codex",
    second: ["gpt-6.2-sol", "gpt-6.2-sol"],
    async start(place) {
      const { settings } = onStdio(
        "codex",
        place,
        codexSetUp(place),
        bin("codex"),
        "app-server",
        "-c",
        "sandbox_mode=read-only",
      );
      return { settings: { ...settings, mode: "on-request" } };
    },
  },
  {
    name: "opencode",
    kind: "opencode",
    source: "opencode-ai",
    second: ["scripted/two", "two"],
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
