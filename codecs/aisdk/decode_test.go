package aisdk

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestRecordedReplies(t *testing.T) {
	codectest.Replies(t, Codec, "*/*.sse", protocol)
	codectest.Replies(t, Codec, "*/*.txt", protocolV4)
}

func FuzzRead(f *testing.F) { codectest.Fuzz(f, Codec, "ai-7*/*.sse", "*/*.txt") }

func sse(chunks ...string) string { return "data: " + strings.Join(chunks, "\n\ndata: ") + "\n\n" }

// gist is the reply of a stream, how it ended, and the codes of its reports.
func gist(stream string) string {
	log, reports := codectest.Read(Codec, []byte(stream))
	var words []string
	for _, message := range model.Transcript(log) {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				words = append(words, p.Text)
			case model.ToolUse:
				if words = append(words, p.Call.Name+string(p.Call.Input)); p.Result != nil {
					words = append(words, "="+string(p.Result.Output)+p.Result.Error)
				}
			case model.Data:
				words = append(words, p.Name+string(p.Value))
			case model.Raw:
				words = append(words, "raw:"+p.Name)
			}
		}
	}
	end := log[len(log)-1].(model.End)
	if words = append(words, string(end.Outcome)); end.Err != nil {
		words = append(words, string(end.Err.Kind))
	}
	for _, ask := range end.Asks {
		words = append(words, fmt.Sprint(ask.Kind, ":", ask.ID))
	}
	for _, report := range reports {
		words = append(words, "!"+string(report.Code))
	}
	return strings.Join(words, " ")
}

func TestDecode(t *testing.T) {
	const (
		open, hi, shut = `{"type":"text-start","id":"0"}`, `{"type":"text-delta","id":"0","delta":"hi"}`, `{"type":"text-end","id":"0"}`
		callA          = `{"type":"tool-input-available","toolCallId":"a","toolName":"f","input":{}}`
		callB          = `{"type":"tool-input-available","toolCallId":"b","toolName":"g","input":{}}`
		finish, done   = `{"type":"finish"}`, "[DONE]"
	)
	for name, c := range map[string]struct{ stream, want string }{
		"text with no start":  {sse(hi, shut, done), "hi finished !missing_start"},
		"no [DONE]":           {sse(open, hi, shut, finish), "hi finished"},
		"cut":                 {sse(open, hi), "hi failed bad_reply !run_missing_terminal"},
		"cut after a finish":  {sse(finish, open, hi), "hi failed bad_reply !run_missing_terminal"},
		"data after a finish": {sse(finish, `{"type":"data-x","data":1}`, done), "x1 finished"},
		"BOM, CRLF, comment":  {"\uFEFF: hello\r\n\r\n" + strings.ReplaceAll(sse(open, hi, shut, done), "\n", "\r\n"), "hi finished"},
		"split emoji":         {sse(open, `{"type":"text-delta","id":"0","delta":"\ud83d"}`, `{"type":"text-delta","id":"0","delta":"\ude00"}`, shut, done), "😀 finished"},
		"length":              {sse(`{"type":"finish","finishReason":"length"}`, done), "failed truncated"},
		"content filter":      {sse(`{"type":"finish","finishReason":"content-filter"}`, done), "failed refused"},
		"error, then finish":  {sse(`{"type":"error","errorText":"no"}`, finish, done), "failed agent_failed"},
		"abort":               {sse(`{"type":"abort"}`, done), "cancelled"},
		"not JSON":            {sse(open, hi, `{"type":`, done), "hi failed bad_reply"},
		"another protocol":    {sse(`{"choices":[]}`, done), "failed bad_reply"},
		"plain text":          {"Hello there.\n", "failed bad_reply"},
		"flat metadata":       {sse(`{"type":"text-start","id":"0","providerMetadata":{"a":1}}`, hi, shut, done), "hi finished !malformed_event"},
		"v7 chunk":            {sse(`{"type":"custom","kind":"a.b"}`, done), "raw:custom finished"},
		"retried step":        {sse(callA, `{"type":"reset-step"}`, done), "f{} =The step was retried. raw:reset-step finished !not_replaced"},
		"invalid input": {sse(`{"type":"tool-input-error","toolCallId":"a","toolName":"f","input":{},"errorText":"bad"}`,
			`{"type":"tool-output-error","toolCallId":"a","errorText":"bad"}`, done), "f{} =bad finished"},
		"client tool beside an approval": {sse(callA, callB, `{"type":"tool-approval-request","approvalId":"p","toolCallId":"a"}`, done),
			"f{} g{} paused approval:p client_tool:b"},
		"v4 call in pieces, then whole": {`b:{"toolCallId":"a","toolName":"f"}` + "\n" + `c:{"toolCallId":"a","argsTextDelta":"{\"x\":1}"}` + "\n" +
			`9:{"toolCallId":"a","toolName":"f","args":{"x":1}}` + "\n" + `a:{"toolCallId":"a","result":2}` + "\nd:{}\n", `f{"x":1} =2 finished`},
		"v4 BOM, CRLF, blank lines": {"\uFEFF\r\n0:\"hi\"\r\n\r\nd:{}", "hi finished"},
		"v4 cut":                    {"0:\"hi\"\n", "hi failed bad_reply !run_missing_terminal"},
	} {
		if got := gist(c.stream); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestVersionIsToldFromSingleBytes(t *testing.T) {
	for stream, want := range map[string]version{"\uFEFFd:{}\n": v4, "data: [DONE]\n\n": v5, ":\n\n": v5, "": 0} {
		if got, _ := sniff(iotest.OneByteReader(strings.NewReader(stream)), 100, new(decoder)); got != want {
			t.Errorf("%q: got version %d, want %d", stream, got, want)
		}
	}
}

func TestNullFieldsAreNotPassedOn(t *testing.T) {
	log, _ := codectest.Read(Codec, []byte(sse(`{"type":"text-start","id":"0","providerMetadata":null,"new":1}`, "[DONE]")))
	if diff := cmp.Diff(`{"new":1}`, string(log[2].(model.TextStart).Extra.Value)); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkDecodeTextDelta(b *testing.B) {
	d, chunk := new(decoder), []byte(`{"type":"text-delta","id":"0","delta":"a few words "}`)
	b.ReportAllocs()
	for b.Loop() {
		if err := d.Decode(chunk, func(model.ChatEvent) {}); err != nil {
			b.Fatal(err)
		}
	}
}
