// The parts of a message. Whatever an agent wrote is bound as text.
import {
  getToolName,
  isToolUIPart,
  type DynamicToolUIPart,
  type FileUIPart,
  type ToolUIPart,
  type UIMessage,
} from "ai";
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { until } from "lit/directives/until.js";
import type { Conversation } from "./conversation.ts";
import { link, markdown } from "./markdown.ts";
import type { Message } from "./surfaces.ts";
import { focus, messageOf, pretty, problem } from "./view.ts";

type Part = UIMessage["parts"][number];
type Call = ToolUIPart | DynamicToolUIPart;

export function drawPart(chat: Conversation, message: UIMessage, part: Part): unknown {
  if (isToolUIPart(part)) return drawCall(chat, message, part);
  switch (part.type) {
    case "text":
      if (message.role !== "assistant") return html`<p class="verbatim">${part.text}</p>`;
      return html`<div class="prose">${markdown(part.text)}</div>`;
    case "reasoning":
      return html`<details class="reasoning" open>
        <summary>Reasoning</summary>
        <div class="prose">${markdown(part.text)}</div>
      </details>`;
    case "file":
      return drawFile(part);
    case "source-url":
      return html`<p class="chip">Source: ${link(part.url, part.title ?? part.url)}</p>`;
    case "source-document":
      return html`<p class="chip">Source: ${part.title}</p>`;
    case "data-a2ui":
      return message.role === "user" ? drawAction(part.data as Message[]) : drawSurface(chat, part);
    case "step-start":
    case "data-ask": // shown with its call, or as text
      return nothing;
    default:
      return html`<details class="card">
        <summary><code>${part.type.replace(/^data-/, "")}</code></summary>
        ${field("Value", "data" in part ? part.data : part)}
      </details>`;
  }
}

function drawFile({ url, mediaType, filename }: FileUIPart) {
  const name = filename ?? mediaType;
  if (!url.startsWith("data:")) return html`<p class="chip">${link(url, name)}</p>`;
  if (url.startsWith("data:image/")) return html`<img src=${url} alt=${name} />`;
  const bytes = url.replace(/^data:[^;,]*/, "data:application/octet-stream");
  return html`<a class="chip" href=${bytes} download=${filename ?? "file"}>${name}</a>`;
}

function field(label: string, value: unknown) {
  if (value === undefined) return nothing;
  return html`<div class="field">
    <span>${label}</span>
    <pre tabindex="0">${pretty(value)}</pre>
  </div>`;
}

const states: Record<Call["state"], [words: string, tone: string]> = {
  "input-streaming": ["Preparing", "unknown"],
  "input-available": ["Running", "unknown"],
  "approval-requested": ["Needs approval", "degraded"],
  "approval-responded": ["Answered", "unknown"],
  "output-available": ["Done", "available"],
  "output-error": ["Failed", "unavailable"],
  "output-denied": ["Denied", "unsupported"],
};

function drawCall(chat: Conversation, message: UIMessage, call: Call) {
  const current = message.id === chat.lastMessage?.id && !chat.busy;
  const approving = current && call.state === "approval-requested";
  const supplying = current && call.state === "input-available" && !call.providerExecuted;
  let [words, tone] = states[call.state];
  if (call.state === "output-available" && call.preliminary) [words, tone] = states["input-available"];
  if (call.state === "approval-requested" && message.id !== chat.lastMessage?.id)
    [words, tone] = states["output-denied"];
  if (supplying) [words, tone] = ["Needs your answer", "degraded"];
  const asks = message.parts.flatMap((p) => (p.type === "data-ask" ? [p.data as Record<string, string>] : []));
  const prompt = asks.findLast((ask) => ask.toolCallId === call.toolCallId)?.prompt;
  return html`<div class="card ${approving || supplying ? "asking" : ""}">
    <details ?open=${approving || supplying || call.state === "output-error"}>
      <summary>
        <code>${getToolName(call)}</code><span class="gist">${call.title ?? JSON.stringify(call.input)}</span>
        <span class="state ${tone}">${words}</span>
      </summary>
      ${field("Input", call.input)} ${field("Output", call.output)} ${field("Error", call.errorText)}
    </details>
    ${approving ? drawApproval(chat, call.approval.id, prompt) : nothing}
    ${supplying ? drawAnswer(chat, call) : nothing}
  </div>`;
}

function drawApproval(chat: Conversation, id: string, prompt = "May this run?") {
  const answer = (approved: boolean) => async () => {
    await chat.addToolApprovalResponse({ id, approved });
    focus(".ask button, #message");
  };
  return html`<div class="ask" role="group" aria-label="Approval">
    <p>${prompt}</p>
    <button @click=${answer(false)}>Deny</button>
    <button class="primary" @click=${answer(true)}>Approve</button>
  </div>`;
}

function drawAnswer(chat: Conversation, call: Call) {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    let output: unknown = new FormData(event.target as HTMLFormElement).get("output");
    try {
      output = JSON.parse(output as string);
    } catch {
      // It is text.
    }
    void chat.supply(getToolName(call), call.toolCallId, output);
    focus("#message");
  };
  return html`<form class="ask" @submit=${submit}>
    <input name="output" aria-label="Answer" placeholder="Text or JSON" autocomplete="off" required />
    <button class="primary">Answer</button>
  </form>`;
}

function drawAction(messages: Message[]) {
  const names = [messages].flat().map((message) => (message?.action as { name?: string } | undefined)?.name ?? "error");
  return html`<p>Sent <code>${names.join(", ")}</code></p>`;
}

/** A surface belongs to the thread, so it is drawn only where it last changed. */
function drawSurface(chat: Conversation, part: Part & { id?: string; data: unknown }) {
  const parts = chat.messages.flatMap(({ role, parts }) => (role === "assistant" ? parts : []));
  if (parts.findLast((p) => p.type === "data-a2ui" && p.id === part.id) !== part) return nothing;
  const draw = async () => {
    const surfaces = await import("./surfaces.ts");
    return surfaces.drawSurface(structuredClone(part.data) as Message[], (message) => {
      if (!chat.busy) void chat.sendMessage({ parts: [{ type: "data-a2ui", data: [message] }] });
    });
  };
  const failed = (error: unknown) => problem(`This surface cannot be drawn: ${messageOf(error)}`);
  // Drawing it again would lose what the user has typed.
  return guard([JSON.stringify(part.data)], () => until(draw().catch(failed)));
}
