.PHONY: run goflags build console test race race-ci lint interop conformance models frameworks frameworks-ci live live-ci fixtures goldens replicas trials bench fuzz dist packages

CONSOLE = internal/daemon/console/web

build:
	CGO_ENABLED=0 go build -o bin/agentbridge ./cmd/agentbridge

# Most of a first build goes to the big SDKs, and trying or testing needs neither optimized code in them nor
# debug data. `make lint` vets, so `go test` need not.
SDKS = $(addprefix github.com/,openai anthropics jackc prometheus grpc-ecosystem) google.golang.org cloud.google.com go.opentelemetry.io
QUICK_FLAGS = -vet=off -ldflags=-s -gcflags=all=-dwarf=false $(foreach sdk,$(SDKS),'-gcflags=$(sdk)/...=-N -l -dwarf=false')
QUICKLY = CGO_ENABLED=0 GOFLAGS="$(QUICK_FLAGS)"

# These two need only Go, and share what they compile.
run:
	$(QUICKLY) GOGC=200 go build -o bin/agentbridge-quick ./cmd/agentbridge
	bin/agentbridge-quick serve

test:
	$(QUICKLY) go test ./...

goflags:
	@echo "$(QUICK_FLAGS)"

# The detector slows the simulator tenfold, so it gets fewer sequences.
race:
	SEQUENCES=60 go test -race ./...

# Leaves out the trials of the binary and the tests of size, which `make test` has run.
race-ci:
	SEQUENCES=60 go test -race -skip 'TestALong|TestALarge|TestAKilledMigration' $$(go list ./... | grep -v /trials)

# The targets below need Node 22 or later, and lint needs golangci-lint too. Its cache holds the paths of files,
# so each checkout has its own: a shared one reports findings in other checkouts, past their nolint comments.
lint: interop/node_modules interop/apps/node_modules $(CONSOLE)/node_modules
	go vet -tags postgres,packages ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/.lint golangci-lint run
	cd interop && npm run lint
	cd $(CONSOLE) && npm run lint
	cd interop && npx tsc -p apps && npx tsc -p ../packaging && npx prettier --check --log-level warn ../examples/web-chat ../packaging
	interop/node_modules/.bin/oxlint --deny-warnings -c interop/.oxlintrc.json examples/web-chat packaging

# The result is committed, so that building the binary needs no Node.
console: $(CONSOLE)/node_modules
	cd $(CONSOLE) && npm run build

interop: build interop/node_modules interop/apps/node_modules $(CONSOLE)/node_modules
	cd interop && AGENTBRIDGE=$(CURDIR)/bin/agentbridge npm test
	cd interop && AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test --test-reporter=dot --test-concurrency=2 'apps/*.test.ts'

# Model-backed agents against strict stand-ins for the providers, with real MCP servers.
models: build interop/node_modules
	cd interop/models && npm ci && ../node_modules/.bin/tsc && AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test --test-reporter=dot '*.test.ts'

# One support agent in each real framework, driven by every client. CI runs LangGraph and Mastra, from two clients.
frameworks: build interop/node_modules
	cd interop/frameworks && npm ci && ../node_modules/.bin/tsc && AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test --test-reporter=dot frameworks.test.ts

frameworks-ci: build interop/node_modules
	cd interop/frameworks && npm ci --omit=dev && FRAMEWORKS=langgraph,mastra QUICK=1 AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test --test-reporter=dot frameworks.test.ts

# Real coding agents against a scripted model. They take 1.9 GB on disk, so CI has only Gemini CLI.
live: build interop/node_modules
	cd interop/live && npm ci && AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test '*.test.ts'

live-ci: build interop/node_modules
	cd interop/live && npm ci --omit=dev && AGENTS=gemini-cli AGENTBRIDGE=$(CURDIR)/bin/agentbridge node --test live.test.ts editor.test.ts team.test.ts

# The official MCP conformance suite, as far as it applies.
conformance: build interop/node_modules
	cd interop && npm run conformance

# Records the fixtures again from the official SDKs.
fixtures: build interop/node_modules
	cd interop && npm run record
	cd interop/frameworks && npm ci && node record.ts
	$(MAKE) goldens

goldens:
	UPDATE_GOLDENS=1 go test ./...

# Needs PostgreSQL's programs and nginx too. NEWEST= runs every version of each SDK.
NEWEST ?= 1
replicas: interop/node_modules
	go test -tags postgres -parallel 4 ./internal/store
	go test -tags postgres -run ReleasedDatabases ./bridge
	NEWEST=$(NEWEST) go test -tags postgres -parallel 4 -timeout 30m -run 'Replica|Rolling|Nginx' ./internal/testkit/rig/trials

# The long forms of what `make test` runs briefly.
trials:
	SEQUENCES=100000 PLANT_FAULTS=1 go test -v -count=1 -timeout 2h -run Simulat ./bridge
	KILLS=200 SOAK_ROUNDS=1000 MEMORY_MIB=768 FILE_KB=5000 go test -v -count=1 -timeout 1h ./internal/testkit/rig/trials

# Linux only. With TAGS=postgres it also measures that store.
bench: interop/node_modules
	go test -tags '$(TAGS)' -p 1 -run XXX -bench . -timeout 1h ./...

FUZZTIME ?= 30s
fuzz:
	go test -list '^Fuzz' ./... | awk '/^Fuzz/ {n[++i] = $$1} /^ok/ {for (; i; i--) print n[i], $$2}' | \
		xargs -L1 sh -c 'go test -run XXX -fuzz "^$$0$$" -fuzztime $(FUZZTIME) $$1 || exit 255'

VERSION ?= $(shell sed -n 's/^var version = "\(.*\)"/\1/p' cmd/agentbridge/main.go)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# Needs Node 22 or later, and dpkg-deb for a Linux platform.
dist:
	node --no-warnings packaging/dist.ts $(VERSION) $(PLATFORMS)

# Needs dpkg and systemd-analyze too. It tests what is committed.
packages:
	go test -tags packages -count=1 -timeout 30m -run TestPackages ./internal/testkit/rig/trials

%/node_modules: %/package-lock.json
	cd $* && npm ci
	touch $@
