package aisdk

import (
	"cmp"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// uiWire writes the UI Message Stream. Early patches refuse a field that they do not
// know, so it adds none that 5.0.0 lacks, but for approvals and preliminary output.
// What an AI SDK agent sent is passed on, except to v5.
type uiWire struct {
	*output
	version version
	// calls and approvals are the ids that a chunk passed on raw may refer to.
	calls     map[string]*call
	approvals []string
	// textHead is how the last chunk of a text began, as the next most likely does.
	textHead struct {
		kind, id string
		members  []byte
	}
}

func (w *uiWire) open(kind string) jsonx.Builder {
	return jsonx.Open(append(w.buf, "data: "...)).String("type", kind)
}

func (w *uiWire) close(b jsonx.Builder) { w.buf = append(b.Close(), "\n\n"...) }

// kept returns the agent's own fields for a chunk; inV5 names those that 5.0.0 takes.
func (w *uiWire) kept(extra *model.Extra, inV5 ...string) []byte {
	if w.version == v5 {
		return only(extra.For(protocol), inV5...)
	}
	return extra.For(protocol)
}

// closeNoted ends a chunk that may have provider metadata.
func (w *uiWire) closeNoted(b jsonx.Builder, noted notes, extra *model.Extra) {
	kept := w.kept(extra, "providerMetadata")
	if noted != (notes{}) {
		theirs := jsonx.Parse(kept).Peek("providerMetadata")
		b = b.Raw("providerMetadata", jsonx.Open(nil).Raw(namespace, jsonx.Marshal(noted)).Merge(theirs).Close())
	}
	w.close(b.Merge(kept))
}

func (w *uiWire) start(id string, extra *model.Extra) {
	w.close(w.open("start").Optional("messageId", id).Merge(w.kept(extra)))
}

func (w *uiWire) stepStart(_ string, extra *model.Extra) {
	w.close(w.open("start-step").Merge(w.kept(extra)))
}

func (w *uiWire) stepEnd(_ bool, extra *model.Extra) {
	w.close(w.open("finish-step").Merge(w.kept(extra)))
}

// refresh repeats the start, the one chunk that publishes a message without changing it.
func (w *uiWire) refresh(id string) { w.start(id, nil) }

func (w *uiWire) openText(reasoning bool, text, thought, id string) jsonx.Builder {
	if reasoning {
		text = thought
	}
	if head := &w.textHead; head.kind != text || head.id != id {
		head.kind, head.id = text, id
		head.members = jsonx.Open(head.members[:0]).String("type", text).String("id", id).Close()
	}
	return jsonx.Reopen(append(w.buf, "data: "...), w.textHead.members)
}

func (w *uiWire) textStart(e model.TextStart) {
	w.closeNoted(w.openText(e.Reasoning, "text-start", "reasoning-start", e.ID), notes{Subagent: e.Subagent}, e.Extra)
}

func (w *uiWire) textDelta(e model.TextDelta) {
	w.closeNoted(w.openText(e.Reasoning, "text-delta", "reasoning-delta", e.ID).String("delta", e.Text), notes{}, e.Extra)
}

func (w *uiWire) textEnd(e model.TextEnd) {
	w.closeNoted(w.openText(e.Reasoning, "text-end", "reasoning-end", e.ID), notes{}, e.Extra)
}

// openCall begins a chunk of a call. A client keeps the mark that a chunk leaves
// out, and v5 needs the same dynamic flag on each.
func (w *uiWire) openCall(kind string, c *call, agents bool) jsonx.Builder {
	b := w.open(kind).String("toolCallId", c.ID).Flag("providerExecuted", agents).Flag("dynamic", c.dynamic)
	if c.agents && !agents {
		b = b.Raw("providerExecuted", []byte("false"))
	}
	c.agents = agents
	put(&w.calls, c.Key, c)
	return b
}

func (w *uiWire) callStart(c *call, agents bool) {
	kept := only(w.kept(c.Extra), "title", "toolMetadata", "inputEncoding")
	w.close(w.openCall("tool-input-start", c, agents).String("toolName", c.Label()).Merge(kept))
}

func (w *uiWire) callDelta(c *call, text string) {
	w.close(w.open("tool-input-delta").String("toolCallId", c.ID).String("inputTextDelta", text))
}

func (w *uiWire) callInput(c *call, agents bool) {
	kind, noted, theirs := "tool-input-available", noteCall(c.ToolCallContext), jsonx.Parse(c.Extra.For(protocol))
	switch invalid := theirs.Peek("errorText") != nil; {
	case invalid && w.version == v5:
		agents = true
	case invalid:
		kind = "tool-input-error"
	}
	if w.version != v5 && theirs.Peek("title") != nil {
		noted.Title = ""
	}
	theirs.Skip("providerExecuted", "dynamic", "inputEncoding")
	c.handed = c.handed || !agents
	b := w.openCall(kind, c, agents).String("toolName", c.Label()).Raw("input", orNull(c.Input)).Raw("toolMetadata", c.app)
	w.closeNoted(b, noted, codec.Extra(protocol, theirs.Rest()))
}

func (w *uiWire) approval(c *call, extra *model.Extra) {
	c.hasApproval, w.approvals = true, append(w.approvals, c.askID)
	w.close(w.open("tool-approval-request").String("approvalId", c.askID).String("toolCallId", c.ID).Merge(w.kept(extra)))
}

func (w *uiWire) progress(c *call, progress model.ToolProgress, agents bool) {
	if w.version == v5 {
		w.data(model.Data{Name: progressPart, ID: ownID + c.ID, Value: progress.Output})
		return
	}
	b := w.openCall("tool-output-available", c, agents).Raw("output", orNull(progress.Output))
	w.close(b.Flag("preliminary", true).Merge(w.kept(progress.Extra)))
}

func (w *uiWire) result(c *call, result model.ToolResult, agents bool) {
	var b jsonx.Builder
	switch {
	case result.Denied && w.version != v5:
		w.close(w.open("tool-output-denied").String("toolCallId", c.ID))
		return
	case result.Error != "":
		b = w.openCall("tool-output-error", c, agents).String("errorText", result.Error)
	default:
		b = w.openCall("tool-output-available", c, agents).Raw("output", orNull(result.Output))
	}
	w.close(b.Merge(w.kept(result.Extra)))
}

func (w *uiWire) file(file model.File, callID string) {
	b := w.open("file").String("url", codec.FileURL(file)).String("mediaType", codec.MediaType(file))
	w.closeNoted(b, notes{Filename: file.Name, Subagent: file.Subagent, ToolCallID: callID}, file.Extra)
}

func (w *uiWire) source(source model.Source) {
	w.closeNoted(sourceFields(w.open(sourceType(source)), source), notes{}, source.Extra)
}

func sourceType(source model.Source) string {
	if source.URL != "" {
		return "source-url"
	}
	return "source-document"
}

func sourceFields(b jsonx.Builder, source model.Source) jsonx.Builder {
	b = b.String("sourceId", cmp.Or(source.ID, source.URL, source.Title))
	if source.URL != "" {
		return b.String("url", source.URL).Optional("title", source.Title)
	}
	mediaType := codec.MediaType(model.File{MediaType: source.MediaType})
	return b.String("mediaType", mediaType).String("title", source.Title).Optional("filename", source.Filename)
}

func (w *uiWire) data(data model.Data) {
	b := dataFields(w.open(dataType(data)), data)
	w.close(b.Flag("transient", data.Transient).Merge(w.kept(data.Extra)))
}

func dataType(data model.Data) string { return "data-" + cmp.Or(data.Name, unnamedData) }

func dataFields(b jsonx.Builder, data model.Data) jsonx.Builder {
	return b.Optional("id", data.ID).Raw("data", orNull(data.Value))
}

func (w *uiWire) metadata(value model.JSON) {
	w.close(w.open("message-metadata").Raw("messageMetadata", orNull(value)))
}

func (w *uiWire) raw(raw model.Raw) bool {
	if raw.Protocol != protocol || w.version == v5 || !jsonx.IsObject(raw.Value) {
		return false
	}
	// A client throws on an approval that it has no part for.
	switch chunk := jsonx.Parse(raw.Value); chunk.String("type") {
	case "tool-approval-request":
		c := w.calls[chunk.String("toolCallId")]
		if c == nil || !c.shown {
			return false
		}
		c.askID = chunk.String("approvalId")
		w.approval(c, codec.Extra(protocol, chunk.Rest()))
		return true
	case "tool-approval-response":
		if !slices.Contains(w.approvals, chunk.String("approvalId")) {
			return false
		}
	}
	w.buf = append(jsonx.AppendValue(append(w.buf, "data: "...), raw.Value), "\n\n"...)
	return true
}

func (w *uiWire) forget() { w.calls, w.approvals = nil, nil }

func (w *uiWire) end(end model.End, metadata model.JSON, asSent bool) {
	reason := finishReason(end)
	switch {
	case end.Outcome == model.Finished || end.Outcome == model.Paused:
		kept := w.kept(end.Extra)
		if reason == "unknown" { // only v4 and v5 know it
			kept = without(kept, "finishReason")
		}
		w.close(w.open("finish").Raw("messageMetadata", metadata).Merge(kept))
	case asSent && stoppedShort(reason) || reason == "interrupted" && w.version != v5:
		w.close(w.open("finish").String("finishReason", reason).Raw("messageMetadata", metadata).Merge(w.kept(end.Extra)))
	default:
		if metadata != nil {
			w.metadata(metadata)
		}
		if end.Outcome == model.Cancelled {
			w.close(w.open("abort").Merge(only(w.kept(end.Extra), "reason")))
		} else {
			w.close(w.open("error").String("errorText", end.Err.Error()))
		}
	}
	w.buf = append(w.buf, "data: [DONE]\n\n"...)
}

// finishReason returns the one that an AI SDK agent of any version gave.
func finishReason(end model.End) string {
	return cmp.Or(jsonx.Parse(end.Extra.For(protocol)).String("finishReason"), jsonx.Parse(end.Extra.For(protocolV4)).String("finishReason"))
}

// stoppedShort reports whether a finish reason is a failure that AI SDK apps read
// from the finish itself.
func stoppedShort(reason string) bool { return reason == "length" || reason == "content-filter" }
