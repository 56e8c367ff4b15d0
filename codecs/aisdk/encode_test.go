package aisdk

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type events = []model.ChatEvent

func called(id string) model.ToolInput {
	return model.ToolInput{Call: model.ToolCallContext{ID: id, Name: "f", Input: model.JSON(`{"x":1}`)}}
}

func approvalFor(id string) model.Ask {
	return model.Ask{ID: "ask-" + id, Kind: model.Approval, Call: model.ToolCallContext{ID: id}}
}

func resultOf(id string) model.ToolResult { return model.ToolResult{ID: id, Output: model.JSON("1")} }

// outline gives each chunk of the last stream as its type, with its call, and a star
// where that is marked as the agent's.
func outline(stream []byte) string {
	streams := strings.Split(strings.TrimSuffix(string(stream), "data: [DONE]\n\n"), "data: [DONE]\n\n")
	var words []string
	for line := range strings.Lines(streams[len(streams)-1]) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			chunk := jsonx.Parse([]byte(data))
			word := strings.TrimSuffix(strings.TrimPrefix(chunk.String("type"), "tool-")+":"+chunk.String("toolCallId"), ":")
			if chunk.Bool("providerExecuted") {
				word += "*"
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func TestOrderOfChunks(t *testing.T) {
	const announced = "start start-step input-start:a* input-available:a* "
	asked := events{called("a"), model.Asked{Ask: approvalFor("a")}, model.End{}}
	answer := func(verdict model.Verdict) []model.Answer {
		return []model.Answer{{Ask: approvalFor("a"), Verdict: verdict}}
	}
	beside := events{called("a"), called("b"), model.Asked{Ask: approvalFor("a")}, model.End{}}
	for name, c := range map[string]struct {
		version version
		log     events
		want    string
	}{
		"an approval lifts the mark without a second input-available": {v6, asked,
			announced + "input-start:a input-delta:a approval-request:a finish-step finish"},
		"a call that turns out to be the client's": {v6, events{called("a"), model.End{}},
			announced + "input-available:a finish-step finish"},
		"an approved call with no text after it ends on an empty step": {v6,
			slices.Concat(asked, events{model.RunStart{Answers: answer(model.Granted)}, resultOf("a"), model.End{}}),
			"start output-available:a* start-step start finish-step finish"},
		"a denial is settled once": {v6, slices.Concat(asked, events{model.RunStart{Answers: answer(model.Declined)}, model.End{}}),
			"start output-denied:a start-step start finish-step finish"},
		"a running call is parked": {v6, beside,
			announced + "input-start:b* input-available:b* input-start:a input-delta:a approval-request:a output-error:b* finish-step finish"},
		"no step begins before the second of two calls is asked about": {v6,
			slices.Concat(beside, events{model.RunStart{Answers: answer(model.Granted)}, resultOf("a"), model.StepStart{}, model.Asked{Ask: approvalFor("b")}, model.End{}}),
			"start input-available:b* output-available:a* input-start:b input-delta:b approval-request:b finish"},
		"a typed answer opens a message that has the call again": {v5,
			slices.Concat(asked, events{model.RunStart{Answers: answer(model.Granted), Input: []model.Message{{}}, Spoken: true}, resultOf("a"), model.TextDelta{Text: "ok"}, model.End{}}),
			"start start-step input-available:a* output-available:a* finish-step start-step text-start text-delta text-end finish-step finish"},
		"a step waits for open text": {v6,
			events{model.StepStart{}, model.TextStart{ID: "t"}, model.StepStart{}, model.TextDelta{ID: "t", Text: "x"}, model.TextEnd{ID: "t"}, model.End{}},
			"start start-step text-start text-delta text-end finish-step finish"},
		"a question is text and a tool": {v6, events{model.Asked{Ask: model.Ask{ID: "q", Kind: model.Input}}, model.End{}},
			"start start-step text-start text-delta text-end data-ask input-available:agentbridge:q finish-step finish"},
	} {
		e := newEncoder(c.version, func(model.Report) {})
		var stream []byte
		for _, event := range codectest.Log(c.log...) {
			stream = e.Encode(stream, event)
		}
		if got := outline(stream); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

// content is what must survive a round trip: the transcript, the state, the scopes and the ending.
func content(log events) (shown []string) {
	for _, message := range model.Transcript(log) {
		shown = append(shown, string(message.Metadata))
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.StepStart:
			case model.Text:
				shown = append(shown, p.Text)
			case model.ToolUse:
				p.Call.Executor, p.Call.Extra, p.Ask = "", nil, nil
				shown = append(shown, codectest.Show(p))
			default:
				shown = append(shown, codectest.Show(p))
			}
		}
	}
	for _, event := range log {
		switch e := event.(type) {
		case model.SubagentStart, model.SubagentEnd, model.ToolProgress:
			shown = append(shown, codectest.Show(e))
		case model.End:
			for i := range e.Asks {
				e.Asks[i].Call = model.ToolCallContext{ID: e.Asks[i].Call.ID}
			}
			e.Extra = nil
			shown = append(shown, codectest.Show(e))
		}
	}
	return append(shown, string(model.State(log)))
}

func TestRoundTrip(t *testing.T) {
	file := model.File{MediaType: "image/png", Name: "a.png", Base64: "AAAA"}
	finished := events{
		model.TextDelta{Text: "why", Reasoning: true}, model.TextDelta{Text: "a \"b\"\n"},
		model.SubagentStart{ID: "s", Name: "helper"},
		model.ToolInput{Call: model.ToolCallContext{ID: "a", Title: "Read", Kind: "read", Subagent: "s", Input: model.JSON(`{}`)}},
		model.ToolProgress{ID: "a", Output: model.JSON(`1`)}, model.ToolResult{ID: "a", Output: model.JSON(`2`), Files: []model.File{file}},
		model.SubagentEnd{ID: "s", Result: model.JSON(`3`)},
		called("b"), model.ToolResult{ID: "b", Error: "broke"}, called("c"), model.ToolResult{ID: "c", Denied: true, Error: deniedText},
		file, model.File{URL: "https://example.com/a", MediaType: "text/html"},
		model.Source{ID: "1", URL: "https://example.com"}, model.Source{ID: "2", Title: "T", MediaType: "text/plain"},
		model.Data{Name: "state", ID: "mine", Value: model.JSON(`4`)}, model.Raw{Protocol: "agui", Name: "RAW", Value: model.JSON(`{}`)},
		model.StateSnapshot{Value: model.JSON(`{"n":1}`)}, model.StateDelta{Patch: model.JSON(`[{"op":"replace","path":"/n","value":2}]`)},
		model.Activity{ID: "p", Type: "plan", Content: model.JSON(`{}`)}, model.ActivityDelta{ID: "p", Patch: model.JSON(`[{"op":"add","path":"/n","value":2}]`)},
		model.Metadata{Value: model.JSON(`{"m":1}`)},
		model.End{Result: model.JSON(`5`), Usage: []model.Usage{{Model: "m", Input: 1, Output: 2}, {Model: "n", Input: 3}}},
	}
	approval := approvalFor("a")
	approval.Prompt, approval.Options = "May I?", []model.Option{{ID: "y", Name: "Yes", Allow: true}}
	paused := events{
		called("a"), called("running"), model.Asked{Ask: approval}, model.Asked{Ask: model.Ask{ID: "alone", Kind: model.Approval}},
		model.Asked{Ask: model.Ask{ID: "q", Kind: model.Input, Schema: model.JSON(`{"type":"string"}`)}},
		model.Asked{Ask: model.Ask{ID: "in", Kind: model.SignIn, URL: "https://example.com"}}, model.End{},
	}
	for _, c := range []struct {
		writer string
		log    events
	}{
		{protocol, finished}, {protocolV4, finished}, {protocol, paused},
		{protocol, events{called("a"), model.End{}}}, {protocolV4, events{called("a"), model.End{}}},
		{protocol, events{model.End{Outcome: model.Cancelled}}},
	} {
		log := codectest.Log(c.log...)
		stream, losses := codectest.Write(Codec, c.writer, log)
		again, repairs := codectest.Read(Codec, stream)
		if diff := cmp.Diff(content(log), content(again)); diff != "" || len(losses)+len(repairs) > 0 {
			t.Errorf("%s: losses %v, repairs %v (-sent +read):\n%s", c.writer, losses, repairs, diff)
		}
	}
}

func TestTruncationIsAnErrorUnlessTheAgentIsAlike(t *testing.T) {
	log, _ := codectest.Read(Codec, []byte(sse(`{"type":"finish","finishReason":"length"}`, "[DONE]")))
	if stream, _ := codectest.Write(Codec, protocol, log); !strings.Contains(string(stream), `{"type":"finish","finishReason":"length"}`) {
		t.Errorf("got %s", stream)
	}
	log[0] = model.RunStart{}
	if stream, _ := codectest.Write(Codec, protocol, log); outline(stream) != "start error" {
		t.Errorf("got %s", stream)
	}
}

var aDelta model.ChatEvent = model.TextDelta{ID: "0", Text: "a few \"words\" "}

func TestTextDeltaDoesNotAllocate(t *testing.T) {
	for _, v := range []version{v4, v5, v6} {
		e, buffer := newEncoder(v, nil), make([]byte, 0, 256)
		if n := testing.AllocsPerRun(100, func() { buffer = e.Encode(buffer[:0], aDelta) }); n != 0 || len(buffer) == 0 {
			t.Errorf("v%d: %v allocations for %q", v, n, buffer)
		}
	}
}

func BenchmarkEncodeTextDelta(b *testing.B) {
	e, buffer := newEncoder(v6, nil), make([]byte, 0, 256)
	b.ReportAllocs()
	for b.Loop() {
		buffer = e.Encode(buffer[:0], aDelta)
	}
}
