package a2a

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.sse", kind) }

func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, kind, "*/*.request.json") {
		var request struct {
			Params model.JSON `json:"params"`
		}
		must(t, unmarshal(codectest.Load(t, path), &request))
		send, err := readSend(request.Params)
		must(t, err)
		about, messages, answers, err := received(send)
		must(t, err)
		codectest.Golden(t, path, fmt.Sprintf("%s\n%s\n%s\n", codectest.Show(about), codectest.Show(messages), codectest.Show(answers)))
	}
}

func FuzzReply(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.sse") }

func FuzzRequest(f *testing.F) {
	for _, path := range codectest.Fixtures(f, kind, "*/*.request.json") {
		f.Add([]byte(member(members(codectest.Load(f, path)), "params")))
	}
	f.Fuzz(func(t *testing.T, params []byte) {
		send, err := readSend(params)
		if err != nil {
			return
		}
		_, messages, _, _ := received(send)
		for _, message := range messages {
			for i, part := range message.Parts {
				if part == nil {
					t.Fatalf("part %d was accepted, but has no content", i)
				}
			}
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in:\n%s", want, got)
		}
	}
}

func sse(results ...string) (stream string) {
	for _, result := range results {
		stream += `data: {"jsonrpc":"2.0","id":1,"result":` + result + "}\n\n"
	}
	return stream
}

func chunk(id, parts, flags string) string {
	return `{"artifactUpdate":{"taskId":"t","contextId":"c","artifact":{"artifactId":"` + id + `","parts":[` + parts + `]}` + flags + `}}`
}

const appended = `,"append":true`

func says(text string) string { return `{"text":"` + text + `"}` }

func status(state, messageID, parts string) string {
	message := ""
	if parts != "" {
		message = `,"message":{"messageId":"` + messageID + `","role":"ROLE_AGENT","parts":[` + parts + `]}`
	}
	return `{"statusUpdate":{"taskId":"t","contextId":"c","status":{"state":"TASK_STATE_` + state + `"` + message + `}}}`
}

var completed = status("COMPLETED", "", "")

// gist is the text of a log, as a client that cannot replace would show it, and how the log ends.
func gist(log []model.ChatEvent) string {
	var b strings.Builder
	for _, event := range log {
		switch e := event.(type) {
		case model.TextDelta:
			if !e.Reasoning {
				b.WriteString(e.Text)
			}
		case model.End:
			fmt.Fprintf(&b, " [%s]", e.Outcome)
		}
	}
	return b.String()
}

func TestEachTextComesOnce(t *testing.T) {
	working := func(id, text string) string { return status("WORKING", id, says(text)) }
	for name, test := range map[string]struct{ reply, want string }{
		"repeated whole, and in the final status": {
			sse(chunk("a", says("One "), ""), chunk("a", says("two."), appended), chunk("a", says("One t")+","+says("wo."), ""), status("COMPLETED", "m", says("One two."))),
			"One two. [finished]",
		},
		"append with no first chunk":  {sse(chunk("a", says("One "), appended), chunk("a", says("two."), appended), completed), "One two. [finished]"},
		"growing snapshots":           {sse(chunk("a", says("One"), ""), chunk("a", says("One two"), ""), completed), "One two [finished]"},
		"cut off":                     {sse(chunk("a", says("One"), "")), "One [failed]"},
		"final but still working":     {sse(`{"kind":"status-update","taskId":"t","status":{"state":"working"},"final":true}`), " [failed]"},
		"statuses, then an artifact":  {sse(working("1", "One "), working("2", "two"), chunk("a", says("One two."), ""), completed), "One two. [finished]"},
		"statuses, then all of them":  {sse(working("1", "One "), working("2", "two"), working("3", "One two"), completed), "One two [finished]"},
		"a growing status":            {sse(working("1", "One"), working("1", "One two"), completed), "One two [finished]"},
		"equal chunks":                {sse(working("1", "ha"), working("2", "ha"), completed), "haha [finished]"},
		"equal artifacts":             {sse(chunk("a", says("OK"), ""), chunk("b", says("OK"), ""), completed), "OKOK [finished]"},
		"chunks, then a new artifact": {sse(chunk("a", says("O"), ""), chunk("a", says("K"), appended), chunk("b", says("OK"), ""), completed), "OK [finished]"},
		"all artifacts in the status": {sse(chunk("a", says("One."), ""), chunk("b", says("Two."), ""), status("COMPLETED", "m", says(`One.\nTwo.`))), "One.Two. [finished]"},
		"a status that adds":          {sse(chunk("a", says("One."), ""), status("COMPLETED", "m", says("Bye."))), "One.Bye. [finished]"},
		"a failure is no answer":      {sse(chunk("a", says("One"), ""), status("FAILED", "m", says("Boom"))), "One [failed]"},
		"a split emoji":               {sse(chunk("a", says(`a\ud83d`), ""), chunk("a", says(`\ude00b`), appended), completed), "a😀b [finished]"},
		"a lone message":              {sse(`{"message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"text":"Hi"}]}}`), "Hi [finished]"},
		"what the SDK would refuse": {
			sse(`{"future":{}}`, chunk("a", `{"hologram":1},`+says("Hi"), ""), `{"kind":"status-update","status":{"state":"completed","timestamp":"2026-01-02T03:04:05"}}`),
			"Hi [finished]",
		},
		"a plain reply from an editor": {
			"\uFEFF\r\n" + `{"result":{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"a","parts":[{"text":"Hi"}]}],` + "\r\n" +
				`"history":[{"messageId":"1","role":"ROLE_AGENT","parts":[{"text":"Looking..."}]}]}}}`,
			"Hi [finished]",
		},
		"an error":  {sse(chunk("a", says("One"), "")) + `data: {"error":{"code":-32603,"message":"Boom"}}`, "One [failed]"},
		"not JSON":  {"data: <html>\n\n" + sse(completed), " [failed]"},
		"cancelled": {sse(status("CANCELED", "m", says("Stopped"))), " [cancelled]"},
	} {
		t.Run(name, func(t *testing.T) {
			log, _ := codectest.Read(Codec, []byte(test.reply))
			same(t, gist(log), test.want)
		})
	}
}

func shown(reply string) string {
	log, reports := codectest.Read(Codec, []byte(reply))
	return codectest.Show(log) + codectest.Show(reports)
}

func TestADKConfirmation(t *testing.T) {
	function := func(partType, data string) string {
		return `{"data":` + data + `,"metadata":{"adk_type":"` + partType + `"}}`
	}
	call := `{"id":"1","name":"pay","args":{"to":9007199254740993}}`
	request := function(adkCall, `{"id":"2","name":"adk_request_confirmation","args":{"originalFunctionCall":`+call+`,"toolConfirmation":{"hint":"Pay?"}}}`)
	got := shown(sse(
		chunk("a", function(adkCall, call), ""), chunk("b", request, ""),
		chunk("c", function(adkResponse, `{"id":"1","name":"pay","response":{"error":"This tool call requires confirmation, please approve or reject."}}`), ""),
		status("INPUT_REQUIRED", "m", request),
	))
	contains(t, got, `End{Outcome: "paused", Asks: [{ID: "2", Key: "2", Kind: "approval", Call: {ID: "1", Key: "1", Name: "pay", Input: {"to":9007199254740993}, Executor: "agent"}, Prompt: "Pay?"}]}][]`)
}

func TestGeminiCLI(t *testing.T) {
	update := func(state, data string) string {
		return strings.Replace(status(state, "m", `{"data":`+data+`}`), `"status"`, `"metadata":{"coderAgent":{}},"status"`, 1)
	}
	call := func(id, rest string) string {
		return update("WORKING", `{"request":{"callId":"`+id+`","name":"sh","args":{}},"status":`+rest+`}`)
	}
	done := call("1", `"success","response":{"resultDisplay":"ok"}`)
	waits := status("INPUT_REQUIRED", "", "")
	contains(t, shown(sse(update("WORKING", `{"subject":"Plan","description":"Look."}`), call("1", `"executing"`), done, done, call("2", `"awaiting_approval"`), waits)),
		`Text: "**Plan**\n\nLook.\n\n", Reasoning: true`, `ToolResult{ID: "1", Output: "ok"}`, `Asks: [{ID: "2", Key: "2", Kind: "approval"`, `}][]`)
	contains(t, shown(sse(done, waits)), `End{Outcome: "finished", Awaiting: true}`)
}

func BenchmarkDecode(b *testing.B) {
	d, frame := newDecoder(checkpoint{}), []byte(`{"jsonrpc":"2.0","id":1,"result":`+chunk("a", says("sixteen bytes ok"), appended)+`}`)
	b.ReportAllocs()
	for b.Loop() {
		must(b, d.Decode(frame, func(model.ChatEvent) {}))
	}
}
