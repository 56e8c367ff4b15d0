package acp

import (
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file keeps, for a client that speaks ACP too, the members of a chunk or a call that the model has no place for.

// withChunk keeps, in a file or a source, the chunk that it came in.
func (d *decoder) withChunk(part model.Part, u *jsonx.Object) model.Part {
	if !d.native {
		return part
	}
	own := jsonx.Open(nil).Raw("sessionUpdate", u.Peek("sessionUpdate")).Raw("content", u.Peek("content")).Raw("_meta", foreignMeta(u))
	switch p := part.(type) {
	case model.File:
		p.Extra = codec.Extra(protocol, own.Close())
		return p
	case model.Source:
		p.Extra = codec.Extra(protocol, own.Close())
		return p
	}
	return part
}

// ownText keeps the _meta of a chunk of text, and the annotations and _meta of its block.
func (d *decoder) ownText(u *jsonx.Object) *model.Extra {
	if !d.native || d.content.Peek("annotations") == nil && d.content.Peek("_meta") == nil {
		return d.ownMeta(u)
	}
	block := jsonx.Open(nil).Raw("annotations", d.content.Peek("annotations")).Raw("_meta", d.content.Peek("_meta"))
	return codec.Extra(protocol, jsonx.Open(nil).Raw("content", block.Close()).Raw("_meta", foreignMeta(u)).Close())
}

// leaveRunning closes the calls that outlast their turn. An editor goes on showing them as running, and hears of their end between turns.
func (d *decoder) leaveRunning() {
	for _, c := range d.open {
		if d.native && c.isRunning() {
			d.emit(model.ToolResult{ID: c.ID, Error: "The call was still running when its turn ended.", Extra: codec.Extra(protocol, stillRunning)})
		}
	}
}

var stillRunning = []byte(`{"status":"in_progress"}`)

// passRaw emits an update to a call that no other event stands for.
func (d *decoder) passRaw(update []byte) {
	if d.native {
		d.emit(model.Raw{Protocol: protocol, Name: "tool_call_update", Value: update, Redundant: true})
	}
}

// hasTerminal reports whether the client shows the call's output in a terminal: one that it runs, or one that it fills from _meta.
func (d *decoder) hasTerminal(c *call) bool {
	return d.native && readContent(c.content).terminal && (d.terminals || c.terminal.Len() == 0)
}

// keepRest takes those members from an update to a call that is not over. They go with the call's first showing, or follow it.
func (d *decoder) keepRest(c *call, u *jsonx.Object, started bool) {
	if !d.native {
		return
	}
	meta := foreignMeta(u)
	if given := jsonx.Parse(meta); !c.shown && (given.Peek("terminal_output") != nil || given.Peek("terminal_output_delta") != nil) {
		d.input(c) // each piece of output counts, so it cannot be merged with the next
	}
	b := jsonx.Open(nil).Raw("locations", u.Value("locations")).Raw("_meta", mergeMeta(meta, jsonx.Parse(c.rest).Peek("_meta")))
	if started {
		b = b.String("status", "in_progress")
	}
	// Later text is progress, and is sent whole each time.
	if given := readContent(u.Peek("content")); given.terminal || given.diffs != nil || !c.shown && given.shown != nil {
		b = b.Raw("content", u.Value("content"))
	}
	rest := b.Merge(c.rest).Close()
	switch {
	case len(rest) == len(emptyObject):
	case c.shown:
		d.passRaw(jsonx.Open(nil).String("toolCallId", c.ID).Merge(rest).Close())
	default:
		c.rest = rest
	}
}

// ownResult is the end of a call as the agent gave it. Output that only _meta had is added for a client that would not show that.
func (d *decoder) ownResult(c *call, u *jsonx.Object) *model.Extra {
	b := jsonx.Open(nil).Raw("rawOutput", c.raw).Raw("locations", u.Value("locations")).Raw("_meta", foreignMeta(u))
	switch shown := readContent(c.content).shown; {
	case d.hasTerminal(c):
		b = b.Raw("content", c.content)
	case c.terminal.Len() > 0:
		b = b.Array("content", append(shown, contentItem(textBlock(c.terminal.String()))))
	case shown != nil:
		b = b.Raw("content", c.content)
	default:
		b = b.Array("content", outputContent(c.raw))
	}
	return codec.Extra(protocol, b.Close())
}
