// The way to every view. On a narrow screen it is a drawer.
import { html, nothing } from "lit";
import type { Agent, Me } from "./api.ts";
import type { Inbox } from "./inbox.ts";
import { address, type Route } from "./route.ts";
import { session } from "./session.ts";
import type { Threads } from "./threads.ts";
import { brand, icon, iconButton } from "./view.ts";

export const drawerButton = html`<button class="quiet square drawer" popovertarget="sidebar" aria-label="Menu">
  ${icon("menu")}
</button>`;

export function closeDrawer(): void {
  document.getElementById("sidebar")?.togglePopover(false);
}

export function drawSidebar(agents: Agent[], route: Route, inbox: Inbox, me?: Me, threads?: Threads) {
  const inAgent = !route.view || route.view === "about";
  const agentItem = ({ name, kind, health }: Agent) =>
    html`<li>
      <a
        href=${address({ agent: name, view: inAgent ? route.view : undefined })}
        aria-current=${inAgent && name === route.agent}
      >
        <span class="dot ${health.state}" role="img" aria-label=${health.state}></span>
        <span class="gist">${name}</span><code>${kind}</code>
      </a>
    </li>`;
  const viewItem = (view: "inbox" | "usage" | "audit", name: string, count = 0) =>
    html`<a href=${address({ ...route, view })} aria-current=${route.view === view}>
      ${icon(view)}<span class="gist">${name}</span>${count > 0 ? html`<span class="badge">${count}</span>` : nothing}
    </a>`;
  const follow = ({ target }: { target: Element }) => target.closest("a") && closeDrawer();
  return html`<aside id="sidebar" popover @click=${follow}>
    ${brand}
    <nav aria-label="Console">
      <a id="new" href=${address({ agent: route.agent })} title="New thread (Ctrl+Shift+O)">${icon("plus")} New</a>
      ${inbox.forbidden ? nothing : viewItem("inbox", "Inbox", inbox.count)}
      ${me?.sign_in ? [viewItem("usage", "Usage"), viewItem("audit", "Audit trail")] : nothing}
    </nav>
    <nav class="agents" aria-label="Agents">
      <h2>Agents</h2>
      <ul>
        ${agents.map(agentItem)}
      </ul>
    </nav>
    ${threads?.draw(inAgent ? route.thread : undefined)}
    <footer>
      <a href="console/licenses.txt">Licences</a><span class="spacer"></span>
      ${
        session.signedIn
          ? html`<button class="quiet" title=${me?.principal ?? nothing} @click=${session.end}>Sign out</button>`
          : nothing
      }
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
