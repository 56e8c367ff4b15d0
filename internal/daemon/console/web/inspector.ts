// What the agent sent, beside what the client got.
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { keyed } from "lit/directives/keyed.js";
import { call, threadsPath, type Agent, type Frame, type Run } from "./api.ts";
import { rowsOf, type Entry, type Row } from "./timeline.ts";
import { iconButton, messageOf, problem, redraw } from "./view.ts";

export class Inspector {
  readonly #path: string;
  #capture?: boolean;
  #runs: Run[] = [];
  /** The run that the user chose. Otherwise the latest is shown. */
  #chosen?: string;
  #trouble?: string;
  #requests = 0;

  constructor(agent: string, thread: string) {
    this.#path = `${threadsPath(agent, thread)}/runs`;
  }

  async refresh(): Promise<void> {
    if (this.#capture === false) return;
    const request = ++this.#requests;
    try {
      const { capture, runs } = await call<{ capture: boolean; runs: Run[] }>(this.#path);
      if (request === this.#requests) [this.#capture, this.#runs, this.#trouble] = [capture, runs, undefined];
    } catch (error) {
      this.#trouble = messageOf(error);
    }
    redraw();
  }

  draw(agent: Agent) {
    const run = this.#runs.find(({ id }) => id === this.#chosen) ?? this.#runs.at(-1);
    const refresh = () => {
      this.#capture = undefined;
      return this.refresh();
    };
    return html`<section class="inspector" aria-label="Inspector">
      <header>
        ${run ? html`${this.#drawChoice(run)} ${tally(run, "repair", "repairs")} ${tally(run, "loss", "losses")}` : html`<h2>Inspector</h2>`}
        <span class="spacer"></span>
        ${run ? iconButton("save", "Save this run, for agentbridge translate", () => this.#save(run)) : nothing}
        ${iconButton("retry", "Refresh the frames", refresh)}
      </header>
      ${problem(this.#trouble)}
      ${
        run
          ? keyed(
              run.id,
              guard([run], () => drawRun(agent, run)),
            )
          : this.#drawEmpty()
      }
    </section>`;
  }

  /** The file's name says which kind to give `translate --from`. */
  async #save({ id }: Run): Promise<void> {
    try {
      const { kind, stream } = await call<{ kind: string; stream: string }>(`${this.#path}/${encodeURIComponent(id)}`);
      const href = URL.createObjectURL(new Blob([stream], { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), { href, download: `run-${id}.${kind}.txt` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      this.#trouble = messageOf(error);
      redraw();
    }
  }

  #drawChoice(shown: Run) {
    const choose = ({ target }: { target: HTMLSelectElement }) => {
      this.#chosen = target.value === this.#runs.at(-1)?.id ? undefined : target.value;
      redraw();
    };
    const option = (run: Run, index: number) =>
      html`<option value=${run.id} .selected=${run === shown}>
        Run ${index + 1} · ${new Date(run.started).toLocaleTimeString()}
      </option>`;
    return html`<select aria-label="Run" @change=${choose}>
      ${this.#runs.map(option)}
    </select>`;
  }

  #drawEmpty() {
    if (this.#capture === undefined) return nothing;
    return this.#capture
      ? html`<div class="empty">
          <h2>No frames yet</h2>
          <p>
            Send a message, or open a recent thread of any client, to see what the agent sent beside what the client
            got.
          </p>
        </div>`
      : html`<div class="empty">
          <h2>Capture is off</h2>
          <p>To see what the agent sent beside what the client got, start the bridge with</p>
          <pre>agentbridge serve --capture</pre>
        </div>`;
  }
}

function tally({ frames }: Run, kind: Frame["kind"], plural: string) {
  const count = frames.filter((frame) => frame.kind === kind).length;
  const tone = count === 0 ? "unsupported" : kind === "repair" ? "degraded" : "unavailable";
  return html`<span class="state ${tone}">${count} ${count === 1 ? kind : plural}</span>`;
}

function drawRun(agent: Agent, run: Run) {
  return html`<div class="frames">
    <table>
      <thead>
        <tr>
          <th>ms</th>
          <th>The agent sent <code>${agent.kind}</code></th>
          <th>The client got <code>${run.client}</code></th>
        </tr>
      </thead>
      <tbody>
        ${rowsOf(run.frames).map(drawRow)}
      </tbody>
    </table>
    ${problem(run.dropped > 0 ? `${run.dropped} more frames did not fit, and were not kept.` : undefined)}
  </div>`;
}

function drawRow({ ms, agent, client, alone }: Row) {
  const time = html`<td>${ms.toFixed(ms < 100 ? 1 : 0)}</td>`;
  if (alone)
    return html`<tr class=${alone.kind}>
      ${time}
      <td colspan="2">${alone.kind.endsWith("_request") ? drawRequest(alone) : drawReport(alone)}</td>
    </tr>`;
  return html`<tr>
    ${time}
    <td class="sent">${agent.map(drawEntry)}</td>
    <td class="got">${client.map(drawEntry)}</td>
  </tr>`;
}

function drawReport({ kind, code, data }: Frame) {
  return html`<strong>${kind}</strong> <code>${code}</code> ${data}`;
}

function drawRequest(frame: Frame) {
  const name = frame.kind === "client_request" ? "The client's request" : "The request to the agent";
  return drawEntry({ name, gist: frame.data, frames: [frame] });
}

function drawEntry({ name, gist, frames }: Entry) {
  const text = frames.map(({ data, cut }) => (cut ? `${data}… (${cut} bytes cut)` : data)).join("\n\n");
  return html`<details>
    <summary>
      <code>${name}</code>${frames.length > 1 ? html`<span class="count">×${frames.length}</span>` : nothing}
      <span class="gist">${gist.slice(0, 200)}</span>
    </summary>
    <pre>${text}</pre>
  </details>`;
}
