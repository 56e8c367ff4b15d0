import type { AbstractAgent, RunAgentInput } from "@ag-ui/client";
import { EventEncoder } from "@ag-ui/encoder";

/** Serves one run of an AG-UI adapter as server-sent events. */
export function serveRun(agent: AbstractAgent, input: RunAgentInput): Response {
  const encoder = new EventEncoder();
  let stop = () => {};
  const events = new ReadableStream<string>({
    start(controller) {
      const subscription = agent.run(input).subscribe({
        next: (event) => controller.enqueue(encoder.encodeSSE(event)),
        complete: () => controller.close(),
        error(error: Error) {
          controller.enqueue(`data: ${JSON.stringify({ type: "RUN_ERROR", message: error.message })}\n\n`);
          controller.close();
        },
      });
      stop = () => subscription.unsubscribe();
    },
    cancel() {
      stop();
      agent.abortRun();
    },
  });
  return new Response(events.pipeThrough(new TextEncoderStream()), {
    headers: { "content-type": "text/event-stream" },
  });
}
