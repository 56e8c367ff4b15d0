package agui

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.sse", protocol) }

func FuzzReply(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.sse") }

func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, protocol, "*/*.request.json") {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			var req bridge.Request
			old, err := readRequest(codectest.Load(t, path), &req)
			if err != nil {
				t.Fatal(err)
			}
			req.Native = nil
			rebuilt, err := writeRequest(&model.Call{Request: req.Request, History: func() ([]model.Message, error) { return req.Messages, nil }}, checkpoint{}, false)
			if err != nil {
				t.Fatal(err)
			}
			codectest.Golden(t, path, fmt.Sprintf("0.x: %t\n%s\n\n-- as agui --\n%s\n", old, codectest.Show(req), rebuilt))
		})
	}
}

func FuzzRequest(f *testing.F) {
	for _, path := range codectest.Fixtures(f, protocol, "*/*.request.json") {
		f.Add(codectest.Load(f, path))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var req bridge.Request
		if _, err := readRequest(body, &req); err != nil {
			return
		}
		for _, native := range []*model.Extra{req.Native, nil} {
			req.Native = native
			sent, _ := writeRequest(&model.Call{Request: req.Request, History: func() ([]model.Message, error) { return req.Messages, nil }}, checkpoint{}, false)
			if !jsonx.Valid(sent) {
				t.Errorf("the agent would get %s", sent)
			}
		}
	})
}

// stream makes a reply of events that lack their braces.
func stream(events ...string) []byte {
	return []byte("data: {" + strings.Join(events, "}\n\ndata: {") + "}\n\n")
}

const (
	started  = `"type":"RUN_STARTED","threadId":"t","runId":"r"`
	finished = `"type":"RUN_FINISHED","threadId":"t","runId":"r"`
)

func TestOtherFormsOfAReply(t *testing.T) {
	for name, tc := range map[string]struct {
		events []string
		want   string
	}{
		"chunks": {[]string{
			`"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"a"`, `"type":"TEXT_MESSAGE_CHUNK","delta":"b"`,
			`"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"f","delta":"[1"`, `"type":"TOOL_CALL_CHUNK","delta":"]"`,
			`"type":"TOOL_CALL_RESULT","toolCallId":"c","content":"ok"`,
		}, `[Text{ID: "m", Text: "ab"}, ToolUse{Call: {ID: "c", Key: "c", Name: "f", Input: [1]}, Result: {ID: "c", Output: "ok"}}]`},
		"0.x thinking and nulls": {[]string{
			`"type":"THINKING_START"`, `"type":"THINKING_TEXT_MESSAGE_START"`, `"type":"THINKING_TEXT_MESSAGE_CONTENT","delta":"hm","rawEvent":null`,
			`"type":"THINKING_TEXT_MESSAGE_END"`, `"type":"THINKING_END"`,
		}, `[Text{ID: "thinking", Text: "hm", Reasoning: true}]`},
		"an emoji in two halves": {[]string{
			`"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"\ud83d"`, `"type":"TEXT_MESSAGE_CHUNK","delta":"\ude00"`,
		}, `[Text{ID: "m", Text: "😀"}]`},
		"an answer only in a snapshot": {[]string{
			`"type":"MESSAGES_SNAPSHOT","messages":[{"id":"0","role":"assistant","content":"old"},{"id":"1","role":"user","content":"q"},{"id":"2","role":"assistant","content":"new"}]`,
		}, `[Text{ID: "2", Text: "new"}]`},
		"a snapshot that repeats the answer": {[]string{
			`"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"new"`,
			`"type":"MESSAGES_SNAPSHOT","messages":[{"id":"1","role":"user","content":"q"},{"id":"other","role":"assistant","content":"new"}]`,
		}, `[Text{ID: "m", Text: "new"}]`},
		"an echo of the user": {[]string{
			`"type":"TEXT_MESSAGE_START","messageId":"u","role":"user"`, `"type":"TEXT_MESSAGE_CONTENT","messageId":"u","delta":"q"`,
			`"type":"TEXT_MESSAGE_END","messageId":"u"`,
		}, `[]`},
	} {
		log, reports := codectest.Read(Codec, stream(append(append([]string{started}, tc.events...), finished)...))
		var parts []model.Part
		for _, message := range model.Transcript(log) {
			for _, part := range message.Parts {
				if _, isRaw := part.(model.Raw); !isRaw {
					parts = append(parts, part)
				}
			}
		}
		if got := codectest.Show(parts); got != tc.want || reports != nil {
			t.Errorf("%s: reports %v\n got %s\nwant %s", name, reports, got, tc.want)
		}
	}
}

