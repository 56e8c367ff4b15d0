// A tool call in the transcript.
import { getToolName } from "ai";
import { html } from "lit";
import { drawInput, gistOf } from "./action.ts";
import type { Ask, State } from "./api.ts";
import { isQuestion, madeUp, type Call } from "./exchanges.ts";
import { field } from "./view.ts";

export function isAbout(ask: Ask, call: Call): boolean {
  return [call.approval?.id, call.toolCallId].includes(ask.id) || call.toolCallId === madeUp + ask.id;
}

export function mayHaveRun({ state, toolCallId }: Call): boolean {
  return !toolCallId.startsWith(madeUp) && !["input-streaming", "approval-requested", "output-denied"].includes(state);
}

/** Only a result makes a call done. `going` says that its turn is not over. */
function stateOf(call: Call, going: boolean): [words: string, tone: State] {
  const unsettled: [string, State] = going ? ["Running", "unknown"] : ["No result", "unsupported"];
  switch (call.state) {
    case "input-streaming":
      return going ? ["Preparing", "unknown"] : ["Not run", "unsupported"];
    case "approval-requested":
      return going ? ["Waiting", "degraded"] : ["Not run", "unsupported"];
    case "approval-responded":
      return call.approval.approved ? unsettled : ["Denied", "unsupported"];
    case "input-available":
      return unsettled;
    case "output-available":
      return call.preliminary ? unsettled : ["Done", "available"];
    case "output-error":
      return ["Failed", "unavailable"];
    case "output-denied":
      return ["Denied", "unsupported"];
  }
}

export function drawCall(call: Call, going: boolean) {
  if (isQuestion(call)) return drawAnswered(call);
  const [words, tone] = stateOf(call, going);
  return html`<details class="card call" ?open=${call.state === "output-error"}>
    <summary>
      <code>${getToolName(call)}</code><span class="gist">${call.title ?? gistOf(call.input)}</span>
      <span class="state ${tone}">${words}</span>
    </summary>
    ${drawInput(call.input)} ${field("Output", call.output)} ${field("Error", call.errorText)}
  </details>`;
}

function drawAnswered({ state, input, output }: Call) {
  const { prompt } = (input ?? {}) as { prompt?: string };
  return html`<div class="card answered">
    <p class="verbatim">${prompt || "The agent needs your input."}</p>
    ${state === "output-available" ? field("Answer", output) : html`<p class="field muted">Not answered.</p>`}
  </div>`;
}
