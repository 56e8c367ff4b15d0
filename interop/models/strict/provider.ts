// A stand-in for a provider: a scripted model behind the checks that the real service makes.
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { LanguageModel } from "ai";
import { listen } from "../../peer.ts";

/** A rule that the real service enforces. */
export interface Rule<Body> {
  /** Its error, in the service's words where the source gives them. */
  says: string;
  source: string;
  broken(body: Body, request: IncomingMessage): unknown;
  /** Makes a good request break the rule, to show that the server enforces it. */
  spoil(body: Body, url: URL): void;
}

export interface Line {
  from: "user" | "assistant" | "tool";
  text: string;
}

export interface Reply {
  text?: string;
  calls: { id: string; name: string; input: object }[];
}

export interface Provider<Body = never> {
  name: string;
  /** The agent's target for a server at this address. */
  target(url: string): string;
  /** The AI SDK's own provider for the same server. */
  reference(url: string): LanguageModel;
  /** Why our request differs from the AI SDK's, by a pattern for the path. */
  differences: Record<string, string>;
  path: RegExp;
  rules: Rule<Body>[];
  /** What it says when the context is full. */
  tooLong: string;
  error(message: string): object;
  read(body: Body): Line[];
  /** Streams a reply, with reasoning if the model reasons. */
  write(reply: Reply, body: Body): string;
}

export const key = "dummy-key";
/** The stand-ins take no image whose base64 begins so. It is that of "too large". */
export const largeImage = "dG9vIGxhcmdl";
export const contextSize = 60_000;

export const sse = (events: object[]) =>
  events
    .map((event) => `${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`)
    .join("");

export interface Schema {
  type?: string;
  properties?: Record<string, Schema>;
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  $ref?: string;
}

export const combines = (schema: Schema) => schema.anyOf ?? schema.oneOf ?? schema.allOf;

/** The model makes a call for each line "call NAME JSON" of the user's, and otherwise repeats what it was told. */
function answer(lines: Line[]): Reply {
  const latest = lines.slice(lines.findLastIndex((line) => line.from === "assistant") + 1);
  const results = latest.filter((line) => line.from === "tool").map((line) => line.text);
  if (results.length > 0) return { text: `Got: ${results.join(" | ").slice(0, 2000)}`, calls: [] };

  const said = latest.map((line) => line.text).join("\n");
  const turn = String(lines.filter((line) => line.from === "assistant").length).padStart(4, "0");
  const calls = [...said.matchAll(/^call (\S+) (.*)$/gm)].map(([, name, input], i) => ({
    id: `call${turn}${i}`,
    name: name!,
    input: JSON.parse(input!) as object,
  }));
  return calls.length > 0 ? { calls } : { text: `Heard: ${said.slice(-60)}`, calls: [] };
}

export interface Exchange {
  url: string;
  headers: IncomingMessage["headers"];
  body: unknown;
  refusal?: string;
}

export async function serve(provider: Provider) {
  const exchanges: Exchange[] = [];
  const listener = await listen(async (request, response) => {
    const body = (await json(request)) as never;
    const refusal = judge(provider, body, request);
    exchanges.push({ url: request.url!, headers: request.headers, body, refusal });
    if (refusal) {
      response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify(provider.error(refusal)));
    } else {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(provider.write(answer(provider.read(body)), body));
    }
  });
  return { ...listener, exchanges, refusals: () => exchanges.flatMap((exchange) => exchange.refusal ?? []) };
}

function judge(provider: Provider, body: never, request: IncomingMessage): string | undefined {
  if (!provider.path.test(request.url!)) return `there is nothing at ${request.url}`;
  if (!JSON.stringify(request.headers).includes(key)) return "the request has no key";
  const rule = provider.rules.find((rule) => rule.broken(body, request));
  if (rule) return rule.says;
  const whole = JSON.stringify(body);
  if (whole.includes(largeImage)) return "image exceeds the maximum size";
  return whole.length > contextSize ? provider.tooLong : undefined;
}
