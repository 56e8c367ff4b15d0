// The transcript of a thread.
import { getToolName, isToolUIPart, type UIMessage } from "ai";
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { repeat } from "lit/directives/repeat.js";
import { offers, type Agent, type Answer, type Ask, type Turn } from "./api.ts";
import { drawAsk } from "./ask.ts";
import { drawCall, isAbout, mayHaveRun } from "./call.ts";
import { drawComposer } from "./composer.ts";
import type { Conversation } from "./conversation.ts";
import { callsIn, type Exchange, type Part } from "./exchanges.ts";
import { drawPart } from "./parts.ts";
import { focus, icon, problem } from "./view.ts";

export function drawChat(agent: Agent, chat: Conversation) {
  const { exchanges, busy, stored } = chat;
  const last = exchanges.at(-1)!;
  const retries = chat.begun && !busy && !chat.outage && offers(agent, "rewind") && last.messages[0]?.role === "user";
  return html`<section class="chat" aria-label="Chat">
    <div class="scroller" tabindex="0">
      <div class="transcript" role="log" aria-label="Messages" aria-busy=${busy}>
        ${stored && !chat.begun && !busy ? drawWelcome(agent) : nothing} ${drawReplaced(stored?.replaced ?? [])}
        ${exchanges.map((exchange) => drawExchange(chat, exchange))}
        ${busy ? html`<p class="working">Working</p>` : nothing} ${problem(chat.trouble ?? chat.outage)}
        <div class="actions">
          ${retries ? html`<button class="quiet" @click=${() => retry(chat, last)}>${icon("retry")} Retry</button>` : nothing}
          ${chat.outage ? html`<button class="quiet" @click=${() => chat.watch()}>Reconnect</button>` : nothing}
        </div>
      </div>
    </div>
    ${drawComposer(agent, chat)}
  </section>`;
}

function drawWelcome({ name, description }: Agent) {
  return html`<div class="empty">
    <h2>Talk to ${name}</h2>
    <p>${description}</p>
  </div>`;
}

function retry(chat: Conversation, { messages }: Exchange): void {
  const ran = [...new Set(callsIn(messages).filter(mayHaveRun).map(getToolName))];
  const warning = `This turn ran ${ran.join(", ")}. Retrying does not undo that, and may do it again. Retry?`;
  if (ran.length === 0 || confirm(warning)) void chat.retry();
  focus("#message");
}

function drawExchange(chat: Conversation, { turn, messages }: Exchange) {
  const asks = turn?.asks ?? [];
  const going = turn?.status === "running" || turn?.status === "paused";
  const draw = (message: UIMessage, part: Part) => {
    if (!isToolUIPart(part)) return guard([part], () => drawPart(message, part, (action) => chat.sendAction(action)));
    // An open ask is drawn in its call's stead, at the end of the turn.
    const asked = asks.some((ask) => isAbout(ask, part));
    return guard([part, going, asked], () => (asked ? nothing : drawCall(part, going)));
  };
  const drawMessage = (message: UIMessage) =>
    html`<article class=${message.role} aria-label=${message.role === "user" ? "You" : chat.agent}>
      ${message.parts.map((part) => draw(message, part))}
    </article>`;
  const answer = (ask: Ask) => (given: Answer) => {
    void chat.answer(ask, given);
    focus("#message");
  };
  return html`${messages.map(drawMessage)} ${drawEnding(turn)}
  ${repeat(
    asks,
    ({ id }) => id,
    (ask) => drawAsk(ask, chat.busy, answer(ask)),
  )}`;
}

function drawEnding(turn?: Turn) {
  if (turn?.status === "cancelled") return html`<p class="muted">Stopped.</p>`;
  if (turn?.status === "queued") return html`<p class="muted">Waits for the turn before it.</p>`;
  return problem(turn?.error?.message);
}

function drawReplaced(turns: Turn[]) {
  if (turns.length === 0) return nothing;
  const drawMessage = ({ role, text, parts }: Turn["messages"][number]) =>
    html`<div class="said ${role}">
      <p class="verbatim">${text}</p>
      ${parts.map(({ type, name, denied }) =>
        type === "tool" ? html`<span class="chip"><code>${name}</code>${denied ? "denied" : nothing}</span>` : nothing,
      )}
    </div>`;
  return html`<details class="replaced">
    <summary>
      ${turns.length === 1 ? "1 turn was" : `${turns.length} turns were`} replaced by an edit or a retry
    </summary>
    ${guard([turns], () => turns.flatMap(({ messages }) => messages.map(drawMessage)))}
  </details>`;
}
