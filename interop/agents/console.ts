// An AG-UI agent for the console's tests. It writes its events by hand, since some are faulty on purpose.
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../peer.ts";

export const markup = [
  `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`,
  "Inline <b>bold</b>, a [script](javascript:alert(1)), a [page](https://example.com/) and ![a dot](https://example.com/dot.png)",
  "Caf&eacute; &#8212; &#x2713; &amp;copy; &lt;i&gt;",
].join("\n\n");

const report = `**v2.4.0** is ready. The checks on \`main\` all pass:

| Check | Result | Time |
|---|---|--:|
| Unit tests | 1,284 passed | 41 s |
| Migrations | 2 new, both reversible | 3 s |

I can roll it out to staging now.`;

const catalogId = "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json";

type Event = Record<string, unknown>;

export async function releaseAgent() {
  const state = { requests: [] as string[], hangUps: 0, release() {} };
  const listener = await listen(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const input = (await json(request)) as { threadId: string; runId: string; messages: Event[]; resume?: Event[] };
    const { threadId, runId } = input;
    state.requests.push(JSON.stringify(input));
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.on("close", () => response.writableFinished || state.hangUps++);
    const send = async (type: string, fields?: Event) => {
      response.write(`data: ${JSON.stringify({ type, ...fields })}\n\n`);
      await sleep(4);
    };
    const messageId = `msg-${state.requests.length}`;
    const words = async (text: string) => {
      for (const delta of text.split(/(?<= )/)) await send("TEXT_MESSAGE_CONTENT", { messageId, delta });
    };
    const call = async (toolCallId: string, toolCallName: string, input: Event) => {
      await send("TOOL_CALL_START", { toolCallId, toolCallName });
      await send("TOOL_CALL_ARGS", { toolCallId, delta: JSON.stringify(input) });
      await send("TOOL_CALL_END", { toolCallId });
    };
    const result = (toolCallId: string, content: string) =>
      send("TOOL_CALL_RESULT", { messageId: `result-${toolCallId}`, toolCallId, content });
    const say = async (text: string) => {
      await send("TEXT_MESSAGE_START", { messageId, role: "assistant" });
      await words(text);
    };

    const said = JSON.stringify(input.messages.findLast(({ role }) => role === "user")?.content);
    let outcome: Event | undefined;
    await send("RUN_STARTED", { threadId, runId });
    const [answer] = input.resume ?? [];
    if (String(answer?.interruptId).startsWith("zip")) {
      await say(`The code is ${JSON.stringify(answer?.payload)}.`);
    } else if (answer) {
      await result("deploy-1", "rolled out");
      await say("It is live on staging.");
    } else if (said.includes("ready")) {
      await send("REASONING_MESSAGE_START", { messageId: "thought", role: "reasoning" });
      await send("REASONING_MESSAGE_CONTENT", {
        messageId: "thought",
        delta: "Look at the checks first. A deploy needs approval.",
      });
      await send("REASONING_MESSAGE_END", { messageId: "thought" });
      await call("checks-1", "list_checks", { branch: "main" });
      await result("checks-1", '{"failing":0}');
      await words(report); // with no start
      const interrupt = {
        id: "may-1",
        reason: "tool_call",
        toolCallId: "deploy-1",
        message: "Deploy v2.4.0 to staging?",
      };
      outcome = { type: "interrupt", interrupts: [interrupt] };
    } else if (said.includes("parcel")) {
      await say("One question.");
      const interrupt = {
        id: "zip-1",
        reason: "input_required",
        message: "Which ZIP code?",
        responseSchema: { type: "string" },
      };
      outcome = { type: "interrupt", interrupts: [interrupt] };
    } else if (said.includes("hold")) {
      await say("Before. ");
      await new Promise<void>((resolve) => (state.release = resolve));
      await words("After.");
    } else if (said.includes("markup")) {
      await call("odd-1", "<i>odd</i>", { html: markup });
      await result("odd-1", markup);
      const components = [
        { id: "root", component: "List", direction: "horizontal", children: ["text"] },
        { id: "text", component: "Text", text: `**Drawn** <img src=x> <b>too</b> [here](javascript:alert(1))` },
      ];
      const content = {
        a2ui_operations: [{ version: "1.0", createSurface: { surfaceId: "s", catalogId, components } }],
      };
      await send("ACTIVITY_SNAPSHOT", { messageId: "surface", activityType: "a2ui-surface", content });
      await say(markup);
    } else if (said.includes("fail")) {
      await send("RUN_ERROR", { message: "the model is <u>overloaded</u>" });
      return void response.end();
    } else {
      await say("Noted.");
    }
    await send("TEXT_MESSAGE_END", { messageId });
    if (outcome && said.includes("ready")) await call("deploy-1", "deploy", { target: "staging" });
    await send("RUN_FINISHED", { threadId, runId, outcome });
    response.end();
  });
  return Object.assign(state, listener);
}
