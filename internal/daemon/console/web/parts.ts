// The parts of a message, but for its calls. Whatever an agent wrote is bound as text.
import type { FileUIPart, UIMessage } from "ai";
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { until } from "lit/directives/until.js";
import type { Part } from "./exchanges.ts";
import { link, markdown } from "./markdown.ts";
import type { Message } from "./surfaces.ts";
import { field, messageOf, problem } from "./view.ts";

export function drawPart({ role }: UIMessage, part: Part, act: (action: Message) => void): unknown {
  switch (part.type) {
    case "text":
      if (role !== "assistant") return html`<p class="verbatim">${part.text}</p>`;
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
      return role === "user" ? drawAction(part.data as Message[]) : drawSurface(part.data as Message[], act);
    case "step-start":
    case "data-ask": // the admin API has it whole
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

function drawAction(messages: Message[]) {
  const names = [messages].flat().map((message) => (message?.action as { name?: string } | undefined)?.name ?? "error");
  return html`<p>Sent <code>${names.join(", ")}</code></p>`;
}

function drawSurface(messages: Message[], act: (action: Message) => void) {
  const draw = async () => (await import("./surfaces.ts")).drawSurface(structuredClone(messages), act);
  const failed = (error: unknown) => problem(`This surface cannot be drawn: ${messageOf(error)}`);
  // Drawing it again would lose what the user has typed.
  return html`${guard([JSON.stringify(messages)], () => until(draw().catch(failed)))}`;
}
