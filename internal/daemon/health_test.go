package daemon_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/internal/config"
)

func TestHealthFollowsWhatWasLastSeen(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "messages") {
			t.Error("a look at its health started a run")
		}
	}))
	s := start(t, echo, func(c *config.Config) {
		c.Agents = map[string]config.Agent{"a": {Target: "agui:" + agent.URL}, "b": {Target: "aisdk:" + agent.URL}}
	})
	expectDown := func(want int) {
		t.Helper()
		_, _, body := s.open(http.MethodGet, "/admin/agents", "")
		listed := new(strings.Builder)
		_, _ = io.Copy(listed, body)
		if got := strings.Count(listed.String(), `"health":{"state":"unavailable","reason":"cannot connect`); got != want {
			t.Errorf("%d agents are unavailable, want %d: %s", got, want, listed)
		}
	}
	expectDown(0)
	agent.Close()
	expectDown(2)
	again, err := new(net.ListenConfig).Listen(t.Context(), "tcp", agent.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = again.Close() }()
	expectDown(0)
}

func TestAKeyOfAnotherKindGetsAWarning(t *testing.T) {
	s := start(t, echo, func(c *config.Config) {
		c.Agents = map[string]config.Agent{"a": {
			Target: "agui:http://127.0.0.1:1/", Description: "Fine.", Headers: map[string]string{"A": "b"},
			Mode: "plan", ModelBacked: config.ModelBacked{Instructions: "Be brief."},
		}}
	})
	s.stop()
	log := s.log.String()
	if strings.Count(log, "does not apply to an agent of the kind agui") != 2 || !strings.Contains(log, `"key":"mode"`) || !strings.Contains(log, `"key":"instructions"`) {
		t.Errorf("got %s", log)
	}
}
