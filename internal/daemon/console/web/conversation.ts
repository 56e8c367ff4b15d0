// One thread. The bridge's copy is the only one: the page loads it, loads it again when it changes, and
// lays a reply over it only for as long as that streams.
import {
  convertFileListToFileUIParts,
  DefaultChatTransport,
  generateId,
  readUIMessageStream,
  type UIMessage,
  type UIMessageChunk,
} from "ai";
import { call, failedWith, request, sendAnswer, threadsPath, type Answer, type Ask, type Turn } from "./api.ts";
import { Controls } from "./controls.ts";
import { draftOf, type Draft } from "./draft.ts";
import { arrange, type Exchange } from "./exchanges.ts";
import { messageOf, redraw } from "./view.ts";

const basicCatalog = "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json";

interface Stored {
  tag?: string;
  title: string;
  messages: UIMessage[];
  turns: Turn[];
  replaced: Turn[];
}

export class Conversation {
  readonly agent: string;
  readonly id: string;
  readonly draft: Draft;
  readonly controls: Controls;
  model?: string;
  /** It is undefined until the first load. */
  stored?: Stored;
  /** Why the last load failed. */
  outage?: string;
  /** Why the user's last action failed. */
  trouble?: string;

  readonly #path: string;
  readonly #transport: DefaultChatTransport<UIMessage>;
  readonly #onChange: () => void;
  readonly #left = new AbortController();
  #loads = Promise.resolve();
  #acting = false;
  #sent?: UIMessage;
  #reply?: UIMessage;

