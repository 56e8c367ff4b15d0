// CopilotKit as it is deployed: its core, as in a browser, talks to its runtime, which calls the agent.
import { randomUUID } from "node:crypto";
import type { AbstractAgent } from "agui-1";
import { z } from "zod";
import { listen, type Listener } from "../peer.ts";
import { locate, location } from "../script.ts";
import { versioned } from "../sdks.ts";
import { agui1Client, aguiChat } from "./agui.ts";
import type { App, Chat, Client } from "./client.ts";
import type { Wire } from "./wire.ts";

// CopilotKit reads these as it loads, which is why it is imported late.
process.env.COPILOTKIT_TELEMETRY_DISABLED = "true";
process.env.DO_NOT_TRACK = "1";

export const copilotKitClient: Client = {
  ...agui1Client,
  name: versioned("copilotkit", "@copilotkit/runtime"),
  lacks: { "partial history": "CopilotKit sends the whole history" },
  open,
};

/** Serves CopilotKit's runtime, with the AG-UI agent at `url` as its default. */
export async function startCopilotRuntime(url: string, fetch?: Wire["fetch"]): Promise<Listener> {
  const { HttpAgent } = await import("@ag-ui/client");
  const { CopilotRuntime } = await import("@copilotkit/runtime/v2");
  const { createCopilotNodeListener } = await import("@copilotkit/runtime/v2/node");
  const runtime = new CopilotRuntime({
    agents: { default: new HttpAgent({ url, fetch }) },
    threads: { access: "open" },
  });
  return listen(createCopilotNodeListener({ runtime, basePath: "/", cors: true }));
}

async function open(url: string, wire: Wire, app: App): Promise<Chat> {
  const { CopilotKitCore, ProxiedCopilotRuntimeAgent } = await import("@copilotkit/core");
  const server = await startCopilotRuntime(url, wire.fetch);
  // In a browser the core makes this proxy itself, from the runtime's list of agents.
  const agent = new ProxiedCopilotRuntimeAgent({
    runtimeUrl: server.url,
    agentId: "default",
    transport: "rest",
    runtimeMode: "sse",
    threadId: randomUUID(),
  });
  const core = new CopilotKitCore({ agents__unsafe_dev_only: { default: agent }, properties: app.properties });
  if (app.context) core.addContext(app.context);
  core.addTool({
    name: locate.name,
    description: locate.description,
    parameters: z.object({ precision: z.string().optional() }),
    handler: async () => location,
  });

  const chat = aguiChat(agent as unknown as AbstractAgent, app, {
    run: ({ resume, forwardedProps }) => core.runAgent({ agent, resume, forwardedProps }),
    stop: () => core.stopAgent({ agent }),
  });
  return {
    ...chat,
    close() {
      chat.close();
      server.close();
    },
  };
}
