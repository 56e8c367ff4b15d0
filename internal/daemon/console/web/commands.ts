// The slash commands that fit what the user is typing, in a list above the box.
import { html, nothing } from "lit";
import type { Command } from "./controls.ts";
import type { Conversation } from "./conversation.ts";
import { focus, redraw } from "./view.ts";

let markedName: string | undefined;

/** Returns the command that Tab or Enter would take. */
export function marked(chat: Conversation): Command | undefined {
  const fitting = chat.controls.commandsFor(chat.draft.text);
  const whole = fitting.find(({ name }) => `/${name}` === chat.draft.text);
  return fitting.find(({ name }) => name === markedName) ?? whole ?? fitting[0];
}

function take(chat: Conversation, { name }: Command): void {
  chat.draft.text = document.querySelector<HTMLTextAreaElement>("#message")!.value = `/${name} `;
  markedName = undefined;
  focus("#message");
}

/** Reports whether a key was meant for the list. Enter sends a command that is typed in full. */
export function commandKey(chat: Conversation, { key, shiftKey }: KeyboardEvent): boolean {
  const command = marked(chat);
  if (!command || shiftKey) return false;
  if (key === "Tab" || (key === "Enter" && chat.draft.text !== `/${command.name}`)) {
    take(chat, command);
    return true;
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (!step) return false;
  const fitting = chat.controls.commandsFor(chat.draft.text);
  markedName = fitting.at((fitting.indexOf(command) + step) % fitting.length)?.name;
  redraw();
  requestAnimationFrame(() => document.getElementById("marked-command")?.scrollIntoView({ block: "nearest" }));
  return true;
}

export function drawCommands(chat: Conversation) {
  const current = marked(chat);
  if (!current) return nothing;
  const draw = (command: Command) =>
    html`<div
      role="option"
      id=${command === current ? "marked-command" : nothing}
      aria-selected=${command === current}
      @click=${() => take(chat, command)}
    >
      <code>/${command.name} <span class="muted">${command.hint}</span></code>
      <span class="gist muted">${command.description}</span>
    </div>`;
  return html`<div id="commands" role="listbox" aria-label="Commands" tabindex="-1">
    ${chat.controls.commandsFor(chat.draft.text).map(draw)}
  </div>`;
}
