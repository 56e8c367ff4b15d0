package llm_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A judge is a provider that decides each reply from the request. See [dialect.reply] for the form of one.
type judge struct {
	target   string
	mu       sync.Mutex
	requests []string
}

func (d dialect) judge(t *testing.T, name string, decide func(request string) string) *judge {
	j := new(judge)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		j.mu.Lock()
		j.requests = append(j.requests, string(body))
		reply := decide(string(body))
		j.mu.Unlock()
		d.reply(w, reply)
	}))
	t.Cleanup(server.Close)
	j.target = d.kind + ":" + server.URL + "#" + name
	return j
}

// take returns the requests since it was last called.
func (j *judge) take() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	requests := j.requests
	j.requests = nil
	return requests
}

func (j *judge) last() string {
	requests := j.take()
	return requests[len(requests)-1]
}

// refusing is a reply that is an HTTP error.
func refusing(status int, message string) string {
	return fmt.Sprintf(`%d {"error":{"code":%[1]d,"message":%s}}`, status, jsonx.Quote(message))
}

// says is a reply of Chat Completions.
func says(text string) string {
	return fmt.Sprintf(`{"choices":[{"delta":{"content":%s},"finish_reason":"stop"}]}`, jsonx.Quote(text))
}

// lastMessage returns the role and the text of the last message in a request of Chat Completions.
func lastMessage(request string) (role, text string) {
	messages := jsonx.Parse([]byte(request)).Objects("messages")
	last := messages[len(messages)-1]
	return last.String("role"), last.String("content")
}

func startOne(t *testing.T, agent config.Agent) *daemon.Daemon {
	t.Helper()
	d, _ := start(t, "", agents{"a": agent}, nil, io.Discard)
	return d
}

// succeed sends a message whose turn must finish, and returns the reply.
func succeed(t *testing.T, d *daemon.Daemon, text string, more ...model.Part) string {
	t.Helper()
	events, end := send(t, d, saying(text, more...))
	if end.Outcome != model.Finished {
		t.Fatalf("%.40q ended %s: %v", text, end.Outcome, end.Err)
	}
	return textOf(events)
}

// fail sends a message whose turn must fail.
func fail(t *testing.T, d *daemon.Daemon, text string) *model.Error {
	t.Helper()
	_, end := send(t, d, saying(text))
	if end.Err == nil {
		t.Fatalf("%.40q ended %s", text, end.Outcome)
	}
	return end.Err
}

// holds checks a text for each of the pieces. One that begins with ! must not be there.
func holds(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if unwanted, not := strings.CutPrefix(piece, "!"); strings.Contains(text, unwanted) == not {
			t.Errorf("wanted %s in %.3000s", piece, text)
		}
	}
}

func reported(t *testing.T, d *daemon.Daemon, code model.ReportCode) {
	t.Helper()
	if reports := d.Bridge.Reports("a"); reports[code] == 0 {
		t.Errorf("%s is not among the reports %v", code, reports)
	}
}
