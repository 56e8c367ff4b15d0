// Records how each framework asks for an approval, into fixtures/frameworks/. It runs `agentbridge record`,
// which answers nothing, so no guarded tool runs.
import { execFile } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { promisify } from "node:util";
import { binary } from "../bridge.ts";
import { setups, startServer, versionOf } from "./frameworks.ts";
import { startModel } from "./model.ts";

const model = await startModel();
const urls = new Map<string, string>();
for (const { name, server, kind, path, recordedFrom, config } of setups) {
  if (config) continue;
  const url = urls.get(server) ?? (await startServer(server, model.url));
  urls.set(server, url);
  const { stdout } = await promisify(execFile)(binary, ["record", `${kind}:${url}${path}`, "Refund A1."]);
  const producer = `${recordedFrom.replace("@", "").replace("/", "-")}-${versionOf(recordedFrom)}`;
  const folder = new URL(`../../fixtures/frameworks/${producer}/`, import.meta.url);
  await mkdir(folder, { recursive: true });
  await writeFile(new URL(`${name}.${kind}.sse`, folder), stdout.replaceAll(import.meta.dirname, "")); // of stack traces
}
model.close();
