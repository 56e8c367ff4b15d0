package agui

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	legacyInterrupt = "on_interrupt"
	signInReason    = namespace + ":sign_in"
	approvedField   = "approved"
	editedField     = "editedArgs"
)

// asked is an ask's extra: how the agent put it, and how it wants the answer.
type asked struct {
	// Interrupt is as it was sent, and Custom the on_interrupt events. Either may be missing.
	Interrupt model.JSON   `json:"interrupt,omitzero"`
	Custom    []model.JSON `json:"custom,omitempty"`
	Pause     *pause       `json:"pause,omitzero"`
	// Fixed says that the call can run only as it is.
	Fixed bool `json:"fixed,omitzero"`
	// Approve and Refuse are the agent's settings, if they apply.
	Approve model.JSON `json:"approve,omitzero"`
	Refuse  model.JSON `json:"refuse,omitzero"`
}

func (a asked) extra() *model.Extra { return codec.Extra(protocol, jsonx.Marshal(a)) }

func readAsked(ask model.Ask) (a asked) {
	if value := ask.Extra.For(protocol); value != nil {
		_ = jsonx.Unmarshal(value, &a) // what does not fit is left out
	}
	return a
}

func asJSON(values [][]byte) (list []model.JSON) {
	for _, value := range values {
		list = append(list, value)
	}
	return list
}

func (d *decoder) asks(interrupts []*jsonx.Object) []model.Ask {
	if own := dialectNamed(d.dialect).asks; own != nil {
		return own(d, interrupts, d.legacy)
	}
	return d.plainAsks(interrupts, nil)
}

// plainAsks returns an ask for each interrupt. The first also keeps the events of the older form.
func (d *decoder) plainAsks(interrupts []*jsonx.Object, legacy [][]byte) (asks []model.Ask) {
	for _, interrupt := range interrupts {
		how := asked{Interrupt: withoutNulls(interrupt.Rest()), Custom: asJSON(legacy)}
		ask := readInterrupt(interrupt)
		if d.approveWith != nil && jsonx.IsNull(interrupt.Peek("responseSchema")) && ask.Kind != model.SignIn {
			ask.Kind, ask.Consent, how.Approve, how.Refuse = model.Approval, d.approveWith, d.approveWith, d.refuseWith
		}
		ask.Extra, legacy = how.extra(), nil
		asks = append(asks, ask)
	}
	return asks
}

// takesEdits reports whether the agent would run an approved call with edited input. By the
// specification, an interrupt's schema says so. One with no schema has the standard payload.
func takesEdits(ask model.Ask) bool {
	how := readAsked(ask)
	if how.Pause != nil {
		return how.Pause.Edits
	}
	schema := jsonx.Parse(how.Interrupt).Value("responseSchema")
	return namesEdits(schema) || schema == nil && how.Approve == nil && !how.Fixed
}

func namesEdits(schema []byte) bool {
	return jsonx.Parse(schema).Object("properties").Peek(editedField) != nil
}

// approvalSchema is that of the standard payload.
func approvalSchema(edits bool) []byte {
	properties := map[string]any{approvedField: map[string]any{"type": "boolean"}}
	if edits {
		properties[editedField] = map[string]any{"type": "object"}
	}
	return jsonx.Marshal(map[string]any{"type": "object", "properties": properties, "required": []string{approvedField}})
}

func readInterrupt(o *jsonx.Object) model.Ask {
	noted, reason := readNotes(o), o.String("reason")
	ask := model.Ask{
		ID: o.String("id"), Kind: model.Input, Prompt: o.String("message"), URL: noted.URL, Subagent: o.String("subagentRunId"),
		Call: model.ToolCallContext{ID: o.String("toolCallId"), Input: noted.Input},
	}
	ask.Expires, _ = time.Parse(time.RFC3339, o.String("expiresAt")) // what cannot be read does not expire
	for _, option := range noted.Options {
		ask.Options = append(ask.Options, model.Option(option))
	}
	schema := o.Value("responseSchema")
	field, isYesNo := yesNoField(schema)
	confirms := reason == "tool_call" || reason == "confirmation"
	switch {
	case reason == signInReason:
		ask.Kind = model.SignIn
	case schema == nil && (confirms || ask.Call.ID != "" && reason != "input_required"), isYesNo && (confirms || field == approvedField):
		ask.Kind = model.Approval
		if field != "" && field != approvedField {
			ask.Consent = jsonx.Marshal(map[string]bool{field: true})
		}
	default:
		ask.Schema = schema
	}
	return ask
}

// yesNoField reports whether one boolean satisfies a schema, and which member of
// an object holds it, if it is in one.
func yesNoField(schema []byte) (field string, ok bool) {
	var s struct {
		Type       any                   `json:"type"`
		Properties map[string]model.JSON `json:"properties"`
		Required   []string              `json:"required"`
	}
	if jsonx.Unmarshal(schema, &s) != nil {
		return "", false
	}
	names := s.Required
	switch {
	case s.Type == "boolean":
		return "", true
	case len(names) > 0:
	case s.Properties[approvedField] != nil:
		names = []string{approvedField}
	default:
		names = slices.Collect(maps.Keys(s.Properties))
	}
	if len(names) != 1 {
		return "", false
	}
	return names[0], jsonx.Parse(s.Properties[names[0]]).String("type") == "boolean"
}

// isLegacy reports whether the agent wants its answer in forwardedProps.command.resume.
func isLegacy(ask model.Ask) bool {
	extra := ask.Extra.For(protocol)
	return extra != nil && jsonx.Parse(extra).Peek("interrupt") == nil
}

