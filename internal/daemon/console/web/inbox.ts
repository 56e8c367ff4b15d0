// What waits for the user, over all agents and whichever client began it.
import { html, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";
import { call, failedWith, sendAnswer, type Answer, type Ask } from "./api.ts";
import { drawAsk } from "./ask.ts";
import { address } from "./route.ts";
import { age, messageOf, problem, redraw } from "./view.ts";

interface Waiting extends Ask {
  agent: string;
  thread: string;
  title?: string;
  asked: string;
}

export class Inbox {
  /** Under --no-auth there is no inbox. */
  forbidden = false;
  #asks?: Waiting[];
  #hasMore = false;
  #answering = false;
  #outage?: string;
  #trouble?: string;

  get count(): number {
    return this.#asks?.length ?? 0;
  }

  async refresh(): Promise<void> {
    if (this.forbidden) return;
    try {
      const page = await call<{ asks: Waiting[]; next_cursor?: string }>("admin/asks");
      [this.#asks, this.#hasMore, this.#outage] = [page.asks, Boolean(page.next_cursor), undefined];
    } catch (error) {
      [this.#outage, this.forbidden] = [messageOf(error), failedWith(error, 403)];
    }
    redraw();
  }

  async #answer(ask: Waiting, answer: Answer): Promise<void> {
    [this.#answering, this.#trouble] = [true, undefined];
    redraw();
    await sendAnswer(ask.agent, ask.thread, ask, answer).catch((error) => (this.#trouble = messageOf(error)));
    await this.refresh();
    this.#answering = false;
    redraw();
  }

  draw() {
    const item = (ask: Waiting) =>
      html`<li>
        <p class="origin">
          <strong>${ask.agent}</strong>
          <a class="gist" href=${address({ agent: ask.agent, thread: ask.thread })}>${ask.title || ask.thread}</a>
          <time class="muted" datetime=${ask.asked}>${age(ask.asked)}</time>
        </p>
        ${drawAsk(ask, this.#answering, (answer) => this.#answer(ask, answer))}
      </li>`;
    const empty = html`<div class="empty">
      <h2>Nothing waits for you</h2>
      <p>When an agent needs an approval or an answer, in any of your threads, it shows here.</p>
    </div>`;
    // The oldest comes first, so that a new one never moves a button under the pointer.
    return html`<section class="page inbox" aria-label="Inbox" tabindex="-1">
      ${problem(this.#trouble ?? this.#outage)} ${this.#asks?.length === 0 ? empty : nothing}
      ${this.#hasMore ? html`<p class="muted">Older ones show once these are answered.</p>` : nothing}
      <ul>
        ${repeat(this.#asks?.toReversed() ?? [], ({ agent, thread, id }) => JSON.stringify([agent, thread, id]), item)}
      </ul>
    </section>`;
  }
}
