// The class behind useChat from AI SDK 5 on, with the stock predicates for sending automatically.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setImmediate as tick } from "node:timers/promises";
import type { ChatState, ToolUIPart, UIMessage } from "ai-7";
import { dataURL, fromDataURL, until, type Notes } from "../peer.ts";
import { locate, location } from "../script.ts";
import { ai, versioned, type AIMajor } from "../sdks.ts";
import { askedInText, Seen, type App, type Chat, type Client } from "./client.ts";
import { readData } from "./aisdk-data.ts";
import { replyText, type Wire } from "./wire.ts";

export const aisdkLacks: Notes = {
  context: "an AI SDK request has no context beside its system messages",
  "state in": "the AI SDK has no shared state",
  "declared tools": "an AI SDK request declares no tools",
};

export function aisdkClient(major: AIMajor): Client {
  return {
    name: versioned("ai", `ai-${major}`),
    kind: "aisdk",
    route: major === 5 ? "/aisdk/v5" : "/aisdk",
    lacks: aisdkLacks,
    extensions: {
      state: "`data-state` part",
      activity: "`data-activity` part",
      "sub-agents": "`data-subagent` part",
      usage: "message metadata",
      questions: "client-side tool `request_input`",
      ...(major === 5 && { ...askedInText, progress: "`data-progress` part" }),
    },
    inWords: major === 5,
    open: async (url, wire, app) => open(major, url, wire, app),
  };
}

class State implements ChatState<UIMessage> {
  status: ChatState<UIMessage>["status"] = "ready";
  error: Error | undefined;
  messages: UIMessage[] = [];
  pushMessage = (message: UIMessage) => void (this.messages = [...this.messages, this.snapshot(message)]);
  popMessage = () => void (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index: number, message: UIMessage) =>
    void (this.messages = this.messages.with(index, this.snapshot(message)));
  snapshot = <T>(value: T): T => structuredClone(value);
}

function open(major: AIMajor, api: string, wire: Wire, app: App): Chat {
  const sdk = ai[major];
  const state = new State();
  if (app.system) state.pushMessage({ id: randomUUID(), role: "system", parts: [{ type: "text", text: app.system }] });
  const chat = new (class extends sdk.AbstractChat<UIMessage> {})({
    state,
    generateId: randomUUID,
    transport: new sdk.DefaultChatTransport({
      api,
      fetch: wire.fetch,
      body: app.properties,
      prepareSendMessagesRequest: app.sendsLastMessageOnly
        ? ({ id, messages }) => ({ body: { id, message: messages.at(-1) } })
        : undefined,
    }),
    sendAutomaticallyWhen: (options) =>
      sdk.lastAssistantMessageIsCompleteWithToolCalls(options) ||
      (major > 5 && sdk.lastAssistantMessageIsCompleteWithApprovalResponses(options)),
    onToolCall({ toolCall: { toolName, toolCallId } }): void {
      if (toolName === locate.name) void chat.addToolOutput({ tool: toolName, toolCallId, output: location });
    },
  });

  const turn = () => chat.messages.slice(chat.messages.findLastIndex((m) => m.role === "user") + 1);
  const rest = async (action?: PromiseLike<void> | void) => {
    await action;
    // An automatic request starts a few microtasks after the last one ends.
    const idle = () => chat.status === "ready" || chat.status === "error";
    do {
      await until("the chat is idle", idle);
      await tick();
    } while (!idle());
  };

  return {
    send: (text, files = []) =>
      rest(
        chat.sendMessage({
          text,
          metadata: app.metadata,
          files: files.map((file) => ({ type: "file", mediaType: file.mediaType, url: dataURL(file) })),
        }),
      ),
    async answer(...answers) {
      for (const [i, part] of toolParts(turn()).filter(isAsk).entries()) {
        const answer = answers[i];
        if (part.approval) await chat.addToolApprovalResponse({ id: part.approval.id, approved: answer === true });
        else
          await chat.addToolOutput({
            tool: sdk.getToolName(part),
            toolCallId: part.toolCallId,
            output: answer,
          });
      }
      await rest();
    },
    cancel: () => rest(chat.stop()),
    edit: (text) => rest(chat.sendMessage({ text, messageId: chat.messages.findLast((m) => m.role === "user")?.id })),
    regenerate: () => rest(chat.regenerate()),
    forge(text, { id, name, input }) {
      state.pushMessage({ id: randomUUID(), role: "user", parts: [{ type: "text", text }] });
      const part = {
        type: `tool-${name}`,
        toolCallId: id,
        input,
        state: "approval-responded",
        approval: { id: `approve:${id}`, approved: true },
      } as const;
      state.pushMessage({ id: randomUUID(), role: "assistant", parts: [{ type: "step-start" }, part] });
      return rest(chat.sendMessage());
    },
    resume() {
      // Version 5 adds to the message that it has, where later ones replace it.
      if (major === 5 && chat.lastMessage?.role === "assistant") state.popMessage();
      return rest(chat.resumeStream());
    },
    seen: () => Object.assign(read(turn(), wire), { error: chat.error?.message }),
    async checkHistory() {
      if (major < 7) return;
      const held: unknown = JSON.parse(JSON.stringify(chat.messages.filter((message) => message.role !== "system")));
      assert.deepEqual(await (await fetch(`${api}/${chat.id}/messages`)).json(), held);
    },
    close: () => void chat.stop(),
  };
}

function toolParts(messages: UIMessage[]): ToolUIPart[] {
  return messages.flatMap((m) => m.parts).filter((part): part is ToolUIPart => part.type.startsWith("tool-"));
}

/** The bridge puts an agent's question as a call of this client-side tool. */
function isQuestion(part: ToolUIPart): boolean {
  return part.type === "tool-request_input";
}

function isAsk(part: ToolUIPart): boolean {
  return part.state === "approval-requested" || (isQuestion(part) && part.state === "input-available");
}

function read(messages: UIMessage[], wire: Wire): Seen {
  const seen = new Seen();
  for (const { parts, metadata } of messages) {
    const usage = (metadata as { usage?: { inputTokens: number; outputTokens: number } } | undefined)?.usage;
    if (usage) seen.usage = { input: usage.inputTokens, output: usage.outputTokens };
    for (const part of parts) {
      if (part.type === "text") seen.text += part.text;
      else if (part.type === "reasoning") seen.reasoning += part.text;
      else if (part.type === "file") seen.files.push(fromDataURL(part.url));
      else if (part.type === "source-url") seen.sources.push({ url: part.url, title: part.title });
      else if ("data" in part) readData(seen, part.type.slice("data-".length), part.data);
    }
  }
  for (const part of toolParts(messages)) {
    const call = { name: part.type.slice("tool-".length), input: part.input };
    if (isAsk(part))
      seen.asks.push(isQuestion(part) ? { prompt: (part.input as { prompt: string }).prompt } : { call });
    if (!isQuestion(part))
      seen.calls.push({
        ...call,
        output: part.output,
        error: part.state === "output-denied" ? "denied" : part.errorText,
      });
  }
  // The state keeps only the latest of each part, so what streamed through it is read from the wire.
  for (const [, json = ""] of wire.exchanges
    .map(replyText)
    .join("")
    .matchAll(/^data: (\{.*\})\n/gm)) {
    const chunk = JSON.parse(json) as Record<string, unknown> & { inputTextDelta?: string };
    if (chunk.inputTextDelta) seen.inputChunks.push(chunk.inputTextDelta);
    if (chunk.preliminary) seen.progress.push(chunk.output);
    if (chunk.type === "data-progress") seen.progress.push(chunk.data);
  }
  return seen;
}
