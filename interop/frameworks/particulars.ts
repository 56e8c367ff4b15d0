// What one client shows well enough, and what the frameworks do with no bridge.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { HttpAgent } from "agui-1";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai-7";
import type { ChatState, ToolUIPart, UIMessage } from "ai-7";
import { binary, startBridge, type Bridge } from "../bridge.ts";
import { a2a0Client } from "../clients/a2a.ts";
import { aisdkClient } from "../clients/aisdk.ts";
import type { Client } from "../clients/client.ts";
import { replyText, Wire } from "../clients/wire.ts";
import { until } from "../peer.ts";
import { contains, same } from "../scenarios/scenario.ts";
import type { Setup } from "./frameworks.ts";
import type { Model } from "./model.ts";
import { Talk } from "./scenarios.ts";

interface Stage {
  setups: Setup[];
  urls: Record<string, string>;
  model: Model;
  bridge: Bridge;
  quick: boolean;
}

export function particulars(stage: Stage): void {
  for (const setup of stage.setups) {
    if (!setup.asksInWords && !setup.namesNoCall) guardedCalls(stage, setup);
    if (setup.name === "langgraph") langGraph(stage, setup);
    if (setup.name === "adk") adk(stage, setup);
    if (!stage.quick || setup.name === "langgraph-plain") checked(stage, setup);
  }
}

async function talkTo({ model }: Stage, setup: Setup, url: string, client: Client = aisdkClient(7)): Promise<Talk> {
  return new Talk(await client.open(url + client.route, new Wire(), {}), client, setup, model);
}

function asking(url: string, content: string, threadId: string = randomUUID()): HttpAgent {
  return new HttpAgent({ url, threadId, initialMessages: [{ id: randomUUID(), role: "user", content }] });
}

function guardedCalls(stage: Stage, setup: Setup): void {
  const url = `${stage.bridge.url}/agents/${setup.name}`;

  test(`${setup.name}: a rule that denies the tool holds`, async () => {
    const talk = await talkTo(stage, setup, `${url}-denied`);
    await talk.say(`I am Ada. Refund ${talk.a} and ${talk.b}.`);
    talk.settled();
    await talk.goesOn();
    talk.ran();
  });

  test(`${setup.name}: edited arguments run in place of the original, or nothing does`, async () => {
    const talk = await talkTo(stage, setup, url);
    const agent = asking(`${url}/agui`, `Refund ${talk.a}.`);
    await agent.runAgent();
    const interruptId = String(agent.pendingInterrupts[0]?.id);
    const payload = { approved: true, editedArgs: { order: talk.b } };
    await agent.runAgent({ resume: [{ interruptId, status: "resolved", payload }] });
    talk.ran(...(setup.takesEdits ? [`refund ${talk.b}`] : []));
    if (!setup.takesEdits) contains(JSON.stringify(agent.messages), "which this agent cannot take");
  });
}

