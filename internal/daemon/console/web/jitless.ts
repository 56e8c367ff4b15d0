// Zod would try to compile code, which the page's policy forbids.
import { config } from "zod/v4/core";

config({ jitless: true });
