package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/model"
)

// A counter answers each message with the number of those that it has had.
type counter struct{ runs atomic.Int32 }

func (*counter) Describe(context.Context) (model.Description, error) { return model.Description{}, nil }

func (c *counter) Run(context.Context, model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		_ = yield(model.TextDelta{ID: "m", Text: fmt.Sprint("Run ", c.runs.Add(1))}, nil) && yield(model.End{Outcome: model.Finished}, nil)
	}
}

// serveCounter returns the targets of a new counter, by kind.
func serveCounter(t *testing.T) map[string]string {
	handler, err := agentbridge.New(agentbridge.Options{Agents: map[string]model.Agent{"count": new(counter)}})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = handler.Shutdown(context.WithoutCancel(t.Context())) })
	base := server.URL + "/agents/count/"
	return map[string]string{
		"agui": base + "agui", "aisdk": base + "aisdk", "a2a": base + "a2a", "mcp": base + "mcp#delegate_task",
		"acp": "ws" + strings.TrimPrefix(base, "http") + "acp",
	}
}

func plainURL(target string) string {
	address, _, _ := strings.Cut(strings.Replace(target, "ws://", "http://", 1), "#")
	return address
}

func TestAURLIsEnoughAndFindingItsKindStartsNoRun(t *testing.T) {
	t.Parallel()
	for kind := range serveCounter(t) {
		target := serveCounter(t)[kind]
		stdout, stderr, err := run("", "chat", "--logins", t.TempDir(), plainURL(target), "Hi")
		if err != nil || stdout != "Run 1\n" || !strings.Contains(stderr, "The agent is "+kind+":"+target+"\n") {
			t.Errorf("%s: got %q, %q and %v", kind, stdout, stderr, err)
		}
	}
}

func TestAWrongKindNamesTheRightOne(t *testing.T) {
	t.Parallel()
	targets := serveCounter(t)
	for right, target := range targets {
		for wrong := range targets {
			for _, command := range [][]string{{"chat", wrong + ":" + plainURL(target), "Hi"}, {"check", wrong + ":" + plainURL(target)}} {
				if wrong == right || wrong == "a2a" { // the card of any route leads to the same agent
					continue
				}
				if _, _, err := run("", append(command, "--logins", t.TempDir())...); err == nil || !strings.Contains(err.Error(), right+":"+target) {
					t.Errorf("%v: got %v", command, err)
				}
			}
		}
	}
}

// Many routes are a few lines that check nothing, or that fail with no word of why.
func TestARouteThatSaysLittleIsFoundByItsStream(t *testing.T) {
	t.Parallel()
	for kind, stream := range map[string]string{
		"agui":  sse(runStarted, runFinished),
		"aisdk": sse(`{"type":"start"}`, `{"type":"finish"}`),
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"role"`) {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			_, _ = io.WriteString(w, stream)
		}))
		defer server.Close()
		_, stderr, err := run("", "chat", server.URL+"/chat?key=hunter2", "Hi")
		if err != nil || !strings.Contains(stderr, "The agent is "+kind+":"+server.URL+"/chat\n") {
			t.Errorf("%s: got %q and %v", kind, stderr, err)
		}
		other := map[string]string{"agui": "aisdk", "aisdk": "agui"}[kind]
		if _, _, err = run("", "chat", other+":"+server.URL, "Hi"); err == nil || !strings.Contains(err.Error(), "name it as "+kind+":URL") {
			t.Errorf("%s called as %s: got %v", kind, other, err)
		}
	}

	page := httptest.NewServer(http.NotFoundHandler())
	defer page.Close()
	if _, _, err := run("", "check", page.URL); err == nil || !strings.Contains(err.Error(), "none of the protocols: to a POST, it answered HTTP 404") {
		t.Errorf("no agent: got %v", err)
	}
}

func TestTheBannerStaysShort(t *testing.T) {
	cfg := config.Default()
	cfg.Store = config.InMemory
	for i := range 200 {
		if err := cfg.SetAgent(fmt.Sprintf("a%03d=demo:", i)); err != nil {
			t.Fatal(err)
		}
	}
	d, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Shutdown(t.Context()) }()
	got := banner(d, &net.TCPAddr{IP: net.IPv6unspecified, Port: 8787})
	if strings.Count(got, "\n") > 16 || !strings.Contains(got, " ws://127.0.0.1:8787/agents/a000/acp\n") || !strings.Contains(got, "and 188 more") {
		t.Errorf("got %s", got)
	}
}
