// The box in which the user writes.
import { html, nothing } from "lit";
import { live } from "lit/directives/live.js";
import { offers, type Agent } from "./api.ts";
import { commandKey, drawCommands, marked } from "./commands.ts";
import type { Conversation } from "./conversation.ts";
import { focus, icon, iconButton, redraw } from "./view.ts";

export function drawComposer(agent: Agent, chat: Conversation) {
  const { draft, busy, controls } = chat;
  const attaches = offers(agent, "attachments");
  const stops = busy && offers(agent, "cancel");
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    if (chat.busy || draft.empty) return;
    void chat.send();
    document.querySelector<HTMLTextAreaElement>("#message")!.value = ""; // before the next key adds to it
    document.querySelector(".scroller")?.scrollTo(0, 0); // which is its end
    focus("#message");
  };
  const stop = () => {
    void chat.cancel();
    focus("#message");
  };
  const write = ({ target }: { target: HTMLTextAreaElement }) => {
    draft.text = target.value;
    redraw();
  };
  const key = (event: KeyboardEvent) => {
    if (event.isComposing) return;
    if (commandKey(chat, event)) return event.preventDefault();
    if (event.key === "Escape" && stops) stop();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    (event.target as HTMLTextAreaElement).form?.requestSubmit();
  };
  const attach = (files?: FileList | null) => {
    if (attaches) draft.files.push(...(files ?? []));
    redraw();
  };
  const picked = ({ target }: { target: HTMLInputElement }) => {
    attach(target.files);
    target.value = "";
  };
  const detach = (index: number) => () => {
    draft.files.splice(index, 1);
    focus("#message");
  };
  // Stop has a place of its own, so that the second click of a double one does not land on it.
  return html`<form class="composer" @submit=${submit}>
    ${drawCommands(chat)}
    <textarea
      id="message"
      rows="1"
      aria-label="Message"
      aria-controls=${marked(chat) ? "commands" : nothing}
      aria-activedescendant=${marked(chat) ? "marked-command" : nothing}
      placeholder="Message ${agent.name}${controls.hasCommands ? ", or type / for a command" : ""}"
      .value=${live(draft.text)}
      @input=${write}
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
      ${agent.models.length > 1 && !controls.hasModels ? drawModels(agent, chat) : nothing} ${controls.draw()}
      ${draft.files.map(
        ({ name }, index) =>
          html`<span class="chip">${name} ${iconButton("close", `Remove ${name}`, detach(index))}</span>`,
      )}
      <span class="spacer"></span>${controls.drawSpending()}
      ${stops ? html`<button type="button" title="Stop (Esc)" @click=${stop}>${icon("stop")} Stop</button>` : nothing}
      <button class="primary square" aria-label="Send" title="Send (Enter)" ?disabled=${busy}>${icon("send")}</button>
    </div>
  </form>`;
}

function drawModels(agent: Agent, chat: Conversation) {
  const pick = ({ target }: { target: HTMLSelectElement }) => (chat.model = target.value || undefined);
  return html`<select aria-label="Model" @change=${pick}>
    <option value="">Default model</option>
    ${agent.models.map((model) => html`<option>${model}</option>`)}
  </select>`;
}
