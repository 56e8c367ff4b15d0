package coding

import (
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Approved reports whether an answer allows the call as it is. These agents cannot take edited input.
func Approved(answer model.Answer) bool {
	return answer.Verdict == model.Granted && (answer.Value == nil || jsonx.Equal(answer.Value, answer.Ask.Call.Input))
}

// A Question is one of those that an agent's question tool asks together.
type Question struct {
	ID, Text string
	// Options are objects with a label.
	Options []*jsonx.Object
	// Open allows an answer that is no option, and Multiple several options.
	Open, Multiple bool
}

// Form returns the ask for questions: a form with a field for each.
func Form(id string, questions []Question) model.Ask {
	var prompts, required []string
	fields := jsonx.Open(nil)
	for _, q := range questions {
		var labels []string
		for _, option := range q.Options {
			labels = append(labels, option.String("label"))
		}
		prompt, field := q.Text, jsonx.Open(nil).String("title", q.Text)
		switch {
		case labels == nil:
			field = field.String("type", "string")
		case q.Multiple:
			field = field.String("type", "array").Raw("items", jsonx.Open(nil).String("type", "string").Raw("enum", jsonx.Marshal(labels)).Close())
		case q.Open:
			prompt, field = prompt+" ("+strings.Join(labels, ", ")+", or another answer)", field.String("type", "string")
		default:
			field = field.String("type", "string").Raw("enum", jsonx.Marshal(labels))
		}
		prompts, required = append(prompts, prompt), append(required, q.ID)
		fields = fields.Merge(jsonx.Marshal(map[string]model.JSON{q.ID: field.Close()}))
	}
	schema := jsonx.Open(nil).String("type", "object").Raw("properties", fields.Close()).Raw("required", jsonx.Marshal(required))
	return model.Ask{ID: id, Kind: model.Input, Prompt: strings.Join(prompts, "\n\n"), Schema: schema.Close(), Blocking: true}
}

// Answers returns what was chosen for each question of a form. A bare value answers the first.
func Answers(questions []Question, value model.JSON) [][]string {
	var fields map[string]model.JSON
	if jsonx.Unmarshal(value, &fields) != nil && len(questions) > 0 {
		fields = map[string]model.JSON{questions[0].ID: value}
	}
	answers := make([][]string, len(questions))
	for i, q := range questions {
		if field := fields[q.ID]; !jsonx.IsNull(field) && jsonx.Unmarshal(field, &answers[i]) != nil {
			answers[i] = []string{jsonx.ToText(field)}
		}
	}
	return answers
}
