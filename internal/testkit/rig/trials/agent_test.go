//go:build linux

// Package trials puts the real binary through crashes, full disks and overload.
// Each trial has a short form, and a long one that `make trials` runs.
package trials

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

func TestMain(m *testing.M) {
	if kind := os.Getenv(relayVariable); kind != "" {
		relay(kind, os.Args[1], os.Args[2])
	}
	rig.Main(m)
}

// agent speaks AG-UI. It obeys every approval that reaches it, so only the bridge
// can keep its action from running twice. The last user message picks its reply.
type agent struct {
	server  *httptest.Server
	release chan struct{} // lets "wait" finish

	mu     sync.Mutex
	counts map[[2]string]int // of starts and of actions, by thread
}

func newAgent(t testing.TB) *agent {
	a := &agent{release: make(chan struct{}), counts: map[[2]string]int{}}
	a.server = httptest.NewServer(a)
	t.Cleanup(func() {
		a.forget()
		a.server.Close()
	})
	return a
}

// forget drops the agent's counts and connections.
func (a *agent) forget() {
	a.server.CloseClientConnections()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts = map[[2]string]int{}
}

func (a *agent) config() string { return "agents: {a: 'agui:" + a.server.URL + "'}\n" }

func (a *agent) count(what, thread string, more int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts[[2]string{what, thread}] += more
	return a.counts[[2]string{what, thread}]
}

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		ThreadID string
		Messages []struct {
			Role    string
			Content any
		}
		Resume []struct{ Payload struct{ Approved bool } }
	}
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var cue string
	for _, message := range in.Messages {
		if message.Role == "user" {
			cue, _ = message.Content.(string)
		}
	}
	if cue == "mute" {
		<-r.Context().Done()
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event string) bool {
		_, err := fmt.Fprintf(w, "data: {%s}\n\n", event)
		return err == nil && http.NewResponseController(w).Flush() == nil
	}
	say := func(id, text string) bool {
		return send(`"type":"TEXT_MESSAGE_CHUNK","messageId":"` + id + `","delta":"` + text + `"`)
	}
	slowly := func(id, text string) {
		for word := range strings.SplitAfterSeq(text, " ") {
			say(id, word)
			time.Sleep(2 * time.Millisecond)
		}
	}
	send(`"type":"RUN_STARTED"`)
	outcome := `{"type":"success"}`
	switch {
	case cue == "ask" && len(in.Resume) > 0 && in.Resume[0].Payload.Approved:
		a.count("actions", in.ThreadID, 1)
		send(`"type":"TOOL_CALL_RESULT","messageId":"result","toolCallId":"call","content":"gone"`)
		slowly("after", "It is done.")
	case cue == "ask":
		a.count("starts", in.ThreadID, 1)
		slowly("before", "May I do it? ")
		send(`"type":"TOOL_CALL_CHUNK","toolCallId":"call","toolCallName":"remove","delta":"{}"`)
		outcome = `{"type":"interrupt","interrupts":[{"id":"question","reason":"tool_call","toolCallId":"call"}]}`
	case cue == "wait":
		say("m", "Waiting. ")
		select {
		case <-a.release:
			say("m", "Released.")
		case <-r.Context().Done():
		}
	case cue == "tick":
		for say("m", "Begun. "); r.Context().Err() == nil; {
			select {
			case <-a.release:
				say("m", "Tick. ")
			case <-r.Context().Done():
			}
		}
	case cue == "endless line":
		for _, err := w.Write([]byte("data: ")); err == nil; {
			_, err = w.Write([]byte(strings.Repeat("x", 1<<16)))
		}
	case cue == "endless reply":
		for chunk, open := strings.Repeat("x", 1<<14), true; open; {
			open = say("m", chunk)
		}
	default:
		say("m", "Heard.")
	}
	send(`"type":"RUN_FINISHED","outcome":` + outcome)
}

// A dialect is how one protocol's client opens a thread, approves, and knows what it was told.
type dialect struct {
	route                     string
	message                   func(thread, text string) string
	approval                  func(thread string) string
	accepted, asked, finished string
}

var (
	agui = dialect{
		route: "/agents/a/agui", accepted: "RUN_STARTED", asked: `"interrupts"`, finished: "RUN_FINISHED",
		message: func(thread, text string) string {
			return fmt.Sprintf(`{"threadId":%q,"runId":%q,"protocolVersion":"1.0","messages":[{"id":%[2]q,"role":"user","content":%[2]q}]}`, thread, text)
		},
		approval: func(thread string) string {
			return fmt.Sprintf(`{"threadId":%q,"runId":"answer","protocolVersion":"1.0","messages":[{"id":"ask","role":"user","content":"ask"}],`+
				`"resume":[{"interruptId":"question","status":"resolved","payload":{"approved":true}}]}`, thread)
		},
	}
	aisdk = dialect{
		route: "/agents/a/aisdk", accepted: `"start"`, asked: "tool-approval-request", finished: `"finish"`,
		message: func(thread, text string) string {
			return fmt.Sprintf(`{"id":%q,"messages":[{"id":%q,"role":"user","parts":[{"type":"text","text":%[2]q}]}]}`, thread, text)
		},
		approval: func(thread string) string {
			return fmt.Sprintf(`{"id":%q,"messages":[{"id":"ask","role":"user","parts":[{"type":"text","text":"ask"}]},{"id":"r","role":"assistant","parts":[`+
				`{"type":"tool-remove","toolCallId":"call","state":"approval-responded","input":{},"approval":{"id":"question","approved":true}}]}]}`, thread)
		},
	}
	a2a = dialect{
		route: "/agents/a/a2a", accepted: `"task"`, asked: "INPUT_REQUIRED", finished: "TASK_STATE_COMPLETED",
		message:  a2aMessage,
		approval: func(thread string) string { return a2aMessage(thread, "yes") },
	}
	dialects = []dialect{agui, aisdk, a2a}
)

func a2aMessage(thread, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendStreamingMessage","params":{"message":`+
		`{"messageId":%q,"contextId":%q,"role":"ROLE_USER","parts":[{"text":%[1]q}]}}}`, text, thread)
}

// expect posts a body, and checks the status and a part of the reply.
func expect(t testing.TB, url, body string, wantStatus int, want string) {
	t.Helper()
	if status, reply, err := rig.Do(t.Context(), http.MethodPost, url, body); status != wantStatus || !strings.Contains(reply, want) {
		t.Errorf("got %d …%s (%v), want %d with %q", status, reply[max(0, len(reply)-400):], err, wantStatus, want)
	}
}

func awaitHealth(t *testing.T, d *rig.Daemon, want int) {
	wait.Long(t, "its health is "+http.StatusText(want), func() bool {
		status, _, _ := rig.Do(t.Context(), http.MethodGet, d.URL+"/healthz", "")
		return status == want
	})
}

// hold opens a stream that stays open until the test ends.
func hold(t testing.TB, url, body string) *http.Response {
	t.Helper()
	resp, err := rig.Open(t.Context(), http.MethodPost, url, body)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}
