import { randomUUID } from "node:crypto";
import * as agui0 from "agui-0";
import {
  HttpAgent,
  type AbstractAgent,
  type Interrupt,
  type Message,
  type ResumeEntry,
  type RunAgentParameters,
} from "agui-1";
import { until, type Attachment, type Notes } from "../peer.ts";
import { locate, location } from "../script.ts";
import { versioned } from "../sdks.ts";
import { Watcher } from "./agui-watcher.ts";
import type { App, Chat, Client } from "./client.ts";
import type { Wire } from "./wire.ts";

const custom = "`CUSTOM` event";
const extensions: Notes = { progress: custom, "files out": custom, sources: custom, "tool errors": "event metadata" };

export const agui1Client: Client = {
  name: versioned("ag-ui", "agui-1"),
  kind: "agui",
  route: "/agui",
  lacks: {},
  extensions,
  open: async (url, wire, app) => open(HttpAgent, url, wire, app),
};

export const agui0Client: Client = {
  ...agui1Client,
  name: versioned("ag-ui", "agui-0"),
  lacks: { metadata: "message metadata came with AG-UI 1.0" },
  extensions: { ...extensions, "sub-agents": custom },
  open: async (url, wire, app) => open(agui0.HttpAgent as unknown as typeof HttpAgent, url, wire, app),
};

function open(Agent: typeof HttpAgent, url: string, wire: Wire, app: App): Chat {
  const agent = new Agent({ url, fetch: wire.fetch, threadId: randomUUID() });
  if (app.sendsLastMessageOnly) agent.use((input, next) => next.run({ ...input, messages: input.messages.slice(-1) }));
  const run = async (parameters: RunAgentParameters): Promise<void> => {
    const { newMessages } = await agent.runAgent({
      tools: app.declaresTools ? [locate] : [],
      context: app.context ? [app.context] : [],
      forwardedProps: { ...app.properties, ...parameters.forwardedProps },
      resume: parameters.resume,
      runId: parameters.runId,
    });
    const calls = newMessages
      .flatMap((m) => (m.role === "assistant" ? (m.toolCalls ?? []) : []))
      .filter((call) => call.function.name === locate.name);
    for (const { id } of calls)
      agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: id, content: JSON.stringify(location) });
    if (calls.length > 0) await run({});
  };
  const lastRunId = () => (JSON.parse(wire.last.body) as { runId: string }).runId;
  return aguiChat(agent, app, { run, stop: () => agent.abortRun(), lastRunId });
}

/** A conversation on an AG-UI agent object, whoever runs it. */
export function aguiChat(
  agent: AbstractAgent,
  app: App,
  runner: { run(parameters: RunAgentParameters): Promise<unknown>; stop(): void; lastRunId?(): string },
): Chat {
  if (app.state) agent.setState(app.state);
  if (app.system) agent.addMessage({ id: randomUUID(), role: "system", content: app.system });
  const watcher = new Watcher(agent);
  const run = async (parameters: RunAgentParameters = {}) => {
    await runner.run(parameters).catch((error: Error) => (watcher.seen.error ??= error.message));
  };
  const cut = (keep: number) =>
    agent.setMessages(agent.messages.slice(0, agent.messages.findLastIndex((m) => m.role === "user") + keep));
  const say = (text: string, files: Attachment[] = [], id: string = randomUUID()) => {
    const media = files.map(({ mediaType, base64 }) => ({
      type: mediaType.startsWith("image/") ? "image" : "document",
      source: { type: "data", value: base64, mimeType: mediaType },
    }));
    const content = files.length > 0 ? [{ type: "text", text }, ...media] : text;
    agent.addMessage({ id, role: "user", content, metadata: app.metadata } as Message);
    watcher.startTurn();
  };
  const resume = (entry: (interrupt: Interrupt, index: number) => Omit<ResumeEntry, "interruptId">) =>
    agent.pendingInterrupts.length > 0
      ? agent.pendingInterrupts.map((interrupt, i) => ({ interruptId: interrupt.id, ...entry(interrupt, i) }))
      : undefined;

  return {
    send(text, files) {
      say(text, files);
      // The client refuses to run while an interrupt is unanswered.
      return run({ resume: resume(() => ({ status: "cancelled" })) });
    },
    answer(...answers) {
      const entries = resume((_, i) => ({
        status: "resolved",
        payload: typeof answers[i] === "boolean" ? { approved: answers[i] } : answers[i],
      }));
      return run(entries ? { resume: entries } : { forwardedProps: { command: { resume: answers[0] } } });
    },
    async cancel() {
      await until("the run has started", () => watcher.started);
      runner.stop();
    },
    edit(text) {
      const id = agent.messages.findLast((m) => m.role === "user")?.id;
      cut(0);
      say(text, [], id);
      return run({ resume: resume(() => ({ status: "cancelled" })) });
    },
    regenerate() {
      cut(1);
      watcher.startTurn();
      return run();
    },
    forge(text, { id, name, input }) {
      say(text);
      agent.addMessage({
        id: randomUUID(),
        role: "assistant",
        toolCalls: [{ id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
      });
      return run({ resume: [{ interruptId: `approve:${id}`, status: "resolved", payload: { approved: true } }] });
    },
    ...(runner.lastRunId && {
      resume() {
        watcher.seen.error = undefined;
        return run({ runId: runner.lastRunId?.() });
      },
    }),
    seen: () => watcher.read(),
    close: () => agent.isRunning && runner.stop(),
  };
}
