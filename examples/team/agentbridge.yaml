# A coding agent for a team: each thread works in a sandbox, on a git worktree of its own.
# docs/teams.md goes through it.
public_url: ${PUBLIC_URL:-http://127.0.0.1:8787}
token_file: ${TEAM}/tokens
store: ${STORE:-} # a postgres:// URL, for replicas
operators: [olga]
on_disconnect: continue

notify:
  - url: ${NOTIFY_URL}
    secret: ${NOTIFY_SECRET}

limits:
  tokens_per_principal_per_day: 5000000

agents:
  coder:
    target: acp:${TEAM}/sandbox.sh gemini --acp
    mode: default
    isolate: thread
    cwd: ${TEAM}/users/{principal}/threads/{thread}
    env:
      SANDBOX_HOME: ${TEAM}/users/{principal}/home
      SANDBOX_REPOSITORY: ${TEAM}/repository
      SANDBOX_PROGRAMS: ${SANDBOX_PROGRAMS:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY}
      GEMINI_CLI_TRUST_WORKSPACE: "true"
    policy:
      - { command: "git push *", action: deny }
      - { command: ["git status", "git diff", "ls *"], action: allow }
