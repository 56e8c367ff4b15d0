package bridge

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"agentbridge/model"
)

// history returns the loader behind model.Call.History. It works from a snapshot,
// so it needs no lock, and an agent that keeps its own history never pays for it.
func (c *call) history() func() ([]model.Message, error) {
	t, req := c.thread, c.request
	ref, current := t.ref, slices.Clip(c.turn.events)
	type summary struct{ dropped, asked bool }
	turns := make([]summary, c.turn.seq+1)
	for i, u := range t.turns[:len(turns)] {
		turns[i] = summary{dropped: u.head.Dropped, asked: len(u.head.Asks) > 0}
	}
	system, replies := systemMessages(req.Messages), req.replies
	return func() ([]model.Message, error) {
		from := loading{bridge: t.bridge, ref: ref, depth: conversation, turns: func(seq int) bool { return !turns[seq].dropped }}
		if standIn := c.standIn.Load(); standIn != nil {
			from.standIn = *standIn
		}
		logs, err := from.logs(c.ctx, len(turns)-1)
		if err != nil {
			return nil, err
		}
		var storedSystem, messages []model.Message
		for i, log := range append(logs, current) {
			if turns[i].dropped {
				continue
			}
			turn := model.Transcript(log)
			if found := systemMessages(turn); len(found) > 0 {
				storedSystem, turn = found, slices.DeleteFunc(turn, isSystem)
			}
			// Only the stored turn has the questions and answers as the agent knows them.
			if !turns[i].asked {
				turn = withClientReplies(turn, replies)
			}
			messages = append(messages, turn...)
		}
		if len(system) == 0 {
			return slices.Concat(storedSystem, messages), nil
		}
		return slices.Concat(admitted(system), messages), nil
	}
}

func (c *call) deferFiles(standIn model.StandIn) (undo func()) {
	before := c.standIn.Swap(&standIn)
	return func() { c.standIn.Store(before) }
}

// withClientReplies puts in the replies that the client has rewritten. Where both
// say the same, the stored one is better: it has the agent's own ids and extras.
func withClientReplies(stored []model.Message, replies map[string][]model.Message) (merged []model.Message) {
	for len(stored) > 0 {
		first, rest := stored[0], stored[1:]
		merged = append(merged, first)
		n := slices.IndexFunc(rest, func(m model.Message) bool { return m.Role == model.User })
		if n < 0 {
			n = len(rest)
		}
		if theirs := replies[first.ID]; theirs != nil && rewritten(rest[:n], theirs) {
			merged = append(merged, admitted(theirs)...)
		} else {
			merged = append(merged, rest[:n]...)
		}
		stored = rest[n:]
	}
	return merged
}

func rewritten(ours, theirs []model.Message) bool {
	ourText, ourCalls := gist(ours)
	theirText, theirCalls := gist(theirs)
	return ourText != theirText || slices.ContainsFunc(theirCalls, func(id string) bool { return !slices.Contains(ourCalls, id) })
}

func gist(messages []model.Message) (text string, calls []string) {
	var b strings.Builder
	for _, message := range messages {
		b.WriteString(message.Text())
		for _, part := range message.Parts {
			if use, ok := part.(model.ToolUse); ok {
				calls = append(calls, use.Call.ID)
			}
		}
	}
	return b.String(), calls
}

// admitted returns a client's messages as the bridge will stand for them: each
// with an id, with no approval in them, and with no call left open.
func admitted(messages []model.Message) []model.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		message := &messages[i]
		if message.ID == "" {
			message.ID = uuid.NewString()
		}
		message.Parts = slices.Clone(message.Parts)
		for j, part := range message.Parts {
			use, ok := part.(model.ToolUse)
			if !ok {
				continue
			}
			if use.Result == nil {
				use.Result = &model.ToolResult{ID: use.Call.ID, Error: "This call was not run."}
			}
			use.Ask, use.Answer = nil, nil
			message.Parts[j] = use
		}
	}
	return messages
}

func isSystem(message model.Message) bool { return message.Role == model.System }

func systemMessages(messages []model.Message) (system []model.Message) {
	for _, message := range messages {
		if isSystem(message) {
			system = append(system, message)
		}
	}
	return system
}

// hasAgentsHistory reports whether the request may go to the agent as it was sent. It may not once
// a question was asked and answered in words or by another client, or if its history lacks the turns of other clients.
func (r *Request) hasAgentsHistory(turns []*turn) bool {
	if !r.Whole {
		return true
	}
	if slices.ContainsFunc(turns, (*turn).spoken) || slices.ContainsFunc(turns, (*turn).mixed) {
		return false
	}
	shared := slices.ContainsFunc(turns, func(u *turn) bool { return u.head.Client != r.Protocol })
	sendsHistory := len(r.Messages)-len(systemMessages(r.Messages)) > 1
	return !shared || !sendsHistory || len(newMatch(turns, r).unseen) == 0
}

func (u *turn) mixed() bool { return !u.head.Dropped && u.head.Mixed }

// spoken reports whether the turn had an ask that was answered in words.
func (u *turn) spoken() bool {
	return !u.head.Dropped && slices.ContainsFunc(u.head.Marks, func(m mark) bool { return m.Spoken })
}
