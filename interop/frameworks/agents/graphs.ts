// The support agent as LangGraph graphs, one for each way of asking.
import { interrupt } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { instructions, lookup, modelURL, order, refund } from "./support.ts";

const model = new ChatOpenAI({
  model: "scripted",
  apiKey: "none",
  maxRetries: 0,
  configuration: { baseURL: modelURL },
});
const lookupTool = tool(lookup, { name: "lookup", description: "Looks up an order.", schema: order });
const about = { name: "refund", description: "Refunds an order.", schema: order };

const withMiddleware = (interruptMode: "batched" | "per_call") =>
  createAgent({
    model,
    systemPrompt: instructions,
    tools: [lookupTool, tool(refund, about)],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true }, interruptMode })],
  }).graph;

export const middleware = withMiddleware("batched");
export const perCall = withMiddleware("per_call");

/** Any value that is true to JavaScript approves. */
const askFirst = (input: { order: string }) =>
  interrupt({ question: `Refund ${input.order}?` }) ? refund(input) : { status: "kept" };

export const plain = createAgent({
  model,
  systemPrompt: instructions,
  tools: [lookupTool, tool(askFirst, about)],
}).graph;
