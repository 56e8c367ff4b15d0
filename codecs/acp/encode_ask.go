package acp

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const noClientTools = "An ACP client cannot run this tool."

// request returns what puts an ask to a client.
func request(session string, ask model.Ask, noted notes) (method string, params []byte) {
	b := about(session)
	switch ask.Kind {
	case model.Approval:
		return methodPermission, permissionRequest(b, ask, noted)
	case model.SignIn:
		b = b.String("mode", "url").String("elicitationId", elicitationID(session, ask)).String("url", ask.URL)
	default:
		schema, _ := formFor(ask.Schema)
		b = b.String("mode", "form").Raw("requestedSchema", schema)
	}
	call := cmp.Or(ask.Call.ID, jsonx.Parse(ask.Extra.For(protocol)).String("toolCallId"))
	return methodElicit, b.String("message", cmp.Or(ask.Prompt, "The agent needs your input.")).Optional("toolCallId", call).Raw("_meta", noted.onto(ask.Extra)).Close()
}

func elicitationID(session string, ask model.Ask) string { return session + "-" + ask.ID }

// options are the agent's own, with a plain yes and no where it has none.
func options(ask model.Ask) []model.Option {
	options := slices.Clone(ask.Options)
	if len(options) == 0 {
		options = append(options, model.Option{ID: "allow", Name: "Allow", Allow: true})
	}
	if !slices.ContainsFunc(options, func(o model.Option) bool { return !o.Allow }) {
		options = append(options, model.Option{ID: namespace + ":reject", Name: "Reject"})
	}
	return options
}

func permissionRequest(b jsonx.Builder, ask model.Ask, noted notes) []byte {
	prompt := ask.Prompt
	if own := ask.Extra.For(protocol); own != nil { // without the diffs, which the call has in ACP's form
		prompt = strings.TrimSpace(jsonx.Parse(own).String("prompt") + "\n\n" + ask.Caveat)
	}
	content := readContent(jsonx.Parse(ask.Call.Extra.For(protocol)).Peek("content")).diffs
	if prompt != "" {
		content = append(content, contentItem(textBlock(prompt)))
	}
	b = b.Object("toolCall", func(b jsonx.Builder) jsonx.Builder {
		if ask.Call.ID == "" {
			title, _, _ := strings.Cut(cmp.Or(prompt, "The agent asks for your approval."), "\n")
			b = b.String("toolCallId", standIn(ask)).String("title", title)
		} else {
			b = describe(b, ask.Call)
		}
		if b = b.String("status", "pending"); content != nil {
			b = b.Array("content", content)
		}
		own := jsonx.Parse(ask.Call.Extra.For(protocol))
		meta := own.Object("_meta")
		meta.Skip("terminal_info", "terminal_output", "terminal_output_delta") // the client has acted on these
		return b.Raw("_meta", meta.Rest()).Members(own)
	})
	var offered [][]byte
	metas := jsonx.Parse(ask.Extra.For(protocol)).Object("options")
	for _, option := range options(ask) {
		verb, span := "reject", "_once"
		if option.Allow {
			verb = "allow"
		}
		if option.Always {
			span = "_always"
		}
		offered = append(offered, jsonx.Open(nil).String("optionId", option.ID).String("name", cmp.Or(option.Name, option.ID)).String("kind", verb+span).
			Raw("_meta", metas.Peek(option.ID)).Close())
	}
	noted.Alone = ask.Call.ID == ""
	return b.Array("options", offered).Raw("_meta", noted.onto(ask.Extra)).Close()
}

// standIn is the id of the call that an approval is shown on, if it concerns none.
func standIn(ask model.Ask) string { return namespace + ":" + ask.ID }

// field is the one field of a form that asks for something other than a flat object.
const field = "value"

// formFor returns a form that ACP allows: a flat object. If the schema is anything
// else the form has one field, which for a nested value takes JSON as text.
func formFor(schema model.JSON) (form []byte, wrapped bool) {
	var object struct {
		Properties map[string]model.JSON `json:"properties"`
	}
	flat := jsonx.Unmarshal(schema, &object) == nil && object.Properties != nil
	changed := false
	for name, property := range object.Properties {
		object.Properties[name] = fieldFor(property)
		flat, changed = flat && object.Properties[name] != nil, changed || !bytes.Equal(property, object.Properties[name])
	}
	if o := jsonx.Parse(schema); flat {
		properties := o.Peek("properties") // in the order of the questions
		if changed {
			properties = jsonx.Marshal(object.Properties)
		}
		return jsonx.Open(nil).String("type", "object").Optional("title", o.String("title")).Optional("description", o.String("description")).
			Raw("properties", properties).Raw("required", o.Value("required")).Close(), false
	}
	only := fieldFor(schema)
	if only == nil {
		b := jsonx.Open(nil).String("type", "string").String("title", "Answer")
		if !jsonx.IsNull(schema) && !jsonx.Equal(schema, emptyObject) {
			b = b.String("description", "JSON that fits this schema: "+string(schema))
		}
		only = b.Close()
	}
	return jsonx.Open(nil).String("type", "object").Raw("properties", jsonx.Open(nil).Raw(field, only).Close()).Raw("required", []byte(`["`+field+`"]`)).Close(), true
}

// fieldFor returns a schema as a field of a form, or nil if it cannot be one.
func fieldFor(schema []byte) []byte {
	o := jsonx.Parse(schema)
	var choices []string
	switch o.String("type") {
	case "string", "number", "integer", "boolean":
		return schema
	case "array":
		if items := o.Object("items"); items.Peek("anyOf") != nil || items.String("type") == "string" && items.Peek("enum") != nil {
			return schema
		}
	case "":
		if jsonx.Unmarshal(o.Peek("enum"), &choices) == nil && choices != nil {
			return jsonx.Open(nil).String("type", "string").Merge(schema).Close()
		}
	}
	return nil
}

// readAnswer reads a client's result. Only an option that was offered, and allows, is a yes.
func readAnswer(ask model.Ask, result []byte) model.Answer {
	answer, o := model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: model.Dismissed}, jsonx.Parse(result)
	answer.Reason = readNotes(o).Reason
	if meta, inner := foreignMeta(o), foreignMeta(o.Object("outcome")); meta != nil || inner != nil {
		answer.Extra = codec.Extra(protocol, jsonx.Open(nil).Raw("_meta", meta).Raw("outcomeMeta", inner).Close())
	}
	if ask.Kind == model.Approval {
		if outcome := o.Object("outcome"); outcome.String("outcome") == "selected" {
			answer.Verdict, answer.Option = model.Declined, outcome.String("optionId")
			if slices.ContainsFunc(options(ask), func(o model.Option) bool { return o.Allow && o.ID == answer.Option }) {
				answer.Verdict = model.Granted
			}
		}
		return answer
	}
	switch o.String("action") {
	case "decline":
		answer.Verdict = model.Declined
	case "accept":
		if answer.Verdict = model.Granted; ask.Kind == model.Input {
			answer.Value = readValue(ask.Schema, o.Value("content"))
		}
	}
	return answer
}

func readValue(schema, content model.JSON) model.JSON {
	if _, wrapped := formFor(schema); !wrapped {
		return model.JSON(cmp.Or(string(content), "{}"))
	}
	value := jsonx.Parse(content).Value(field)
	if text, isText := jsonx.Unquote(value); isText && fieldFor(schema) == nil && !jsonx.IsNull(schema) && !jsonx.Equal(schema, emptyObject) {
		return jsonx.FromText(text)
	}
	return value
}
