package model

import (
	"strings"
	"testing"
)

const (
	colourField = `"question_0":{"type":"string","title":"Colour","oneOf":[{"const":"Red","title":"Red","description":"Paint it red"},{"const":"Blue"}]},` +
		`"question_0_custom":{"type":"string"}`
	roomsField   = `"all":{"type":"array","title":"Rooms","description":"Which rooms?","items":{"anyOf":[{"const":"Hall"},{"const":"Den"}]}}`
	noQuestion   = `{"type":"object","properties":{}}`
	oneQuestion  = `{"type":"object","properties":{` + colourField + `}}`
	twoQuestions = `{"type":"object","properties":{` + colourField + `,` + roomsField + `}}`
)

func TestQuestionsShowTheirChoices(t *testing.T) {
	for schema, want := range map[string]string{
		oneQuestion:      "Which?\n\n1. Red: Paint it red\n2. Blue\n\nReply with a choice or its number, or your own answer.",
		twoQuestions:     "2. Blue\n\n**Rooms**: Which rooms? (any of the choices or their numbers, with commas between them)\n\n1. Hall\n2. Den\n\nReply with one answer for each",
		noQuestion:       "Which?\n\nReply with yes or no.",
		`{"enum":[2,1]}`: "- 2\n- 1\n\nReply with a choice.",
	} {
		if got := Question([]Ask{{Kind: Input, Prompt: "Which?", Schema: JSON(schema)}}); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestAChoiceIsTakenByLabelOrNumber(t *testing.T) {
	for _, tc := range [][3]string{
		{oneQuestion, "blue.", `granted{"question_0":"Blue"}`},
		{oneQuestion, "2", `granted{"question_0":"Blue"}`},
		{oneQuestion, "2. Blue", `granted{"question_0":"Blue"}`},
		{oneQuestion, "mauve", `granted{"question_0_custom":"mauve"}`},
		{oneQuestion, "no", "declined"},
		{twoQuestions, "Red\r\n\r\n2, hall", `granted{"all":["Den","Hall"],"question_0":"Red"}`},
		{twoQuestions, "teal; 1", `granted{"all":["Hall"],"question_0_custom":"teal"}`},
		{twoQuestions, "1, 2", `granted{"all":["Den"],"question_0":"Red"}`},
		{twoQuestions, "Wait, den", ""},
		{twoQuestions, "Red", ""},
		{noQuestion, "Yes.", "granted{}"},
		{noQuestion, "no", "declined"},
		{noQuestion, "don't do that", ""},
		{`{"enum":[2,1]}`, "1", "granted1"},
		{`{"enum":["a","b"]}`, "3", ""},
	} {
		var answers []string
		for _, answer := range ReadReply([]Ask{{Kind: Input, Schema: JSON(tc[0])}}, tc[1]) {
			answers = append(answers, string(answer.Verdict)+string(answer.Value))
		}
		if got := strings.Join(answers, ""); got != tc[2] {
			t.Errorf("%q reads as %s, want %s", tc[1], got, tc[2])
		}
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(twoQuestions, "1; 2")
	f.Fuzz(func(t *testing.T, schema, text string) {
		asks := []Ask{{Kind: Input, Schema: JSON(schema)}}
		if Question(asks) == "" {
			t.Error("the question is empty")
		}
		for _, answer := range ReadReply(asks, text) {
			if answer.Value != nil && len(encode(answer.Value)) == 0 {
				t.Errorf("the value %q is not JSON", answer.Value)
			}
		}
	})
}
