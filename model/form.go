package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// form is as much of a JSON Schema as it takes to ask for a value in words.
type form struct {
	Type               any
	Title, Description string
	Const              JSON
	Enum               []JSON
	OneOf, AnyOf       []form
	Items              *form
	Properties         fields
	Required           []string
}

func readForm(schema JSON) (f form) {
	_ = json.Unmarshal(schema, &f) // what cannot be read constrains nothing
	return f
}

// A field is a property of a form.
type field struct {
	form
	name string
	// other names the property that takes an answer which is none of the choices, if there is one.
	other string
}

// fields keep the order of the schema, which is that of the questions.
type fields []field

func (list *fields) UnmarshalJSON(data []byte) error {
	d := json.NewDecoder(bytes.NewReader(data))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil
	}
	for *list = (fields{}); d.More(); {
		name, _ := d.Token() // data is valid
		var schema JSON
		_ = d.Decode(&schema)
		*list = append(*list, field{form: readForm(schema), name: fmt.Sprint(name)})
	}
	return nil
}

// otherSuffix ends the name of a property that is another's box for "Other".
const otherSuffix = "_custom"

// questions returns the fields that an answer must fill.
func (f form) questions() (questions []field) {
	has := func(name string) bool {
		return slices.ContainsFunc(f.Properties, func(p field) bool { return p.name == name })
	}
	for _, p := range f.Properties {
		if owner, isOther := strings.CutSuffix(p.name, otherSuffix); isOther && has(owner) {
			continue
		}
		if has(p.name + otherSuffix) {
			p.other = p.name + otherSuffix
		}
		if len(f.Required) == 0 || slices.Contains(f.Required, p.name) || p.other != "" {
			questions = append(questions, p)
		}
	}
	if questions == nil && len(f.Required) == 1 {
		return []field{{name: f.Required[0]}}
	}
	return questions
}

// isEmpty reports whether the form says that it has no fields, so that it can only be accepted or declined.
func (f form) isEmpty() bool { return f.Properties != nil && len(f.Properties)+len(f.Required) == 0 }

func (f form) choices() []form {
	if f.Type == "array" && f.Items != nil {
		return f.Items.choices()
	}
	choices := slices.DeleteFunc(slices.Concat(f.OneOf, f.AnyOf), func(c form) bool { return c.Const == nil })
	for _, value := range f.Enum {
		choices = append(choices, form{Const: value})
	}
	return choices
}

func (f form) label() string { return cmp.Or(f.Title, f.constText()) }

func (f form) constText() string {
	text := string(f.Const)
	_ = json.Unmarshal(f.Const, &text) // anything but a string stands as written
	return text
}

// numbered reports whether the choices go by number too, which would confuse where a label is one.
func numbered(choices []form) bool {
	return !slices.ContainsFunc(choices, func(c form) bool {
		_, err := strconv.Atoi(c.label())
		return err == nil
	})
}

// hint continues a prompt with the form's questions, and says how to reply.
func (f form) hint(prompt string) string {
	questions := f.questions()
	switch {
	case f.isEmpty():
		return "\n\nReply with yes or no."
	case len(questions) == 0:
		return field{form: f}.hint()
	case len(questions) == 1 && questions[0].Properties == nil:
		q := questions[0]
		if q.choices() != nil && !strings.Contains(prompt, q.Description) {
			return "\n\n" + q.Description + q.hint()
		}
		return q.hint()
	case slices.ContainsFunc(questions, func(q field) bool { return q.Type == "object" || q.Properties != nil }):
		var names []string
		for _, p := range f.Properties {
			names = append(names, p.name)
		}
		return "\n\nReply with a JSON object that has these fields: " + strings.Join(names, ", ") + "."
	}
	var b strings.Builder
	for _, q := range questions {
		b.WriteString("\n\n**" + cmp.Or(q.Title, q.name) + "**")
		if q.Description != "" && q.Description != q.Title {
			b.WriteString(": " + q.Description)
		}
		if way := q.way(); way != "" {
			b.WriteString(" (" + way + ")")
		}
		b.WriteString(q.list())
	}
	return b.String() + "\n\nReply with one answer for each, in this order, on separate lines or with semicolons between them."
}

