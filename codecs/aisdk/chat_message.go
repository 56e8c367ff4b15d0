package aisdk

import (
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A heldMessage is the assistant's message that a client builds from chunks. It follows
// the SDK's own reader, against which the live tests compare it.
type heldMessage struct {
	id       string
	metadata model.JSON
	parts    []*heldPart
	// stepStart is the index of the first part of the last step.
	stepStart int

	texts, calls map[string]*heldPart    // by id
	data         map[[2]string]*heldPart // by type and id
}

type heldPart struct {
	fields map[string]model.JSON
	// text is that of a text, or the input of a call while it streams.
	text   strings.Builder
	isText bool
}

// copy takes members from a chunk, where it has them.
func (p *heldPart) copy(chunk *jsonx.Object, names ...string) {
	for _, name := range names {
		p.set(name, chunk.Raw(name))
	}
}

func (p *heldPart) set(name string, value model.JSON) {
	if value != nil {
		p.fields[name] = value
	}
}

// enter gives a call a new state, in which it has no outcome yet.
func (p *heldPart) enter(state string) {
	p.fields["state"] = jsonx.Quote(state)
	for _, name := range []string{"output", "errorText", "preliminary", "rawInput", "inputEncoding"} {
		delete(p.fields, name)
	}
}

// respond adds the members of an answer to a call's approval.
func (p *heldPart) respond(answer model.JSON) {
	if approval := p.fields["approval"]; approval != nil {
		p.fields["state"], p.fields["approval"] = jsonx.Quote("approval-responded"), merged(approval, answer)
	}
}

func (m *heldMessage) add(kind string) *heldPart {
	part := &heldPart{fields: map[string]model.JSON{"type": jsonx.Quote(kind)}}
	m.parts = append(m.parts, part)
	return part
}

// wholeParts are the chunks that are parts as they stand, with the members that those keep.
var wholeParts = map[string][]string{
	"file":             {"mediaType", "url", "providerMetadata"},
	"reasoning-file":   {"mediaType", "url", "providerMetadata"},
	"source-url":       {"sourceId", "url", "title", "providerMetadata"},
	"source-document":  {"sourceId", "mediaType", "title", "filename", "providerMetadata"},
	"custom":           {"kind", "providerMetadata"},
	"steering-message": {"id", "parts"},
}

func (m *heldMessage) take(chunk *jsonx.Object) {
	kind := chunk.String("type")
	switch family, stage, _ := strings.Cut(kind, "-"); {
	case wholeParts[kind] != nil:
		m.add(kind).copy(chunk, wholeParts[kind]...)
	case family == "text" || family == "reasoning":
		m.text(family, stage, chunk)
	case family == "tool":
		m.tool(stage, chunk)
	case family == "data":
		m.addData(kind, chunk)
	case kind == "start-step":
		m.add("step-start")
		m.stepStart = len(m.parts)
	case kind == "reset-step":
		m.parts = m.parts[:m.stepStart]
	case kind == "start" && chunk.String("messageId") != "":
		m.id = chunk.String("messageId")
	}
	if metadata := chunk.Value("messageMetadata"); metadata != nil {
		m.metadata = merged(m.metadata, metadata)
	}
}

func (m *heldMessage) text(kind, stage string, chunk *jsonx.Object) {
	key := kind + " " + chunk.String("id")
	if stage == "start" {
		part := m.add(kind)
		part.isText, part.fields["state"] = true, jsonx.Quote("streaming")
		if kind == "reasoning" {
			part.copy(chunk, "id")
		}
		put(&m.texts, key, part)
	}
	part := m.texts[key]
	if part == nil {
		return
	}
	part.text.WriteString(chunk.String("delta"))
	part.set("providerMetadata", chunk.Value("providerMetadata"))
	if stage == "end" {
		part.fields["state"] = jsonx.Quote("done")
		part.set("citations", chunk.Value("citations"))
	}
}

func (m *heldMessage) addData(kind string, chunk *jsonx.Object) {
	key := [2]string{kind, chunk.String("id")}
	switch earlier := m.data[key]; {
	case chunk.Bool("transient"):
	case earlier != nil && chunk.Value("id") != nil:
		earlier.copy(chunk, "data")
	default:
		part := m.add(kind)
		part.copy(chunk, "id", "data", "transient", "providerMetadata")
		put(&m.data, key, part)
	}
}

// announced returns the part for a chunk of a call's input. A client looks for it only in the last step.
func (m *heldMessage) announced(chunk *jsonx.Object) *heldPart {
	id := chunk.String("toolCallId")
	part := m.calls[id]
	if !slices.Contains(m.parts[m.stepStart:], part) {
		part = m.add("dynamic-tool")
		put(&m.calls, id, part)
	}
	if chunk.Bool("dynamic") {
		part.copy(chunk, "toolName")
	} else {
		part.fields["type"] = jsonx.Quote("tool-" + chunk.String("toolName"))
	}
	delete(part.fields, "input")
	part.copy(chunk, "toolCallId", "input", "title")
	return part
}

func (m *heldMessage) tool(stage string, chunk *jsonx.Object) {
	part := m.calls[chunk.String("toolCallId")]
	switch stage {
	case "input-start", "input-available", "input-error":
		part = m.announced(chunk)
	case "approval-response":
		for _, call := range m.calls {
			if jsonx.Parse(call.fields["approval"]).String("id") == chunk.String("approvalId") {
				part = call
			}
		}
	}
	if part == nil {
		return
	}
	metadata := "callProviderMetadata"
	switch stage {
	case "input-start":
		part.enter("input-streaming")
		part.text.Reset()
		part.copy(chunk, "inputEncoding")
	case "input-delta":
		part.text.WriteString(chunk.String("inputTextDelta"))
	case "input-available":
		part.enter(stage)
	case "input-error", "output-error":
		part.closeInput()
		part.enter("output-error")
		part.copy(chunk, "errorText")
		metadata = "resultProviderMetadata"
	case "output-available":
		part.closeInput()
		part.enter(stage)
		part.copy(chunk, "output", "preliminary")
		metadata = "resultProviderMetadata"
	case "output-denied":
		part.closeInput()
		part.fields["state"] = jsonx.Quote(stage)
	case "approval-request":
		part.closeInput()
		part.fields["state"] = jsonx.Quote("approval-requested")
		part.fields["approval"] = jsonx.Open(nil).Raw("id", chunk.Raw("approvalId")).Raw("descriptor", chunk.Value("approvalDescriptor")).
			Raw("inputSchemaInput", chunk.Raw("inputSchemaInput")).Raw("requestReason", chunk.Value("reason")).
			Flag("isAutomatic", chunk.Bool("isAutomatic")).Raw("signature", chunk.Value("signature")).Close()
	case "approval-response":
		part.respond(jsonx.Open(nil).Raw("approved", chunk.Raw("approved")).Raw("reason", chunk.Value("reason")).Close())
	}
	part.copy(chunk, "toolMetadata")
	part.set("providerExecuted", chunk.Value("providerExecuted"))
	part.set(metadata, chunk.Value("providerMetadata"))
}

// closeInput gives a call that is still streaming the input that it has so far.
func (p *heldPart) closeInput() {
	if jsonx.ToText(p.fields["state"]) != "input-streaming" || p.text.Len() == 0 {
		return
	}
	p.fields["rawInput"] = jsonx.Quote(p.text.String())
	if input := []byte(p.text.String()); jsonx.ToText(p.fields["inputEncoding"]) == "text" {
		p.fields["input"] = p.fields["rawInput"]
	} else if jsonx.Valid(input) {
		p.fields["input"] = input
	}
}

func (m *heldMessage) write() []byte {
	var parts [][]byte
	for _, part := range m.parts {
		if part.isText {
			part.fields["text"] = jsonx.Quote(part.text.String())
		} else {
			part.closeInput()
		}
		parts = append(parts, jsonx.Marshal(part.fields))
	}
	return jsonx.Open(nil).String("id", m.id).String("role", string(model.Assistant)).Raw("metadata", m.metadata).Array("parts", parts).Close()
}

// merged lays b over a, and objects within them over each other.
func merged(a, b model.JSON) model.JSON {
	var under, over map[string]model.JSON
	if !jsonx.IsObject(a) || !jsonx.IsObject(b) || jsonx.Unmarshal(a, &under) != nil || jsonx.Unmarshal(b, &over) != nil {
		return b
	}
	for name, value := range over {
		under[name] = merged(under[name], value)
	}
	return jsonx.Marshal(under)
}