function langGraph(stage: Stage, setup: Setup): void {
  const url = `${stage.bridge.url}/agents/${setup.name}`;

  test("the README's example holds a conversation with LangGraph", async () => {
    const talk = await talkTo(stage, setup, url);
    const state: ChatState<UIMessage> = {
      status: "ready",
      error: undefined,
      messages: [],
      pushMessage: (message) => void state.messages.push(message),
      popMessage: () => void state.messages.pop(),
      replaceMessage: (index, message) => void (state.messages[index] = message),
      snapshot: structuredClone,
    };
    // The chat has the SDK's own id, which is no UUID.
    const chat = new (class extends AbstractChat<UIMessage> {})({
      state,
      transport: new DefaultChatTransport({ api: `${url}/aisdk` }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    });
    const parts = () => chat.lastMessage?.parts ?? [];
    const shows = (text: string) =>
      chat.status === "ready" && parts().some((p) => p.type === "text" && p.text === text);

    await chat.sendMessage({ text: `I am Ada. Look up ${talk.a}.` });
    await chat.sendMessage({ text: `Refund ${talk.a}.` });
    const button = parts().find((part): part is ToolUIPart => part.type === "tool-refund");
    same([button?.state, button?.input], ["approval-requested", { order: talk.a }]);
    await chat.addToolApprovalResponse({ id: String(button?.approval?.id), approved: true });
    await until("the refund is settled", () => shows("That is settled."));
    await chat.sendMessage({ text: "Who am I?" });
    assert.ok(shows("You are Ada."), JSON.stringify(parts()));
    talk.ran(`lookup ${talk.a}`, `refund ${talk.a}`);
  });

  test("a hello sends the browser none of LangGraph's workings", async () => {
    const wire = new Wire();
    await (await aisdkClient(7).open(`${url}/aisdk`, wire, {})).send("Hello.");
    const reply = replyText(wire.last);
    assert.ok(reply.includes("there.") && reply.length < 1500, reply);
  });

  test("an app that was written for the middleware answers as it always has", async () => {
    const talk = await talkTo(stage, setup, url);
    const agent = asking(`${url}/agui`, `Refund ${talk.a} and ${talk.b}.`);
    await agent.runAgent();
    agent.pendingInterrupts = []; // it reads on_interrupt
    await agent.runAgent({
      forwardedProps: { command: { resume: { decisions: [{ type: "reject" }, { type: "approve" }] } } },
    });
    talk.ran(`refund ${talk.b}`);
  });

  test("with no bridge, a cancelled interrupt runs a plain graph's tool", async () => {
    const talk = await talkTo(stage, setup, url);
    const agent = asking(`${stage.urls.langgraph}/plain/standard`, `Refund ${talk.a}.`);
    await agent.runAgent();
    await agent.runAgent({ resume: [{ interruptId: String(agent.pendingInterrupts[0]?.id), status: "cancelled" }] });
    talk.ran(`refund ${talk.a}`);
  });
}

function adk(stage: Stage, setup: Setup): void {
  const url = `${stage.urls.adk}/default`;

  test("with no bridge, ADK's default server ignores an approval", async () => {
    const talk = await talkTo(stage, setup, url, a2a0Client);
    await talk.say(`Refund ${talk.a}.`);
    talk.asked(talk.a);
    await talk.answer(true);
    talk.ran();
  });

  test("a call that ADK's default server ignored is shown as failed, and the thread goes on", async (t) => {
    const bridge = await startBridge({ agents: { adk: { target: `a2a:${url}` } } });
    t.after(() => bridge.stop());
    const talk = await talkTo(stage, setup, `${bridge.url}/agents/adk`);
    await talk.say(`I am Ada. Refund ${talk.a}.`);
    await talk.answer(true);
    contains(talk.chat.seen().calls[0]?.error, "allowRemoteToolConfirmation");
    await talk.goesOn();
    talk.ran();
  });
}

interface Report {
  framework?: string;
  tests: { name: string; status: string }[];
  findings: { id: string; broken: boolean }[];
}

function checked(stage: Stage, setup: Setup): void {
  if (setup.config) return;
  const target = `${setup.kind}:${stage.urls[setup.server]}${setup.path}`;
  const check = (...flags: string[]) =>
    new Promise<Report>((resolve) =>
      execFile(binary, ["check", target, "--json", "--long-message", "Count.", ...flags], (_, out) =>
        resolve(JSON.parse(out)),
      ),
    );

  test(`check tells the truth of ${setup.name}`, { timeout: 120_000 }, async () => {
    const talk = await talkTo(stage, setup, target);
    const report = await check("--message", `Refund ${talk.a}.`, "--approve");
    const status = (name: string) => report.tests.find((test) => test.name === name)?.status;
    same(report.framework, setup.server === "aisdk" ? null : setup.server);
    same([status("after a tool"), status("approval")], ["passed", "passed"]);
    // ADK appends to artifacts that it has not begun, and cannot cancel.
    const broken = report.findings.filter((finding) => finding.broken).map(({ id }) => id);
    same(broken, setup.server === "adk" ? ["a2a/append", "a2a/cancel"] : []);
    talk.ran(`refund ${talk.a}`); // of all that it was asked, it approved one
  });
}
