// A PostgreSQL server of a test's own, on loopback and with a password.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chownSync, globSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { listen } from "../peer.ts";

/** It runs the server for root, whom PostgreSQL refuses. */
const nobody = 65534;

export async function startPostgres(): Promise<{ url: string; stop(): void }> {
  const folder = mkdtempSync(join(tmpdir(), "agentbridge-postgres-"));
  const user = process.getuid?.() === 0 ? { uid: nobody, gid: nobody } : {};
  if (user.uid) chownSync(folder, nobody, nobody);
  const env = {
    PGDATA: join(folder, "data"),
    PATH: [process.env.PATH, ...globSync("/usr/lib/postgresql/*/bin")].join(":"),
  };
  const run = (program: string, ...args: string[]) => execFileSync(program, args, { ...user, env, cwd: folder });

  const password = randomUUID();
  writeFileSync(join(folder, "password"), password);
  run("initdb", "--username=bridge", "--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale");
  const free = await listen(() => {});
  free.close();
  const { host, port } = new URL(free.url);
  run("pg_ctl", "start", "--wait", "--log=log", `--options=-h 127.0.0.1 -k '' -p ${port}`);
  return {
    url: `postgres://bridge:${password}@${host}/postgres?sslmode=disable`,
    stop() {
      run("pg_ctl", "stop", "--mode=immediate");
      rmSync(folder, { recursive: true });
    },
  };
}
