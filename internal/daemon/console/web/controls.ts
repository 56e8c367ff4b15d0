// What an agent offers in a thread beside messages: slash commands, modes and options.
import { html, nothing } from "lit";
import { call, threadsPath } from "./api.ts";
import { redraw } from "./view.ts";

export interface Command {
  name: string;
  description?: string;
  hint?: string;
}

interface Option {
  id: string;
  name: string;
  description?: string;
  category?: string;
  value?: string | boolean;
  /** An option with none is a switch. */
  choices?: { value: string; name: string; description?: string }[];
}

interface Offer {
  commands: Command[];
  options: Option[];
  context?: { used: number; size: number };
  cost?: { amount: number; currency: string };
}

export class Controls {
  readonly #path: string;
  #offer: Offer = { commands: [], options: [] };
  /** What the user has picked, and no request has carried yet. */
  #picks: Record<string, string | boolean> = {};
  #requests = 0;

  constructor(agent: string, thread: string) {
    this.#path = `${threadsPath(agent, thread)}/session`;
  }

  /** An agent that cannot say offers nothing. Its health tells why. */
  async refresh(): Promise<void> {
    const request = ++this.#requests;
    const offer = await call<Offer>(this.#path).catch(() => undefined);
    if (offer && request === this.#requests) this.#offer = offer;
    redraw();
  }

  get hasModels(): boolean {
    return this.#offer.options.some(({ category }) => category === "model");
  }

  /** A pick holds for one request, so each request names all that the user sees. */
  get shown(): Record<string, string | boolean> {
    const allowed = ({ value, choices }: Option) =>
      value !== undefined && (choices?.some((c) => c.value === value) ?? true);
    const held = this.#offer.options.filter(allowed).map(({ id, value }) => [id, value]);
    return { ...Object.fromEntries(held), ...this.#picks };
  }

  /** From now on the agent's own word counts, since it may change an option itself. */
  picksWereSent(): void {
    for (const option of this.#offer.options) option.value = this.#picks[option.id] ?? option.value;
    this.#picks = {};
  }

  /** Returns the commands that the text could become. */
  commandsFor(text: string): Command[] {
    const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
    return typed === undefined ? [] : this.#offer.commands.filter(({ name }) => name.toLowerCase().startsWith(typed));
  }

  get hasCommands(): boolean {
    return this.#offer.commands.length > 0;
  }

  draw() {
    return this.#offer.options.map((option) => this.#drawOption(option));
  }

  #drawOption({ id, name, description, value, choices }: Option) {
    const shown = this.#picks[id] ?? value;
    if (!choices) {
      const flip = ({ target }: { target: HTMLInputElement }) => (this.#picks[id] = target.checked);
      return html`<label class="switch" title=${description ?? nothing}>
        <input type="checkbox" .checked=${shown === true} @change=${flip} />${name}
      </label>`;
    }
    const pick = ({ target }: { target: HTMLSelectElement }) => (this.#picks[id] = target.value);
    const listed = choices.some((choice) => choice.value === shown);
    return html`<select aria-label=${name} title=${description ?? name} @change=${pick}>
      ${listed ? nothing : html`<option disabled selected>${shown ?? name}</option>`}
      ${choices.map(
        (choice) =>
          html`<option value=${choice.value} title=${choice.description ?? nothing} .selected=${choice.value === shown}>
            ${choice.name}
          </option>`,
      )}
    </select>`;
  }

  drawSpending() {
    const { context, cost } = this.#offer;
    const words = [
      context?.size && `${Math.round((100 * context.used) / context.size)}% of context`,
      cost && `${cost.amount.toFixed(2)} ${cost.currency}`,
    ].filter(Boolean);
    return words.length > 0 ? html`<small class="muted">${words.join(" · ")}</small>` : nothing;
  }
}
