package aisdk

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, protocol, "*/*.request.json") {
		v := v6
		if strings.Contains(path, "ai-4.") {
			v = v4
		}
		var req bridge.Request
		continues, err := readRequest(codectest.Load(t, path), v, &req)
		if err != nil {
			t.Fatal(path, err)
		}
		var b strings.Builder
		fmt.Fprintf(&b, "thread %s, rewind %t, continues %t, properties %s\n", req.ThreadID, req.Rewind, continues != nil, codectest.Show(req.Properties))
		for _, message := range req.Messages {
			fmt.Fprintln(&b, codectest.Show(message))
		}
		for _, answer := range req.Answers {
			fmt.Fprintln(&b, codectest.Show(answer))
		}
		codectest.Golden(t, path, b.String())
	}
}

func FuzzRequest(f *testing.F) {
	for _, path := range codectest.Fixtures(f, protocol, "*/*-2.request.json") {
		f.Add(codectest.Load(f, path))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var req bridge.Request
		if _, err := readRequest(body, v6, &req); err != nil {
			return
		}
		call := model.Call{Request: req.Request, History: func() ([]model.Message, error) { return req.Messages, nil }}
		sent, err := writeRequest(call, 0)
		if err != nil || len(grantedIn(t, sent)) > 0 {
			t.Fatalf("%v: %s", err, sent)
		}
	})
}

func send(t *testing.T, method, url, body string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func fetch(t *testing.T, method, url, body string) (int, string) {
	t.Helper()
	resp := send(t, method, url, body)
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(reply)
}

const hello = `{"id":"u","role":"user","parts":[{"type":"text","text":"hello"}]}`

func TestMalformedRequests(t *testing.T) {
	url := codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(nil)}) + "/aisdk"
	for body, want := range map[string]string{
		`{`:                                     "not valid JSON",
		`{"id":1}`:                              "id must be a string",
		`{"messages":[]}`:                       "messages must hold",
		`{"messages":[{"role":"tool"}]}`:        "messages[0].role must be",
		`{"messages":[{"role":"user"}]}`:        "messages[0].parts is required",
		`{"message":{"role":"user","parts":1}}`: "message.parts must be an array",
		`{"messages":[{"role":"user","parts":[{"type":"text"}]}]}`:        "messages[0].parts[0].text must be",
		`{"messages":[{"role":"assistant","parts":[{"type":"tool-f"}]}]}`: "messages[0].parts[0].toolCallId is required",
	} {
		if status, got := fetch(t, http.MethodPost, url, body); status != http.StatusBadRequest || !strings.Contains(got, want) {
			t.Errorf("%s: got %d %q, want 400 %q", body, status, got, want)
		}
	}
}

func TestResumeAndCancel(t *testing.T) {
	url := codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) == 0 {
			emit(called("a"), model.End{})
			return nil
		}
		emit(model.TextDelta{Text: string(call.Answers[0].Value)})
		<-ctx.Done()
		return ctx.Err()
	})}) + "/aisdk"
	stream := url + "/c/stream"
	expectNothing := func() {
		t.Helper()
		if status, got := fetch(t, http.MethodGet, stream, ""); status != http.StatusNoContent {
			t.Fatalf("got %d %s", status, got)
		}
	}
	expectNothing()
	fetch(t, http.MethodPost, url, `{"id":"c","message":`+hello+`}`)
	live := send(t, http.MethodPost, url, `{"id":"c","message":{"id":"m","role":"assistant","parts":[
		{"type":"tool-f","toolCallId":"a","state":"output-available","input":{},"output":7}]}}`)
	defer func() { _ = live.Body.Close() }()
	for event := range read(live.Body, 1000) {
		if _, ok := event.(model.TextDelta); ok {
			break
		}
	}
	resumed := send(t, http.MethodGet, stream, "")
	defer func() { _ = resumed.Body.Close() }()
	if status, got := fetch(t, http.MethodDelete, stream, ""); status != http.StatusNoContent {
		t.Fatalf("got %d %s", status, got)
	}
	replayed, err := io.ReadAll(resumed.Body)
	want := "start start-step input-start:a* input-available:a* output-available:a finish-step start-step text-start text-delta text-end finish-step abort"
	if got := outline(replayed); err != nil || got != want || gist(string(replayed)) != `f{"x":1} =7 7 cancelled` {
		t.Errorf("%v:\n%s", err, replayed)
	}
	expectNothing()
}

