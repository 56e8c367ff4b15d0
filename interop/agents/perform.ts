// The agent loop, for protocols whose SDK brings none.
import { actsOf, sceneFor, type Act, type Call, type Outcome, type Outcomes, type Question } from "../script.ts";
import type { Journal } from "./journal.ts";

/** What an agent has to put into its protocol. A run ends with "pause", "fail" or nothing. */
export type Beat =
  | Exclude<Act, { type: "hold" | "question" }>
  | { type: "result"; call: Call; outcome: Outcome }
  | { type: "pause"; approvals: Call[]; clientCalls: Call[]; questions: Question[] };

/** How far a turn has come. */
export interface Turn {
  cue: string;
  journal: Journal;
  /** The ids of the calls that earlier runs made. */
  announced: Set<string>;
  outcomes: Outcomes;
}

/**
 * Performs one run. `approvals` holds the request's decisions by call id. Each is obeyed, even if
 * it is repeated or was never asked for, so that only the bridge stands between a client and the tool.
 */
export async function* perform(turn: Turn, approvals: Map<string, boolean>, signal: AbortSignal): AsyncGenerator<Beat> {
  const { journal, announced, outcomes } = turn;
  const settle = async (call: Call): Promise<Beat> => {
    const outcome: Outcome =
      approvals.get(call.id) === false
        ? { denied: true }
        : await journal.result(call).then(
            (output) => ({ output }),
            (error: Error) => ({ error: error.message }),
          );
    outcomes.set(call.id, outcome);
    return { type: "result", call, outcome };
  };

  for (const step of sceneFor(turn.cue)) {
    const acts = actsOf(step, outcomes);
    const calls = acts.flatMap((act) => (act.type === "call" ? [act.call] : []));
    if (!calls.some((call) => announced.has(call.id))) {
      for (const act of acts) {
        if (act.type === "hold") await journal.hold(signal);
        else if (act.type !== "question") yield act;
        if (signal.aborted || act.type === "fail") return;
      }
    }
    for (const call of calls) {
      announced.add(call.id);
      const due = call.name === "remove" ? approvals.has(call.id) : call.name !== "locate" && !outcomes.has(call.id);
      if (due) yield await settle(call);
    }
    const open = calls.filter((call) => !outcomes.has(call.id));
    const questions = acts.flatMap((act) =>
      act.type === "question" && !outcomes.has(act.question.id) ? [act.question] : [],
    );
    if (open.length + questions.length > 0) {
      const named = (name: string) => open.filter((call) => call.name === name);
      return yield { type: "pause", approvals: named("remove"), clientCalls: named("locate"), questions };
    }
  }
}