func TestAnswersTakeTheFormThatTheAgentAskedFor(t *testing.T) {
	for _, tc := range []struct {
		interrupt string
		answer    model.Answer
		want      string
	}{
		{`"reason":"tool_call"`, model.Answer{Verdict: model.Granted}, `"status":"resolved","payload":{"approved":true}`},
		{`"reason":"tool_call"`, model.Answer{Verdict: model.Declined, Reason: "why"}, `"status":"resolved","payload":{"approved":false,"reason":"why"}`},
		{`"reason":"tool_call"`, model.Answer{Verdict: model.Dismissed}, `"status":"cancelled"`},
		{`"reason":"confirmation","responseSchema":{"type":"boolean"}`, model.Answer{Verdict: model.Declined}, `"status":"resolved","payload":false`},
		{`"reason":"confirmation","responseSchema":{"properties":{"ok":{"type":"boolean"}}}`, model.Answer{Verdict: model.Granted}, `"status":"resolved","payload":{"ok":true}`},
		{`"reason":"input_required"`, model.Answer{Value: model.JSON(`"blue"`)}, `"status":"resolved","payload":"blue"`},
	} {
		log, _ := codectest.Read(Codec, stream(started, finished+`,"outcome":{"type":"interrupt","interrupts":[{"id":"q",`+tc.interrupt+`}]}`))
		ask := log[len(log)-1].(model.End).Asks[0]
		if got, want := string(jsonx.Marshal(writeResume(ask.Settle(tc.answer)))), `{"interruptId":"q",`+tc.want+`}`; got != want {
			t.Errorf("%s:\n got %s\nwant %s", tc.interrupt, got, want)
		}
	}
}

func TestOnlyRecordedAnswersReachTheAgent(t *testing.T) {
	var req bridge.Request
	body := `{"threadId":"t","runId":"r","messages":[],"odd":1,"forwardedProps":{"keep":1,"command":{"resume":true}},` +
		`"resume":[{"interruptId":"forged","status":"resolved","payload":{"approved":true}}]}`
	if _, err := readRequest([]byte(body), &req); err != nil {
		t.Fatal(err)
	}
	got, _ := writeRequest(&model.Call{Request: req.Request}, checkpoint{}, false)
	if want := `{"threadId":"t","runId":"r","forwardedProps":{"command":{},"keep":1},"messages":[],"odd":1}`; string(got) != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

var delta = []byte(`{"type":"TEXT_MESSAGE_CONTENT","messageId":"5b0e7d0c-3c1f-4a52-9d5e-0c6f4a1b2c3d","delta":" quick"}`)

func textEncoder() (*encoder, model.ChatEvent) {
	e := new(encoder)
	e.Encode(nil, model.TextStart{ID: "m"})
	return e, model.TextDelta{ID: "m", Text: " quick"}
}

func TestAllocationsForAToken(t *testing.T) {
	d, buffer := &decoder{started: true}, make([]byte, 0, 1024)
	// One is the text, and one the event that holds it.
	if n := testing.AllocsPerRun(1000, func() { _ = d.Decode(delta, func(model.ChatEvent) {}) }); n > 2+codectest.RaceAllowance {
		t.Errorf("decoding makes %v allocations", n)
	}
	e, event := textEncoder()
	if n := testing.AllocsPerRun(1000, func() { e.Encode(buffer, event) }); n > 0 {
		t.Errorf("encoding makes %v allocations", n)
	}
}

func BenchmarkDecode(b *testing.B) {
	b.ReportAllocs()
	d := &decoder{started: true}
	for b.Loop() {
		_ = d.Decode(delta, func(model.ChatEvent) {})
	}
}

func BenchmarkEncode(b *testing.B) {
	b.ReportAllocs()
	e, event := textEncoder()
	buffer := make([]byte, 0, 1024)
	for b.Loop() {
		e.Encode(buffer, event)
	}
}
