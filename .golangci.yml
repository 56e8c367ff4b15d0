version: "2"

run:
  build-tags: [postgres, packages]

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        model:
          files: ["**/model/*.go", "!$test"]
          deny:
            - {pkg: agentbridge, desc: the model imports no other package of ours}
        bridge:
          list-mode: lax
          files: ["**/bridge/*.go", "!$test"]
          allow: [agentbridge/model, agentbridge/internal/audit, agentbridge/internal/memory, agentbridge/internal/store, agentbridge/internal/wire/delta, agentbridge/internal/wire/standin, agentbridge/codecs/a2ui]
          deny:
            - {pkg: agentbridge, desc: the core knows only the model and its store and surfaces}
        codecs:
          list-mode: lax
          files: ["**/codecs/**/*.go", "!$test"]
          allow: [agentbridge/codecs/a2ui]
          deny:
            - {pkg: agentbridge/codecs, desc: codecs meet only in the model}
            - {pkg: agentbridge/internal/agents, desc: codecs meet only in the model}
            - {pkg: agentbridge/internal/daemon, desc: the daemon mounts codecs}
            - {pkg: agentbridge/internal/store, desc: only the core uses the store}
        agents:
          files: ["**/internal/agents/**/*.go", "!$test"]
          deny:
            - {pkg: agentbridge/internal/daemon, desc: the daemon dials agents}
            - {pkg: agentbridge/internal/store, desc: only the core uses the store}
  exclusions:
    paths: [node_modules]
    rules:
      # What is exported only for the bridge itself is deprecated for everyone else.
      - {linters: [staticcheck], text: "is deprecated: this is the bridge's own plumbing"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
