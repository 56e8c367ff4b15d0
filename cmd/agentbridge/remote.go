package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"agentbridge/internal/config"
)

const tokenVariable = "AGENTBRIDGE_TOKEN"

var socketTarget = regexp.MustCompile(`^\w+:\s*wss?://`)

var acpRoute = regexp.MustCompile(`^wss?://.*/acp/?$`)

// nameRemoteKinds lets another bridge's ACP route stand as that bridge prints it, with no kind before it.
func nameRemoteKinds(cfg *config.Config) {
	for name, agent := range cfg.Agents {
		if acpRoute.MatchString(agent.Target) {
			agent.Target = "acp:" + agent.Target
			cfg.Agents[name] = agent
		}
	}
}

// giveToken has the one agent at a WebSocket sent the token of a file, or else that of the
// environment. The environment's gives way to a header of the config, and to any doubt about whom it is for.
func giveToken(cfg *config.Config, file string) error {
	var names []string
	for name, agent := range cfg.Agents {
		if socketTarget.MatchString(agent.Target) {
			names = append(names, name)
		}
	}
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if file != "" {
		var err error
		if token, err = config.ReadToken(file); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		if len(names) != 1 {
			return fmt.Errorf("--token-file is for one agent at a ws:// or wss:// URL, and there are %d", len(names))
		}
	}
	if token == "" || len(names) != 1 {
		return nil
	}
	agent := cfg.Agents[names[0]]
	headers := map[string]string{}
	for name, value := range agent.Headers {
		headers[http.CanonicalHeaderKey(name)] = value
	}
	if file != "" || headers["Authorization"] == "" && agent.OAuth == nil {
		headers["Authorization"] = "Bearer " + token
		agent.Headers, agent.OAuth, agent.TokenFile = headers, nil, file
		cfg.Agents[names[0]] = agent
	}
	return nil
}
