package aisdk

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// wireMessage is a client's message, in the shape of any version.
type wireMessage struct {
	ID       string     `json:"id"`
	Role     string     `json:"role"`
	Parts    *parts     `json:"parts"`
	Metadata model.JSON `json:"metadata"`

	Content         *string      `json:"content"`
	Attachments     []attachment `json:"experimental_attachments"`
	ToolInvocations []model.JSON `json:"toolInvocations"`
	Data            model.JSON   `json:"data"`
	Annotations     model.JSON   `json:"annotations"`
}

// parts are converted where they stand, since one may hold a large file. Their fault
// is kept for the reader of the message, which knows its place.
type parts struct {
	sentMessage
	count int
	err   error
}

func (p *parts) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return json.UnmarshalDecode(d, new([]model.JSON)) // which has the words for it
	}
	var part jsonx.Object
	_, _ = d.ReadToken() // as peeked
	for ; d.PeekKind() != ']'; p.count++ {
		raw, err := d.ReadValue()
		switch {
		case err != nil:
			return err
		case p.err != nil:
		case part.Parse(raw) != nil:
			p.err = fmt.Errorf("parts[%d] must be an object", p.count)
		default:
			if err := p.addPart(&part, raw); err != nil {
				p.err = fmt.Errorf("parts[%d].%w", p.count, err)
			}
		}
	}
	_, err := d.ReadToken()
	return err
}

type attachment struct {
	Name        string `json:"name,omitzero"`
	ContentType string `json:"contentType,omitzero"`
	URL         string `json:"url"`
}

// A sentMessage is a client's message, with the answers that its parts hold.
type sentMessage struct {
	model.Message
	approvals []model.Answer
	// outputs are those of the last step, where every open call is. An earlier step's
	// are history, and would make a request look like a retry.
	outputs []model.Answer
}

// read converts a message. Its error begins with the name of the field at fault.
func (w wireMessage) read() (m sentMessage, err error) {
	given := cmp.Or(w.Parts, &parts{})
	m = given.sentMessage
	m.ID, m.Role = w.ID, model.Role(w.Role)
	switch {
	case m.Role != model.User && m.Role != model.Assistant && m.Role != model.System:
		return m, errors.New("role must be user, assistant or system")
	case w.Parts == nil && w.Content == nil:
		return m, errors.New("parts is required")
	case given.err != nil:
		return m, given.err
	}
	if !jsonx.IsNull(w.Metadata) {
		m.Metadata = w.Metadata
	}
	if w.Data != nil || w.Annotations != nil {
		m.Extra = codec.Extra(protocolV4, jsonx.Open(nil).Raw("data", w.Data).Raw("annotations", w.Annotations).Close())
	}
	if given.count == 0 {
		for i, raw := range w.ToolInvocations {
			if err := m.addInvocation(jsonx.Parse(raw)); err != nil {
				return m, fmt.Errorf("toolInvocations[%d].%w", i, err)
			}
		}
		if w.Content != nil && *w.Content != "" {
			m.Parts = append(m.Parts, model.Text{Text: *w.Content})
		}
	}
	return m, m.attach(w.Attachments)
}

// attach adds v4's attachments, unless the message has them as parts too.
func (m *sentMessage) attach(attachments []attachment) error {
	for _, part := range m.Parts {
		if _, ok := part.(model.File); ok {
			return nil
		}
	}
	for i, a := range attachments {
		if a.URL == "" {
			return fmt.Errorf("experimental_attachments[%d].url is required", i)
		}
		file := codec.FileAt(a.URL, a.ContentType)
		file.Name = a.Name
		m.Parts = append(m.Parts, file)
	}
	return nil
}

func (m *sentMessage) addPart(o *jsonx.Object, raw []byte) error {
	var part model.Part
	switch kind := o.String("type"); {
	case kind == "":
		return errors.New("type is required")
	case kind == "text" || kind == "reasoning":
		text, ok := jsonx.Unquote(o.Peek("text"))
		if !ok && kind == "reasoning" {
			text, ok = jsonx.Unquote(o.Peek("reasoning"))
		}
		if !ok {
			return errors.New("text must be a string")
		}
		noted, extra := partExtra(raw, "providerMetadata", "citations")
		part = model.Text{Text: text, Reasoning: kind == "reasoning", Subagent: noted.Subagent, Extra: extra}
	case kind == "file":
		file := codec.FileAt(o.String("url"), cmp.Or(o.String("mediaType"), o.String("mimeType")))
		if file.Base64 = cmp.Or(file.Base64, o.String("data")); file.URL == "" && file.Base64 == "" {
			return errors.New("url is required")
		}
		name := o.String("filename")
		noted, extra := partExtra(o.Rest(), "providerMetadata", "providerReference")
		file.Name, file.Extra = cmp.Or(name, noted.Filename), extra
		part = file
	case kind == "source-url" || kind == "source-document":
		part = readSource(o, "sourceId")
	case kind == "source":
		part = readSource(o.Object("source"), "id")
	case kind == "step-start":
		part, m.outputs = model.StepStart{}, nil
	case kind == "tool-invocation" && o.Peek("toolInvocation") != nil:
		return m.addInvocation(o.Object("toolInvocation"))
	case isToolPart(kind):
		return m.addTool(kind, o, raw)
	case strings.HasPrefix(kind, "data-"):
		data := readData(kind[len("data-"):], o)
		if part = data; strings.HasPrefix(data.ID, ownID) {
			if part, _ = readOwnData(data).(model.Part); part == nil {
				return nil
			}
		}
	default:
		part = rawChunk(kind, raw)
	}
	m.Parts = append(m.Parts, part)
	return nil
}

