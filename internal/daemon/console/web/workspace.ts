// An open thread with an agent: its header, its chat, its inspector, and the page about the agent.
import { html, nothing } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { drawAgent, drawState } from "./agent.ts";
import { call, threadsPath, type Agent } from "./api.ts";
import { drawChat } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import { Inspector } from "./inspector.ts";
import { address, type Route } from "./route.ts";
import { drawerButton } from "./sidebar.ts";
import { icon, iconButton, messageOf, problem, redraw } from "./view.ts";

/** Where the two do not fit side by side, the inspector covers the chat, and so is closed at first. */
const wide = matchMedia("(width >= 1000px)");
let inspecting = wide.matches && (localStorage.getItem("inspector") ?? String(innerWidth >= 1200)) === "true";
wide.addEventListener("change", () => {
  inspecting &&= wide.matches;
  redraw();
});

export class Workspace {
  readonly chat: Conversation;
  readonly #inspector: Inspector;
  readonly #onChange: () => void;

  constructor(agent: string, thread: string, onChange: () => void) {
    this.#onChange = onChange;
    this.chat = new Conversation(agent, thread, () => {
      this.inspect();
      onChange();
    });
    this.#inspector = new Inspector(agent, thread);
    void this.chat.watch();
    this.inspect();
  }

  inspect(): void {
    if (inspecting) void this.#inspector.refresh();
  }

  draw(agent: Agent, route: Route) {
    const { chat } = this;
    const about = route.view === "about";
    const toggle = () => {
      inspecting = !inspecting;
      if (wide.matches) localStorage.setItem("inspector", String(inspecting));
      this.inspect();
      redraw();
    };
    const tools = html`${chat.begun ? iconButton("rename", "Rename the thread", () => this.#rename()) : nothing}
      ${chat.begun ? iconButton("trash", "Delete the thread", () => this.#delete()) : nothing}
      <button class="quiet" aria-label="Inspector" aria-pressed=${inspecting} @click=${toggle}>
        ${icon("columns")} <span class="wide">Inspector</span>
      </button>`;
    return html`<header>
        ${drawerButton}
        <h1>${agent.name}</h1>
        ${drawState(agent.health)}
        <nav aria-label="Views">
          <a href=${address({ ...route, view: undefined })} aria-current=${!about}>Chat</a>
          <a href=${address({ ...route, view: "about" })} aria-current=${about}>Connect</a>
        </nav>
        <span class="spacer"></span>
        ${about ? nothing : tools}
      </header>
      ${problem(agent.health.reason)} ${about ? drawAgent(agent) : nothing}
      <div class="panes" ?hidden=${about}>
        ${keyed(chat, drawChat(agent, chat))} ${inspecting ? this.#inspector.draw(agent) : nothing}
      </div>`;
  }

  async #rename(): Promise<void> {
    const title = prompt("Rename the thread", this.chat.stored?.title)?.trim();
    if (title && (await this.#change("PATCH", { title }))) this.chat.stored!.title = title;
  }

  async #delete(): Promise<void> {
    if (!confirm(`Delete the thread "${this.chat.stored?.title || this.chat.id}"?`)) return;
    if (await this.#change("DELETE")) location.hash = address({ agent: this.chat.agent });
  }

  async #change(method: string, body?: object): Promise<boolean> {
    try {
      await call(threadsPath(this.chat.agent, this.chat.id), method, body);
      this.#onChange();
      return true;
    } catch (error) {
      this.chat.trouble = messageOf(error);
      redraw();
      return false;
    }
  }
}
