// The script that every agent performs. A user message picks a scene by its cue: "approval #7"
// is the scene "approval" in conversation 7. A cue that names no scene is echoed.
import type { Attachment } from "./peer.ts";

export type ToolName = "weather" | "search" | "broken" | "remove" | "locate";

export interface Call {
  id: string;
  name: ToolName;
  input: Record<string, string>;
}

export interface Question {
  id: string;
  prompt: string;
  choices: string[];
}

/** What became of a call or a question. */
export interface Outcome {
  output?: unknown;
  error?: string;
  denied?: boolean;
}

export type Outcomes = Map<string, Outcome>;

export type Act =
  | { type: "text" | "reasoning"; chunks: string[] }
  | { type: "call"; call: Call }
  | { type: "question"; question: Question }
  | { type: "file"; file: Attachment }
  | { type: "source"; url: string; title: string }
  | { type: "data"; name: string; value: Record<string, unknown> }
  | { type: "state"; snapshot: Record<string, unknown>; patch: Patch }
  | { type: "activity"; name: string; content: Record<string, unknown>; patch: Patch }
  | { type: "subagent"; name: string; text: string }
  | { type: "usage"; input: number; output: number }
  | { type: "hold" }
  | { type: "fail"; message: string };

export type Patch = { op: "add" | "replace"; path: string; value: unknown }[];

/** One call of a language model. It may depend on what earlier steps brought. */
export type Step = Act[] | ((outcomes: Outcomes) => Act[]);

/** Text that careless framing, escaping, trimming or de-duplication would damage. */
export const awkwardText = [
  "Hello",
  ", ",
  "wörld 🌍",
  "\n\n",
  "data: [DONE]\r\n",
  ' <b>"a" & \\b</b>\u2028',
  "ha",
  "ha",
  " ",
];
export const image: Attachment = {
  mediaType: "image/png",
  base64: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
};
export const pdf: Attachment = { mediaType: "application/pdf", base64: btoa("%PDF-1.4\n%%EOF\n") };

/** The tool that clients run. */
export const locate = {
  name: "locate",
  description: "Finds the user's city",
  parameters: { type: "object", properties: { precision: { type: "string" } } },
};
export const location = { city: "Lisbon" };

const say = (...chunks: string[]): Act => ({ type: "text", chunks });
const call = (id: string, name: ToolName, input: Call["input"]): Act => ({ type: "call", call: { id, name, input } });
const remove = (file: string) => call(`remove-${file}`, "remove", { path: `${file}.txt` });
const weather = (city: string) => call(`weather-${city.toLowerCase()}`, "weather", { city });

function removed(...files: string[]): Step {
  const word = (outcome?: Outcome) => (outcome?.denied || outcome?.error ? "Kept" : "Removed");
  return (outcomes) => [say(files.map((file) => `${word(outcomes.get(`remove-${file}`))} ${file}.txt.`).join(" "))];
}

const scenes: Record<string, Step[]> = {
  text: [[say(...awkwardText)]],
  held: [[say("Before. "), { type: "hold" }, say("After.")]],
  eventful: [
    [{ type: "reasoning", chunks: ["Ask the ", "tool."] }, say("Looking", " now. "), weather("Oslo")],
    [say("ha", "ha"), { type: "hold" }, say(" It is ", "mild.")],
  ],
  reasoning: [[{ type: "reasoning", chunks: ["Six times ", "seven."] }, say("It is ", "42.")]],
  tool: [[say("Looking. "), weather("Oslo")], [say("It is mild.")]],
  "parallel-tools": [[weather("Oslo"), weather("Lima")], [say("Both are mild.")]],
  progress: [[call("search-1", "search", { query: "tides" })], [say("Found them.")]],
  "tool-error": [[call("broken-1", "broken", { disk: "sda" })], [say("That failed.")]],
  file: [[say("A dot."), { type: "file", file: image }]],
  source: [[{ type: "source", url: "https://example.com/tides", title: "Tides" }, say("See the table.")]],
  data: [[{ type: "data", name: "forecast", value: { days: [11, 12] } }, say("Two days.")]],
  state: [
    [
      { type: "state", snapshot: { count: 1, items: [] }, patch: [{ op: "add", path: "/items/-", value: "milk" }] },
      say("Added."),
    ],
  ],
  activity: [
    [
      {
        type: "activity",
        name: "plan",
        content: { steps: [{ title: "Read", done: false }] },
        patch: [{ op: "replace", path: "/steps/0/done", value: true }],
      },
      say("Planned."),
    ],
  ],
  subagent: [[{ type: "subagent", name: "researcher", text: "Tides follow the moon." }, say("Reported.")]],
  usage: [[say("Counted."), { type: "usage", input: 12, output: 5 }]],
  failure: [[say("So far "), { type: "fail", message: "the model is overloaded" }]],
  "client-tool": [
    [call("locate-1", "locate", { precision: "city" })],
    (outcomes) => [
      say(`You are in ${(outcomes.get("locate-1")?.output as Partial<typeof location> | undefined)?.city}.`),
    ],
  ],
  approval: [[remove("a")], removed("a")],
  "announced-approval": [[say("Removing it."), remove("a")], removed("a")],
  "approvals-together": [[remove("a"), remove("b")], removed("a", "b")],
  "approvals-in-sequence": [[remove("a")], [remove("b")], removed("a", "b")],
  "approval-beside-tool": [[weather("Oslo"), remove("a")], removed("a")],
  question: [
    [{ type: "question", question: { id: "colour", prompt: "Which colour?", choices: ["red", "blue"] } }],
    (outcomes) => [say(`Painted it ${String(outcomes.get("colour")?.output)}.`)],
  ],
};

export function sceneFor(cue: string): Step[] {
  return scenes[cue] ?? [[say(`You said ${cue}.`)]];
}

export function actsOf(step: Step, outcomes: Outcomes): Act[] {
  return typeof step === "function" ? step(outcomes) : step;
}

/** The acts of the first step that is not done: what a model would say next. */
export function nextActs(cue: string, outcomes: Outcomes): Act[] {
  const done = (acts: Act[]) => acts.some((act) => act.type === "call" && outcomes.has(act.call.id));
  return (
    sceneFor(cue)
      .map((step) => actsOf(step, outcomes))
      .find((acts) => !done(acts)) ?? []
  );
}

/** A call's input as the pieces of JSON in which a model streams it. */
export function inputChunks({ input }: Call): string[] {
  const json = JSON.stringify(input);
  return [json.slice(0, 5), json.slice(5)];
}
