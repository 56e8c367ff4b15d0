package model_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

type events = []model.ChatEvent

var finish = model.End{Outcome: model.Finished}

// brief writes a log in few words, one for each event.
func brief(log events) string {
	var words []string
	for _, event := range log {
		word := strings.ToLower(strings.Split(codectest.Show(event), "{")[0])
		switch e := event.(type) {
		case model.RunStart, model.Accepted:
			continue
		case model.TextStart:
			word = "<" + e.ID
			if e.Replaces {
				word += "!"
			}
		case model.TextDelta:
			word = e.Text
		case model.TextEnd:
			word = ">"
		case model.ToolStart:
			word = "call:" + e.Call.ID
		case model.ToolInputDelta:
			word = "+" + e.Text
		case model.ToolInput:
			word = "input:" + string(e.Call.Input)
		case model.ToolResult:
			word = "result:" + string(e.Output) + strings.ReplaceAll(e.Error, " ", "_")
		case model.Report:
			word = "(" + string(e.Code) + ")"
		case model.End:
			word = string(e.Outcome)
			for _, ask := range e.Asks {
				word += ":" + string(ask.Kind)
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func call(id, input string) model.ToolCallContext {
	c := model.ToolCallContext{ID: id, Name: "tool"}
	if input != "" {
		c.Input = model.JSON(input)
	}
	return c
}

func TestRepairs(t *testing.T) {
	var (
		start, end = model.TextStart{ID: "m"}, model.TextEnd{ID: "m"}
		a, b       = model.TextDelta{ID: "m", Text: "a"}, model.TextDelta{ID: "m", Text: "b"}
		open, shut = model.ToolStart{Call: call("c", "")}, model.ToolInput{Call: model.ToolCallContext{ID: "c"}}
		args       = model.ToolInputDelta{ID: "c", Text: "[1]"}
		result     = model.ToolResult{ID: "c", Output: model.JSON(`2`)}
		agents     = model.ToolInput{Call: model.ToolCallContext{ID: "c", Name: "tool", Executor: model.ByAgent}}
		approval   = model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: call("c", "[1]")}}
	)
	for name, tc := range map[string]struct {
		in   events
		want string
	}{
		"clean":                    {events{start, a, b, end, finish}, "<m a b > finished"},
		"text left open":           {events{start, a, finish}, "<m a (missing_end) > finished"},
		"text with no start":       {events{a, end, finish}, "(missing_start) <m a > finished"},
		"text started twice":       {events{start, a, start, b, end, finish}, "<m a (duplicate_event) b > finished"},
		"an id used again":         {events{start, a, end, start, b, end, finish}, "<m a > <m-2 b > finished"},
		"texts with no id":         {events{model.TextDelta{Text: "a", Reasoning: true}, model.TextDelta{Text: "b"}, finish}, "<reasoning a > <text b > finished"},
		"a growing snapshot":       {events{model.TextReplace{ID: "m", Text: "a"}, model.TextReplace{ID: "m", Text: "ab"}, model.TextReplace{ID: "m", Text: "ab"}, finish}, "<m a b > finished"},
		"a rewritten text":         {events{start, a, model.TextReplace{ID: "m", Text: "b"}, end, finish}, "<m a > <m-2! b > finished"},
		"a second ending":          {events{model.End{Outcome: model.Failed}, finish}, "failed (event_after_end)"},
		"cut off":                  {events{start, a}, "<m a (run_missing_terminal) > failed"},
		"a call sent twice":        {events{open, args, shut, open, args, shut, result, finish}, "call:c +[1] input:[1] (duplicate_event) result:2 finished"},
		"a finished call's id":     {events{open, shut, result, open, shut, result, finish}, "call:c input:{} result:2 (reused_id) call:c-2 input:{} result:2 finished"},
		"a result sent twice":      {events{open, shut, result, result, finish}, "call:c input:{} result:2 (duplicate_event) finished"},
		"a result with no call":    {events{result, finish}, "(missing_start) call:c input:{} result:2 finished"},
		"input that is not JSON":   {events{open, model.ToolInputDelta{ID: "c", Text: "[1"}, shut, result, finish}, `call:c +[1 (malformed_event) input:"[1" result:2 finished`},
		"input finished by whole":  {events{open, model.ToolInputDelta{ID: "c", Text: "[1"}, model.ToolInput{Call: call("c", "[1]")}, result, finish}, "call:c +[1 +] input:[1] result:2 finished"},
		"a call for the client":    {events{open, args, shut, finish}, "call:c +[1] input:[1] paused:client_tool"},
		"the agent's, no result":   {events{agents, finish}, "call:c input:{} (missing_result) result:The_agent_gave_no_result_for_this_call,_so_it_may_not_have_run. finished"},
		"a call that is cancelled": {events{open, model.End{Outcome: model.Cancelled}}, "call:c input:{} result:The_run_was_cancelled. cancelled"},
		"an ask with no call":      {events{approval, finish}, "call:c input:[1] paused:approval"},
		"an ask, then a failure":   {events{approval, model.End{Outcome: model.Failed}}, "call:c input:[1] result:The_run_failed. failed"},
		"scopes left open":         {events{model.SubagentStart{ID: "s"}, model.StepStart{Name: "x"}, finish}, "subagentstart stepstart (missing_end) stepend (missing_end) subagentend finished"},
	} {
		var log events
		n := model.NewNormalizer(func(event model.ChatEvent) { log = append(log, event) }, nil)
		for _, event := range append(events{model.RunStart{}}, tc.in...) {
			n.Push(event)
		}
		n.Close(nil)
		if got := brief(log); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

// Whatever goes in, what comes out has the strict form, needs no further repair,
// and lets a normalizer take up the turn where the first one left it.
func TestNormalizedLogsAreStrict(t *testing.T) {
	for seed := range uint64(1500) {
		log := codectest.Log(codectest.RandomEvents(seed)...)
		if err := codectest.Strict(log); err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, brief(log))
		}
		restored := model.NewNormalizer(func(event model.ChatEvent) { t.Fatalf("seed %d: restoring emitted %v", seed, event) }, nil)
		restored.Restore(log)
		if diff := cmp.Diff(log[len(log)-1].(model.End).Asks, restored.Asks()); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
	}
}

func TestTranscript(t *testing.T) {
	user := model.Message{ID: "u", Role: model.User, Parts: []model.Part{model.Text{Text: "hi"}}}
	log := slices.Concat(events{model.RunStart{TurnID: "turn", Input: []model.Message{user}}}, codectest.Log(
		model.TextReplace{ID: "m", Text: "draft"},
		model.Data{Name: "d", ID: "1", Value: model.JSON(`1`)}, model.Data{Name: "gone", Transient: true},
		model.Activity{ID: "a", Content: model.JSON(`{}`)}, model.ActivityDelta{ID: "a", Patch: model.JSON(`[{"op":"add","path":"/n","value":1}]`)},
		model.TextReplace{ID: "m", Text: "final"}, model.Data{Name: "d", ID: "1", Value: model.JSON(`2`)},
		model.Metadata{Value: model.JSON(`{"a":1}`)}, model.Metadata{Value: model.JSON(`{"b":2}`)}, finish,
	)[1:])
	want := `[{ID: "u", Role: "user", Parts: [Text{Text: "hi"}]}, {ID: "turn", Role: "assistant", Parts: [` +
		`Data{Name: "d", ID: "1", Value: 2}, Activity{ID: "a", Content: {"n":1}}, Text{ID: "m-2", Text: "final"}], Metadata: {"a":1,"b":2}}]`
	if got := codectest.Show(model.Transcript(log)); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}
