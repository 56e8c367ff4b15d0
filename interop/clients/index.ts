import { a2a0Client, a2a1Client, a2aTextClient } from "./a2a.ts";
import { acpClient } from "./acp.ts";
import { agui0Client, agui1Client } from "./agui.ts";
import { aisdkV4Client } from "./aisdk-v4.ts";
import { aisdkClient } from "./aisdk.ts";
import type { Client } from "./client.ts";
import { copilotKitClient } from "./copilotkit.ts";
import { mcp2025Client, mcp2026Client } from "./mcp.ts";

export const clients: Client[] = [
  aisdkClient(7),
  aisdkClient(6),
  aisdkClient(5),
  aisdkV4Client,
  agui1Client,
  agui0Client,
  copilotKitClient,
  a2a1Client,
  a2a0Client,
  a2aTextClient,
  acpClient,
  mcp2026Client,
  mcp2025Client,
];
