// Tokens and cost by day: the user's own, or everyone's for an operator.
import { html, nothing } from "lit";
import { call, type Me } from "./api.ts";
import { messageOf, problem, redraw } from "./view.ts";

interface Row {
  principal: string;
  agent: string;
  day: string;
  input_tokens?: number;
  output_tokens?: number;
  total_tokens?: number;
  cost?: Record<string, number>;
}

const days = 30;

export class Usage {
  readonly title = "Usage";
  #rows?: Row[];
  #trouble?: string;

  async load(): Promise<void> {
    const since = new Date(Date.now() - (days - 1) * 86_400_000).toISOString().slice(0, 10);
    try {
      this.#rows = (await call<{ usage: Row[] }>(`admin/usage?since=${since}`)).usage;
    } catch (error) {
      this.#trouble = messageOf(error);
    }
    redraw();
  }

  draw(me?: Me) {
    const count = (tokens = 0) => tokens.toLocaleString();
    const costs = ({ cost = {} }: Row) => Object.entries(cost).map(([unit, sum]) => `${sum.toFixed(2)} ${unit}`);
    const draw = (row: Row) =>
      html`<tr>
        <td class="when">${row.day}</td>
        ${me?.operator ? html`<td>${row.principal}</td>` : nothing}
        <td>${row.agent}</td>
        ${[row.input_tokens, row.output_tokens, row.total_tokens].map((n) => html`<td class="number">${count(n)}</td>`)}
        <td class="number">${costs(row).join(", ")}</td>
      </tr>`;
    const cap = me?.tokens_per_day
      ? ` You have used ${count(me.tokens_today)} of today's ${count(me.tokens_per_day)}.`
      : "";
    return html`<section class="page" aria-label="Usage" tabindex="0">
      <p class="lead">Tokens in the last ${days} days, in UTC, as the agents reported them.${cap}</p>
      ${problem(this.#trouble)}
      ${
        this.#rows?.length
          ? html`<table class="records">
              <tr>
                <th>Day</th>
                ${me?.operator ? html`<th>User</th>` : nothing}
                <th>Agent</th>
                ${["Input", "Output", "Total", "Cost"].map((name) => html`<th class="number">${name}</th>`)}
              </tr>
              ${this.#rows.map(draw)}
            </table>`
          : this.#rows && html`<p class="muted">None yet.</p>`
      }
    </section>`;
  }
}
