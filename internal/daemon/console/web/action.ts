// What a call would do: a command as a command, an edit as a diff, and the rest of its input as it is.
import { structuredPatch } from "diff";
import { html, nothing } from "lit";
import { field } from "./view.ts";

type Members = Record<string, unknown>;

/** The names that coding agents give to the members of an edit. */
const names = {
  path: ["file_path", "filePath", "path"],
  before: ["old_string", "oldString", "oldText", "old_str"],
  after: ["new_string", "newString", "newText", "new_str"],
  diff: ["diff", "unified_diff", "patch", "patchText"],
  edits: ["changes", "edits"],
};

interface Edit {
  path?: string;
  lines: string[];
}

function isObject(value: unknown): value is Members {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Takes the first of these members that is text out of an object. */
function take(members: Members, keys: string[]): string | undefined {
  const key = keys.find((name) => typeof members[name] === "string");
  if (key === undefined) return undefined;
  const text = members[key] as string;
  delete members[key];
  return text;
}

/** Takes the edits out of an input. What is not drawn as a diff stays in it, so nothing is hidden. */
function takeEdits(members: Members): Edit[] {
  const edits: Edit[] = [];
  const diff = take(members, names.diff);
  const after = diff === undefined ? take(members, names.after) : undefined;
  if (diff !== undefined) edits.push({ path: take(members, names.path), lines: diff.trimEnd().split("\n") });
  if (after !== undefined)
    edits.push({ path: take(members, names.path), lines: linesOf(take(members, names.before) ?? "", after) });
  for (const key of names.edits) {
    const list = members[key];
    if (!Array.isArray(list) || !list.every(isObject)) continue;
    const rest = list.map((item) => ({ ...item }));
    edits.push(...rest.flatMap(takeEdits));
    if (rest.every((item) => Object.values(item).every((value) => value === null))) delete members[key];
    else members[key] = rest;
  }
  return edits;
}

function linesOf(before: string, after: string): string[] {
  const patch = structuredPatch("", "", before, after, "", "", { context: 3, timeout: 200 });
  if (!patch) return [...before.split("\n").map((line) => `-${line}`), ...after.split("\n").map((line) => `+${line}`)];
  const lines = patch.hunks.flatMap(({ lines }, index) => (index > 0 ? ["@@", ...lines] : lines));
  return lines.filter((line) => !line.startsWith("\\")); // a piece of a file need not end in a newline
}

export function hasEdits(input: unknown): boolean {
  return isObject(input) && takeEdits({ ...input }).length > 0;
}

export function drawDiff({ path, lines }: Edit) {
  const tone = (line: string) => {
    if (/^(@@|\+\+\+ |--- )/.test(line)) return "muted";
    return line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "";
  };
  return html`<figure class="diff">
    ${path ? html`<figcaption><code>${path}</code></figcaption>` : nothing}
    <pre tabindex="0">${lines.map((line) => html`<span class=${tone(line)}>${visible(line) || " "}</span>`)}</pre>
  </figure>`;
}

/** Characters that would hide or reorder a part of what is approved are spelled out. */
function visible(text: string): string {
  const spell = (character: string) => `\\u{${character.codePointAt(0)!.toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

export function drawInput(input: unknown) {
  if (!isObject(input)) return field("Input", input);
  const rest = { ...input };
  const command = take(rest, ["command", "cmd"]);
  const edits = takeEdits(rest);
  return html`${command === undefined ? nothing : html`<pre class="command" tabindex="0">${visible(command)}</pre>`}
  ${edits.map(drawDiff)} ${Object.keys(rest).length > 0 ? field("Input", rest) : nothing}`;
}

export function gistOf(input: unknown): string {
  const telling = isObject(input) ? take({ ...input }, ["command", "cmd", ...names.path]) : undefined;
  return (telling ?? JSON.stringify(input) ?? "").slice(0, 200);
}
