.PHONY: build test race lint interop fixtures goldens

build:
	CGO_ENABLED=0 go build -o bin/agentbridge ./cmd/agentbridge

# Needs only Go.
test:
	go test ./...

race:
	go test -race ./...

# The targets below need Node 22 or later, and lint needs golangci-lint too.
lint: interop/node_modules
	go vet ./...
	golangci-lint run
	cd interop && npm run lint

interop: build interop/node_modules
	cd interop && AGENTBRIDGE=$(CURDIR)/bin/agentbridge npm test

# Records the fixtures again from the official SDKs.
fixtures: interop/node_modules
	cd interop && npm run record
	$(MAKE) goldens

goldens:
	UPDATE_GOLDENS=1 go test ./...

interop/node_modules: interop/package-lock.json
	cd interop && npm ci
	touch $@
