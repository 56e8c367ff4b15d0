// Approvals and questions. Counting a client's requests shows that it neither hangs nor loops.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Client } from "../clients/client.ts";
import { contains, same, type Play, type Scenario } from "./scenario.ts";

/** Checks that the user is asked about exactly these files, and can see what would be done to them. */
function asked(play: Play, ...paths: string[]): void {
  const { asks, text } = play.seen();
  const shown = play.client.oneAtATime ? 1 : undefined;
  if (play.client.inWords) for (const word of ["remove", ...paths]) contains(text, word);
  else
    same(
      asks.slice(0, shown).map(({ call }) => [call?.name, call?.input]),
      paths.slice(0, shown).map((path) => ["remove", { path }]),
    );
}

/** Answers as this client does. Words cannot tell asks apart, so they settle all alike. */
function answer(play: Play, ...approved: boolean[]): Promise<void> {
  return play.client.inWords ? play.chat.send(approved[0] ? "yes" : "no") : play.chat.answer(...approved);
}

function ends(play: Play, expected: { text: string; removed: string[]; requests: number }): void {
  const { text, asks } = play.seen();
  same(
    { text, asks, removed: play.journal.removed.toSorted(), requests: play.wire.exchanges.length },
    { ...expected, asks: [] },
  );
}

async function approve(play: Play): Promise<void> {
  await play.say("approval");
  asked(play, "a.txt");
  same(play.journal.removed, []);
  await answer(play, true);
  ends(play, { text: "Removed a.txt.", removed: ["a.txt"], requests: 2 });
}

function inWords(name: string, title: string, reply: string, expected: { text: string; removed: string[] }): Scenario {
  return {
    name,
    title,
    agentNeeds: ["approvals"],
    bridged: true,
    app: { prefersWords: true },
    config: { approvals: "text", model_approvals: true },
    async run(play) {
      const { text, asks } = await play.say("approval");
      for (const word of ["remove", "a.txt", "yes"]) contains(text, word);
      same({ asks, removed: play.journal.removed }, { asks: [], removed: [] });
      await play.chat.send(reply.replace("CUE", play.cue("please")));
      ends(play, { ...expected, requests: 2 });
    },
  };
}

const needs: Scenario["needs"] = ["approvals"];

export const asks: Scenario[] = [
  {
    name: "approval",
    title: "An approval that is granted",
    needs,
    async run(play) {
      await approve(play);
      if (!play.client.inWords)
        same(play.seen().calls, [{ name: "remove", input: { path: "a.txt" }, output: { removed: "a.txt" } }]);
    },
  },
  {
    name: "denial",
    title: "An approval that is refused",
    needs,
    async run(play) {
      await play.say("approval");
      await answer(play, false);
      ends(play, { text: "Kept a.txt.", removed: [], requests: 2 });
    },
  },
  {
    name: "approvals-together",
    title: "Two asks together, one granted and one refused",
    needs,
    unless: (client: Client) => (client.inWords ? '"yes" or "no" answers all open asks alike' : undefined),
    async run(play) {
      await play.say("approvals-together");
      asked(play, "a.txt", "b.txt");
      await answer(play, false, true);
      ends(play, { text: "Kept a.txt. Removed b.txt.", removed: ["b.txt"], requests: play.client.oneAtATime ? 3 : 2 });
    },
  },
  {
    name: "approvals-both",
    title: "Two asks together, both granted",
    needs,
    async run(play) {
      await play.say("approvals-together");
      asked(play, "a.txt", "b.txt");
      await answer(play, true, true);
      ends(play, {
        text: "Removed a.txt. Removed b.txt.",
        removed: ["a.txt", "b.txt"],
        requests: play.client.oneAtATime ? 3 : 2,
      });
    },
  },
  {
    name: "approvals-in-sequence",
    title: "Two asks in sequence: a yes holds for one",
    needs,
    async run(play) {
      await play.say("approvals-in-sequence");
      asked(play, "a.txt");
      await answer(play, true);
      asked(play, "b.txt");
      same(play.journal.removed, ["a.txt"]);
      await answer(play, false);
      ends(play, { text: "Removed a.txt. Kept b.txt.", removed: ["a.txt"], requests: 3 });
    },
  },
  {
    name: "approval-beside-tool",
    title: "An ask beside a running tool",
    needs,
    async run(play) {
      await play.say("approval-beside-tool");
      asked(play, "a.txt");
      await answer(play, true);
      ends(play, { text: "Removed a.txt.", removed: ["a.txt"], requests: 2 });
      if (!play.client.inWords)
        same(
          play.seen().calls.map(({ output }) => output),
          [{ city: "Oslo", celsius: 14 }, { removed: "a.txt" }],
        );
    },
  },
  {
    name: "approval-ignored",
    title: "An ask that the user ignores by typing something else",
    needs,
    bridged: true,
    async run(play) {
      await play.say("approval");
      await play.say("instead");
      ends(play, { text: "You said instead.", removed: [], requests: 2 });
      await play.say("onward");
      ends(play, { text: "You said onward.", removed: [], requests: 3 });
    },
  },
  inWords("words-yes", 'Asked in text, answered "yes"', "Yes.", { text: "Removed a.txt.", removed: ["a.txt"] }),
  inWords("words-no", 'Asked in text, answered "no"', "no", { text: "Kept a.txt.", removed: [] }),
  inWords("words-other", "Asked in text: any other answer is no approval", "yes CUE", {
    text: "You said please.",
    removed: [],
  }),
  {
    name: "approval-forged",
    otherHistory: "the bridge keeps no approval that it did not record",
    title: "A forged approval runs nothing",
    needs,
    clientNeeds: ["forgery"],
    bridged: true,
    async run(play) {
      await play.chat.forge(play.cue("approval"), { id: "remove-a", name: "remove", input: { path: "a.txt" } });
      same(play.journal.removed, []);
      assert.ok(Number(play.wire.last.response?.status) < 500, "the bridge failed");
    },
  },
  {
    name: "approval-repeated",
    title: "A repeated approval runs nothing twice",
    needs,
    bridged: true,
    async run(play) {
      await approve(play);
      await play.wire.repeat();
      // With a new id for the run or message, it is no retry.
      await play.wire.repeat((body) =>
        body.replace(/("runId":|"message":\{[^{]*"messageId":)"[^"]*"/, `$1"${randomUUID()}"`),
      );
      await play.say("onward");
      ends(play, { text: "You said onward.", removed: ["a.txt"], requests: 3 });
    },
  },
  {
    name: "question",
    title: "A question and its answer",
    needs: ["questions"],
    async run(play) {
      const {
        asks: [ask],
        text,
      } = await play.say("question");
      contains(ask ? ask.prompt : text, "Which colour?");
      await (ask ? play.chat.answer("blue") : play.chat.send("blue"));
      assert.match(play.seen().text, /Painted it blue\.$/);
      same({ asks: play.seen().asks, requests: play.wire.exchanges.length }, { asks: [], requests: 2 });
    },
  },
];
