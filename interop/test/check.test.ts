// The commands that call an agent themselves, against every official SDK's agent.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { acpStdioAgent } from "../agents/acp.ts";
import { agents } from "../agents/index.ts";
import { Journal } from "../agents/journal.ts";
import { binary } from "../bridge.ts";

interface Report {
  tests: { name: string; status: string }[];
  findings: { id: string; broken: boolean }[];
}

function run(args: string[], input = ""): Promise<{ failed: boolean; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const child = execFile(binary, args, (error, stdout, stderr) =>
      resolve({ failed: error !== null, stdout, stderr }),
    );
    child.stdin?.end(input);
  });
}

let conversations = 0;
function scene(name: string): { cue: string; journal: Journal } {
  const number = ++conversations;
  return { cue: `${name} #${number}`, journal: Journal.open(number) };
}

describe("check, record and chat", { concurrency: 5 }, () => {
  for (const agent of agents) {
    test(agent.name, { timeout: 60_000 }, async (t) => {
      const { target, close } = await agent.start();
      const folder = await mkdtemp(join(tmpdir(), "agentbridge-check-"));
      t.after(() => (close(), rm(folder, { recursive: true })));
      const file = join(folder, "config.yaml");
      await writeFile(file, JSON.stringify({ agents: { it: { target: `${agent.kind}:${target}`, ...agent.config } } }));
      const it = ["it", "--config", file];

      const asking = scene(agent.lacks.approvals ? "tool" : "approval-beside-tool");
      const checked = await run([
        "check",
        ...it,
        "--json",
        "--message",
        asking.cue,
        "--long-message",
        scene("held").cue,
      ]);
      const report = JSON.parse(checked.stdout) as Report;
      // The script has the same call ids in every turn, and the relay writes a log line on purpose.
      const findings = report.findings.filter(({ id, broken }) => broken || !id.endsWith("/call-id"));
      const logs = agent === acpStdioAgent;
      assert.deepEqual(
        findings.map(({ id }) => id),
        logs ? ["jsonrpc/stray-output"] : [],
        checked.stdout,
      );
      assert.equal(checked.failed, logs, checked.stdout);
      const open = report.tests.filter(({ status }) => status === "untested").map(({ name }) => name);
      const unspecified = { a2a: [], acp: ["replay"], mcp: ["replay"] }[agent.kind] ?? ["discovery", "replay"];
      assert.deepEqual(open, unspecified, checked.stdout);
      assert.deepEqual(asking.journal.removed, []);

      const recorded = await run(["record", ...it, scene("tool").cue]);
      assert.ok(!recorded.failed, recorded.stderr);
      const translated = await run(["translate", "--from", agent.kind, "--to", "agui"], recorded.stdout);
      assert.match(translated.stdout, /It is mild\..*RUN_FINISHED/s, translated.stderr);

      const chat = await run(["chat", ...it, scene("reasoning").cue]);
      assert.deepEqual([chat.stdout, chat.failed], ["It is 42.\n", false], chat.stderr);
    });
  }
});
