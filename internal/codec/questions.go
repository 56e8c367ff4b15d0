package codec

import (
	"cmp"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Question is one of those that an agent's question tool asks together.
type Question struct {
	ID, Header, Text string
	// Options are objects with a label, and perhaps a description.
	Options []*jsonx.Object
	// Open allows an answer that is no option, and Multiple several options.
	Open, Multiple bool
}

// other is the field for an answer that is no option.
func (q Question) other() string { return q.ID + "_custom" }

// Form returns the ask for questions: a form with a field for each.
func Form(id string, questions []Question) model.Ask {
	ask := model.Ask{ID: id, Kind: model.Input, Prompt: "The agent has some questions.", Blocking: true}
	var required []string
	fields := jsonx.Open(nil)
	add := func(name string, field jsonx.Builder) {
		fields = fields.Merge(jsonx.Marshal(map[string]model.JSON{name: field.Close()}))
	}
	for _, q := range questions {
		var choices [][]byte
		for _, option := range q.Options {
			label := option.String("label")
			choices = append(choices, jsonx.Open(nil).String("const", label).String("title", label).Optional("description", option.String("description")).Close())
		}
		field := jsonx.Open(nil).String("title", cmp.Or(q.Header, q.Text))
		if len(questions) == 1 {
			ask.Prompt = q.Text
		} else if q.Header != "" {
			field = field.String("description", q.Text)
		}
		switch {
		case choices == nil:
			add(q.ID, field.String("type", "string"))
		case q.Multiple:
			add(q.ID, field.String("type", "array").Raw("items", jsonx.Open(nil).Array("anyOf", choices).Close()))
		default:
			add(q.ID, field.String("type", "string").Array("oneOf", choices))
		}
		if q.Open && choices != nil {
			add(q.other(), jsonx.Open(nil).String("title", "Other").String("type", "string"))
		} else {
			required = append(required, q.ID)
		}
	}
	ask.Schema = jsonx.Open(nil).String("type", "object").Raw("properties", fields.Close()).Raw("required", jsonx.Marshal(required)).Close()
	return ask
}

// Answers returns what was chosen for each question of a form. A bare value is read as words, or else answers the first.
func Answers(questions []Question, value model.JSON) [][]string {
	if text, isText := jsonx.Unquote(value); isText {
		if read := model.ReadReply([]model.Ask{Form("", questions)}, text); len(read) == 1 && read[0].Value != nil {
			value = read[0].Value
		}
	}
	var fields map[string]model.JSON
	if jsonx.Unmarshal(value, &fields) != nil && len(questions) > 0 {
		fields = map[string]model.JSON{questions[0].ID: value}
	}
	answers := make([][]string, len(questions))
	for i, q := range questions {
		if field := fields[q.ID]; !jsonx.IsNull(field) && jsonx.Unmarshal(field, &answers[i]) != nil {
			answers[i] = []string{jsonx.ToText(field)}
		}
		if own, _ := jsonx.Unquote(fields[q.other()]); own != "" {
			answers[i] = append(answers[i], own)
		}
	}
	return answers
}

// Declines reports whether an answer's value is a no. Accepting a form is itself consent, so one with no fields takes only a yes.
func Declines(ask model.Ask, answer model.Answer) bool {
	fields := FormFields(ask.Schema)
	switch {
	case fields["approved"] == nil && string(jsonx.Parse(answer.Value).Peek("approved")) == "false":
		return true
	case len(fields) > 0 || ask.Kind == model.SignIn:
		return answer.SaysNo() && onlyConfirms(fields)
	case jsonx.IsNull(answer.Value) || jsonx.Equal(answer.Value, model.JSON(`{}`)):
		return false
	default:
		return model.Ask{Kind: model.Approval}.Settle(model.Answer{Value: answer.Value}).Verdict != model.Granted
	}
}

// FormFields returns the schemas of a form's fields, by name.
func FormFields(schema model.JSON) (fields map[string]model.JSON) {
	_ = jsonx.Unmarshal(jsonx.Parse(schema).Peek("properties"), &fields) // what cannot be read has none
	return fields
}

// onlyConfirms reports whether a form has no field, or one box to tick.
func onlyConfirms(fields map[string]model.JSON) bool {
	for _, field := range fields {
		if len(fields) > 1 || jsonx.Parse(field).String("type") != "boolean" {
			return false
		}
	}
	return true
}
