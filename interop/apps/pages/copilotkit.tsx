// CopilotKit's chat, through its runtime or straight to the bridge, as the address says.
import { HttpAgent, type RunAgentInput } from "@ag-ui/client";
import { CopilotChat, CopilotKitProvider, useFrontendTool, useInterrupt } from "@copilotkit/react-core/v2";
import { createRoot } from "react-dom/client";
import { z } from "zod";

const { runtime, agent, thread } = Object.fromEntries(new URLSearchParams(location.search));

// HttpAgent has no connect, with which CopilotKit asks for a thread's history.
class BridgeAgent extends HttpAgent {
  protected override connect(input: RunAgentInput) {
    return new HttpAgent({ url: `${this.url}/connect`, headers: this.headers }).run(input);
  }
}

function Chat() {
  useFrontendTool({
    name: "locate",
    description: "Finds the user's city",
    parameters: z.object({ precision: z.string().optional() }),
    handler: async () => ({ city: "Lisbon" }),
  });
  useInterrupt({
    render: ({ resolve }) => (
      <p>
        <button onClick={() => resolve({ approved: true })}>Approve</button>
        <button onClick={() => resolve({ approved: false })}>Refuse</button>
      </p>
    ),
  });
  return <CopilotChat threadId={thread} />;
}

const source = agent
  ? { agents__unsafe_dev_only: { default: new BridgeAgent({ url: agent }) } }
  : { runtimeUrl: runtime };

createRoot(document.getElementById("root")!).render(
  <CopilotKitProvider {...source} enableInspector={false}>
    <Chat />
  </CopilotKitProvider>,
);
