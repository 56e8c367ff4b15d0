package llm

import (
	"cmp"
	"slices"
	"strings"

	"agentbridge/model"
)

// openCalls returns the places of the agent's own calls that have no result.
func openCalls(history []model.Message) (slots []*model.Part) {
	for _, message := range history {
		for i, part := range message.Parts {
			if use, ok := part.(model.ToolUse); ok && use.Result == nil && use.Call.Subagent == "" {
				slots = append(slots, &message.Parts[i])
			}
		}
	}
	return slots
}

func hasCall(history []model.Message, id string) bool {
	return slices.ContainsFunc(history, func(message model.Message) bool {
		return slices.ContainsFunc(message.Parts, func(part model.Part) bool {
			use, ok := part.(model.ToolUse)
			return ok && (use.Call.ID == id || use.Call.Key == id)
		})
	})
}

func isStep(part model.Part) bool {
	step, ok := part.(model.StepStart)
	return ok && step.Subagent == ""
}

// stepsTaken counts the calls of the model since the user's last message.
func stepsTaken(history []model.Message) (steps int) {
	for _, message := range slices.Backward(history) {
		if message.Role == model.User {
			break
		}
		for _, part := range message.Parts {
			if isStep(part) {
				steps++
			}
		}
	}
	return steps
}

// A place names a user's message, or a step of the reply to it, for as long as the thread lasts.
type place struct {
	// Turn is the id of the user's message.
	Turn string
	// Step counts from 1, and is 0 for the message itself.
	Step int `json:",omitzero"`
}

// An entry is a user's message, or what one call of the model added to its reply.
type entry struct {
	place
	parts []model.Part
	// files is what a view shows of the files in the results of a step.
	files []model.Part
}

func (e entry) isUser() bool { return e.Step == 0 }

func (e entry) results() (uses []model.ToolUse) {
	for _, part := range e.parts {
		if use, ok := part.(model.ToolUse); ok {
			uses = append(uses, use)
		}
	}
	return uses
}

// split cuts a transcript into entries. It leaves out system messages, the work of
// sub-agents, and steps that neither said nor did anything.
func split(history []model.Message) (entries []entry) {
	var at place
	for _, message := range history {
		switch message.Role {
		case model.User:
			at = place{Turn: message.ID}
			entries = append(entries, entry{place: at, parts: message.Parts})
		case model.Assistant:
			for _, parts := range steps(message.Parts) {
				at.Step++
				entries = append(entries, entry{place: at, parts: parts})
			}
		}
	}
	return entries
}

// steps splits a reply at its marks or, if a client wrote it without any, where text follows a call.
func steps(parts []model.Part) (all [][]model.Part) {
	var step []model.Part
	marked, called, spoke := slices.ContainsFunc(parts, isStep), false, false
	flush := func() {
		if called || spoke {
			all = append(all, step)
		}
		step, called, spoke = nil, false, false
	}
	for _, part := range parts {
		switch part := part.(type) {
		case model.StepStart:
			if isStep(part) {
				flush()
			}
		case model.Text:
			if part.Subagent != "" {
				continue
			}
			if called && !marked {
				flush()
			}
			step, spoke = append(step, part), spoke || !part.Reasoning && !IsBlank(part.Text)
		case model.File:
			if part.Subagent == "" && !called {
				step, spoke = append(step, part), true
			}
		case model.ToolUse:
			if part.Call.Subagent == "" {
				part.Result = cmp.Or(part.Result, &model.ToolResult{Error: "This call was not run."})
				step, called = append(step, part), true
			}
		}
	}
	flush()
	return all
}

// through counts the entries up to and including a place. It is 0 for a place that they do not have.
func through(entries []entry, last *place) int {
	if last == nil {
		return 0
	}
	for i, e := range slices.Backward(entries) {
		if e.Turn == last.Turn && e.Step <= last.Step {
			return i + 1
		}
	}
	return 0
}

// currentTurn returns where the turn at hand begins. It may have several messages of the user's.
func (r *run) currentTurn(entries []entry) (start int) {
	for i, e := range slices.Backward(entries) {
		if !e.isUser() {
			continue
		}
		start = i
		if i == 0 || !slices.ContainsFunc(r.call.New, func(m model.Message) bool { return m.ID == entries[i-1].Turn }) {
			break
		}
	}
	return start
}

func turnsOf(entries []entry) (turns []string) {
	for _, e := range entries {
		turns = append(turns, e.Turn)
	}
	return slices.Compact(turns)
}

// IsBlank reports whether a text is only white space, which some providers refuse.
func IsBlank(text string) bool { return strings.TrimSpace(text) == "" }
