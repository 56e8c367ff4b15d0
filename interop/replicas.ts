import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startBridge, type Bridge } from "./bridge.ts";
import { listen } from "./peer.ts";

/** Starts two bridges on one PostgreSQL, behind nginx as docs/replicas.md sets it up. */
export async function startReplicas(config: object, store: string): Promise<Omit<Bridge, "restart">> {
  const [a, b] = await Promise.all([startBridge({ ...config, store }), startBridge({ ...config, store })]);
  const { url, close } = await listen(() => {});
  close();

  const servers = [a, b].map((replica) => `server ${new URL(replica.url).host};`).join(" ");
  const folder = join(a.data, "..");
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`);
  await writeFile(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${temporary.join(" ")}
      upstream any { ${servers} }
      upstream sticky { ${servers} ip_hash; }
      map "$http_mcp_protocol_version $uri" $replicas { ~^2026 any; ~/mcp/?$ sticky; default any; }
      server {
        listen ${new URL(url).host};
        location / {
          proxy_pass http://$replicas;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection $http_connection;
          proxy_buffering off;
          client_max_body_size 64m;
        }
      }
    }`,
  );
  const nginx = spawn("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], { stdio: "inherit" });
  process.once("exit", () => nginx.kill());
  await once(nginx, "spawn");
  while (nginx.exitCode === null && !(await fetch(`${url}/healthz`).catch(() => undefined))) await sleep(10);

  const tables = ["head from agentbridge_threads", "head from agentbridge_turns", "data from agentbridge_records"];
  const everything = `select encode(head, 'escape') from (select ${tables.join(" union all select ")}) as stored`;
  return {
    url,
    data: a.data,
    output: () => a.output() + b.output(),
    stored: async () => execFileSync("psql", [store, "--no-align", "--command", everything], { maxBuffer: 1 << 30 }),
    async stop() {
      nginx.kill();
      await Promise.all([a.stop(), b.stop()]);
    },
  };
}
