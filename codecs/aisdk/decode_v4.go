package aisdk

import (
	"bytes"
	"cmp"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The names of v4's two kinds of data, which have none on the wire.
const (
	unnamedData    = "data"
	annotationData = "annotation"
)

// The names of v4's reasoning details, as Raw events.
const (
	redactedReasoning  = "redacted-reasoning"
	reasoningSignature = "reasoning-signature"
)

// A decoderV4 reads the Data Stream, one line at a time.
type decoderV4 struct {
	reply
	part            jsonx.Object
	texts           jsonx.Deltas
	begun, stepOpen bool
}

var _ codec.Decoder = (*decoderV4)(nil)

func (d *decoderV4) Decode(line []byte, emit func(model.ChatEvent)) error {
	if line = bytes.TrimSpace(line); d.ended || len(line) == 0 {
		return nil
	}
	if len(line) < 3 || line[1] != ':' {
		return model.Errorf(model.BadReply, "it sent a line that is no part of an AI SDK data stream")
	}
	code, value := line[0], bytes.TrimSpace(line[2:])
	d.part = jsonx.Object{}
	if len(value) == 0 || value[0] == '{' && d.part.Parse(value) != nil || value[0] != '{' && !jsonx.Valid(value) {
		return model.Errorf(model.BadReply, "it sent a %q part that is not valid JSON", code)
	}
	if !d.begun && string(line) != strings.TrimSpace(keepAliveV4) {
		// The empty extra tells an encoder which of the two protocols the agent speaks.
		d.begun = true
		emit(model.Accepted{MessageID: d.part.String("messageId"), Extra: codec.Extra(protocolV4, []byte("{}"))})
	}
	switch code {
	case '0', 'g':
		if value[0] != '"' {
			return model.Errorf(model.BadReply, "it sent a %q part that is not a string", code)
		}
		emit(model.TextDelta{Text: d.texts.Unquote(value, string(line[:1])), Reasoning: code == 'g'})
	case 'b', 'c', '9', 'a':
		d.tool(code, emit)
	case '2', '8':
		d.items(code, value, emit)
	case 'h':
		d.part.Skip("sourceType")
		source := readSource(&d.part, "id")
		source.Extra = codec.Extra(protocolV4, d.part.Rest())
		emit(source)
	case 'k':
		d.file(model.File{Base64: d.part.String("data"), MediaType: d.part.String("mimeType")}, d.notes(), emit)
	case 'f', 'e', 'd', '3':
		d.control(code, value, emit)
	case 'i':
		emit(model.Raw{Protocol: protocolV4, Name: redactedReasoning, Value: bytes.Clone(value)})
	case 'j':
		emit(model.Raw{Protocol: protocolV4, Name: reasoningSignature, Value: bytes.Clone(value)})
	default:
		emit(model.Raw{Protocol: protocolV4, Name: string(code), Value: bytes.Clone(value)})
	}
	return nil
}

// Finish ends the run, unless the stream was cut before its finish part.
func (d *decoderV4) Finish(emit func(model.ChatEvent)) {
	if d.finished {
		d.finish(emit)
	}
}

func (d *decoderV4) control(code byte, value []byte, emit func(model.ChatEvent)) {
	switch code {
	case 'f':
		d.finished, d.stepOpen = false, true
		emit(model.StepStart{})
	case 'e':
		if d.stepOpen {
			d.stepOpen = false
			emit(model.StepEnd{Extra: codec.Extra(protocolV4, d.part.Rest())})
		}
	case 'd':
		d.finished = true
		if d.reason, _ = jsonx.Unquote(d.part.Peek("finishReason")); d.end.Usage == nil {
			d.end.Usage = readUsage(jsonx.Parse(d.part.Peek("usage")))
		}
		d.end.Extra = codec.Extra(protocolV4, d.part.Rest())
	default:
		if d.end.Extra = nil; jsonx.ToText(value) == cancelledText {
			d.stop(model.Cancelled, nil, emit)
		} else {
			d.stop(model.Failed, &model.Error{Kind: model.AgentFailed, Said: jsonx.ToText(value)}, emit)
		}
	}
}

func (d *decoderV4) tool(code byte, emit func(model.ChatEvent)) {
	id := d.part.String("toolCallId")
	if code == 'c' {
		d.inputDelta(id, &d.part, "argsTextDelta", emit)
		return
	}
	call := d.notes().onCall(model.ToolCallContext{ID: id, Name: d.part.String("toolName"), Input: d.part.Raw("args")})
	if code == 'b' {
		emit(model.ToolStart{Call: call})
		return
	}
	if code == '9' {
		call.Extra = codec.Extra(protocolV4, d.part.Rest())
	}
	if code == '9' || call.Input != nil {
		emit(model.ToolInput{Call: call})
	}
	if code == 'a' {
		result := readResultV4(id, &d.part)
		result.Extra = codec.Extra(protocolV4, d.part.Rest())
		d.result(result, emit)
	}
}

// readResultV4 reads a result part or a tool invocation. Neither has a field for
// failure, so "isError" and "denied" are ours.
func readResultV4(id string, o *jsonx.Object) model.ToolResult {
	result := model.ToolResult{ID: id, Output: o.Raw("result"), Denied: o.Bool("denied")}
	if o.Bool("isError") {
		result.Error, result.Output = cmp.Or(jsonx.Parse(result.Output).String("error"), jsonx.ToText(result.Output)), nil
	}
	return result
}

func (d *decoderV4) notes() (noted notes) {
	if value := d.part.Raw(namespace); value != nil && jsonx.Unmarshal(value, &noted) != nil {
		return notes{}
	}
	return noted
}

// items reads data and annotations. Ours are shaped like the chunks of later versions.
func (d *decoderV4) items(code byte, array []byte, emit func(model.ChatEvent)) {
	var items []model.JSON
	if jsonx.Unmarshal(array, &items) != nil {
		emit(codec.Malformed("a data or annotation part is not an array"))
		return
	}
	for _, item := range items {
		o := jsonx.Parse(item)
		kind := o.String("type")
		name, isData := strings.CutPrefix(kind, "data-")
		data := readData(name, o)
		var file fileData
		switch {
		case code == '8' && kind == "message-metadata" && o.Peek("messageMetadata") != nil:
			d.metadata(o.Raw("messageMetadata"), emit)
		case code == '8':
			emit(model.Data{Name: annotationData, Value: item})
		case !isData || o.Peek("data") == nil || o.Rest() != nil:
			emit(model.Data{Name: unnamedData, Value: item})
		case name == filePart && data.ID == ownID && jsonx.Unmarshal(data.Value, &file) == nil:
			d.file(codec.FileAt(file.URL, file.MediaType), file.notes, emit)
		default:
			d.data(data, emit)
		}
	}
}
