package agui

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func post(t *testing.T, address, body string) (status int, header http.Header, reply string) {
	t.Helper()
	resp, err := http.Post(address+"/agui", "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, resp.Header, string(data)
}

func replying(events ...model.ChatEvent) bridge.Agent {
	return bridge.Agent{Protocol: protocol, Agent: codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(events...)
		return nil
	})}
}

const hello = `{"threadId":"t","runId":"r","messages":[{"id":"u","role":"user","content":"hi"}`

func TestAMalformedRequestNamesItsField(t *testing.T) {
	address := codectest.Serve(t, Codec, replying())
	for body, want := range map[string]string{
		`nonsense`:                                                "not valid JSON",
		`{"runId":"r","messages":[]}`:                             "threadId is required",
		`{"threadId":"t","runId":"r"}`:                            "messages is required",
		`{"threadId":7}`:                                          "threadId must be a string",
		hello + `,{"role":"robot"}]}`:                             "messages[1].role must be",
		hello + `,{"role":"user","content":7}]}`:                  "messages[1].content must be",
		hello + `,{"role":"tool","content":""}]}`:                 "messages[1].toolCallId is required",
		hello + `],"resume":[{"interruptId":"q","status":"ok"}]}`: "resume[0].status must be",
	} {
		if status, _, reply := post(t, address, body); status != http.StatusBadRequest || !strings.Contains(reply, want) {
			t.Errorf("%s: got %d %s", body, status, reply)
		}
	}
}

func TestAgentsThatDoNotAnswerProperly(t *testing.T) {
	for name, tc := range map[string]struct {
		status            int
		contentType, body string
		wantStatus        int
		want              string
	}{
		"limited":  {429, "text/plain", "slow down", 429, `agent "a": it answered HTTP 429 Too Many Requests: slow down`},
		"broken":   {500, "text/plain", "oops", 200, `"RUN_ERROR","message":"agent \"a\": it answered HTTP 500`},
		"a page":   {200, "text/html", "<html>", 200, `"RUN_ERROR","message":"agent \"a\": it answered with text/html`},
		"nonsense": {200, "text/event-stream", "data: hello\n\n", 200, `"RUN_ERROR","message":"agent \"a\": it sent an event that is not valid JSON`},
		"cut off":  {200, "text/event-stream", string(stream(started)), 200, `"RUN_ERROR","message":"agent \"a\": its reply was cut off`},
	} {
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", tc.contentType)
			w.Header().Set("Retry-After", "9")
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		}))
		status, header, reply := post(t, codectest.Serve(t, Codec, codectest.Dial(t, Codec, agent.URL)), hello+"]}")
		if status != tc.wantStatus || !strings.Contains(reply, tc.want) || (header.Get("Retry-After") == "9") != (status == 429) {
			t.Errorf("%s: got %d %v %s", name, status, header, reply)
		}
		agent.Close()
	}
}

func TestA0xClientIsSparedWhatItCannotRead(t *testing.T) {
	address := codectest.Serve(t, Codec, replying(model.SubagentStart{ID: "s"}, model.Raw{Protocol: protocol, Name: "NEWER", Value: model.JSON(`{}`)},
		model.End{Outcome: model.Cancelled}))
	_, _, reply := post(t, address, hello+"]}")
	if strings.Contains(reply, "SUBAGENT") || strings.Contains(reply, "NEWER") || !strings.Contains(reply, `"RUN_ERROR","message":"The run was cancelled."`) {
		t.Errorf("got:\n%s", reply)
	}
}

func TestARepeatedRunSendsOnlyWhatTheClientLacks(t *testing.T) {
	address := codectest.Serve(t, Codec, replying(model.TextStart{ID: "m"}, model.TextDelta{ID: "m", Text: "one "},
		model.TextDelta{ID: "m", Text: "two"}, model.TextEnd{ID: "m"}, model.End{}))
	post(t, address, hello+"]}")
	_, _, reply := post(t, address, hello+`,{"id":"m","role":"assistant","content":"one t"}]}`)
	log, reports := codectest.Read(Codec, []byte(reply))
	if got := model.Transcript(log)[0].Text(); got != "wo" || reports != nil {
		t.Errorf("got %q, %v", got, reports)
	}
}

func TestAClientWithNoMessagesGetsTheHistory(t *testing.T) {
	ask := model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: "rm"}}
	address := codectest.Serve(t, Codec, replying(model.TextDelta{ID: "m", Text: "May I?"}, model.StateSnapshot{Value: model.JSON(`{"n":1}`)},
		model.Asked{Ask: ask}, model.End{}))
	post(t, address, hello+"]}")
	_, _, reply := post(t, address, `{"threadId":"t","runId":"reload","messages":[]}`)
	for _, want := range []string{
		`"runId":"reload"`, `{"id":"u","role":"user","content":"hi"},{"id":"m","role":"assistant","content":"May I?","toolCalls":[{"id":"c"`,
		`"snapshot":{"n":1}`, `"interrupts":[{"id":"q"`,
	} {
		if !strings.Contains(reply, want) {
			t.Errorf("no %s in:\n%s", want, reply)
		}
	}
}
