import { a2a0Agent, a2a1Agent, a2aPolledAgent } from "./a2a.ts";
import { acpAgent, acpStdioAgent } from "./acp.ts";
import type { Agent } from "./agent.ts";
import { agui0Agent, agui1Agent, langGraphAgent } from "./agui.ts";
import { aisdkV4Agent } from "./aisdk-v4.ts";
import { aisdkAgent } from "./aisdk.ts";
import { mcp2025Agent, mcp2026Agent } from "./mcp.ts";

export const agents: Agent[] = [
  aisdkAgent(7),
  aisdkAgent(6),
  aisdkAgent(5),
  aisdkV4Agent,
  agui1Agent,
  agui0Agent,
  langGraphAgent,
  a2a1Agent,
  a2a0Agent,
  a2aPolledAgent,
  acpAgent,
  acpStdioAgent,
  mcp2026Agent,
  mcp2025Agent,
];
