// An agent's health and capabilities, and the ways to reach it.
import { html, nothing } from "lit";
import type { Agent, Capability } from "./api.ts";
import { session } from "./session.ts";
import { snippets } from "./snippets.ts";
import { copyButton, redraw } from "./view.ts";

let chosen = "aisdk";

export function drawState({ state, reason }: Capability) {
  return html`<span class="state ${state}" title=${reason ?? nothing}>${state}</span>`;
}

export function drawAgent(agent: Agent) {
  const reports = Object.entries(agent.reports);
  const feature = ([name, capability]: [string, Capability]) =>
    html`<tr>
      <th scope="row" class="feature">${name.replaceAll("_", " ")}</th>
      <td>${drawState(capability)}</td>
      <td class="muted">${capability.reason ?? (capability.state === "unknown" ? "the agent does not say" : "")}</td>
    </tr>`;
  return html`<section class="page about" aria-label="About ${agent.name}" tabindex="0">
    <div>
      ${agent.description ? html`<p class="lead">${agent.description}</p>` : nothing}
      <h2>Connect a client</h2>
      ${drawClients(agent)}
      <h2>Capabilities</h2>
      <table>
        ${Object.entries(agent.capabilities).sort().map(feature)}
      </table>
      ${
        agent.models.length > 0
          ? html`<h2>Models</h2>
              <p class="models">${agent.models.map((model) => html`<code class="chip">${model}</code>`)}</p>`
          : nothing
      }
      <h2>Repairs and losses</h2>
      ${
        reports.length === 0
          ? html`<p class="muted">None since the bridge started.</p>`
          : html`<table>
              ${reports.sort().map(
                ([code, count]) =>
                  html`<tr>
                    <th scope="row"><code>${code}</code></th>
                    <td>${count}</td>
                  </tr>`,
              )}
            </table>`
      }
    </div>
  </section>`;
}

function drawClients({ name, urls }: Agent) {
  const all = snippets(name, urls, session.signedIn);
  const { title = "", code = "" } = all[chosen] ?? {};
  const choose = (kind: string) => () => {
    chosen = kind;
    redraw();
  };
  const row = ([kind, { title }]: [string, { title: string }]) => {
    const url = (kind === "acp" ? urls[kind]?.replace(/^http/, "ws") : urls[kind]) ?? "";
    return html`<div class="route">
      <label><input type="radio" name="client" .checked=${kind === chosen} @change=${choose(kind)} />${title}</label>
      <code>${url}</code>${copyButton(`the ${title} URL`, url)}
    </div>`;
  };
  return html`<div class="card">
    <div role="radiogroup" aria-label="Kind of client">${Object.entries(all).map(row)}</div>
    <div class="snippet">
      <pre tabindex="0">${code}</pre>
      ${copyButton(`the ${title} snippet`, code)}
    </div>
  </div>`;
}
