/** One POST and its reply. */
export interface Exchange {
  url: string;
  headers: Headers;
  body: string;
  response?: { status: number; headers: Headers; chunks: Uint8Array[] };
  /** Sends it again, where it was no POST. */
  resend?(): Promise<void>;
}

/** More POSTs than any scenario needs. A client that gets here is looping. */
const limit = 12;

/** The `fetch` that a client is given. It keeps what went each way. */
export class Wire {
  readonly exchanges: Exchange[] = [];
  readonly headers: Record<string, string>;

  constructor(headers: Record<string, string> = {}) {
    this.headers = headers;
  }

  readonly fetch: typeof fetch = async (url, init) => {
    if (init?.method !== "POST") return fetch(url, init);
    if (this.exchanges.length >= limit) throw new Error("the client keeps posting");
    const headers = new Headers([...new Headers(init.headers), ...Object.entries(this.headers)]);
    const exchange: Exchange = { url: String(url), headers, body: String(init.body) };
    this.exchanges.push(exchange);
    const response = await fetch(url, { ...init, headers });
    const chunks: Uint8Array[] = [];
    exchange.response = { status: response.status, headers: response.headers, chunks };
    const tap = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        chunks.push(chunk);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(tap), response);
  };

  /** Begins an exchange on a connection that stays open, for the client to fill in. */
  begin(resend?: Exchange["resend"]): Exchange {
    const response = { status: 101, headers: new Headers({ "content-type": "application/x-ndjson" }), chunks: [] };
    this.exchanges.push({ url: "", headers: new Headers(), body: "", response, resend });
    return this.last;
  }

  get last(): Exchange {
    const exchange = this.exchanges.at(-1);
    if (!exchange) throw new Error("the client has posted nothing");
    return exchange;
  }

  /** Posts the last request again behind the client's back, and reads the reply to its end. */
  async repeat(change = (body: string) => body): Promise<void> {
    const { url, headers, body, resend } = this.last;
    if (resend) return resend();
    await (await fetch(url, { method: "POST", headers, body: change(body) })).arrayBuffer();
  }
}

export function replyText({ response }: Exchange): string {
  return Buffer.concat(response?.chunks ?? []).toString();
}
