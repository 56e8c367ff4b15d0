package aisdk

import (
	"cmp"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// keepAliveV4 is an empty list of data, since the Data Stream has no comments.
const keepAliveV4 = "2:[]\n"

// wireV4 writes the Data Stream. Its clients pass unknown keys through, and know no
// approvals, so the encoder asks them in words.
type wireV4 struct{ *output }

func (w wireV4) open(code byte) jsonx.Builder { return jsonx.Open(append(w.buf, code, ':')) }

func (w wireV4) close(b jsonx.Builder) { w.buf = append(b.Close(), '\n') }

func (w wireV4) closeNoted(b jsonx.Builder, noted notes, extra *model.Extra) {
	if noted != (notes{}) {
		b = b.Raw(namespace, jsonx.Marshal(noted))
	}
	w.close(b.Merge(extra.For(protocolV4)))
}

func (w wireV4) text(code byte, text string) {
	w.buf = append(jsonx.AppendQuote(append(w.buf, code, ':'), text), '\n')
}

func (w wireV4) item(code byte, value []byte) {
	w.buf = append(jsonx.AppendValue(append(w.buf, code, ':', '['), value), ']', '\n')
}

func (wireV4) start(string, *model.Extra)   {}
func (wireV4) refresh(string)               {}
func (wireV4) forget()                      {}
func (wireV4) textEnd(model.TextEnd)        {}
func (wireV4) approval(*call, *model.Extra) {}

func (w wireV4) stepStart(id string, _ *model.Extra) {
	w.close(w.open('f').String("messageId", cmp.Or(id, "message")))
}

func (w wireV4) stepEnd(hadCalls bool, extra *model.Extra) {
	theirs := extra.For(protocolV4)
	b := w.open('e').String("finishReason", cmp.Or(jsonx.Parse(theirs).String("finishReason"), reasonV4(hadCalls)))
	w.close(b.Merge(theirs).Merge([]byte(`{"isContinued":false}`)))
}

func reasonV4(calls bool) string {
	if calls {
		return "tool-calls"
	}
	return "stop"
}

func (w wireV4) textStart(e model.TextStart) {
	if e.Subagent != "" {
		w.report(codec.Lost("the sub-agent of text " + e.ID))
	}
}

func (w wireV4) textDelta(e model.TextDelta) {
	switch {
	case e.Text == "":
	case e.Reasoning:
		w.text('g', e.Text)
	default:
		w.text('0', e.Text)
	}
}

func (w wireV4) callStart(c *call, _ bool) {
	c.started = true
	w.closeNoted(w.open('b').String("toolCallId", c.ID).String("toolName", c.Label()), noteCall(c.ToolCallContext), nil)
}

func (w wireV4) callDelta(c *call, text string) {
	w.close(w.open('c').String("toolCallId", c.ID).String("argsTextDelta", text))
}

// callInput writes a call at most once, as each one fires onToolCall. A muted call
// stays partial until its result.
func (w wireV4) callInput(c *call, agents bool) {
	switch {
	case c.handed:
	case c.muted:
		if !c.started {
			w.callStart(c, agents)
		}
		if !c.streamed {
			c.streamed = true
			w.callDelta(c, string(orNull(c.Input)))
		}
	default:
		c.handed, c.revised = true, false
		w.closeNoted(w.callFields(w.open('9').String("toolCallId", c.ID), c), noteCall(c.ToolCallContext), c.Extra)
	}
}

func (w wireV4) callFields(b jsonx.Builder, c *call) jsonx.Builder {
	if !jsonx.IsObject(c.Input) {
		w.report(codec.Lost("the input of tool call " + c.ID + ", which is not an object"))
	}
	return b.String("toolName", c.Label()).Raw("args", argsV4(c.Input))
}

// argsV4 returns an object, which is all that v4 takes as a call's input.
func argsV4(input model.JSON) []byte {
	if jsonx.IsObject(input) {
		return input
	}
	return jsonx.Open(nil).Raw("input", input).Close()
}

func (w wireV4) progress(c *call, progress model.ToolProgress, _ bool) {
	w.data(model.Data{Name: progressPart, ID: ownID + c.ID, Value: progress.Output})
}

func (w wireV4) result(c *call, result model.ToolResult, _ bool) {
	b, noted := resultFieldsV4(w.open('a').String("toolCallId", c.ID), result), notes{}
	if c.revised { // a client lays the whole part over the call
		b, noted = w.callFields(b, c), noteCall(c.ToolCallContext)
	}
	w.closeNoted(b, noted, result.Extra)
}

func resultFieldsV4(b jsonx.Builder, result model.ToolResult) jsonx.Builder {
	if result.Error == "" {
		return b.Raw("result", orNull(result.Output))
	}
	return b.Raw("result", jsonx.Open(nil).String("error", result.Error).Close()).Flag("isError", true).Flag("denied", result.Denied)
}

func (w wireV4) file(file model.File, callID string) {
	noted := notes{Filename: file.Name, Subagent: file.Subagent, ToolCallID: callID}
	if file.URL != "" {
		w.data(ownData(filePart, "", fileData{URL: file.URL, MediaType: file.MediaType, notes: noted}))
		return
	}
	w.closeNoted(w.open('k').String("data", file.Base64).String("mimeType", codec.MediaType(file)), noted, nil)
}

func (w wireV4) source(source model.Source) { w.close(sourceFieldsV4(w.open('h'), source)) }

func sourceFieldsV4(b jsonx.Builder, source model.Source) jsonx.Builder {
	return b.String("sourceType", sourceType(source)[len("source-"):]).String("id", cmp.Or(source.ID, source.URL, source.Title)).
		Optional("url", source.URL).Optional("title", source.Title).Optional("mediaType", source.MediaType).
		Optional("filename", source.Filename).Merge(source.Extra.For(protocolV4))
}

func (w wireV4) data(data model.Data) {
	switch plain := data.ID == "" && !data.Transient; {
	case plain && data.Name == annotationData:
		w.item('8', orNull(data.Value))
	case plain && cmp.Or(data.Name, unnamedData) == unnamedData:
		w.item('2', orNull(data.Value))
	default:
		w.item('2', dataFields(jsonx.Open(nil).String("type", dataType(data)), data).Flag("transient", data.Transient).Close())
	}
}

func (w wireV4) metadata(value model.JSON) {
	w.item('8', jsonx.Open(nil).String("type", "message-metadata").Raw("messageMetadata", orNull(value)).Close())
}

func (w wireV4) raw(raw model.Raw) bool {
	code := map[string]byte{redactedReasoning: 'i', reasoningSignature: 'j'}[raw.Name]
	if raw.Protocol != protocolV4 || code == 0 {
		return false
	}
	w.buf = append(jsonx.AppendValue(append(w.buf, code, ':'), raw.Value), '\n')
	return true
}

func (w wireV4) end(end model.End, metadata model.JSON, asSent bool) {
	if metadata != nil {
		w.metadata(metadata)
	}
	reason := finishReason(end)
	switch {
	case end.Outcome == model.Cancelled:
		w.report(codec.Lost("the outcome of a cancelled run, which reads as an error"))
		w.text('3', cancelledText)
	case end.Outcome == model.Failed && (!asSent || !stoppedShort(reason)):
		w.text('3', end.Err.Error())
	default:
		b := w.open('d').String("finishReason", cmp.Or(reason, reasonV4(end.Outcome == model.Paused)))
		if len(end.Usage) > 0 {
			var total usageData
			total.add(end.Usage)
			b = b.Raw("usage", jsonx.Marshal(map[string]int64{"promptTokens": total.Input, "completionTokens": total.Output}))
		}
		w.close(b.Merge(end.Extra.For(protocolV4)))
	}
}
