package opencode

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.sse", "") }

func FuzzDecode(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.sse") }

func on(session, kind, members string) string {
	return `data: {"type":"` + kind + `","properties":{"sessionID":"` + session + `",` + members + "}}\n\n"
}

func says(session, text string) string {
	return on(session, "message.updated", `"info":{"id":"m`+text+`","role":"assistant","time":{"completed":1}}`) +
		on(session, "message.part.updated", `"part":{"id":"p`+text+`","messageID":"m`+text+`","type":"text","text":"`+text+`","time":{"end":1}}`)
}

var (
	busy = on("s", "session.status", `"status":{"type":"busy"}`)
	idle = on("s", "session.idle", `"x":1`)
)

func TestOneTurnAmongAllEvents(t *testing.T) {
	for name, tc := range map[string][2]string{
		"the end of an aborted turn": {says("s", "late") + idle + busy + says("s", "new") + idle, `new End{Outcome: "finished"}`},
		"another session":            {busy + says("other", "theirs") + on("other", "session.idle", `"x":1`) + says("s", "ours") + idle, `ours End{Outcome: "finished"}`},
		"a cost": {
			busy + says("s", "paid") + on("s", "message.part.updated", `"part":{"id":"f","messageID":"mpaid","type":"step-finish","cost":0.25}`) + idle,
			`paid End{Outcome: "finished", Cost: {Amount: 0.25, Currency: "USD"}}`,
		},
		"cut off": {busy + says("s", "half"), `half End{Outcome: "failed"`},
		"a sub-agent's question": {
			busy + says("s", "hm") + on("c", "session.created", `"info":{"parentID":"s"}`) + on("c", "permission.asked", `"id":"q","permission":"bash","patterns":["ls"]`),
			"Permission for bash: ls",
		},
	} {
		log, _ := codectest.Read(Codec, []byte(tc[0]))
		if got := " " + model.Transcript(log)[0].Text() + " " + codectest.Show(log[len(log)-1]); !strings.Contains(got, " "+tc[1]) && !strings.Contains(got, `"`+tc[1]) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestOtherSessionsAreNotCaptured(t *testing.T) {
	ctx, frames := codectest.Capture(t)
	u := &turn{session: "s", decoder: newDecoder("s"), emit: func(model.ChatEvent) {}, events: make(chan event, 6)}
	for _, data := range strings.Split(busy+says("other", "theirs")+says("s", "ours")+idle, "data: ")[1:] {
		u.events <- event{data: []byte(data)}
	}
	if err := u.read(ctx, func() bool { return u.decoder.ended }); err != nil || !strings.Contains(frames(), "ours") || strings.Contains(frames(), "theirs") {
		t.Errorf("captured %s (%v)", frames(), err)
	}
}

func TestANoAndAnAlwaysDoNotSettleTheirSiblings(t *testing.T) {
	heard := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		heard <- r.URL.Path + string(body)
	}))
	defer server.Close()
	last := &question{id: "c"}
	u := &turn{project: codectest.Dial(t, Codec, server.URL).Agent.(project), decoder: &decoder{questions: []*question{
		{id: "a", answer: &model.Answer{Verdict: model.Declined, Reason: "no"}}, {id: "b", answer: &model.Answer{Verdict: model.Granted, Option: "always"}}, last,
	}}}
	if err := u.reply(t.Context()); err != nil || len(heard) > 0 {
		t.Fatalf("%d answers went before the last was in: %v", len(heard), err)
	}
	last.answer = &model.Answer{Verdict: model.Granted}
	if err := u.reply(t.Context()); err != nil {
		t.Fatal(err)
	}
	want := `/permission/c/reply{"reply":"once"}/permission/b/reply{"reply":"once"}/permission/a/reply{"reply":"reject","message":"no"}`
	if got := <-heard + <-heard + <-heard; got != want {
		t.Errorf("the server heard %s", got)
	}
}

func TestTheReasonForNotAnsweringAQuestionIsReportedAsLost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	var emitted []model.ChatEvent
	u := &turn{project: codectest.Dial(t, Codec, server.URL).Agent.(project), emit: func(event model.ChatEvent) { emitted = append(emitted, event) }}
	u.decoder = &decoder{questions: []*question{{id: "a", form: []codec.Question{{}}, answer: &model.Answer{Verdict: model.Declined, Reason: "ask Bob"}}}}
	if err := u.reply(t.Context()); err != nil || len(emitted) != 1 || emitted[0] != codec.LostReason {
		t.Errorf("got %v, %v", emitted, err)
	}
}

func TestAServerOfAnotherKind(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<h1>It works!</h1>") }))
	defer server.Close()
	var failure error
	for _, failure = range codectest.Dial(t, Codec, server.URL).Run(t.Context(), model.Call{New: []model.Message{{}}}) {
		break
	}
	if failure == nil || !strings.Contains(failure.Error(), "opencode serve") {
		t.Errorf("got %v", failure)
	}
}
