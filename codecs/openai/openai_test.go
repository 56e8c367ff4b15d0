package openai

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// rewrite returns the messages that a provider would get for a request.
func rewrite(req bridge.Request) ([]byte, error) {
	messages := slices.DeleteFunc(req.Messages, func(m model.Message) bool { return m.Role == model.System })
	return json.Marshal(WriteMessages("", messages, func(use model.ToolUse) string {
		if use.Result == nil {
			return ""
		}
		return jsonx.ToText(use.Result.Output)
	}))
}

func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, kind, "*/*.request.json") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var req bridge.Request
			if err := readRequest(jsonx.Parse(codectest.Load(t, path)), &req); err != nil {
				t.Fatal(err)
			}
			read := codectest.Show(req)
			written, err := rewrite(req)
			if err != nil {
				t.Fatal(err)
			}
			codectest.Golden(t, path, fmt.Sprintf("%s\n\n-- as openai --\n%s\n", read, written))
		})
	}
}

func FuzzRequest(f *testing.F) {
	for _, path := range codectest.Fixtures(f, kind, "*/*.request.json") {
		f.Add(codectest.Load(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			body jsonx.Object
			req  bridge.Request
		)
		if body.Parse(data) != nil || readRequest(&body, &req) != nil {
			return
		}
		if _, err := rewrite(req); err != nil {
			t.Errorf("it cannot be written for a provider: %v", err)
		}
	})
}

func TestTheHabitsOfCompatibleServers(t *testing.T) {
	chunk := func(choice string) string { return `data: {"choices":[{` + choice + "}]}\n\n" }
	call := func(name string) string {
		return chunk(`"delta":{"tool_calls":[{"id":"","function":{"name":"` + name + `","arguments":"{\"n\":1}"}}]}`)
	}
	for _, reason := range []string{"tool_calls", "STOP", "eos_token", "end_turn"} {
		log, _ := codectest.Read(Codec, []byte(call("a")+call("b")+chunk(`"finish_reason":"`+reason+`"`)))
		asks := log[len(log)-1].(model.End).Asks
		if len(asks) != 2 || asks[1].Call.Name != "b" || string(asks[0].Call.Input) != `{"n":1}` {
			t.Errorf("with %s: %s", reason, codectest.Show(log))
		}
	}
}

func FuzzDecode(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.sse") }

var chunk = []byte(`{"choices":[{"finish_reason":null,"index":0,"delta":{"content":"Cold"}}],"created":1767225600,"id":"chatcmpl-1","model":"m","object":"chat.completion.chunk"}`)

func BenchmarkDecode(b *testing.B) {
	b.Run("codec", func(b *testing.B) {
		b.ReportAllocs()
		var d Decoder
		for b.Loop() {
			_ = d.Decode(chunk, func(model.ChatEvent) {})
		}
	})
	b.Run("baseline", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			var into struct {
				Choices []struct{ Delta struct{ Content string } }
			}
			_ = json.Unmarshal(chunk, &into)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	b.Run("codec", func(b *testing.B) {
		b.ReportAllocs()
		e, log := Codec.Writers[kind](func(model.Report) {}), codectest.Log(model.TextDelta{Text: "Cold"})
		delta := slices.IndexFunc(log, func(event model.ChatEvent) bool { _, ok := event.(model.TextDelta); return ok })
		buffer := make([]byte, 0, 1024)
		for _, event := range log[:delta] {
			e.Encode(buffer, event)
		}
		for b.Loop() {
			e.Encode(buffer, log[delta])
		}
	})
	b.Run("baseline", func(b *testing.B) {
		b.ReportAllocs()
		var value object
		_ = json.Unmarshal(chunk, &value)
		for b.Loop() {
			_, _ = json.Marshal(value)
		}
	})
}