func isToolPart(kind string) bool { return kind == "dynamic-tool" || strings.HasPrefix(kind, "tool-") }

func partExtra(part []byte, names ...string) (notes, *model.Extra) {
	kept := only(part, names...)
	if kept == nil {
		return notes{}, nil
	}
	noted, rest := takeNotes(kept, "providerMetadata")
	return noted, codec.Extra(protocol, rest)
}

func (m *sentMessage) addTool(kind string, o *jsonx.Object, raw []byte) error {
	call := model.ToolCallContext{ID: o.String("toolCallId"), Name: strings.TrimPrefix(kind, "tool-"), Input: o.Value("input"), Title: o.String("title")}
	if call.ID == "" {
		return errors.New("toolCallId is required")
	}
	if kind == "dynamic-tool" {
		call.Name = o.String("toolName")
	}
	if call.Input == nil {
		call.Input = model.JSON("{}")
	}
	// Extra has the shape that the decoder gives it.
	fields := jsonx.Open(nil).Flag("dynamic", kind == "dynamic-tool").Raw("providerMetadata", o.Value("callProviderMetadata"))
	noted, extra := partExtra(fields.Merge(only(raw, "providerExecuted", "toolMetadata")).Close(), "dynamic", "providerMetadata", "providerExecuted", "toolMetadata")
	call.Extra = extra
	use, approval := model.ToolUse{Call: noted.onCall(call)}, o.Object("approval")

	switch state := o.String("state"); {
	case state == "approval-responded":
		answer := model.Answer{Ask: model.Ask{ID: approval.String("id"), Kind: model.Approval}, Verdict: model.Declined, Reason: approval.String("reason")}
		if answer.Ask.ID == "" {
			return errors.New("approval.id is required")
		}
		if approval.Bool("approved") {
			answer.Verdict = model.Granted
		}
		m.approvals = append(m.approvals, answer)
	case state == "output-available" && !o.Bool("preliminary"):
		use.Result = &model.ToolResult{ID: call.ID, Output: orNull(o.Raw("output"))}
	case state == "output-error":
		use.Result = &model.ToolResult{ID: call.ID, Error: cmp.Or(o.String("errorText"), failedText)}
	case state == "output-denied":
		use.Result = &model.ToolResult{ID: call.ID, Denied: true, Error: cmp.Or(approval.String("reason"), deniedText)}
	}
	m.addUse(use, o.Bool("providerExecuted"))
	return nil
}

func (m *sentMessage) addInvocation(o *jsonx.Object) error {
	call := model.ToolCallContext{ID: o.String("toolCallId"), Name: o.String("toolName"), Input: argsV4(o.Value("args"))}
	if call.ID == "" {
		return errors.New("toolCallId is required")
	}
	use := model.ToolUse{Call: call}
	if o.Peek("result") != nil || o.String("state") == "result" {
		use.Result = new(readResultV4(call.ID, o))
	}
	m.addUse(use, false)
	return nil
}

// addUse adds a call, and its output as a claim to answer the ask with its id.
func (m *sentMessage) addUse(use model.ToolUse, agents bool) {
	id, standsIn := strings.CutPrefix(use.Call.ID, ownID)
	if use.Result != nil && use.Result.Error == parkedText {
		use.Result = nil
	}
	if !standsIn {
		m.Parts = append(m.Parts, use)
	}
	if use.Result == nil || use.Result.Denied || agents {
		return
	}
	answer := model.Answer{Ask: model.Ask{ID: id, Kind: model.ClientTool}, Verdict: model.Granted, Value: use.Result.Output, Reason: use.Result.Error}
	if standsIn && answer.Reason != "" {
		answer.Verdict = model.Declined
	}
	m.outputs = append(m.outputs, answer)
}
