package agui

import (
	"cmp"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func writeFile(file model.File) []byte {
	kind, _, _ := strings.Cut(file.MediaType, "/")
	if kind != "image" && kind != "audio" && kind != "video" {
		kind = "document"
	}
	b := jsonx.Open(make([]byte, 0, len(file.Base64)+256)).String("type", kind)
	if file.Name != "" {
		b = b.Raw("metadata", jsonx.Open(nil).String("filename", file.Name).Close())
	}
	return b.Object("source", func(source jsonx.Builder) jsonx.Builder {
		if file.URL != "" {
			return source.String("type", "url").String("value", file.URL).Optional("mimeType", file.MediaType)
		}
		return source.String("type", "data").String("mimeType", codec.MediaType(file)).String("value", file.Base64)
	}).Close()
}

func writeText(text string) []byte {
	return jsonx.Open(nil).String("type", "text").String("text", text).Close()
}

// writeContent writes plain text as a string, which is all that the oldest peers read.
func writeContent(parts []model.Part) []byte {
	var list [][]byte
	plain := true
	for _, part := range parts {
		switch p := part.(type) {
		case model.Text:
			list = append(list, writeText(p.Text))
		case model.File:
			list, plain = append(list, writeFile(p)), false
		case model.Data:
			list, plain = append(list, writeText(string(p.Value))), false
		case model.Raw:
			if p.Protocol == protocol {
				list, plain = append(list, p.Value), false
			}
		}
	}
	if plain && len(list) <= 1 {
		return jsonx.Quote(model.Message{Parts: parts}.Text())
	}
	return jsonx.Array(list)
}

func resultText(result model.ToolResult) string {
	return cmp.Or(jsonx.ToText(result.Output), result.Error)
}

func resultContent(result model.ToolResult, withFiles bool) []byte {
	parts := []model.Part{model.Text{Text: resultText(result)}}
	for _, file := range result.Files {
		if withFiles {
			parts = append(parts, file)
		}
	}
	return writeContent(parts)
}

// ids makes the message ids of one turn. An AG-UI agent's own are kept; any other's
// are unique only in their turn, and a client would append to an older message.
type ids struct {
	turn string
	own  bool
}

func (n ids) message(id string) string {
	if n.own && id != "" {
		return id
	}
	return n.turn + "-" + id
}

func (n ids) result(result model.ToolResult) string {
	return cmp.Or(jsonx.Parse(result.Extra.For(protocol)).String("messageId"), n.turn+"-result-"+result.ID)
}

func (n ids) parent(call model.ToolCallContext) string {
	return cmp.Or(jsonx.Parse(call.Extra.For(protocol)).String("parentMessageId"), n.turn+"-call-"+call.ID)
}

// history writes the model's messages as AG-UI's.
type history struct {
	// forClient adds what only a client keeps: activities, and reasoning of any origin.
	forClient bool
	// old leaves out what 0.x cannot read.
	old      bool
	messages [][]byte
	// ui, if set, is what the client draws now.
	ui         model.UIVersion
	activities map[string]int // places in messages, by id
}

func (h *history) add(message model.Message, names ids) {
	if h.forClient && len(message.Parts) == 1 && message.UI() != nil { // it sent that as a property
		return
	}
	if message.Role != model.Assistant {
		content := jsonx.Quote(message.Text())
		if message.Role == model.User {
			content = writeContent(message.Parts)
		}
		extra := jsonx.Parse(message.Extra.For(protocol))
		b := jsonx.Open(make([]byte, 0, len(content)+256)).String("id", message.ID).
			String("role", cmp.Or(extra.String("role"), string(message.Role))).Optional("name", extra.String("name"))
		if jsonx.IsObject(message.Metadata) {
			b = b.Raw("metadata", message.Metadata)
		}
		h.messages = append(h.messages, b.Raw("content", content).Close())
		return
	}
	r := reply{history: h, names: names, sealed: sealedValues(message.Parts)}
	for i, part := range message.Parts {
		switch p := part.(type) {
		case model.Text:
			if p.ID == "" {
				p.ID = message.ID + "-" + strconv.Itoa(i)
			}
			r.text(p)
		case model.ToolUse:
			r.call(p)
			if h.forClient && p.Result != nil && p.Result.View != nil {
				r.flush()
				h.activity(viewOf(p.Result.View, names.result(*p.Result), p.Call.Input))
			}
		case model.StepStart:
			r.flush()
		case model.Activity:
			if h.forClient {
				r.flush()
				p.ID = names.message(p.ID)
				h.activity(p)
			}
		case model.Surface:
			p.For = cmp.Or(h.ui, p.For)
			if activity, drawn := surfaceOf(p, names.own); drawn && h.forClient {
				r.flush()
				h.activity(activity)
			}
		}
	}
	r.flush()
}

// sealedValues finds the encrypted values that an agent wants back, by message or call.
func sealedValues(parts []model.Part) (values map[string]string) {
	for _, part := range parts {
		if raw, ok := part.(model.Raw); ok && raw.Protocol == protocol && raw.Name == "REASONING_ENCRYPTED_VALUE" {
			o := jsonx.Parse(raw.Value)
			values = put(values, o.String("entityId"), o.String("encryptedValue"))
		}
	}
	return values
}

// reply gathers one assistant message, with its calls and their results.
type reply struct {
	*history
	names  ids
	sealed map[string]string

	id, content, subagent string
	calls, results        [][]byte
}

func (r *reply) text(text model.Text) {
	r.flush()
	id := r.names.message(text.ID)
	switch {
	case !text.Reasoning:
		r.id, r.content, r.subagent = id, text.Text, text.Subagent
	case r.forClient || text.Extra.For(protocol) != nil:
		r.messages = append(r.messages, jsonx.Open(nil).String("id", id).String("role", "reasoning").String("content", text.Text).
			Optional("encryptedValue", r.sealed[id]).Optional("subagentRunId", text.Subagent).Close())
	}
}

func (r *reply) call(use model.ToolUse) {
	call := use.Call
	parent := jsonx.Parse(call.Extra.For(protocol)).String("parentMessageId")
	if r.id == "" || call.Subagent != r.subagent || parent != "" && parent != r.id {
		r.flush()
		r.id, r.subagent = r.names.parent(call), call.Subagent
	}
	id := call.ID
	if !r.forClient {
		id = cmp.Or(call.Key, id)
	}
	function := jsonx.Open(nil).String("name", call.Label()).String("arguments", cmp.Or(jsonx.ToText(call.Input), "{}")).Close()
	r.calls = append(r.calls, jsonx.Open(nil).String("id", id).String("type", "function").Raw("function", function).
		Optional("encryptedValue", r.sealed[call.Key]).Close())
	if result := use.Result; result != nil {
		r.results = append(r.results, jsonx.Open(nil).String("id", r.names.result(*result)).String("role", "tool").String("toolCallId", id).
			Raw("content", resultContent(*result, !r.old)).Optional("error", result.Error).Optional("subagentRunId", call.Subagent).Close())
	}
}

func (r *reply) flush() {
	if r.id == "" {
		return
	}
	b := jsonx.Open(nil).String("id", r.id).String("role", "assistant").Optional("content", r.content).
		Optional("encryptedValue", r.sealed[r.id]).Optional("subagentRunId", r.subagent)
	if r.calls != nil {
		b = b.Raw("toolCalls", jsonx.Array(r.calls))
	}
	r.messages = append(append(r.messages, b.Close()), r.results...)
	r.id, r.content, r.calls, r.results = "", "", nil, nil
}