func (q field) hint() string {
	if way := q.way(); way != "" {
		return q.list() + "\n\nReply with " + way + "."
	}
	return ""
}

// way says what an answer looks like, unless any text will do.
func (q field) way() string {
	choices := q.choices()
	var way string
	switch {
	case q.Type == "boolean":
		return "yes or no"
	case choices == nil:
		return ""
	case q.Type == "array" && numbered(choices):
		way = "any of the choices or their numbers, with commas between them"
	case q.Type == "array":
		way = "any of the choices, with commas between them"
	case numbered(choices):
		way = "a choice or its number"
	default:
		way = "a choice"
	}
	if q.other != "" {
		way += ", or your own answer"
	}
	return way
}

func (f form) list() string {
	var b strings.Builder
	choices := f.choices()
	byNumber := numbered(choices)
	for i, choice := range choices {
		if i == 0 {
			b.WriteString("\n")
		}
		if byNumber {
			fmt.Fprintf(&b, "\n%d. %s", i+1, choice.label())
		} else {
			b.WriteString("\n- " + choice.label())
		}
		if choice.Description != "" {
			b.WriteString(": " + choice.Description)
		}
	}
	return b.String()
}

// read returns the value that text stands for, or nil if it does not fit. With open, a text
// that is none of the choices may fill the box for "Other".
func (f form) read(text string, open bool) JSON {
	opens := func(first string) bool { return json.Valid([]byte(text)) && strings.ContainsAny(text[:1], first) }
	switch choices := f.choices(); {
	case f.Type == "array" && opens("["):
		return JSON(text)
	case f.Type == "array":
		return chooseSeveral(choices, text)
	case len(choices) > 0:
		return choose(choices, text)
	case f.isEmpty() && plainWord(text) == "yes":
		return JSON("{}")
	case f.Type == "object" || f.Properties != nil:
		if opens("{") {
			return JSON(text)
		}
		return f.readAnswers(text, open)
	case f.Type == "boolean":
		if yes, ok := readYesNo(text); ok {
			return encode(yes)
		}
	case f.Type == "number" || f.Type == "integer":
		if opens("-0123456789") {
			return JSON(text)
		}
	default:
		return encode(text)
	}
	return nil
}

func choose(choices []form, text string) JSON {
	word := plainWord(text)
	for _, choice := range choices {
		if word == plainWord(choice.label()) || word == plainWord(choice.constText()) {
			return choice.Const
		}
	}
	for i, choice := range choices {
		if number := strconv.Itoa(i + 1); (word == number || word == number+". "+plainWord(choice.label())) && numbered(choices) {
			return choice.Const
		}
	}
	return nil
}

func chooseSeveral(choices []form, text string) JSON {
	if one := choose(choices, text); one != nil { // a label may have a comma
		return encode([]JSON{one})
	}
	var chosen []JSON
	for piece := range strings.SplitSeq(text, ",") {
		value := choose(choices, piece)
		if value == nil {
			return nil
		}
		chosen = append(chosen, value)
	}
	return encode(chosen)
}

// readAnswers takes a text with an answer for each of the form's questions.
func (f form) readAnswers(text string, open bool) JSON {
	questions := f.questions()
	if len(questions) == 1 {
		return fill(questions, []string{text}, open)
	}
	separators := "\n;"
	if !slices.ContainsFunc(questions, func(q field) bool { return q.way() == "" }) {
		separators += "," // any sentence has commas, so they count only between choices
	}
	for _, separator := range separators {
		answers := slices.DeleteFunc(strings.Split(text, string(separator)), func(a string) bool { return strings.TrimSpace(a) == "" })
		if len(answers) == len(questions) {
			return fill(questions, answers, open && separator != ',')
		}
	}
	return nil
}

func fill(questions []field, answers []string, open bool) JSON {
	values := map[string]JSON{}
	for i, q := range questions {
		answer := strings.TrimSpace(answers[i])
		switch value := q.read(answer, open); {
		case value != nil:
			values[q.name] = value
		case q.other != "" && open:
			values[q.other] = encode(answer)
		default:
			return nil
		}
	}
	return encode(values)
}
