// An existing app keeps working when the bridge is put in its path.
import assert from "node:assert/strict";
import { image } from "../script.ts";
import { agentName, contains, same, type Play, type Scenario } from "./scenario.ts";
import { threeTurns } from "./turns.ts";

const system = "Answer in French.";
const context = { description: "The page", value: "Invoices" };
const properties = { tenant: "acme", options: { depth: 2 } };
const metadata = { locale: "pt-PT" };
const state = { draft: "Dear Sir" };

/** The values of an app's own properties, which must never reach the store. */
export const propertyMarker = "property-that-is-never-stored";

/** A credential in the configuration, which must never reach the log. */
export const agentKey = "key-of-the-agent";

function arrivedAsSent({ journal, wire }: Play): void {
  // Of a JSON-RPC request, only the parameters are the client's own, and an ACP session's id is its agent's.
  const own = (body: unknown) => ({ ...((body as { params?: object }).params ?? (body as object)), sessionId: null });
  same(
    journal.requests.map(({ body }) => own(body)),
    wire.exchanges.map(({ body }) => own(JSON.parse(body))),
  );
}

function refusal(status: number): Scenario {
  return {
    name: `status-${status}`,
    title: `An agent's ${status} keeps its status and \`Retry-After\``,
    needs: ["statuses"],
    async run(play) {
      await play.chat.send(play.cue(`refuse-${status}`));
      assert.ok(play.chat.seen().error, "the client shows no error");
      const { response } = play.wire.last;
      same([response?.status, response?.headers.get("retry-after")], [status, "7"]);
    },
  };
}

export const app: Scenario[] = [
  {
    name: "system",
    title: "System messages",
    needs: ["system"],
    app: { system },
    async run(play) {
      await play.say("hello");
      contains(play.heard.instructions, system);
    },
  },
  {
    name: "context",
    title: "Context",
    needs: ["context"],
    app: { context },
    async run(play) {
      await play.say("hello");
      contains(play.heard.instructions, context.description);
      contains(play.heard.instructions, context.value);
    },
  },
  {
    name: "metadata",
    title: "A message's metadata",
    needs: ["metadata"],
    app: { metadata },
    async run(play) {
      await play.say("hello");
      assert.partialDeepStrictEqual(play.heard.metadata, metadata);
    },
  },
  {
    name: "state-in",
    title: "The client's state",
    needs: ["state in"],
    app: { state },
    async run(play) {
      await play.say("hello");
      same(play.heard.state, state);
    },
  },
  {
    name: "properties",
    title: "The app's own properties",
    needs: ["properties"],
    app: { properties: { ...properties, marker: propertyMarker } },
    async run(play) {
      await play.say("hello");
      assert.partialDeepStrictEqual(play.heard.properties, { ...properties, marker: propertyMarker });
    },
  },
  {
    name: "as-sent",
    title: "Between like protocols, requests arrive as they were sent",
    unless: (client, agent) => {
      if (client.name !== agent.name) return "the two differ in protocol or revision";
      return client.kind === "mcp" ? "`delegate_task` is the bridge's tool, and not the agent's" : undefined;
    },
    app: { system, context, properties, metadata, state, declaresTools: true, namesThread: true },
    async run(play) {
      await play.chat.send(play.cue("tool"), [image]);
      await play.say("hello");
      arrivedAsSent(play);
    },
  },
  {
    name: "headers",
    title: "Configured and allow-listed headers, and no others",
    agentNeeds: ["headers"],
    bridged: true,
    headers: { "x-tenant": "acme", "x-private": "for the bridge alone" },
    config: { headers: { "x-api-key": agentKey }, forward_headers: ["x-tenant"] },
    async run(play) {
      await play.say("hello");
      const headers = play.journal.requests[0]?.headers ?? {};
      same([headers["x-api-key"], headers["x-tenant"], headers["x-private"]], [agentKey, "acme", null]);
    },
  },
  ...[401, 403, 429].map(refusal),
  {
    name: "nonsense",
    title: "An agent that answers nonsense is named in the error",
    bridged: true,
    async run(play) {
      await play.chat.send(play.cue("nonsense"));
      contains(play.chat.seen().error, agentName(play.agent, this));
    },
  },
  {
    name: "last-message",
    title: "An app that sends only its last message",
    clientNeeds: ["partial history"],
    bridged: true,
    app: { sendsLastMessageOnly: true },
    async run(play) {
      const { client, agent } = play;
      if (client.kind !== agent.kind || client.format !== agent.format || ["a2a", "acp", "mcp"].includes(client.kind))
        return threeTurns(play);
      // Such an app's own backend keeps the history under the thread's id, and would get it twice if the bridge added it.
      for (const cue of ["one", "two"]) assert.equal((await play.say(cue)).text, `You said ${cue}.`);
      arrivedAsSent(play);
    },
  },
];
