package acp

import (
	"fmt"
	"strings"
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.ndjson", protocol) }

func FuzzDecode(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.ndjson") }

func update(u string) string {
	return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":` + u + "}}\n"
}

func stop(reason string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"stopReason":"` + reason + "\"}}\n"
}

func permission(call string) string {
	return `{"jsonrpc":"2.0","id":0,"method":"session/request_permission","params":{"sessionId":"s","toolCall":` + call + `,"options":` + fakeChoices + "}}\n"
}

func TestAwkwardStreams(t *testing.T) {
	hello, long := update(say("Hello")), strings.Repeat("出", 30000)
	for name, tc := range map[string]struct {
		stream, text string
		outcome      model.Outcome
		shows        string
	}{
		"log lines":               {"Starting\n\n\x1b[32mINFO\x1b[0m up\n{\"level\":\"info\"}\n" + hello + stop("end_turn"), "Hello", model.Finished, ""},
		"saved on Windows":        {strings.ReplaceAll(hello+"\n"+strings.TrimSpace(stop("end_turn")), "\n", "\r\n"), "Hello", model.Finished, ""},
		"a long line":             {update(say(long)) + stop("end_turn"), long, model.Finished, ""},
		"text after the response": {hello + stop("end_turn") + update(say("!")), "Hello!", model.Finished, ""},
		"cancelled":               {hello + stop("cancelled"), "Hello", model.Cancelled, ""},
		"cut off":                 {hello, "Hello", model.Failed, "bad_reply"},
		"out of tokens":           {hello + stop("max_tokens"), "Hello", model.Failed, "truncated"},
		"a failure as text": {
			hello + update(`{"sessionUpdate":"session_info_update","_meta":{"codex":{"threadStatus":{"type":"systemError"}}}}`) + stop("end_turn"),
			"Hello", model.Failed, `Said: "Hello"`,
		},
		"permission for an unannounced call": {
			permission(`{"toolCallId":"c","name":"delete_file","rawInput":{"path":"a"}}`), "", model.Paused, `Name: "delete_file", Input: {"path":"a"}`,
		},
		"input after the question": {
			update(announceA) + permission(`{"toolCallId":"a"}`) + update(inputA), "", model.Paused, `Input: {"command":"rm a"}`,
		},
		"an edit with no input": {
			permission(`{"toolCallId":"c","content":[{"type":"diff","path":"a","newText":"b"}]}`), "", model.Paused, `"changes":[{"path":"a","newText":"b"}]`,
		},
	} {
		log, reports := codectest.Read(Codec, []byte(tc.stream))
		end, text := log[len(log)-1].(model.End), ""
		for _, message := range model.Transcript(log) {
			text += message.Text()
		}
		if text != tc.text || end.Outcome != tc.outcome || !strings.Contains(codectest.Show(end), tc.shows) || reports != nil && end.Err == nil {
			t.Errorf("%s: got %.100q, %s, %v", name, text, codectest.Show(end), reports)
		}
	}
}

func TestPlansAndTerminalOutput(t *testing.T) {
	log, _ := codectest.Read(Codec, []byte(update(`{"sessionUpdate":"plan","entries":[{"content":"Read","priority":"high","status":"pending"}]}`)+
		update(announceA)+update(`{"sessionUpdate":"tool_call_update","toolCallId":"a","_meta":{"terminal_output_delta":{"data":"hi"}}}`)+
		update(`{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"completed","_meta":{"terminal_exit":{"exit_code":0}}}`)+stop("end_turn")))
	expect(t, codectest.Show(log), `Type: "plan", Content: {"entries":[{"content":"Read"`, `Output: {"output":"hi","exitCode":0}`)
	written, _ := codectest.Write(Codec, protocol, log)
	expect(t, string(written), `"sessionUpdate":"plan","entries":[{"content":"Read","priority":"high","status":"pending"}]`, `"text":"hi"`)
}

func TestALineOfTheDefaultLimitPasses(t *testing.T) {
	t.Parallel()
	limit := int(config.Default().Limits.EventSize)
	text := strings.Repeat("x", limit-len(update(say("")))+len("\n"))
	for more, want := range map[string]string{"": fmt.Sprint(len(text), " finished"), "x": "0 failed"} {
		var size int
		var end model.End
		codec.Normalize(protocol, Codec.Read(strings.NewReader(update(say(text+more))+stop("end_turn")), limit), func(event model.ChatEvent) {
			if delta, ok := event.(model.TextDelta); ok {
				size += len(delta.Text)
			}
			end, _ = event.(model.End)
		})
		if got := fmt.Sprint(size, " ", end.Outcome); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	b.ReportAllocs()
	r, line := new(recording), []byte(update(say(" token")))
	for b.Loop() {
		_ = r.Decode(line, func(model.ChatEvent) {})
	}
}

// BenchmarkDecodeBaseline reads the same line into a struct.
func BenchmarkDecodeBaseline(b *testing.B) {
	b.ReportAllocs()
	line := []byte(update(say(" token")))
	for b.Loop() {
		var m struct {
			Params struct {
				Update map[string]any `json:"update"`
			} `json:"params"`
		}
		_ = jsonx.Unmarshal(line, &m)
	}
}

func BenchmarkEncode(b *testing.B) {
	b.ReportAllocs()
	e := &encoder{session: "s"}
	buffer := e.Encode(make([]byte, 0, 1024), model.TextStart{ID: "t"})
	var event model.ChatEvent = model.TextDelta{ID: "t", Text: " token"}
	for b.Loop() {
		e.Encode(buffer, event)
	}
}

func TestTheSessionsCostComesWithTheEnding(t *testing.T) {
	stream := update(`{"sessionUpdate":"usage_update","used":1,"size":9,"cost":{"amount":0.25,"currency":"EUR"}}`) + stop("end_turn")
	log, _ := codectest.Read(Codec, []byte(stream))
	if got := log[len(log)-1].(model.End).Cost; got != (model.Cost{Amount: 0.25, Currency: "EUR", Cumulative: true}) {
		t.Errorf("got %+v", got)
	}
}
