// The scenarios of the official MCP conformance suite that apply to the bridge's server.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { tmpdir } from "node:os";
import { after, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { startBridge } from "./bridge.ts";

const bridge = await startBridge({ agents: { demo: { target: "demo:" } } });
after(() => bridge.stop());

/** The other scenarios call tools, prompts or resources that only the suite's own server has. */
const scenarios = {
  "2025-11-25": [
    "server-initialize",
    "server-session-lifecycle",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
  ],
  "2026-07-28": [
    "server-stateless",
    "caching",
    "input-required-result-unsupported-methods",
    "tools-list",
    "http-header-validation",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
  ],
};
const suite = fileURLToPath(new URL("./node_modules/.bin/conformance", import.meta.url));
const exceptions = fileURLToPath(new URL("./conformance.yml", import.meta.url));

describe("conformance", { concurrency: 2 }, () => {
  for (const [revision, names] of Object.entries(scenarios))
    for (const name of names)
      test(`${name} in ${revision}`, async () => {
        const args = ["server", "--url", `${bridge.url}/mcp`, "--scenario", name, "--spec-version", revision];
        const { stdout } = await promisify(execFile)(suite, [...args, "--expected-failures", exceptions], {
          cwd: tmpdir(),
          timeout: 60_000,
        });
        assert.match(stdout, /Passed: [1-9]/); // any other failure is an exit status
      });
});
