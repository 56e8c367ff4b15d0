// The transcript, and the box below it.
import type { UIMessage } from "ai";
import { html, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";
import { offers, type Agent } from "./api.ts";
import type { Conversation } from "./conversation.ts";
import { drawPart } from "./parts.ts";
import { focus, icon, iconButton, problem, redraw } from "./view.ts";

export function drawChat(agent: Agent, chat: Conversation) {
  const { messages, busy, error } = chat;
  const retry = () => {
    void chat.retry();
    focus("#message");
  };
  return html`<section class="chat" aria-label="Chat">
    <div class="scroller" tabindex="0">
      <div class="transcript" role="log" aria-label="Messages" aria-busy=${busy}>
        ${
          messages.length === 0 && !chat.loading
            ? html`<div class="empty">
                <h2>Talk to ${agent.name}</h2>
                <p>${agent.description}</p>
              </div>`
            : nothing
        }
        ${repeat(
          messages,
          ({ id }) => id,
          (message) => drawMessage(chat, message),
        )}
        ${busy ? html`<p class="working">Working</p>` : nothing} ${problem(error?.message)} ${problem(chat.trouble)}
        <div class="actions">
          ${
            messages.length > 0 && !busy && offers(agent, "rewind")
              ? html`<button class="quiet" @click=${retry}>${icon("retry")} Retry</button>`
              : nothing
          }
          ${
            error instanceof TypeError || chat.trouble
              ? html`<button class="quiet" @click=${() => chat.restore()}>Reconnect</button>`
              : nothing
          }
        </div>
      </div>
    </div>
    ${drawComposer(agent, chat)}
  </section>`;
}

function drawMessage(chat: Conversation, message: UIMessage) {
  const ending = chat.endings.get(message.id);
  return html`<article class=${message.role} aria-label=${message.role === "user" ? "You" : chat.agent}>
      ${message.parts.map((part) => drawPart(chat, message, part))}
    </article>
    ${ending ? html`<p class=${ending.failed ? "problem" : "muted"}>${ending.text}</p>` : nothing}`;
}

function drawComposer(agent: Agent, chat: Conversation) {
  const attaches = offers(agent, "attachments");
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const box = (event.target as HTMLFormElement).querySelector("textarea")!;
    if (chat.busy || chat.loading || (!box.value.trim() && chat.files.length === 0)) return;
    void chat.say(box.value);
    box.value = "";
    box.focus();
    document.querySelector(".scroller")?.scrollTo(0, 0); // which is its end
  };
  const key = (event: KeyboardEvent) => {
    if (event.isComposing) return;
    if (event.key === "Escape" && chat.busy && offers(agent, "cancel")) void chat.cancel();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    (event.target as HTMLTextAreaElement).form?.requestSubmit();
  };
  const attach = (files?: FileList | null) => {
    if (attaches) chat.files.push(...(files ?? []));
    redraw();
  };
  const picked = ({ target }: { target: HTMLInputElement }) => {
    attach(target.files);
    target.value = "";
  };
  const detach = (index: number) => () => {
    chat.files.splice(index, 1);
    focus("#message");
  };
  const stop = () => {
    void chat.cancel();
    focus("#message");
  };
  return html`<form class="composer" @submit=${submit}>
    <textarea
      id="message"
      rows="1"
      aria-label="Message"
      placeholder="Message ${agent.name}"
      @keydown=${key}
      @paste=${(event: ClipboardEvent) => attach(event.clipboardData?.files)}
    ></textarea>
    <div class="tools">
      ${
        attaches
          ? html`<input id="files" type="file" multiple hidden @change=${picked} />
              ${iconButton("attach", "Attach files", () => document.getElementById("files")?.click())}`
          : nothing
      }
      ${agent.models.length > 1 ? drawModels(agent, chat) : nothing}
      ${chat.files.map(
        ({ name }, index) =>
          html`<span class="chip">${name} ${iconButton("close", `Remove ${name}`, detach(index))}</span>`,
      )}
      <span class="spacer"></span>
      ${
        chat.busy && offers(agent, "cancel")
          ? html`<button type="button" class="primary square" aria-label="Stop" title="Stop (Esc)" @click=${stop}>
              ${icon("stop")}
            </button>`
          : html`<button
              class="primary square"
              aria-label="Send"
              title="Send (Enter)"
              ?disabled=${chat.busy || chat.loading}
            >
              ${icon("send")}
            </button>`
      }
    </div>
  </form>`;
}

function drawModels(agent: Agent, chat: Conversation) {
  const pick = ({ target }: { target: HTMLSelectElement }) => (chat.properties.model = target.value || undefined);
  return html`<select aria-label="Model" @change=${pick}>
    <option value="">Default model</option>
    ${agent.models.map((model) => html`<option>${model}</option>`)}
  </select>`;
}
