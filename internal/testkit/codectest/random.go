package codectest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"

	"agentbridge/model"
)

// RandomEvents returns what a careless agent might yield: any events, in any order,
// under a few ids that collide. Its ending may be missing, or not the last.
func RandomEvents(seed uint64) (events []model.ChatEvent) {
	r := rand.New(rand.NewPCG(seed, 0))
	one := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	text := func() string { return one("a", " b", "\n\n", `"q"`, "é🙂", "data: x\r\n", "<b>\u2028", "\\") }
	value := func() model.JSON { return model.JSON(one(`{"n":1}`, "{\n\"s\": \"é\"}", `[1,2]`, `"text"`, `7`)) }
	object := func() model.JSON {
		return model.JSON(one(`{"n":1}`, `{"deep":{"list":[null,true]}}`, "{\n\"s\": \"x\"}"))
	}
	textID, callID := func() string { return one("", "m", "n") }, func() string { return one("c", "d", "e") }
	call := func(input model.JSON) model.ToolCallContext {
		id := callID()
		return model.ToolCallContext{ID: id, Name: "tool_" + id, Input: input}
	}
	ending := func() model.ChatEvent {
		if r.IntN(8) == 0 {
			return model.End{Outcome: model.Failed, Err: &model.Error{Kind: model.AgentFailed, Said: "it broke"}}
		}
		return model.End{Outcome: model.Outcome(one("finished", "finished", "finished", "finished", "cancelled"))}
	}
	patch := model.JSON(`[{"op":"add","path":"/added","value":true}]`)
	makers := []func() model.ChatEvent{
		func() model.ChatEvent { return model.TextStart{ID: textID(), Reasoning: r.IntN(3) == 0} },
		func() model.ChatEvent { return model.TextDelta{ID: textID(), Text: text(), Reasoning: r.IntN(3) == 0} },
		func() model.ChatEvent { return model.TextDelta{ID: textID(), Text: text()} },
		func() model.ChatEvent { return model.TextReplace{ID: one("m", "n"), Text: one("a", "a b", "other")} },
		func() model.ChatEvent { return model.TextEnd{ID: textID(), Reasoning: r.IntN(3) == 0} },
		func() model.ChatEvent { return model.ToolStart{Call: call(nil)} },
		func() model.ChatEvent { return model.ToolInputDelta{ID: callID(), Text: one(`{"n":`, `1}`, `{"n":1}`)} },
		func() model.ChatEvent { return model.ToolInput{Call: call(object())} },
		func() model.ChatEvent { return model.ToolInput{Call: call(nil)} },
		func() model.ChatEvent { return model.ToolProgress{ID: callID(), Output: value()} },
		func() model.ChatEvent { return model.ToolResult{ID: callID(), Output: value()} },
		func() model.ChatEvent { return model.ToolResult{ID: callID(), Error: "no such file"} },
		func() model.ChatEvent {
			return model.File{MediaType: one("image/png", "text/plain"), Name: one("", "a.txt"), Base64: "aGk="}
		},
		func() model.ChatEvent { return model.File{MediaType: "image/png", URL: "https://example.com/a.png"} },
		func() model.ChatEvent {
			return model.Source{ID: one("s", "t"), URL: "https://example.com/", Title: text()}
		},
		func() model.ChatEvent {
			return model.Data{Name: one("weather", "state"), ID: one("", "1"), Value: value()}
		},
		func() model.ChatEvent { return model.StateSnapshot{Value: object()} },
		func() model.ChatEvent { return model.StateDelta{Patch: patch} },
		func() model.ChatEvent { return model.Activity{ID: "act", Type: "search", Content: object()} },
		func() model.ChatEvent { return model.ActivityDelta{ID: "act", Type: "search", Patch: patch} },
		func() model.ChatEvent { return model.StepStart{Name: one("", "plan")} },
		func() model.ChatEvent { return model.StepEnd{Name: one("", "plan")} },
		func() model.ChatEvent {
			return model.SubagentStart{ID: one("s1", "s2"), Name: "scout", Parent: one("", "s1")}
		},
		func() model.ChatEvent { return model.SubagentEnd{ID: one("s1", "s2")} },
		func() model.ChatEvent {
			return model.Asked{Ask: model.Ask{ID: one("q", "r"), Kind: model.Approval, Call: call(object()), Prompt: "May I?"}}
		},
	}
	for range r.IntN(24) {
		events = append(events, makers[r.IntN(len(makers))]())
	}
	if r.IntN(12) > 0 {
		events = append(events, ending())
	}
	if r.IntN(12) == 0 {
		events = append(events, makers[1](), ending())
	}
	return events
}

// Strict returns an error unless the log of one run has the form that
// model.ChatEvent promises to encoders.
func Strict(log []model.ChatEvent) error {
	type name struct{ space, id string }
	const unseen, open, complete, closed = 0, 1, 2, 3
	states := map[name]int{}
	var faults []error
	for i, event := range log {
		move := func(space, id string, from, to int) {
			if states[name{space, id}] != from {
				faults = append(faults, fmt.Errorf("event %d is out of order: %s", i, Show(event)))
			}
			states[name{space, id}] = to
		}
		switch e := event.(type) {
		case model.RunStart:
			move("run", "", unseen, open)
		case model.Accepted:
			move("run", "", open, complete)
		case model.End:
			move("run", "", complete, closed)
			for _, ask := range e.Asks {
				if move("ask", ask.ID, unseen, closed); ask.Call.ID != "" {
					move("call", ask.Call.ID, complete, complete)
				}
			}
			for n, state := range states {
				if state == open || state == complete && e.Outcome != model.Paused {
					faults = append(faults, fmt.Errorf("%s %s is open at the end", n.space, n.id))
				}
			}
		case model.TextStart:
			move("text", e.ID, unseen, open)
		case model.TextDelta:
			move("text", e.ID, open, open)
		case model.TextEnd:
			move("text", e.ID, open, closed)
		case model.ToolStart:
			move("call", e.Call.ID, unseen, open)
		case model.ToolInputDelta:
			move("call", e.ID, open, open)
		case model.ToolInput:
			if from := map[bool]int{false: open, true: complete}[e.Revised]; json.Valid(e.Call.Input) {
				move("call", e.Call.ID, from, complete)
			}
		case model.ToolProgress:
			move("call", e.ID, complete, complete)
		case model.ToolResult:
			move("call", e.ID, complete, closed)
		case model.StepStart:
			move("step", e.Name, unseen, open)
		case model.StepEnd:
			move("step", e.Name, open, unseen)
		case model.SubagentStart:
			move("sub-agent", e.ID, unseen, open)
		case model.SubagentEnd:
			move("sub-agent", e.ID, open, closed)
		case model.TextReplace, model.Asked, model.Withdrawn:
			faults = append(faults, fmt.Errorf("event %d is for the normalizer only: %s", i, Show(event)))
		}
		if _, isEnd := event.(model.End); isEnd != (i == len(log)-1) {
			faults = append(faults, errors.New("the run does not have exactly one ending, at its end"))
		}
	}
	return errors.Join(faults...)
}
