// assistant-ui's primitives on its own transport, with instructions and a tool of the page's.
import {
  AssistantRuntimeProvider,
  ComposerPrimitive,
  MessagePrimitive,
  ThreadPrimitive,
  useAssistantInstructions,
  useAssistantTool,
  type ToolCallMessagePartProps,
} from "@assistant-ui/react";
import { AssistantChatTransport, useChatRuntime } from "@assistant-ui/react-ai-sdk";
import { lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { createRoot } from "react-dom/client";
import { z } from "zod";

const transport = new AssistantChatTransport({ api: new URLSearchParams(location.search).get("api") ?? "" });
const locate = {
  toolName: "locate",
  description: "Finds the user's city",
  parameters: z.object({ precision: z.string().optional() }),
  execute: async () => ({ city: "Lisbon" }),
};

function Call({ approval, respondToApproval }: ToolCallMessagePartProps) {
  if (!approval || approval.approved !== undefined) return null;
  return (
    <p>
      <button onClick={() => respondToApproval({ approved: true })}>Approve</button>
      <button onClick={() => respondToApproval({ approved: false })}>Refuse</button>
    </p>
  );
}

function Message() {
  return (
    <MessagePrimitive.Root>
      <MessagePrimitive.Parts components={{ tools: { Fallback: Call } }} />
    </MessagePrimitive.Root>
  );
}

function Thread() {
  useAssistantInstructions("Answer in one line.");
  useAssistantTool(locate);
  return (
    <ThreadPrimitive.Root>
      <ThreadPrimitive.Messages components={{ Message }} />
      <ComposerPrimitive.Root>
        <ComposerPrimitive.Input />
        <ComposerPrimitive.Send>Send</ComposerPrimitive.Send>
      </ComposerPrimitive.Root>
    </ThreadPrimitive.Root>
  );
}

function App() {
  const runtime = useChatRuntime({
    transport,
    sendAutomaticallyWhen: (options) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(options) ||
      lastAssistantMessageIsCompleteWithToolCalls(options),
  });
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Thread />
    </AssistantRuntimeProvider>
  );
}

createRoot(document.getElementById("root")!).render(<App />);
