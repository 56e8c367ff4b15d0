// Zod would try to compile code, which the page's policy forbids. This is the AI SDK's copy, not the workspace's.
import { config } from "../../node_modules/zod/v4/core/core.js";

config({ jitless: true });
