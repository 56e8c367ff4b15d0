package daemon_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestCaptureIsOptInAndGoesWithItsThread(t *testing.T) {
	const thread = "/admin/agents/own/threads/t"
	faulty := func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.Data{Name: "flags", Value: model.JSON(`{"on":false}`)})
		return nil
	}
	off := start(t, faulty, func(*config.Config) {})
	off.expect(200, "RUN_ERROR", "POST", "/agents/own/agui", message("r", "hi"))
	off.expect(200, `"capture":false`, "GET", thread+"/runs", "")
	off.expect(200, `"runs":[]`, "GET", thread+"/runs", "")

	on := start(t, faulty, func(c *config.Config) { c.Capture = true })
	on.expect(200, "RUN_ERROR", "POST", "/agents/own/agui", message("r", "hi"))
	for _, want := range []string{`"id":"r","client":"agui"`, `\"Value\":{\"on\":false}`, `"kind":"repair","code":"run_missing_terminal"`, "RUN_ERROR"} {
		on.expect(200, want, "GET", thread+"/runs", "")
	}
	on.expect(404, "nobody", "GET", "/admin/agents/nobody/threads/t/runs", "")
	on.expect(204, "", "DELETE", thread, "")
	on.expect(200, `"runs":[]`, "GET", thread+"/runs", "")
}

func TestAModelAndAnOpenAIClientAreCaptured(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"id":"theirs","choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer provider.Close()
	s := start(t, echo, func(c *config.Config) {
		c.Capture, c.Agents = true, map[string]config.Agent{"m": {Target: "openai:" + provider.URL + "#m"}}
	})
	s.expect(200, "Hi", "POST", "/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"hello"}]}`)
	_, list := s.expect(200, "hello", "GET", "/admin/threads", "")
	id := jsonx.Parse([]byte(list)).Objects("threads")[0].String("id")
	for _, want := range []string{
		`"kind":"agent","data":"data: {\"id\":\"theirs\"`, `\"chat.completion\"`,
		`"kind":"client_request","data":"{\"model\":\"m\"`, `"kind":"agent_request","data":"POST /chat/completions\n{`,
	} {
		s.expect(200, want, "GET", "/admin/agents/m/threads/"+id+"/runs", "")
	}
}

func TestAnA2AClientThatPollsIsCaptured(t *testing.T) {
	s := start(t, echo, func(c *config.Config) { c.Capture = true })
	_, reply := s.expect(200, "COMPLETED", "POST", "/agents/own/a2a",
		`{"jsonrpc":"2.0","id":"sent","method":"SendMessage","params":{"message":{"messageId":"m","contextId":"t","role":"ROLE_USER","parts":[{"text":"hi"}]}}}`)
	task := jsonx.Parse([]byte(reply)).Object("result").Object("task").String("id")
	s.expect(200, "COMPLETED", "POST", "/agents/own/a2a", `{"jsonrpc":"2.0","id":"polled","method":"GetTask","params":{"id":"`+task+`"}}`)
	for _, want := range []string{`\"sent\"`, `\"polled\"`} {
		s.expect(200, want, "GET", "/admin/agents/own/threads/t/runs", "")
	}
}

func TestAnAISDKRequestCanOnlyAskToContinue(t *testing.T) {
	const request = `{"id":"t","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"hi"}]}]}`
	start(t, echo, func(*config.Config) {}).expect(400, "can only be continue", "POST", "/agents/own/aisdk?on_disconnect=go", request)
}

func TestRequestsAreCapturedWithoutSecretsAndTheReplyCanBeSaved(t *testing.T) {
	const reply = `data: {"type":"RUN_STARTED","threadId":"t","runId":"r"}` + "\n\n" + `data: {"type":"RUN_FINISHED","threadId":"t","runId":"r"}` + "\n\n"
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) }))
	defer agent.Close()
	s := start(t, echo, func(c *config.Config) {
		c.Capture, c.Agents = true, map[string]config.Agent{"far": {Target: "agui:" + agent.URL + "/run?key=a-key-in-the-query"}}
	})
	s.expect(200, "RUN_FINISHED", "POST", "/agents/far/agui",
		`{"threadId":"t","runId":"r","messages":[{"id":"m","role":"user","content":"hi"}],"forwardedProps":{"account":"the-apps-secret"}}`)
	_, runs := s.expect(200, `"kind":"client_request"`, "GET", "/admin/agents/far/threads/t/runs", "")
	if !strings.Contains(runs, `"kind":"agent_request","data":"POST /run\n{`) || strings.Count(runs, "[redacted]") != 2 ||
		strings.Contains(runs, "the-apps-secret") || strings.Contains(runs, "a-key-in-the-query") {
		t.Errorf("got %s", runs)
	}
	_, saved := s.expect(200, `"kind":"agui"`, "GET", "/admin/agents/far/threads/t/runs/r", "")
	if got := jsonx.Parse([]byte(saved)).String("stream"); got != reply {
		t.Errorf("saved %q", got)
	}
	s.expect(404, "no frames", "GET", "/admin/agents/far/threads/t/runs/other", "")
}
