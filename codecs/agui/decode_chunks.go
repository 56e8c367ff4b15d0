package agui

import (
	"cmp"
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A chunk is a message or a call that *_CHUNK events have opened. Each sub-agent
// has at most one, which the next event of another sort closes.
type chunk struct{ kind, id, subagent string }

const (
	textChunk = "TEXT_MESSAGE_CHUNK"
	callChunk = "TOOL_CALL_CHUNK"
)

func (d *decoder) chunk(kind string, o *jsonx.Object, emit emitter) {
	member := "messageId"
	if kind == callChunk {
		member = "toolCallId"
	}
	next := chunk{kind, o.Intern(member, &d.lastID), jsonx.ToText(o.Peek("subagentRunId"))}
	i := slices.IndexFunc(d.chunks, func(open chunk) bool {
		return open.kind == kind && (open.id == next.id || next.id == "" && (next.subagent == "" || open.subagent == next.subagent))
	})
	if i >= 0 {
		next = d.chunks[i]
	}
	text := d.deltas.Member(o, "delta", next.id)
	if i < 0 {
		d.closeChunksOf(func(subagent string) bool { return subagent == next.subagent }, emit)
		next.id = cmp.Or(next.id, "chunk")
		d.chunks = append(d.chunks, next)
		switch _, seen := d.calls[next.id]; {
		case kind == textChunk:
			d.textStart(next.id, o, emit)
		case kind != callChunk:
			emit(model.TextStart{ID: next.id, Reasoning: true, Subagent: o.String("subagentRunId"), Extra: rest(o)})
		case !seen || o.Peek("toolCallName") != nil:
			d.toolStart(next.id, o, emit)
		}
	}
	switch other := d.others[next.id]; {
	case kind == callChunk:
		d.inputDelta(next.id, text, emit)
	case other != nil:
		other.text.WriteString(text)
	default:
		if kind == textChunk {
			d.say(next.id, text)
		}
		emit(model.TextDelta{ID: next.id, Text: text, Reasoning: kind != textChunk})
	}
}

// closeChunks ends what an event that is no chunk ends.
func (d *decoder) closeChunks(kind string, o *jsonx.Object, emit emitter) {
	switch kind {
	case "RAW", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "REASONING_ENCRYPTED_VALUE", "SUBAGENT_STARTED":
	case "RUN_FINISHED", "RUN_ERROR", "MESSAGES_SNAPSHOT":
		d.closeChunksOf(func(string) bool { return true }, emit)
	default:
		own := jsonx.ToText(o.Peek("subagentRunId"))
		d.closeChunksOf(func(subagent string) bool { return subagent == own }, emit)
	}
}

func (d *decoder) closeChunksOf(subagent func(string) bool, emit emitter) {
	d.chunks = slices.DeleteFunc(d.chunks, func(open chunk) bool {
		switch {
		case !subagent(open.subagent):
			return false
		case open.kind == callChunk:
			emit(model.ToolInput{Call: model.ToolCallContext{ID: open.id}})
		case open.kind == textChunk:
			d.textEnd(open.id, new(jsonx.Object), emit)
		default:
			emit(model.TextEnd{ID: open.id, Reasoning: true})
		}
		return true
	})
}
