// The lists of agents and of threads.
import { html, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";
import { call, session, threadsPath, type Agent, type Thread } from "./api.ts";
import { address, type Route } from "./route.ts";
import { focus, icon, iconButton, messageOf, redraw } from "./view.ts";

const page = 50;
const longest = 1000;

/** One agent's threads, the latest first. */
export class Threads {
  readonly agent: string;
  #list: Thread[] = [];
  #limit = page;
  #trouble?: string;

  constructor(agent: string) {
    this.agent = agent;
  }

  async refresh(): Promise<void> {
    try {
      this.#list = (await call<{ threads: Thread[] }>(`${threadsPath(this.agent)}?limit=${this.#limit}`)).threads;
      this.#trouble = undefined;
    } catch (error) {
      this.#trouble = messageOf(error);
    }
    redraw();
  }

  async #remove({ id, title }: Thread, current?: string): Promise<void> {
    if (!confirm(`Delete the thread "${title || id}"?`)) return;
    try {
      await call(threadsPath(this.agent, id), "DELETE");
      if (id === current) location.hash = address({ agent: this.agent });
      await this.refresh();
    } catch (error) {
      this.#trouble = messageOf(error);
    }
    focus("#new");
  }

  draw(current?: string) {
    const more = () => {
      this.#limit = Math.min(2 * this.#limit, longest);
      return this.refresh();
    };
    const item = (thread: Thread) =>
      html`<li>
        <a href=${address({ agent: this.agent, thread: thread.id })} aria-current=${thread.id === current}>
          <span class="gist">${thread.title || thread.id}</span
          ><time datetime=${thread.updated}>${age(thread.updated)}</time>
        </a>
        ${iconButton("trash", `Delete ${thread.title || thread.id}`, () => this.#remove(thread, current))}
      </li>`;
    return html`<nav class="threads" aria-label="Threads">
      <header>
        <h2>Threads</h2>
        <a id="new" href=${address({ agent: this.agent })}>${icon("plus")} New</a>
      </header>
      <ul>
        ${repeat(this.#list, ({ id }) => id, item)}
      </ul>
      ${this.#trouble || this.#list.length === 0 ? html`<p class="muted">${this.#trouble ?? "None yet."}</p>` : nothing}
      ${this.#list.length === this.#limit && this.#limit < longest ? html`<button class="quiet" @click=${more}>Show more</button>` : nothing}
    </nav>`;
  }
}

function age(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}

export const brand = html`<div class="brand"><img src="console/icon.svg" alt="" />agentbridge</div>`;

export function drawSidebar(agents: Agent[], route: Route, threads?: Threads) {
  const item = ({ name, kind, health }: Agent) =>
    html`<li>
      <a href=${address({ agent: name, about: route.about })} aria-current=${name === route.agent}>
        <span class="dot ${health.state}" role="img" aria-label=${health.state}></span>
        <span class="gist">${name}</span><code>${kind}</code>
      </a>
    </li>`;
  const signOut = () => {
    session.token = null;
    location.reload();
  };
  return html`<aside>
    ${brand}
    <nav class="agents" aria-label="Agents">
      <header><h2>Agents</h2></header>
      <ul>
        ${agents.map(item)}
      </ul>
    </nav>
    ${threads?.draw(route.thread)}
    <footer>
      <a href="console/licenses.txt">Licences</a><span class="spacer"></span>
      ${session.token ? html`<button class="quiet" @click=${signOut}>Sign out</button>` : nothing}
      ${iconButton("theme", "Switch between light and dark", switchTheme)}
    </footer>
  </aside>`;
}

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

/** Switching back to the system's theme follows the system again. */
function switchTheme(): void {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem("theme") === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  applyTheme();
}
