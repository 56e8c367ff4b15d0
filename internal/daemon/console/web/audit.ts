// Who decided what: the user's own trail, or everyone's for an operator.
import { html, nothing } from "lit";
import { drawInput, gistOf } from "./action.ts";
import { call, type Me, type State } from "./api.ts";
import { address } from "./route.ts";
import { field, messageOf, problem, redraw } from "./view.ts";

interface Entry {
  time: string;
  principal: string;
  agent: string;
  thread: string;
  action: "decision" | "stop" | "erase";
  protocol?: string;
  operator?: string;
  kind?: string;
  tool?: string;
  title?: string;
  prompt?: string;
  input?: unknown;
  edited_input?: unknown;
  verdict?: "granted" | "declined" | "dismissed";
  option?: string;
  reason?: string;
  decided_by?: string;
  rule?: string;
  delivered?: "yes" | "no" | "unknown";
}

const outcomes: Record<string, [words: string, tone: State]> = {
  granted: ["Granted", "available"],
  declined: ["Declined", "unavailable"],
  dismissed: ["Dismissed", "unsupported"],
  stop: ["Stopped", "degraded"],
  erase: ["Erased", "degraded"],
};

const doubts: Record<string, string> = { no: "not delivered", unknown: "delivery unknown" };

export class Audit {
  readonly title = "Audit trail";
  #entries?: Entry[];
  #next?: string;
  #trouble?: string;

  /** Adds the next page. */
  async load(): Promise<void> {
    const query = new URLSearchParams(this.#next ? { cursor: this.#next } : {});
    this.#next = undefined;
    try {
      const page = await call<{ entries: Entry[]; next_cursor?: string }>(`admin/audit?${query}`);
      [this.#entries, this.#next] = [[...(this.#entries ?? []), ...page.entries], page.next_cursor];
    } catch (error) {
      this.#trouble = messageOf(error);
    }
    redraw();
  }

  draw(me?: Me) {
    return html`<section class="page audit" aria-label="Audit trail" tabindex="0">
      <p class="lead">${me?.operator ? "Everyone's" : "Your"} approvals and refusals, the latest first.</p>
      ${problem(this.#trouble)} ${this.#entries?.length === 0 ? html`<p class="muted">None yet.</p>` : nothing}
      ${this.#entries?.map((entry) => drawEntry(entry, me))}
      ${this.#next ? html`<button class="quiet" @click=${() => this.load()}>Show more</button>` : nothing}
    </section>`;
  }
}

function drawEntry(entry: Entry, me?: Me) {
  const { time, principal, agent, thread, decided_by: decider } = entry;
  const [words, tone] = outcomes[entry.verdict ?? entry.action] ?? [entry.action, "unknown"];
  const doubt = doubts[entry.delivered ?? ""];
  const by = entry.operator ?? entry.rule ?? (!decider || decider === "person" ? principal : decider);
  // Not even an operator may read another's thread.
  const place = principal === me?.principal ? html`<a href=${address({ agent, thread })}>${thread}</a>` : thread;
  return html`<details class="card">
    <summary>
      <code>${entry.tool ?? entry.kind ?? "thread"}</code>
      <span class="gist">${entry.title ?? (gistOf(entry.input) || entry.prompt)}</span>
      <span class="state ${doubt ? "degraded" : tone}">${doubt ? `${words}, ${doubt}` : words}</span>
      <small class="muted">
        by ${by} · ${agent}${by === principal ? "" : `, for ${principal}`} ·
        <time datetime=${time}>${new Date(time).toLocaleString()}</time>
      </small>
    </summary>
    ${field("Asked", entry.prompt)} ${drawInput(entry.input)} ${field("Edited", entry.edited_input)}
    ${field("Option", entry.option)} ${field("Reason", entry.reason)} ${field("Client", entry.protocol)}
    <div class="field"><span>Thread</span><code>${place}</code></div>
  </details>`;
}
