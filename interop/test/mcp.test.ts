// Hosts of both MCP generations start the bridge as a stdio server.
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "mcp-1/client/index.js";
import { StdioClientTransport as Stdio1 } from "mcp-1/client/stdio.js";
import { ElicitRequestSchema } from "mcp-1/types.js";
import { binary } from "../bridge.ts";
import { tool, type Result } from "../mcp.ts";

const folder = await mkdtemp(join(tmpdir(), "agentbridge-mcp-"));
after(() => rm(folder, { recursive: true }));

const info = { name: "host", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };
const command = {
  command: binary,
  args: ["stdio", "--as", "mcp", "--agent", "demo=demo:", "--data", folder],
  stderr: "ignore" as const,
};
const params = { name: tool, arguments: { task: "Hello there" } };

describe("stdio --as mcp, with two processes on one store", { concurrency: true }, () => {
  test("a 2026-07-28 host approves", async (t) => {
    const host = new Client2(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
    host.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
    host.onerror = (error) => assert.fail(error);
    await host.connect(new Stdio2(command));
    t.after(() => host.close());
    let progress = "";
    const { content } = (await host.callTool(params, { onprogress: ({ message }) => (progress += message) })) as Result;
    assert.match(String(content[0]?.text), /^Hello!.*You approved/s);
    assert.match(progress, /Calling count_words/);
  });

  test("a 2025 host refuses", async (t) => {
    const host = new Client1(info, { capabilities });
    host.setRequestHandler(ElicitRequestSchema, () => ({ action: "decline" }));
    host.onerror = (error) => assert.fail(error);
    await host.connect(new Stdio1(command));
    t.after(() => host.close());
    assert.match(String(host.getInstructions()), /- demo: /);
    assert.match(String(((await host.callTool(params)) as Result).content[0]?.text), /^Hello!.*You said no/s);
  });
});
