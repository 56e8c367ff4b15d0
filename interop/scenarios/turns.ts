// A conversation of several runs.
import assert from "node:assert/strict";
import { until } from "../peer.ts";
import { locate } from "../script.ts";
import { contains, same, type Play, type Scenario } from "./scenario.ts";

export async function threeTurns(play: Play): Promise<void> {
  for (const cue of ["one", "two", "three"]) assert.equal((await play.say(cue)).text, `You said ${cue}.`);
  same(play.cuesHeard, ["one", "two", "three"]);
  contains(play.heard.texts.join("\n"), "You said two.");
}

async function runsClientTool(play: Play): Promise<void> {
  const { calls, text } = await play.say("client-tool");
  assert.equal(text, "You are in Lisbon.");
  same(
    calls.map(({ name, input }) => ({ name, input })),
    [{ name: "locate", input: { precision: "city" } }],
  );
  assert.equal(play.wire.exchanges.length, 2);
  if (!play.agent.lacks["declared tools"]) same(play.heard.tools, ["locate"]);
}

export const turns: Scenario[] = [
  { name: "turns", title: "Many turns", run: threeTurns },
  {
    name: "turn-after-tool",
    title: "A turn after one with reasoning and one with a call",
    async run(play) {
      await play.say("reasoning");
      await play.say("tool");
      assert.equal((await play.say("thanks")).text, "You said thanks.");
      same(play.cuesHeard, ["reasoning", "tool", "thanks"]);
    },
  },
  {
    name: "edit",
    title: "Editing a message",
    clientNeeds: ["rewind"],
    async run(play) {
      await play.say("one");
      await play.say("two");
      await play.chat.edit(play.cue("deux"));
      assert.equal(play.seen().text, "You said deux.");
      same(play.cuesHeard, ["one", "deux"]);
    },
  },
  {
    name: "regenerate",
    title: "Regenerating a reply",
    clientNeeds: ["rewind"],
    async run(play) {
      await play.say("one");
      await play.say("two");
      await play.chat.regenerate();
      assert.equal(play.seen().text, "You said two.");
      assert.equal(play.journal.runs.length, 3);
      same(play.cuesHeard, ["one", "two"]);
      assert.doesNotMatch(play.heard.texts.join("\n"), /You said two/);
    },
  },
  {
    name: "client-tool",
    title: "A client-side tool",
    needs: ["client tools"],
    app: { declaresTools: true },
    config: { client_tools: [locate] },
    run: runsClientTool,
  },
  {
    name: "declared-tool",
    title: "A client-side tool that only the request declares",
    needs: ["client tools"],
    clientNeeds: ["declared tools"],
    app: { declaresTools: true },
    run: runsClientTool,
  },
  {
    name: "cancel",
    title: "Cancel reaches the agent, and the thread goes on",
    needs: ["cancel"],
    otherHistory: "the client may leave before it has read all that the agent said",
    async run(play) {
      const turn = play.chat.send(play.cue("held"));
      await until("the agent is at work", () => play.journal.holding);
      await play.chat.cancel();
      await until("the agent is cancelled", () => play.journal.cancelled);
      await turn;
      assert.doesNotMatch(play.chat.seen().text, /After/);
      assert.equal((await play.say("again")).text, "You said again.");
    },
  },
];
