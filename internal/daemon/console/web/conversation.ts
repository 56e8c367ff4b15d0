// One thread, on the class that useChat is built on, through the agent's public AI SDK route.
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type ChatState,
  type UIMessage,
} from "ai";
import { call, Refusal, signedFetch, threadsPath, type Turn } from "./api.ts";
import { messagesOf } from "./history.ts";
import { messageOf, redraw } from "./view.ts";

const basicCatalog = "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json";

function chatState(onStatus: () => void): ChatState<UIMessage> {
  const state: ChatState<UIMessage> = new Proxy<ChatState<UIMessage>>(
    {
      status: "ready",
      error: undefined,
      messages: [],
      pushMessage: (message) => void (state.messages = [...state.messages, message]),
      popMessage: () => void (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => void (state.messages = state.messages.with(index, message)),
      snapshot: (thing) => structuredClone(thing),
    },
    {
      set(target, key, value) {
        Reflect.set(target, key, value);
        if (key === "status") onStatus();
        redraw();
        return true;
      },
    },
  );
  return state;
}

export class Conversation extends AbstractChat<UIMessage> {
  readonly agent: string;
  /** Sent with each request. */
  readonly properties: Record<string, unknown>;
  /** How a turn ended, if not well, by the id of its last message. */
  readonly endings = new Map<string, { text: string; failed: boolean }>();
  /** What has been picked for the next message. */
  files: File[] = [];
  loading = false;
  /** What went wrong beside the runs. */
  trouble?: string;
  readonly #stream: string;
  #left = false;

  constructor(agent: string, id: string, onStatus: () => void) {
    const api = `agents/${encodeURIComponent(agent)}/aisdk`;
    const stream = `${api}/${encodeURIComponent(id)}/stream`;
    const properties = { a2uiRendererCapabilities: { "1.0": { supportedCatalogIds: [basicCatalog] } } };
    super({
      id,
      state: chatState(onStatus),
      transport: new DefaultChatTransport({
        api: `${api}?on_disconnect=continue`,
        body: () => properties,
        fetch: signedFetch,
        prepareReconnectToStreamRequest: () => ({ api: stream }),
      }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    });
    this.agent = agent;
    this.properties = properties;
    this.#stream = stream;
  }

  get busy(): boolean {
    return this.status === "submitted" || this.status === "streaming";
  }

  /** Loads the thread, and joins the turn that is running or waits for an answer. */
  async restore(): Promise<void> {
    this.clearError();
    if (!(await this.#load(true)) || this.#left) return;
    await this.resumeStream();
    // The turn may have ended between the two requests.
    if (!this.#left && this.status === "ready" && this.lastMessage?.role !== "assistant") await this.#load(false);
  }

  /** Reports whether a turn is open. Its reply is left out if a stream is to bring it. */
  async #load(toResume: boolean): Promise<boolean> {
    this.loading = true;
    this.trouble = undefined;
    try {
      const { turns } = await call<{ turns: Turn[] }>(threadsPath(this.agent, this.id));
      const open = toResume ? turns.findIndex(({ status }) => status === "running" || status === "paused") : -1;
      const messages = (open < 0 ? turns : turns.slice(0, open + 1)).flatMap(messagesOf);
      if (open >= 0 && messages.at(-1)?.role === "assistant") messages.pop();
      for (const { status, error, messages } of turns) {
        const text = status === "cancelled" ? "Stopped." : error?.message;
        if (text) this.endings.set(messages.at(-1)?.id ?? "", { text, failed: status !== "cancelled" });
      }
      this.messages = messages;
      return open >= 0;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) this.trouble = messageOf(error);
      return false;
    } finally {
      this.loading = false;
      redraw();
    }
  }

  async say(text: string): Promise<void> {
    const picked = new DataTransfer();
    for (const file of this.files.splice(0)) picked.items.add(file);
    if (this.error) this.endings.set(this.lastMessage?.id ?? "", { text: this.error.message, failed: true });
    this.trouble = undefined;
    await this.sendMessage(text ? { text, files: picked.files } : { files: picked.files });
  }

  async retry(): Promise<void> {
    for (const { id } of this.messages.slice(this.messages.findLastIndex(({ role }) => role === "user")))
      this.endings.delete(id);
    await this.regenerate();
  }

  /** Answers a question, or stands in for a tool that the app would run. */
  async supply(tool: string, toolCallId: string, output: unknown): Promise<void> {
    await this.addToolOutput({ tool, toolCallId, output });
    const { messages } = this;
    if (
      lastAssistantMessageIsCompleteWithToolCalls({ messages }) &&
      !lastAssistantMessageIsCompleteWithApprovalResponses({ messages })
    )
      await this.sendMessage();
  }

  /** Ends the run. `stop` alone would only stop reading it. */
  async cancel(): Promise<void> {
    try {
      await call(this.#stream, "DELETE");
      await this.stop();
      await this.#load(false);
    } catch (error) {
      this.trouble = messageOf(error);
      redraw();
    }
  }

  /** Stops reading, and lets the run go on. */
  leave(): void {
    this.#left = true;
    void this.stop();
  }
}
