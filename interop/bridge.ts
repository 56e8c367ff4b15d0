import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "./peer.ts";

export interface Bridge {
  url: string;
  /** The folder of its store. */
  data: string;
  /** All that it has printed. */
  output(): string;
  /** The bytes of its store. */
  stored(): Promise<Buffer>;
  /** Stops it, and starts another on the same store. */
  restart(config: object | string): Promise<Bridge>;
  stop(): Promise<void>;
}

export const binary = process.env.AGENTBRIDGE ?? fileURLToPath(new URL("../bin/agentbridge", import.meta.url));

/** Starts the real binary on a free port, with a store of its own. A string is the path of a config file. */
export async function startBridge(config: object | string): Promise<Bridge> {
  return startIn(await mkdtemp(join(tmpdir(), "agentbridge-interop-")), config);
}

async function startIn(folder: string, config: object | string): Promise<Bridge> {
  const data = join(folder, "data");
  const file = typeof config === "string" ? config : join(folder, "config.yaml");
  if (file !== config) await writeFile(file, JSON.stringify(config, null, 2)); // JSON is YAML

  const child = spawn(binary, ["serve", "--config", file, "--listen", "127.0.0.1:0", "--data", data]);
  const kill = () => child.kill();
  process.once("exit", kill);
  child.once("close", () => process.off("exit", kill));
  await once(child, "spawn");
  const closed = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));

  const address = () => /listening on (http:\/\/127\.0\.0\.1:\d+)\n/.exec(output)?.[1];
  await until("the bridge prints its URLs", () => address() ?? child.exitCode !== null);
  const url = address();
  if (!url) {
    await rm(folder, { recursive: true });
    throw new Error(`${binary} did not start:\n${output}`);
  }

  return {
    url,
    data,
    output: () => output,
    async stored() {
      const files = (await readdir(data, { recursive: true, withFileTypes: true })).filter((entry) => entry.isFile());
      return Buffer.concat(await Promise.all(files.map((entry) => readFile(join(entry.parentPath, entry.name)))));
    },
    async restart(changed) {
      child.kill();
      await closed;
      return startIn(folder, changed);
    },
    async stop() {
      child.kill();
      await closed;
      await rm(folder, { recursive: true });
    },
  };
}

/** Waits for a line of the log, which may come after the reply that it is about. */
export function logged(bridge: Bridge, line: RegExp): Promise<void> {
  return until(`the log has ${line}`, () => line.test(bridge.output()));
}
