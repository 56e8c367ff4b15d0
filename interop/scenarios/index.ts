import { app } from "./app.ts";
import { asks } from "./asks.ts";
import { content } from "./content.ts";
import type { Scenario } from "./scenario.ts";
import { turns } from "./turns.ts";

export const scenarios: Scenario[] = [...content, ...turns, ...app, ...asks];
