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

// An ask's extra holds the agent's "interrupt" as it was sent, or LangGraph's
// older form of it, the "custom" events, or both.

const (
	legacyInterrupt = "on_interrupt"
	signInReason    = namespace + ":sign_in"
	approvedField   = "approved"
)

func readInterrupts(interrupts []*jsonx.Object, legacy [][]byte) (asks []model.Ask) {
	var custom []byte
	if len(legacy) > 0 {
		custom = jsonx.Array(legacy)
	}
	for _, interrupt := range interrupts {
		extra := jsonx.Open(nil).Raw("interrupt", withoutNulls(interrupt.Rest())).Raw("custom", custom).Close()
		ask := readInterrupt(interrupt)
		ask.Extra, custom = codec.Extra(protocol, extra), nil
		asks = append(asks, ask)
	}
	if custom == nil {
		return asks
	}
	// The older form has one answer for the whole pause, and no rule for its value.
	ask := model.Ask{ID: legacyInterrupt, Kind: model.Input, Extra: codec.Extra(protocol, jsonx.Open(nil).Raw("custom", custom).Close())}
	for _, event := range legacy {
		value := jsonx.ToText(jsonx.Parse(event).Peek("value"))
		o := jsonx.Parse([]byte(value))
		if ask.Prompt != "" {
			ask.Prompt += "\n\n"
		}
		ask.Prompt += cmp.Or(o.String("message"), o.String("question"), o.String("prompt"), value)
		if ask.Schema = o.Value("responseSchema"); ask.Prompt != value && o.Rest() != nil {
			ask.Prompt += "\n\n" + string(o.Rest())
		}
	}
	return []model.Ask{ask}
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

// writeResume writes a recorded answer for the agent. One that came in AG-UI goes as it came.
func writeResume(answer model.Answer) resumeEntry {
	entry := resumeEntry{Status: "resolved", Payload: answer.Value}
	granted := answer.Verdict == model.Granted
	switch sent := answer.Extra.For(protocol); {
	case sent != nil && jsonx.Unmarshal(sent, &entry) == nil:
	case answer.Verdict == model.Dismissed, !granted && answer.Ask.Kind != model.Approval:
		entry = resumeEntry{Status: "cancelled"}
	case answer.Ask.Kind == model.Approval:
		schema := jsonx.Parse(answer.Ask.Extra.For(protocol)).Object("interrupt").Peek("responseSchema")
		field, named := yesNoField(schema)
		payload := map[string]any{cmp.Or(field, approvedField): granted}
		if answer.Value != nil {
			payload["editedArgs"] = answer.Value
		}
		if answer.Option != "" {
			payload["optionId"] = answer.Option
		}
		if answer.Reason != "" && string(jsonx.Parse(schema).Peek("additionalProperties")) != "false" {
			payload["reason"] = answer.Reason
		}
		if entry.Payload = jsonx.Marshal(payload); named && field == "" {
			entry.Payload = jsonx.Marshal(granted)
		}
	}
	entry.InterruptID = answer.Ask.Key
	return entry
}
