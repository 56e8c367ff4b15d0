// An open ask, as the chat and the inbox both show it.
import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import { Lexer, type MarkedToken } from "marked";
import { drawDiff, drawInput, hasEdits } from "./action.ts";
import type { Answer, Ask } from "./api.ts";
import { formOf } from "./form.ts";
import { link } from "./markdown.ts";

type Send = (answer: Answer) => void;

const kinds = {
  approval: { name: "Approval", state: "Needs approval", draw: drawApproval },
  input: { name: "Question", state: "Needs your answer", draw: drawQuestion },
  client_tool: { name: "Question", state: "Needs a result from you", draw: drawQuestion },
  sign_in: { name: "Sign-in", state: "Needs you to sign in", draw: drawSignIn },
};

/** When an ask is answered the next takes its place, and the second click of a double one must not answer that. */
const singleClicksOnly = {
  capture: true,
  handleEvent(event: MouseEvent) {
    if (event.detail < 2 || !(event.target as Element).closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
};

/** An ask never changes, and drawing it again would lose what the user has typed. */
export function drawAsk(ask: Ask, disabled: boolean, send: Send) {
  const { name, state, draw } = kinds[ask.kind];
  return html`<fieldset class="card ask" aria-label=${name} ?disabled=${disabled} @click=${singleClicksOnly}>
    <header>
      ${ask.tool ? html`<code>${ask.tool}</code>` : html`<strong>${name}</strong>`}
      <span class="gist">${ask.tool_title}</span><span class="state degraded">${state}</span>
    </header>
    ${guard([ask.id], () => draw(ask, send))}
  </fieldset>`;
}

/** A prompt is shown as it was written, since Markdown could swallow a part of it. Only its diffs are coloured. */
function drawPrompt({ prompt = "", input }: Ask) {
  const draw = (token: MarkedToken) => {
    const isDiff = token.type === "code" && (token.lang === "diff" || /^@@ /m.test(token.text));
    if (isDiff) return hasEdits(input) ? nothing : drawDiff({ lines: token.text.split("\n") });
    return token.raw.trim() ? html`<p class="prompt verbatim">${token.raw.trim()}</p>` : nothing;
  };
  return (Lexer.lex(prompt) as MarkedToken[]).map(draw);
}

function drawApproval(ask: Ask, send: Send) {
  const options = ask.options ?? [];
  const buttons = (allow: boolean, plain: string) => {
    const own = options.filter((option) => option.allow === allow).toSorted((a, b) => +b.always - +a.always);
    const all = own.length > 0 ? own : [{ id: undefined, name: plain, always: false }];
    return all.map(
      ({ id, name, always }) =>
        html`<button class=${allow && !always ? "primary" : ""} @click=${() => send({ approved: allow, option: id })}>
          ${name || plain}
        </button>`,
    );
  };
  const untold = !ask.prompt && !ask.tool && !ask.tool_title;
  return html`${drawPrompt(untold ? { ...ask, prompt: "The agent does not say what this is for." } : ask)}
    ${drawInput(ask.input)}
    <footer>${buttons(false, "Deny")} ${buttons(true, "Approve")}</footer>`;
}

function drawQuestion(ask: Ask, send: Send) {
  const isTool = ask.kind === "client_tool";
  const form = formOf(ask.schema ?? (isTool ? {} : { type: "string" }), isTool ? "Result" : "Answer");
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    send({ value: form.read(new FormData(event.target as HTMLFormElement)) });
  };
  return html`${drawPrompt(ask)} ${isTool ? drawInput(ask.input) : nothing}
    <form @submit=${submit}>
      <div class="fields">${form.fields}</div>
      <footer>
        <button type="button" @click=${() => send({ approved: false })}>Decline</button>
        <button class="primary">Answer</button>
      </footer>
    </form>`;
}

function drawSignIn(ask: Ask, send: Send) {
  return html`${drawPrompt(ask)} ${ask.url ? html`<p class="prompt">${link(ask.url, ask.url)}</p>` : nothing}
    <footer>
      <button @click=${() => send({ approved: false })}>Decline</button>
      <button class="primary" @click=${() => send({ approved: true })}>I have signed in</button>
    </footer>`;
}
