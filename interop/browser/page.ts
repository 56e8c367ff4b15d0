// A chat page, set up by its query: agent, client, version, and what to say. A reload says nothing, and restores the thread.
import { agui, aisdk } from "./chat.ts";
import { loadRenderer, type Message } from "./renderer.ts";

const query = Object.fromEntries(new URLSearchParams(location.search));
const renderer = await loadRenderer(query.version ?? "1.0");
const known = sessionStorage.getItem("thread");
const thread = known ?? crypto.randomUUID();
sessionStorage.setItem("thread", thread);
const chat = (query.client === "aisdk" ? aisdk : agui)(query.agent ?? "", thread, renderer.capabilities);

async function show(): Promise<void> {
  const add = () => document.body.appendChild(document.createElement("section"));
  const send = (message: Message) => void chat.act(message).then(show);
  document.body.replaceChildren();
  for (const messages of chat.surfaces().values()) renderer.draw(add(), messages, send);
  for (const view of chat.views()) await (await import("./host.ts")).host(add(), view);
}

await (known ? chat.restore() : chat.say(query.say ?? ""));
await show();
