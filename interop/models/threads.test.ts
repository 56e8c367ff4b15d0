// Long and awkward threads, on every provider, with the real server-filesystem and server-everything.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { anthropic } from "./strict/anthropic.ts";
import { providers } from "./strict/index.ts";
import { largeImage } from "./strict/provider.ts";
import { image, start } from "./thread.ts";

const command = (name: string, argument: string) =>
  `'${process.execPath}' '${fileURLToPath(import.meta.resolve(`@modelcontextprotocol/${name}/dist/index.js`))}' '${argument}'`;
const everything = { command: command("server-everything", "stdio") };
const call = (name: string, input: object = {}) => `call ${name} ${JSON.stringify(input)}`;

/** A name with a dot, a choice at the root and a reference: some provider refuses each. */
const awkward = {
  name: "app.open",
  description: "Opens a page.",
  parameters: {
    anyOf: [{ $ref: "#/$defs/byId" }, { properties: { url: { $ref: "#/$defs/text" } }, required: ["url"] }],
    $defs: { byId: { properties: { id: { $ref: "#/$defs/text" } }, required: ["id"] }, text: { type: "string" } },
  },
};

for (const provider of providers) {
  test(`a thread on ${provider.name} goes on`, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), "agentbridge-files-"));
    t.after(() => rm(folder, { recursive: true }));
    const { server, thread, restart } = await start(t, provider, {
      mcp_servers: { fs: { command: command("server-filesystem", folder) }, all: everything },
      policy: [
        { tool: "all_*", action: "allow" },
        { tool: "fs_read_*", action: "allow" },
      ],
      options: provider === anthropic ? {} : { temperature: 0 },
      max_tool_result: "8KiB",
    });
    const { app, say, supply } = thread();
    const lastRequest = () => JSON.stringify(server.exchanges.at(-1)!.body);

    await t.test("through an approval, a restart, and new instructions, context and tools", async () => {
      const path = join(folder, "note.txt");
      app.context = [{ description: "page", value: "/home" }];
      const asked = await say(call("fs_write_file", { path, content: "larch" }));
      assert.equal(asked.interrupts.length, 1, asked.body);
      assert.ok(!existsSync(path));

      await restart({ instructions: "Be kind." });
      Object.assign(app, { context: [{ description: "page", value: "/cart" }], tools: [awkward] });
      assert.match((await say("yes")).text, /^Got: Successfully wrote/);
      assert.equal(await readFile(path, "utf8"), "larch");
      const both = await say(`${call("fs_read_text_file", { path })}\n${call("all_get-sum", { a: 2, b: 3 })}`);
      assert.equal(both.text, "Got: larch | The sum of 2 and 3 is 5.");
    });

    await t.test(
      "through an awkward tool, an image from a tool, a blank message and a question left open",
      async () => {
        const { calls } = await say(call("app_open", { id: "7" }));
        assert.equal(calls[0]?.toolCallName, "app.open");
        assert.equal((await supply(calls, "open")).text, "Got: open");
        assert.equal((await say(call("all_get-tiny-image"))).error, undefined);
        assert.match(lastRequest(), /iVBORw0KGgo/);
        assert.equal((await say(" \n")).error, undefined);
        await say(call("fs_create_directory", { path: join(folder, "new") }));
        assert.equal((await say("Never mind that.")).text, "Heard: Never mind that.");
      },
    );

    await t.test("through a huge result", async () => {
      const path = join(folder, "huge.txt");
      await writeFile(path, "é".repeat(500_000));
      assert.match((await say(call("fs_read_text_file", { path }))).text, /^Got: é/);
      assert.match(lastRequest(), /of its 1000000 bytes were cut/);
      assert.deepEqual(server.refusals(), [], "nothing so far should have been refused");
    });

    await t.test("through a refused image", async () => {
      const refused = await say([{ type: "text", text: "Look." }, image(largeImage)]);
      assert.match(refused.error ?? "", /left out of later requests.*image exceeds the maximum size/);
      const refusals = server.refusals().length;
      assert.equal((await say("Forget it.")).text, "Heard: Forget it.");
      assert.equal(server.refusals().length, refusals);
    });

    await t.test("through a full context", async () => {
      server.exchanges.length = 0;
      for (let page = 1; page <= 12; page++) {
        assert.match((await say(`${"word ".repeat(1500)}page ${page}`)).text, new RegExp(`page ${page}$`));
      }
      assert.deepEqual([...new Set(server.refusals())], [provider.tooLong]);
      assert.match(lastRequest(), /This is a summary/);
    });
  });
}

test("server-everything", async (t) => {
  const { server, thread } = await start(t, anthropic, {
    mcp_servers: {
      all: { ...everything, exclude_tools: ["get-env"], tool_timeouts: { "trigger-long-running-operation": "200ms" } },
    },
    policy: [{ tool: "*", action: "allow" }],
  });
  const { say } = thread();

  await t.test("has its instructions read, and an excluded tool is neither offered nor run", async () => {
    assert.match((await say(call("all_get-env"))).text, /there is no tool named "all_get-env"/);
    const request = JSON.stringify(server.exchanges[0]!.body);
    assert.match(request, /Everything Server/);
    assert.doesNotMatch(request, /"name":"all_get-env"/);
  });

  await t.test("keeps each thread's state apart, also past a timeout", async () => {
    const toggle = call("all_toggle-simulated-logging");
    assert.match((await say(toggle)).text, /Started/);
    assert.match((await thread().say(toggle)).text, /Started/);
    assert.match(
      (await say(call("all_trigger-long-running-operation", { duration: 60 }))).text,
      /timed out after 200ms/,
    );
    assert.match((await say(toggle)).text, /Stopped/);
  });

  await t.test("shows the user the link of error -32042, and calls again", async () => {
    const asked = await say(call("all_trigger-url-elicitation", { url: "https://example.com/pay", errorPath: true }));
    assert.match(JSON.stringify(asked.interrupts), /https:\/\/modelcontextprotocol\.io/);
    assert.match(JSON.stringify((await say("done")).interrupts), /https:\/\/example\.com\/pay/);
    assert.match((await say("done")).text, /User completed the URL elicitation flow/);
  });

  await t.test("runs a tool that requires a task, and passes on its question", async () => {
    const asked = await say(call("all_simulate-research-query", { topic: "python", ambiguous: true }));
    assert.match(asked.interrupts[0]?.message ?? asked.body, /could have multiple interpretations/);
    assert.match((await say("snake")).text, /Research Report: python \(snake\)/);
  });
});
