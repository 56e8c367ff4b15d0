package mcp

import (
	"fmt"
	"path/filepath"
	"testing"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.sse", kind) }

func TestRecordedPlainReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.txt", kind) }

func FuzzReply(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.sse", "*/*.txt") }

// readRequest shows what the bridge makes of a host's call, or of its answer to an elicitation.
func readRequest(body []byte) string {
	request := jsonx.Parse(body)
	if answer := request.Value("result"); answer != nil {
		return "answer " + codectest.Show(model.JSON(answer))
	}
	params := request.Object("params")
	args, err := readArguments(params.Value("arguments"), []string{"a"})
	if err != nil {
		return err.Error()
	}
	message, err := args.message()
	return fmt.Sprintf("thread %q: %s, error %v, answers %s", args.Thread, codectest.Show(message.Parts), err,
		codectest.Show(model.JSON(jsonx.Open(nil).Merge(params.Value("inputResponses")).Close())))
}

func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, kind, "*/*.request.json") {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			codectest.Golden(t, path, readRequest(codectest.Load(t, path))+"\n")
		})
	}
}

var delta = []byte(`{"jsonrpc":"2.0","method":"notifications/progress","params":` +
	`{"progressToken":1,"progress":7,"message":" quick","_meta":{"agentbridge/update":{"type":"text"}}}}`)

func BenchmarkDecode(b *testing.B) {
	b.ReportAllocs()
	d := new(decoder)
	for b.Loop() {
		_ = d.Decode(delta, func(model.ChatEvent) {})
	}
}

func BenchmarkEncode(b *testing.B) {
	b.ReportAllocs()
	e, buffer := recorder{new(encoder)}, make([]byte, 0, 1024)
	e.Encode(nil, model.TextStart{ID: "m"})
	for b.Loop() {
		e.Encode(buffer, model.TextDelta{ID: "m", Text: " quick"})
	}
}
