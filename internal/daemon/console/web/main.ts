// The console: it loads the agents, and follows the address.
import "./jitless.ts";
import { html, nothing } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { drawAgent, drawState } from "./agent.ts";
import { call, session, type Agent } from "./api.ts";
import { drawChat } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import { Inspector } from "./inspector.ts";
import { address, currentRoute, type Route } from "./route.ts";
import { applyTheme, brand, drawSidebar, Threads } from "./sidebar.ts";
import { focus, icon, messageOf, problem, redraw, show } from "./view.ts";

let agents: Agent[] | undefined;
let trouble: string | undefined;
let route: Route = {};
let threads: Threads | undefined;
let open: { chat: Conversation; inspector: Inspector } | undefined;
let inspecting = (localStorage.getItem("inspector") ?? String(innerWidth >= 1200)) === "true";

async function loadAgents(): Promise<void> {
  try {
    agents = (await call<{ agents: Agent[] }>("admin/agents")).agents;
    trouble = undefined;
    if (!open) navigate();
  } catch (error) {
    trouble = error instanceof TypeError ? "The bridge cannot be reached." : messageOf(error);
  }
  redraw();
}

function refresh(): void {
  void threads?.refresh();
  if (inspecting) void open?.inspector.refresh();
}

/** getRandomValues, unlike randomUUID, is there on plain HTTP too. */
function newID(): string {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function navigate(): void {
  const asked = currentRoute();
  const agent = asked.agent ?? agents?.[0]?.name;
  const thread = asked.thread ?? newID();
  route = { ...asked, agent, thread };
  redraw();
  if (!agent || !agents?.some(({ name }) => name === agent)) return;
  history.replaceState(null, "", address(route));
  document.title = `${agent} · agentbridge`;
  if (threads?.agent !== agent) threads = new Threads(agent);
  if (open?.chat.agent !== agent || open.chat.id !== thread) {
    open?.chat.leave();
    const chat = new Conversation(agent, thread, refresh);
    open = { chat, inspector: new Inspector(chat) };
    if (asked.thread) void chat.restore();
  } else if (route.about) {
    void loadAgents(); // its counts have moved on
  }
  refresh();
  if (!route.about) focus("#message");
}

function drawSignIn() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    session.token = String(new FormData(event.target as HTMLFormElement).get("token")).trim();
    location.reload(); // so that nothing of another principal stays
  };
  requestAnimationFrame(() => document.getElementById("token")?.focus());
  return html`<form class="sign-in" @submit=${submit}>
    ${brand}
    <h1>Sign in</h1>
    <p class="muted">
      Paste a token from this bridge's token file, or an access token of its issuer. It is kept until you close this
      tab.
    </p>
    <input
      id="token"
      name="token"
      type="password"
      aria-label="Token"
      placeholder="Token"
      pattern="\\s*[!-~]+\\s*"
      autocomplete="off"
      required
    />
    ${problem(session.token ? (trouble ?? "The token is no longer accepted.") : undefined)}
    <button class="primary">Sign in</button>
  </form>`;
}

function drawMain() {
  const agent = agents?.find(({ name }) => name === route.agent);
  if (!agent || !open) {
    const words = route.agent ? `You have no agent named ${route.agent}.` : "You have no agents.";
    return html`${problem(trouble)}
      <div class="empty"><p>${agents ? words : trouble ? "" : "Asking the agents…"}</p></div>`;
  }
  const toggle = () => {
    localStorage.setItem("inspector", String((inspecting = !inspecting)));
    refresh();
    redraw();
  };
  const { chat, inspector } = open;
  return html`<header>
      <h1>${agent.name}</h1>
      ${drawState(agent.health)}
      <nav aria-label="Views">
        <a href=${address({ ...route, about: false })} aria-current=${!route.about}>Chat</a>
        <a href=${address({ ...route, about: true })} aria-current=${route.about === true}>Connect</a>
      </nav>
      <span class="spacer"></span>
      ${route.about ? nothing : html`<button class="quiet" aria-pressed=${inspecting} @click=${toggle}>${icon("columns")} Inspector</button>`}
    </header>
    ${problem(trouble ?? agent.health.reason)} ${route.about ? drawAgent(agent) : nothing}
    <div class="panes" ?hidden=${route.about}>
      ${keyed(chat, drawChat(agent, chat))} ${inspecting ? inspector.draw(agent) : nothing}
    </div>`;
}

/** Runs a task again and again while the page is in view. */
function every(ms: number, task: () => unknown): void {
  setTimeout(async () => {
    if (!document.hidden && !session.refused) await task();
    every(ms, task);
  }, ms);
}

applyTheme();
show(() =>
  session.refused
    ? drawSignIn()
    : html`${drawSidebar(agents ?? [], route, threads)}
        <main>${drawMain()}</main>`,
);
addEventListener("hashchange", navigate);
addEventListener("focus", refresh);
every(500, () => inspecting && open?.chat.busy && open.inspector.refresh());
every(5000, () => threads?.refresh());
every(30_000, loadAgents);
void loadAgents();
