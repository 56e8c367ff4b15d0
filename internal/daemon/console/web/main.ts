// The console: it loads the agents, follows the address, and keeps what it shows up to date.
import "./jitless.ts";
import { generateId } from "ai";
import { html } from "lit";
import { call, type Agent, type Me } from "./api.ts";
import { Audit } from "./audit.ts";
import { Inbox } from "./inbox.ts";
import { address, currentRoute, type Route } from "./route.ts";
import { session } from "./session.ts";
import { applyTheme, drawerButton, drawSidebar } from "./sidebar.ts";
import { drawSignIn, finishSignIn } from "./sign-in.ts";
import { Threads } from "./threads.ts";
import { Usage } from "./usage.ts";
import { focus, messageOf, problem, redraw, show } from "./view.ts";
import { Workspace } from "./workspace.ts";

let agents: Agent[] | undefined;
let me: Me | undefined;
let trouble: string | undefined;
let route: Route = {};
let threads: Threads | undefined;
let workspace: Workspace | undefined;
let records: Usage | Audit | undefined;
const inbox = new Inbox();
/** Each agent's new thread keeps its id, and so its draft, until it has begun. */
const newThreads = new Map<string, string>();

async function loadAgents(): Promise<void> {
  try {
    const first = !agents;
    [{ agents }, me] = await Promise.all([call<{ agents: Agent[] }>("admin/agents"), call<Me>("admin/me")]);
    trouble = undefined;
    if (first) navigate();
  } catch (error) {
    trouble = messageOf(error);
  }
  redraw();
}

async function refreshLists(): Promise<void> {
  await Promise.all([threads?.refresh(), inbox.refresh()]);
  setTitle();
}

function setTitle(): void {
  const place = route.view === "inbox" ? "Inbox" : (records?.title ?? route.agent);
  document.title = `${inbox.count > 0 ? `(${inbox.count}) ` : ""}${place ? `${place} · ` : ""}agentbridge`;
}

function newThread(agent: string): string {
  if (!newThreads.has(agent)) newThreads.set(agent, generateId());
  return newThreads.get(agent)!;
}

function navigate(): void {
  const left = workspace?.chat;
  if (left && (left.begun || left.busy) && newThreads.get(left.agent) === left.id) newThreads.delete(left.agent);
  route = currentRoute();
  records = route.view === "usage" ? new Usage() : route.view === "audit" ? new Audit() : undefined;
  void records?.load();

  const agent = (route.agent ??= agents?.[0]?.name);
  if (agent && agents?.some(({ name }) => name === agent)) {
    const thread = (route.thread ??= newThread(agent));
    history.replaceState(null, "", address(route));
    if (threads?.agent !== agent) threads = new Threads(agent);
    if (left?.agent !== agent || left.id !== thread) {
      left?.leave();
      workspace = new Workspace(agent, thread, refreshLists);
    }
  }
  if (route.view && left) void loadAgents(); // its counts have moved on
  if (!route.view) focus("#message");
  void refreshLists();
  redraw();
}

function drawMain() {
  const page = (title: string, content: unknown) =>
    html`<header>
        ${drawerButton}
        <h1>${title}</h1>
      </header>
      ${content}`;
  if (route.view === "inbox") return page("Inbox", inbox.draw());
  if (records) return page(records.title, records.draw(me));
  const agent = agents?.find(({ name }) => name === route.agent);
  if (agent && workspace?.chat.agent === agent.name) return workspace.draw(agent, route);
  const none = route.agent ? `You have no agent named ${route.agent}.` : "You have no agents.";
  const words = agents ? none : "Asking the agents…";
  return page("", trouble ? problem(trouble) : html`<div class="empty"><p>${words}</p></div>`);
}

function shortcut(event: KeyboardEvent): void {
  if (!(event.ctrlKey || event.metaKey) || !event.shiftKey || event.key.toLowerCase() !== "o") return;
  event.preventDefault();
  document.getElementById("new")?.click();
}

/** Runs a task again and again, by default only while the page is in view. */
function every(ms: number, task: () => unknown, evenHidden = false): void {
  setTimeout(async () => {
    if ((evenHidden || !document.hidden) && !session.refused) await task();
    every(ms, task, evenHidden);
  }, ms);
}

applyTheme();
await finishSignIn();
show(() => {
  setTitle();
  if (session.refused) return drawSignIn(trouble);
  return html`${drawSidebar(agents ?? [], route, inbox, me, threads)}
    <main>${drawMain()}</main>`;
});
addEventListener("hashchange", navigate);
addEventListener("keydown", shortcut);
addEventListener("focus", refreshLists);
every(500, () => workspace?.chat.busy && workspace.inspect());
every(1000, () => (agents ? workspace?.chat.watch() : trouble && loadAgents()));
every(4000, () => (document.hidden ? inbox.refresh().then(setTitle) : refreshLists()), true);
every(30_000, loadAgents);
void loadAgents();
