package daemon_test

import (
	"strings"
	"testing"

	"agentbridge/internal/config"
)

func TestAnAgentWithNoSessionsOffersNothing(t *testing.T) {
	s := start(t, echo, func(*config.Config) {})
	s.expect(200, `{"commands":[],"options":[]}`, "GET", "/admin/agents/own/session", "")
	s.expect(200, "RUN_FINISHED", "POST", "/agents/own/agui", message("1", "hi"))
	s.expect(200, `"title":"hi"`, "GET", "/admin/agents/own/threads/t/session", "")
	s.expect(404, "no agent named", "GET", "/admin/agents/other/session", "")
}

func TestAMissingCommandIsKnownBeforeItsFirstRun(t *testing.T) {
	s := start(t, echo, func(c *config.Config) { c.Agents = map[string]config.Agent{"a": {Target: "acp:no-such-agent --acp"}} })
	s.expect(200, `"health":{"state":"unavailable","reason":"cannot start the command`, "GET", "/admin/agents", "")
	s.stop()
	if first, _, _ := strings.Cut(s.log.String(), "\n"); !strings.Contains(first, `"level":"warn"`) || !strings.Contains(first, "no-such-agent") {
		t.Errorf("the log is %s", s.log)
	}
}
