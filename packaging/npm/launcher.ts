#!/usr/bin/env node
// Starts the binary that the package for this platform holds.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const platformPackage = `agentbridge-${process.platform}-${process.arch}`;
const onWindows = process.platform === "win32";

function findBinary(): string {
  try {
    return createRequire(import.meta.url).resolve(`${platformPackage}/agentbridge${onWindows ? ".exe" : ""}`);
  } catch {
    console.error(`agentbridge: the package ${platformPackage} holds the binary, and is not installed beside this one`);
    process.exit(1);
  }
}

function runAsChild(binary: string, args: string[]): void {
  const child = spawn(binary, args, { stdio: "inherit" });
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  // A terminal sends Ctrl+C to the child too, and a second one would cut its runs short.
  process.on("SIGINT", () => process.stdin.isTTY || child.kill("SIGINT"));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal!]));
}

// Where Node can become the binary, no process stands between it and whoever signals it.
const [binary, args] = [findBinary(), process.argv.slice(2)];
if (process.execve && !onWindows) process.execve(binary, [binary, ...args], process.env);
else runAsChild(binary, args);
