// What the user has written in a thread, and not sent. Its text outlasts a reload.
import { generateId } from "ai";

const drafts = new Map<string, Draft>();

export function draftOf(agent: string, thread: string): Draft {
  const key = `draft ${location.pathname} ${agent} ${thread}`;
  if (!drafts.has(key)) drafts.set(key, new Draft(key));
  return drafts.get(key)!;
}

export interface Written {
  id: string;
  text: string;
  files: File[];
}

export class Draft {
  files: File[] = [];
  readonly #key: string;
  #text: string;
  /** A message that failed keeps its id, so that it does not run twice if the bridge got it after all. */
  #failed?: Written;

  constructor(key: string) {
    this.#key = key;
    this.#text = sessionStorage.getItem(key) ?? "";
  }

  get text(): string {
    return this.#text;
  }

  set text(text: string) {
    this.#text = text;
    sessionStorage.removeItem(this.#key);
    if (text && text.length < longestKept) sessionStorage.setItem(this.#key, text);
  }

  get empty(): boolean {
    return !this.text.trim() && this.files.length === 0;
  }

  take(): Written {
    const { text, files } = this;
    const id = this.#failed?.text === text ? this.#failed.id : generateId();
    [this.text, this.files, this.#failed] = ["", [], undefined];
    return { id, text, files };
  }

  putBack(written: Written): void {
    this.#failed = written;
    this.text = [written.text, this.text].filter(Boolean).join("\n\n");
    this.files = [...written.files, ...this.files];
  }
}

/** A browser gives a page about five million characters in all. */
const longestKept = 200_000;