  constructor(agent: string, id: string, onChange: () => void) {
    const api = `agents/${encodeURIComponent(agent)}/aisdk`;
    this.agent = agent;
    this.id = id;
    this.draft = draftOf(agent, id);
    this.controls = new Controls(agent, id);
    this.#path = `${api}/${encodeURIComponent(id)}`;
    this.#onChange = onChange;
    this.#transport = new DefaultChatTransport({
      api: `${api}?on_disconnect=continue&history=stored`,
      fetch: request,
      body: () => this.#properties,
      prepareReconnectToStreamRequest: () => ({ api: `${this.#path}/stream` }),
    });
    void this.controls.refresh();
  }

  get #properties(): object {
    const options = this.controls.shown;
    return {
      a2uiRendererCapabilities: { "1.0": { supportedCatalogIds: [basicCatalog] } },
      model: this.model,
      options: Object.keys(options).length > 0 ? options : undefined,
    };
  }

  get exchanges(): Exchange[] {
    const messages = [...(this.stored?.messages ?? [])];
    for (const message of [this.#sent, this.#reply]) {
      if (!message) continue;
      const at = messages.findLastIndex(({ id }) => id === message.id);
      messages[at < 0 ? messages.length : at] = message;
    }
    return arrange(messages, this.stored?.turns ?? []);
  }

  get begun(): boolean {
    return Boolean(this.stored?.turns.length);
  }

  get busy(): boolean {
    return this.#acting || (this.#running && !this.outage);
  }

  get #running(): boolean {
    return this.stored?.turns.some(({ status }) => status === "running") ?? false;
  }

  /** Takes in what has changed, and follows a run that anyone has started. */
  async watch(): Promise<void> {
    if (this.#acting) return;
    await this.load();
    if (this.#running && !this.#acting && !this.outage) void this.#act(() => this.#follow());
  }

  /** Loads take turns, so that an older one never has the last word. */
  load(): Promise<void> {
    return (this.#loads = this.#loads.then(() => this.#load()));
  }

  async #load(): Promise<void> {
    if (this.#left.signal.aborted) return;
    try {
      const held = this.stored?.tag;
      const response = await request(`${this.#path}/messages`, { headers: held ? { "If-None-Match": held } : {} });
      if (response.status !== 304) {
        const messages: UIMessage[] = await response.json();
        const tag = response.headers.get("ETag") ?? undefined;
        const rest = tag && (await call<Stored>(threadsPath(this.agent, this.id)));
        this.stored = { title: "", turns: [], replaced: [], ...rest, messages, tag };
        if (tag !== held) this.#onChange();
        if (tag !== held && !this.#running) void this.controls.refresh();
      }
      this.outage = undefined;
      if (!this.#acting) this.#sent = this.#reply = undefined;
    } catch (error) {
      this.outage = messageOf(error);
    }
    redraw();
  }

  /** Sends the draft. If the bridge does not take it, it is the draft again. */
  send(): Promise<void> {
    const written = this.draft.take();
    return this.#byUser(async () => {
      try {
        const picked = new DataTransfer();
        for (const file of written.files) picked.items.add(file);
        const files = await convertFileListToFileUIParts(picked.files);
        const parts = written.text.trim() ? [...files, { type: "text" as const, text: written.text }] : files;
        await this.#post({ id: written.id, role: "user", parts });
      } catch (error) {
        this.#sent = undefined;
        await this.load();
        if (this.stored?.messages.some(({ id }) => id === written.id)) return; // its turn says what failed
        const dropped = failedWith(error, 413) ? written.files.splice(0).map(({ name }) => name) : [];
        this.draft.putBack(written);
        const left = dropped.length > 0 ? ` It is back in the box, without ${dropped.join(", ")}.` : "";
        this.trouble = `Your message was not sent. ${sentence(messageOf(error))}${left}`;
      }
    });
  }

  /** Sends what the user did on a surface. */
  sendAction(action: object): Promise<void> {
    const parts = [{ type: "data-a2ui" as const, data: [action] }];
    return this.#byUser(() => this.#post({ id: generateId(), role: "user", parts }));
  }

  /** Replaces the last turn with a new try, unless the thread has gone on since it was drawn. */
  retry(): Promise<void> {
    const seen = this.stored?.tag;
    return this.#byUser(async () => {
      await this.load();
      if (this.stored?.tag !== seen) throw new Error("The thread has gone on since, so nothing was replaced.");
      await this.#post();
    });
  }

  answer(ask: Ask, answer: Answer): Promise<void> {
    return this.#byUser(async () => {
      await sendAnswer(this.agent, this.id, ask, answer);
      await this.load();
      if (this.#running) await this.#follow();
    });
  }

  async cancel(): Promise<void> {
    await call(`${this.#path}/stream`, "DELETE").catch((error) => (this.trouble = messageOf(error)));
    redraw();
  }

  /** Stops reading, and lets the run go on. */
  leave(): void {
    this.#left.abort();
  }

  #byUser(action: () => Promise<void>): Promise<void> {
    this.trouble = undefined;
    return this.#act(() => action().catch((error) => void (this.trouble = messageOf(error))));
  }

  /** Does one thing at a time, and then shows what the bridge has stored of it. */
  async #act(action: () => Promise<void>): Promise<void> {
    if (this.#acting) return;
    this.#acting = true;
    redraw();
    await action();
    await this.load();
    this.#acting = false;
    if (!this.outage) this.#sent = this.#reply = undefined;
    redraw();
  }

  /** With no message, it asks for the last reply again. */
  async #post(message?: UIMessage): Promise<void> {
    this.#sent = message;
    redraw();
    const stream = await this.#transport.sendMessages({
      chatId: this.id,
      messages: message ? [message] : [],
      trigger: message ? "submit-message" : "regenerate-message",
      messageId: undefined,
      abortSignal: undefined, // a message goes out though the user has moved on
    });
    this.controls.picksWereSent();
    await this.load();
    await this.#read(stream);
  }

  async #follow(): Promise<void> {
    const stream = await this.#transport.reconnectToStream({ chatId: this.id }).catch(() => null);
    if (stream) await this.#read(stream);
  }

  /** However the stream ends, the next load tells what became of the run. */
  async #read(chunks: ReadableStream<UIMessageChunk>): Promise<void> {
    const stream = chunks.pipeThrough(new TransformStream(), { signal: this.#left.signal });
    for await (const reply of readUIMessageStream({ stream })) {
      this.#reply = reply;
      redraw();
    }
  }
}

function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");
}
