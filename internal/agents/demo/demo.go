// Package demo is a scripted agent that needs no key and no network. It shows
// streaming, reasoning, a tool call and an approval, and a form when asked for one.
package demo

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Codec is the kind "demo".
var Codec = codec.Codec{
	Kind: "demo",
	Dial: func(target codec.Target) (model.Agent, error) {
		if target.Address != "" {
			return nil, errors.New(`the demo takes no target: write "demo:"`)
		}
		return agent{}, nil
	},
}

// pace is the time between words, so that streaming can be seen.
const pace = 12 * time.Millisecond

type agent struct{}

func (agent) Describe(context.Context) (model.Description, error) {
	yes, no := model.Capability{Support: model.Available}, model.Capability{Support: model.Unsupported, Reason: "the script has no use for it"}
	return model.Description{
		Name:        "Demo",
		Description: "A scripted agent, with no model behind it. It counts your words, and asks before it pretends to save them. Say \"form\" to get a form.",
		Skills: []model.Skill{{
			ID: "tour", Name: "Tour", Description: "Shows streaming, reasoning, a tool call and an approval.",
			Tags: []string{"demo"}, Examples: []string{"Hello there", "Show me a form"},
		}},
		Capabilities: map[model.Feature]model.Capability{
			model.Streaming: yes, model.Reasoning: yes, model.ToolCalls: yes, model.Approvals: yes, model.Rewind: yes, model.Cancel: yes,
			model.ClientTools: no, model.Attachments: no, model.SharedState: no,
		},
	}, nil
}

func (agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		script := tour(call)
		if n := len(call.New); n > 0 && formScript(call.New[n-1]) != nil {
			script = formScript(call.New[n-1])
		}
		if len(call.New) == 0 && len(call.Answers) > 0 {
			script = afterAnswer(call.Answers[0])
		}
		for _, event := range append(script, model.End{Outcome: model.Finished}) {
			if _, ok := event.(model.TextDelta); ok {
				select {
				case <-time.After(pace):
				case <-ctx.Done():
					return
				}
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}

func tour(call model.Call) []model.ChatEvent {
	var text string
	if len(call.New) > 0 {
		text = call.New[len(call.New)-1].Text()
	}
	input := jsonx.Open(nil).String("text", text).Close()
	count := model.ToolCallContext{ID: "count-" + call.RunID, Name: "count_words", Kind: "read", Input: input, Executor: model.ByAgent}
	save := model.ToolCallContext{ID: "save-" + call.RunID, Name: "save_note", Kind: "edit", Input: input, Executor: model.ByAgent}

	script := words("I follow a script: greet, count the words, then ask before saving.", true)
	script = append(script, words("Hello! I am the agentbridge demo. My replies are scripted, with no model behind them. First, a tool call.", false)...)
	script = append(script,
		model.ToolInput{Call: count},
		model.ToolResult{ID: count.ID, Output: jsonx.Marshal(map[string]int{"words": len(strings.Fields(text))})})
	script = append(script, words("\n\nThe next tool needs your approval.", false)...)
	return append(script, model.Asked{Ask: model.Ask{
		ID: "ask-" + call.RunID, Kind: model.Approval, Call: save, Prompt: "May I save your message as a note?",
	}})
}

const formHint = ` Say "form" to see a form, if your app draws A2UI.`

func afterAnswer(answer model.Answer) []model.ChatEvent {
	if answer.Verdict != model.Granted {
		return words("\n\nYou said no, so the note was not saved."+formHint, false)
	}
	saved := model.ToolResult{ID: answer.Ask.Call.Key, Output: model.JSON(`{"saved":true}`)}
	return append([]model.ChatEvent{saved}, words("\n\nYou approved, so the note is saved. (Only in the script: nothing was written.)"+formHint, false)...)
}

func words(text string, reasoning bool) (deltas []model.ChatEvent) {
	for word := range strings.SplitAfterSeq(text, " ") {
		deltas = append(deltas, model.TextDelta{Text: word, Reasoning: reasoning})
	}
	return deltas
}
