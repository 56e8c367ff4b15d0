package daemon_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

var alice, bob, olga = as("a"), as("b"), as("o")

// team signs in two users and an operator.
func team(t *testing.T, c *config.Config) {
	c.TokenFile, c.Operators = tokenFile(t, "alice a\nbob b\nolga o\n"), []string{"olga"}
}

func approval(id, command string) model.Asked {
	return model.Asked{Ask: model.Ask{
		ID: id, Kind: model.Approval, Call: model.ToolCallContext{ID: "call-" + id, Name: "bash", Input: fmt.Appendf(nil, `{"command":%q}`, command)},
		Options: []model.Option{{ID: "once", Allow: true}, {ID: "always", Allow: true, Always: true}, {ID: "no"}},
	}}
}

// asking asks these questions of each new message, and says which answers it got.
func asking(questions ...model.ChatEvent) func(context.Context, model.Call, func(...model.ChatEvent)) error {
	return func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		for _, answer := range call.Answers {
			emit(model.TextDelta{Text: fmt.Sprintf("[%s %s %s%s]", answer.Ask.Key, answer.Verdict, answer.Option, string(answer.Value))})
		}
		if len(call.New) > 0 {
			emit(questions...)
		}
		emit(model.End{Usage: []model.Usage{{Input: 7, Output: 3}}})
		return nil
	}
}

const ownThread = "/admin/agents/own/threads/t"

// eventually waits until a GET has this text.
func (s server) eventually(want, path string, headers ...string) {
	s.Helper()
	wait.Until(s, want+" in "+path, func() bool {
		_, body := s.expect(200, "", "GET", path, "", headers...)
		return strings.Contains(body, want)
	})
}

func TestTheInboxTakesAnswersOneByOne(t *testing.T) {
	count := model.Asked{Ask: model.Ask{ID: "n", Kind: model.Input, Schema: model.JSON(`{"type":"integer"}`)}}
	s := start(t, asking(approval("q", "ls"), count), func(c *config.Config) { team(t, c) })
	s.expect(200, `{"principal":"olga","operator":true,"sign_in":true,"tokens_today":0}`, "GET", "/admin/me", "", olga...)
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	s.expect(200, `"id":"q","kind":"approval","call":"call-q","tool":"bash","input":{"command":"ls"}`, "GET", "/admin/asks", "", alice...)
	s.expect(200, `"call":"call-q"`, "GET", ownThread, "", alice...)
	for _, other := range [][]string{bob, olga} {
		s.expect(200, `{"asks":[]}`, "GET", "/admin/asks", "", other...)
		s.expect(404, "", "POST", ownThread+"/asks/q?principal=alice", `{"approved":true}`, other...)
	}
	for _, body := range []string{``, `{}`, `{"approved":"yes"}`, `{"value":true}`, `{"approved":true,"option":"no"}`, `{"option":"later"}`} {
		s.expect(400, "", "POST", ownThread+"/asks/q", body, alice...)
	}
	s.expect(400, "value", "POST", ownThread+"/asks/n", `{"approved":true}`, alice...)
	s.expect(400, "schema", "POST", ownThread+"/asks/n", `{"value":"three"}`, alice...)
	s.expect(404, "", "POST", ownThread+"/asks/other", `{"approved":true}`, alice...)

	s.expect(200, `"verdict":"granted"`, "POST", ownThread+"/asks/q", `{"approved":true}`, alice...)
	s.expect(409, "no longer open", "POST", ownThread+"/asks/q", `{"approved":false}`, alice...)
	s.expect(200, `"id":"n"`, "GET", "/admin/asks", "", alice...)
	s.expect(200, "", "POST", ownThread+"/asks/n", `{"value":3}`, alice...)
	s.eventually("[q granted once][n granted 3]", ownThread, alice...)
	s.expect(200, `{"asks":[]}`, "GET", "/admin/asks", "", alice...)
}

func TestOneOfManyAnswersCounts(t *testing.T) {
	s := start(t, asking(approval("q", "ls")), func(*config.Config) {})
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"))
	var (
		posting        sync.WaitGroup
		taken, refused atomic.Int32
	)
	for range 8 {
		posting.Go(func() {
			switch status, _, _ := s.open("POST", ownThread+"/asks/q", `{"approved":true}`); status {
			case 200:
				taken.Add(1)
			case 409:
				refused.Add(1)
			}
		})
	}
	posting.Wait()
	if taken.Load() != 1 || refused.Load() != 7 {
		t.Errorf("%d were taken and %d refused", taken.Load(), refused.Load())
	}
}

func TestAnAnswerThatIsNotDeliveredLeavesItsAskOpen(t *testing.T) {
	var down atomic.Bool
	s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if down.Load() {
			return &model.Error{Kind: model.Unauthenticated, Phase: model.PhaseConnect, Detail: "its key is wrong"}
		}
		return asking(approval("q", "ls"))(ctx, call, emit)
	}, func(*config.Config) {})
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"))
	down.Store(true)
	s.expect(502, "its key is wrong", "POST", ownThread+"/asks/q", `{"approved":true}`)
	s.expect(200, `"id":"q"`, "GET", "/admin/asks", "")
	down.Store(false)
	s.expect(200, "declined", "POST", ownThread+"/asks/q", `{"approved":false}`)
	s.eventually("[q declined no]", ownThread)
}

func TestTheAgentHearsOfAnAnswerThatItsClientMissed(t *testing.T) {
	replies := []string{
		`{"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"bash"}|{"type":"TOOL_CALL_END","toolCallId":"c"}|` +
			`{"type":"RUN_FINISHED","outcome":{"type":"interrupt","interrupts":[{"id":"q","reason":"tool_call","toolCallId":"c"}]}}`,
		`{"type":"TOOL_CALL_RESULT","messageId":"r","toolCallId":"c","content":"it ran"}|{"type":"RUN_FINISHED"}`,
		`{"type":"RUN_FINISHED"}`,
	}
	heard := make(chan string, len(replies))
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reply := replies[len(heard)]
		heard <- string(body)
		_, _ = fmt.Fprintf(w, "data: {\"type\":\"RUN_STARTED\"}\n\ndata: %s\n\n", strings.ReplaceAll(reply, "|", "\n\ndata: "))
	}))
	defer agent.Close()
	s := start(t, echo, func(c *config.Config) { c.Agents = map[string]config.Agent{"far": {Target: "agui:" + agent.URL}} })
	s.expect(200, "interrupt", "POST", "/agents/far/agui", message("1", "hi"))
	s.expect(200, "", "POST", farThread+"/asks/q", `{"approved":true}`)
	s.eventually(`"finished"`, farThread)
	s.expect(200, "RUN_FINISHED", "POST", "/agents/far/agui", `{"threadId":"t","runId":"2","messages":[{"id":"1","role":"user","content":"hi"},`+
		`{"id":"a","role":"assistant","toolCalls":[{"id":"c","type":"function","function":{"name":"bash","arguments":"{}"}}]},{"id":"2","role":"user","content":"and?"}]}`)
	for _, want := range []string{"hi", `"approved":true`, "it ran"} {
		if got := <-heard; !strings.Contains(got, want) {
			t.Errorf("want %s in %s", want, got)
		}
	}
}
