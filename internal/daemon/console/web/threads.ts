// One agent's threads, the latest first.
import { html, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";
import { call, failedWith, threadsPath, type Status, type Thread } from "./api.ts";
import { address } from "./route.ts";
import { age, messageOf, redraw } from "./view.ts";

const page = 50;
const longest = 1000;

const marks: Partial<Record<Status, [words: string, tone: string]>> = {
  running: ["running", "available"],
  paused: ["waits for you", "degraded"],
  failed: ["failed", "unavailable"],
};

export class Threads {
  readonly agent: string;
  #list: Thread[] = [];
  #hasMore = false;
  #limit = page;
  #search = "";
  #typing?: ReturnType<typeof setTimeout>;
  #requests = 0;
  #trouble?: string;
  /** Under --no-auth there is no list. */
  #forbidden = false;

  constructor(agent: string) {
    this.agent = agent;
  }

  async refresh(): Promise<void> {
    if (this.#forbidden) return;
    const request = ++this.#requests;
    try {
      const query = new URLSearchParams({ limit: String(this.#limit), q: this.#search });
      const found = await call<{ threads: Thread[]; next_cursor?: string }>(`${threadsPath(this.agent)}?${query}`);
      if (request !== this.#requests) return;
      [this.#list, this.#hasMore, this.#trouble] = [found.threads, Boolean(found.next_cursor), undefined];
    } catch (error) {
      [this.#trouble, this.#forbidden] = [messageOf(error), failedWith(error, 403)];
    }
    redraw();
  }

  draw(current?: string) {
    const more = () => {
      this.#limit = Math.min(2 * this.#limit, longest);
      return this.refresh();
    };
    const search = ({ target }: { target: HTMLInputElement }) => {
      [this.#search, this.#limit] = [target.value, page];
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.refresh(), 200);
    };
    // The list is one stop for the Tab key, and the arrow keys move within it.
    const stop = this.#list.find(({ id }) => id === current) ?? this.#list[0];
    const item = (thread: Thread) => {
      const [words, tone] = marks[thread.status] ?? [];
      return html`<li>
        <a
          href=${address({ agent: this.agent, thread: thread.id })}
          aria-current=${thread.id === current}
          tabindex=${thread === stop ? 0 : -1}
        >
          <span class="gist">${thread.title || thread.id}</span>
          ${words ? html`<span class="dot ${tone}" role="img" aria-label=${words} title=${words}></span>` : nothing}
          <time datetime=${thread.updated}>${age(thread.updated)}</time>
        </a>
      </li>`;
    };
    const none = this.#search ? "No thread has these words." : "None yet.";
    return html`<nav class="threads" aria-label="Threads">
      <h2>Threads</h2>
      <input
        type="search"
        aria-label="Search threads"
        placeholder="Search"
        .value=${this.#search}
        ?hidden=${this.#forbidden}
        @input=${search}
      />
      <ul tabindex="-1" @keydown=${moveFocus}>
        ${repeat(this.#list, ({ id }) => id, item)}
      </ul>
      ${this.#trouble || this.#list.length === 0 ? html`<p class="muted">${this.#trouble ?? none}</p>` : nothing}
      ${this.#hasMore && this.#limit < longest ? html`<button class="quiet" @click=${more}>Show more</button>` : nothing}
    </nav>`;
  }
}

function moveFocus(event: KeyboardEvent): void {
  const links = [...(event.currentTarget as HTMLElement).querySelectorAll("a")];
  const at = links.indexOf(event.target as HTMLAnchorElement);
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  links[next]?.focus();
}
