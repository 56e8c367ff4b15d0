package acp

import "agentbridge/model"

// A position is how much of a turn a client has been sent. ACP replays a session whole or
// not at all, so between two bridges each batch of updates is announced by the position
// that it leads to, and session/resume names the last one that arrived.
type position struct {
	Turn string `json:"turn"`
	// At adds up the lengths of the turn's events, which are the same in memory and in the store.
	At int `json:"at"`
	// Lines counts the messages that follow, and belong to the batch.
	Lines int `json:"lines,omitzero"`
}

// length is nothing for the events that the store may merge or leave out, and that do no harm if sent again.
func length(event model.ChatEvent) int {
	switch e := event.(type) {
	case model.TextDelta:
		return len(e.Text)
	case model.ToolInputDelta, model.ToolProgress:
		return 0
	default:
		return 1
	}
}

// pass moves the follower past an event, and returns the part of it that the client has not had.
func (f *follower) pass(event model.ChatEvent) (_ model.ChatEvent, isNew bool) {
	start := f.at
	f.at += length(event)
	if delta, isText := event.(model.TextDelta); isText && start < f.had && f.had < f.at {
		delta.Text = delta.Text[f.had-start:]
		return delta, true
	}
	return event, start >= f.had
}
