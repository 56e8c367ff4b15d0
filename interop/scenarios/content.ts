// What an agent says within one turn.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { until } from "../peer.ts";
import { awkwardText, image, pdf } from "../script.ts";
import { contains, same, type Scenario } from "./scenario.ts";

const weather = (city: string) => ({ name: "weather", input: { city }, output: { city, celsius: 14 } });

export const content: Scenario[] = [
  {
    name: "text",
    title: "Text, byte for byte and once",
    async run(play) {
      assert.equal((await play.say("text")).text, awkwardText.join(""));
      assert.equal(play.journal.runs.length, 1);
    },
  },
  {
    name: "streaming",
    title: "Text as it arrives",
    needs: ["streaming"],
    async run(play) {
      const turn = play.say("held");
      await until("the first words show", () => play.seen().text === "Before. ");
      play.journal.release();
      assert.equal((await turn).text, "Before. After.");
    },
  },
  {
    name: "reasoning",
    title: "Reasoning, apart from the answer",
    needs: ["reasoning"],
    async run(play) {
      const { reasoning, text } = await play.say("reasoning");
      same({ reasoning, text }, { reasoning: "Six times seven.", text: "It is 42." });
    },
  },
  {
    name: "tool",
    title: "A tool call and its result",
    needs: ["tools"],
    async run(play) {
      const { calls, text } = await play.say("tool");
      same({ calls, text }, { calls: [weather("Oslo")], text: "Looking. It is mild." });
      assert.equal(play.wire.exchanges.length, 1);
    },
  },
  {
    name: "tool-input",
    title: "A call's input as it streams",
    needs: ["tools", "streamed input"],
    async run(play) {
      same((await play.say("tool")).inputChunks, ['{"cit', 'y":"Oslo"}']);
    },
  },
  {
    name: "parallel-tools",
    title: "Calls in parallel",
    needs: ["tools"],
    async run(play) {
      const { calls, text } = await play.say("parallel-tools");
      same({ calls, text }, { calls: [weather("Oslo"), weather("Lima")], text: "Both are mild." });
      assert.equal(play.wire.exchanges.length, 1);
    },
  },
  {
    name: "progress",
    title: "A call's progress",
    needs: ["progress"],
    async run(play) {
      const { progress, calls } = await play.say("progress");
      same(progress, [{ found: 1 }, { found: 2 }]);
      same(calls, [{ name: "search", input: { query: "tides" }, output: { found: 2 } }]);
    },
  },
  {
    name: "tool-error",
    title: "A call that fails",
    needs: ["tool errors"],
    async run(play) {
      const { calls, text } = await play.say("tool-error");
      same(
        { calls, text },
        { calls: [{ name: "broken", input: { disk: "sda" }, error: "the disk is full" }], text: "That failed." },
      );
    },
  },
  {
    name: "attachments",
    title: "An image and a file from the user",
    needs: ["files in"],
    async run(play) {
      await play.chat.send(play.cue("look"), [image, pdf]);
      assert.equal(play.seen().text, "You said look.");
      same(play.heard.files, [image, pdf]);
    },
  },
  {
    name: "large-attachment",
    title: "A file of 200 kB from the user",
    needs: ["files in"],
    async run(play) {
      const large = { ...pdf, base64: randomBytes(200_000).toString("base64") }; // which the bridge sends in pieces
      await play.chat.send(play.cue("look"), [large, image]);
      assert.equal(play.seen().text, "You said look.");
      same(play.heard.files, [large, image]);
    },
  },
  {
    name: "file",
    title: "An image from the agent",
    needs: ["files out"],
    async run(play) {
      const { files, text } = await play.say("file");
      same({ files, text }, { files: [image], text: "A dot." });
    },
  },
  {
    name: "source",
    title: "Sources",
    needs: ["sources"],
    async run(play) {
      const { sources, text } = await play.say("source");
      same(
        { sources, text },
        { sources: [{ url: "https://example.com/tides", title: "Tides" }], text: "See the table." },
      );
    },
  },
  {
    name: "data",
    title: "Data parts",
    needs: ["data"],
    async run(play) {
      same((await play.say("data")).data, [{ days: [11, 12] }]);
    },
  },
  {
    name: "state",
    title: "Shared state and its deltas",
    needs: ["state"],
    async run(play) {
      same((await play.say("state")).state, { count: 1, items: ["milk"] });
    },
  },
  {
    name: "activity",
    title: "Activity and plans",
    needs: ["activity"],
    async run(play) {
      same((await play.say("activity")).activities, [{ steps: [{ title: "Read", done: true }] }]);
    },
  },
  {
    name: "subagent",
    title: "Sub-agents",
    needs: ["sub-agents"],
    async run(play) {
      const { subagents, subagentText, text } = await play.say("subagent");
      same(subagents, ["researcher"]);
      assert.equal(subagentText + text, "Tides follow the moon.Reported.");
    },
  },
  {
    name: "usage",
    title: "Token usage",
    needs: ["usage"],
    async run(play) {
      same((await play.say("usage")).usage, { input: 12, output: 5 });
    },
  },
  {
    name: "failure",
    title: "A failure after partial output",
    async run(play) {
      await play.chat.send(play.cue("failure"));
      contains(play.chat.seen().error, "the model is overloaded");
      assert.equal(play.chat.seen().text, "So far ");
      assert.equal((await play.say("again")).text, "You said again.");
    },
  },
];
