// What the support agent is, whichever framework it is written in. Each runs as a process of its own.
import { z } from "zod";

export const modelURL = `${process.env.MODEL_URL}/v1`;
export const instructions = "You help customers with their orders.";
export const order = z.object({ order: z.string() });

async function note(entry: string): Promise<void> {
  await fetch(`${process.env.MODEL_URL}/ledger`, { method: "POST", body: JSON.stringify({ entry }) });
}

export async function lookup(input: z.infer<typeof order>): Promise<{ status: string }> {
  await note(`lookup ${input.order}`);
  return { status: "shipped" };
}

/** The guarded tool. */
export async function refund(input: z.infer<typeof order>): Promise<{ status: string }> {
  await note(`refund ${input.order}`);
  return { status: "refunded" };
}

/** Tells the tests where the process listens. */
export function ready(url: string): void {
  console.log(`agent at ${url}`);
}
