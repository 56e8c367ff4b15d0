package llm

import (
	"strings"

	"agentbridge/model"
)

// A scope is the id of a call of delegate_task, and of the sub-agent that it starts.
// It goes before every id of that sub-agent, which keeps parallel tasks apart.
type scope string

func (s scope) id(theirs string) string {
	if theirs == "" {
		return ""
	}
	return string(s) + "." + theirs
}

// owner names the sub-agent, or one of its own.
func (s scope) owner(theirs string) string {
	if theirs == "" {
		return string(s)
	}
	return s.id(theirs)
}

// call leaves it to an ask to make a call the client's.
func (s scope) call(call model.ToolCallContext) model.ToolCallContext {
	if call.ID != "" {
		call.ID, call.Key, call.Subagent = s.id(call.ID), "", s.owner(call.Subagent)
		if call.Executor == "" {
			call.Executor = model.ByAgent
		}
	}
	return call
}

func (s scope) ask(ask model.Ask) model.Ask {
	ask.ID, ask.Key, ask.Call, ask.Subagent, ask.Blocking = s.id(ask.ID), "", s.call(ask.Call), s.owner(ask.Subagent), false
	return ask
}

// answers picks those to the sub-agent's asks, and gives them its ids.
func (s scope) answers(all []model.Answer) (theirs []model.Answer) {
	for _, answer := range all {
		if id, ok := strings.CutPrefix(answer.Ask.Key, string(s)+"."); ok {
			answer.Ask = model.Ask{ID: id}
			theirs = append(theirs, answer)
		}
	}
	return theirs
}

// event returns an event of the sub-agent as one of the parent's run, or nil if it concerns only its own thread.
func (s scope) event(event model.ChatEvent) model.ChatEvent {
	switch e := event.(type) {
	case model.TextStart:
		return model.TextStart{ID: s.id(e.ID), Reasoning: e.Reasoning, Subagent: s.owner(e.Subagent)}
	case model.TextDelta:
		return model.TextDelta{ID: s.id(e.ID), Text: e.Text, Reasoning: e.Reasoning}
	case model.TextEnd:
		return model.TextEnd{ID: s.id(e.ID), Reasoning: e.Reasoning}
	case model.ToolStart:
		return model.ToolStart{Call: s.call(e.Call)}
	case model.ToolInputDelta:
		return model.ToolInputDelta{ID: s.id(e.ID), Text: e.Text}
	case model.ToolInput:
		return model.ToolInput{Call: s.call(e.Call)}
	case model.ToolProgress:
		e.ID = s.id(e.ID)
		return e
	case model.ToolResult:
		e.ID = s.id(e.ID)
		return e
	case model.File:
		e.Subagent = s.owner(e.Subagent)
		return e
	case model.Source:
		return e
	case model.Data:
		e.ID, e.Subagent = s.id(e.ID), s.owner(e.Subagent)
		return e
	case model.Activity:
		e.ID, e.Subagent = s.id(e.ID), s.owner(e.Subagent)
		return e
	case model.ActivityDelta:
		e.ID, e.Subagent = s.id(e.ID), s.owner(e.Subagent)
		return e
	case model.SubagentStart:
		e.ID, e.Parent, e.CallID = s.id(e.ID), s.owner(e.Parent), s.id(e.CallID)
		return e
	case model.SubagentEnd:
		e.ID = s.id(e.ID)
		return e
	default:
		return nil
	}
}