func TestAReplyThatEndedUnheardIsResumedOnce(t *testing.T) {
	left, ended := make(chan struct{}), make(chan struct{})
	url := codectest.Serve(t, Codec, bridge.Agent{Outlive: true, Agent: codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		defer close(ended)
		emit(model.TextDelta{Text: "a"})
		<-left
		emit(model.TextDelta{Text: "b"}, model.End{})
		return nil
	})}) + "/aisdk"
	_ = send(t, http.MethodPost, url, `{"id":"c","message":`+hello+`}`).Body.Close()
	time.Sleep(200 * time.Millisecond) // nothing outside the bridge shows that it has seen the client leave
	close(left)
	<-ended
	if status, got := fetch(t, http.MethodGet, url+"/c/stream", ""); status != http.StatusOK || !strings.HasPrefix(gist(got), "ab") {
		t.Errorf("got %d %s", status, got)
	}
	if status, got := fetch(t, http.MethodGet, url+"/c/stream", ""); status != http.StatusNoContent {
		t.Errorf("got %d %s", status, got)
	}
	if status, got := fetch(t, http.MethodGet, url+"/v4?chatId=c", ""); status != http.StatusOK || got != "" {
		t.Errorf("v4 got %d %s", status, got)
	}
}

func TestAnAppThatSendsOneMessageCanHaveTheAgentGetTheThread(t *testing.T) {
	bodies := make(chan string, 1)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: {\"type\":\"start\"}\n\ndata: {\"type\":\"finish\"}\n\n")
	}))
	defer agent.Close()
	url := codectest.Serve(t, Codec, codectest.Dial(t, Codec, agent.URL)) + "/aisdk"

	for query, hasThread := range map[string]bool{"": false, "?history=stored": true} {
		chat := fmt.Sprintf(`{"id":"%v","tone":"dry","message":`, hasThread)
		fetch(t, http.MethodPost, url+query, chat+hello+`}`)
		<-bodies
		fetch(t, http.MethodPost, url+query, chat+`{"id":"v","role":"user","parts":[{"type":"text","text":"again"}]}}`)
		if got := <-bodies; strings.Contains(got, "hello") != hasThread || !strings.Contains(got, "again") || !strings.Contains(got, "dry") {
			t.Errorf("%q: the agent got %s", query, got)
		}
	}
	if status, got := fetch(t, http.MethodPost, url+"?history=all", `{"message":`+hello+`}`); status != http.StatusBadRequest || !strings.Contains(got, "stored") {
		t.Errorf("got %d %s", status, got)
	}
}

func TestAChangedInputIsAnEdit(t *testing.T) {
	ask := model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "a", Name: "f", Input: model.JSON(`{"sum":5.0,"id":12345678901234567891}`)}}
	url := codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) == 0 {
			emit(model.Asked{Ask: ask}, model.End{})
		} else {
			emit(model.TextDelta{Text: fmt.Sprint("edited: ", call.Answers[0].Edited())}, model.End{})
		}
		return nil
	})}) + "/aisdk"
	for input, edited := range map[string]bool{`{"id":12345678901234567000,"sum":5}`: false, `{}`: false, `{"sum":2,"id":12345678901234567000}`: true} {
		chat := fmt.Sprintf(`{"id":"%x","message":`, input)
		fetch(t, http.MethodPost, url, chat+hello+`}`)
		_, got := fetch(t, http.MethodPost, url, chat+`{"id":"m","role":"assistant","parts":[
			{"type":"tool-f","toolCallId":"a","state":"approval-responded","input":`+input+`,"approval":{"id":"q","approved":true}}]}}`)
		if !strings.Contains(got, fmt.Sprint("edited: ", edited)) {
			t.Errorf("%s: got %s", input, got)
		}
	}
}
