package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/internal/config"
)

func TestATokenGoesToTheOneRemoteAgent(t *testing.T) {
	t.Setenv(tokenVariable, "from-the-environment\n")
	remote := config.Agent{Target: "acp:wss://bridge.example/agents/a/acp"}
	signedIn := config.Agent{Target: remote.Target, Headers: map[string]string{"authorization": "Bearer own"}}
	type agents = map[string]config.Agent
	for name, tc := range map[string]struct {
		agents     agents
		file, want string
	}{
		"the environment":         {agents{"a": remote}, "", "Bearer from-the-environment"},
		"a file, as it was saved": {agents{"a": signedIn}, "\uFEFF# mine\r\n\r\nsecret\r\n", "Bearer secret"},
		"a bridge's token file":   {agents{"a": remote}, "alice secret\n", "Bearer secret"},
		"a header of the config":  {agents{"a": signedIn}, "", "Bearer own"},
		"two remote agents":       {agents{"a": remote, "b": remote}, "", ""},
		"another kind of agent":   {agents{"a": {Target: "agui:https://other.example/"}}, "", ""},
		"a file for two":          {agents{"a": remote, "b": remote}, "secret", "there are 2"},
		"a file of two":           {agents{"a": remote}, "alice secret\nbob secret\n", "must have one line"},
	} {
		file := ""
		if tc.file != "" {
			file = filepath.Join(t.TempDir(), "token")
			if err := os.WriteFile(file, []byte(tc.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cfg, sent := config.Config{Agents: tc.agents}, ""
		err := giveToken(&cfg, file)
		for _, value := range cfg.Agents["a"].Headers {
			sent += value
		}
		switch {
		case err == nil && sent != tc.want:
			t.Errorf("%s: the agent is sent %q", name, sent)
		case err != nil && (tc.want == "" || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret")):
			t.Errorf("%s: %v", name, err)
		}
	}
}