// writeInterrupt writes an ask for a client. revised says that its call's input
// is no longer what the client was shown.
func writeInterrupt(ask model.Ask, revised bool) []byte {
	b := jsonx.Open(nil).String("id", ask.ID).Optional("toolCallId", ask.Call.ID)
	if sent := jsonx.Parse(ask.Extra.For(protocol)).Object("interrupt"); sent.Peek("reason") != nil {
		sent.Skip("toolCallId")
		if ask.Caveat != "" {
			sent.Skip("message")
			b = b.String("message", ask.Prompt)
		}
		return b.Merge(sent.Rest()).Close()
	}
	noted, reason, schema, message := notes{URL: ask.URL}, "input_required", []byte(ask.Schema), ask.Prompt
	var choices []string
	for _, option := range ask.Options {
		noted.Options, choices = append(noted.Options, optionNote(option)), append(choices, option.ID)
	}
	if revised {
		noted.Input = ask.Call.Input
	}
	switch ask.Kind {
	case model.SignIn:
		// The message is all that a client which does not know the reason shows.
		if reason = signInReason; !strings.Contains(message, ask.URL) || message == "" {
			message = strings.TrimSpace(cmp.Or(message, "Please sign in:") + " " + ask.URL)
		}
	case model.Approval:
		if reason = "tool_call"; ask.Call.ID == "" {
			reason = "confirmation"
		}
		properties := map[string]any{approvedField: map[string]any{"type": "boolean"}}
		if choices != nil {
			properties["optionId"] = map[string]any{"type": "string", "enum": choices}
		}
		schema = jsonx.Marshal(map[string]any{"type": "object", "properties": properties, "required": []string{approvedField}})
	case model.Input, model.ClientTool:
	}
	if !ask.Expires.IsZero() {
		b = b.String("expiresAt", ask.Expires.UTC().Format(time.RFC3339Nano))
	}
	if !jsonx.IsObject(schema) {
		schema = nil
	}
	return b.String("reason", reason).Optional("message", message).Raw("responseSchema", schema).
		Optional("subagentRunId", ask.Subagent).Raw("metadata", noted.metadata()).Close()
}

type resumeEntry struct {
	InterruptID string     `json:"interruptId"`
	Status      string     `json:"status"`
	Payload     model.JSON `json:"payload,omitzero"`
	Metadata    model.JSON `json:"metadata,omitzero"`
}

func (r resumeEntry) answer() model.Answer {
	answer := model.Answer{Ask: model.Ask{ID: r.InterruptID}, Value: r.Payload, Extra: codec.Extra(protocol, jsonx.Marshal(r))}
	if r.Status == "cancelled" {
		answer.Verdict, answer.Value = model.Dismissed, nil
	}
	return answer
}

// writeResume writes a recorded answer for the agent. One that came in AG-UI goes as it came,
// unless the agent could read it otherwise than the bridge has.
func writeResume(answer model.Answer) resumeEntry {
	how, granted := readAsked(answer.Ask), answer.Verdict == model.Granted
	schema := jsonx.Parse(how.Interrupt).Peek("responseSchema")
	field, named := yesNoField(schema)
	bare := named && field == "" // the answer is a boolean, and not in an object

	var entry resumeEntry
	asSent := jsonx.Unmarshal(answer.Extra.For(protocol), &entry) == nil && how.Approve == nil && isPlain(entry, answer, schema)
	switch {
	case asSent:
	case how.Approve != nil && granted:
		entry = resumeEntry{Status: "resolved", Payload: how.Approve}
	case how.Approve != nil:
		entry = resumeEntry{Status: "resolved", Payload: how.Refuse}
	case answer.Verdict == model.Dismissed, !granted && answer.Ask.Kind != model.Approval:
		entry = resumeEntry{Status: "cancelled"}
	case answer.Ask.Kind != model.Approval:
		entry = resumeEntry{Status: "resolved", Payload: answer.Value}
	case bare:
		entry = resumeEntry{Status: "resolved", Payload: jsonx.Marshal(granted)}
	default:
		entry = resumeEntry{Status: "resolved", Payload: approvalPayload(answer, cmp.Or(field, approvedField), schema)}
	}
	entry.InterruptID = answer.Ask.Key
	return entry
}

// isPlain reports whether a client's entry says the same to the agent as it did to the bridge.
func isPlain(entry resumeEntry, answer model.Answer, schema []byte) bool {
	granted := answer.Verdict == model.Granted
	if entry.Status != "resolved" {
		return entry.Status == "cancelled"
	}
	if answer.Ask.Kind != model.Approval {
		return granted
	}
	field, named := yesNoField(schema)
	said := entry.Payload
	if !named || field != "" {
		payload := jsonx.Parse(entry.Payload)
		if payload.SkipAliases(cmp.Or(field, approvedField), editedField) {
			return false
		}
		said = payload.Peek(cmp.Or(field, approvedField))
	}
	if granted {
		return string(said) == "true" || schema == nil
	}
	return string(said) == "false"
}

func approvalPayload(answer model.Answer, field string, schema []byte) []byte {
	payload := map[string]any{field: answer.Verdict == model.Granted}
	if answer.Edited() {
		payload[editedField] = answer.Value
	}
	if answer.Option != "" {
		payload["optionId"] = answer.Option
	}
	o := jsonx.Parse(schema)
	if answer.Reason != "" && (string(o.Peek("additionalProperties")) != "false" || o.Object("properties").Peek("reason") != nil) {
		payload["reason"] = answer.Reason
	}
	return jsonx.Marshal(payload)
}
