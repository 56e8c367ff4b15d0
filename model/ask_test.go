package model_test

import (
	"strings"
	"testing"

	"agentbridge/model"
)

func TestOnlyAClearYesApproves(t *testing.T) {
	once, always := model.Option{ID: "once", Allow: true}, model.Option{ID: "always", Allow: true, Always: true}
	ask := model.Ask{Kind: model.Approval, Options: []model.Option{always, once, {ID: "never", Always: true}, {ID: "no"}}}
	for value, want := range map[string]string{
		`true`: "granted once", `"yes"`: "granted once", `{"approved":true}`: "granted once",
		`{"optionId":"always"}`: "granted always", `{"approved":true,"optionId":"never"}`: "declined never",
		`{"approved":false,"optionId":"always"}`: "declined no", `{"optionId":"never"}`: "declined never",
		`{"approved":"true"}`: "declined no", `1`: "declined no", `"sure"`: "declined no", `{}`: "declined no", `null`: "declined no", ``: "declined no",
	} {
		if got := ask.Settle(model.Answer{Value: model.JSON(value)}); string(got.Verdict)+" "+got.Option != want {
			t.Errorf("%s: got %s %s, want %s", value, got.Verdict, got.Option, want)
		}
	}
	ask.Options = []model.Option{always, {ID: "no"}}
	if got := ask.Settle(model.Answer{Verdict: model.Granted}); got.Verdict != model.Declined || got.Option != "no" {
		t.Errorf("a yes widened to always: %+v", got)
	}
}

func TestTypedAnswersToInputs(t *testing.T) {
	for _, tc := range []struct{ schema, text, want string }{
		{``, " Lisbon ", `"Lisbon"`},
		{``, "no", `"no"`},
		{`{"enum":["red","blue"]}`, "Blue.", `"blue"`},
		{`{"enum":["red","blue"]}`, "green", "new message"},
		{`{"enum":["red","blue"]}`, "no", "declined"},
		{`{"oneOf":[{"const":1,"title":"Small"}]}`, "small", `1`},
		{`{"type":"integer"}`, "42", `42`},
		{`{"type":"integer"}`, "many", "new message"},
		{`{"type":"object","properties":{"ok":{"type":"boolean"}}}`, "yes", `{"ok":true}`},
		{`{"type":"object","properties":{"a":{},"b":{}},"required":["b"]}`, "x", `{"b":"x"}`},
		{`{"type":"object","properties":{"a":{},"b":{}}}`, `{"a":1}`, `{"a":1}`},
		{`{"type":"object","properties":{"a":{},"b":{}}}`, "x", "new message"},
	} {
		got := "new message"
		for _, answer := range model.ReadReply([]model.Ask{{Kind: model.Input, Schema: model.JSON(tc.schema)}}, tc.text) {
			if got = string(answer.Value); answer.Verdict != model.Granted {
				got = string(answer.Verdict)
			}
		}
		if got != tc.want {
			t.Errorf("%q for %s: got %s, want %s", tc.text, tc.schema, got, tc.want)
		}
	}
}

func TestAQuestionShowsWhatWouldRun(t *testing.T) {
	input := model.JSON(`{"command":"ls\n` + "```" + `\nharmless"}`)
	question := model.Question([]model.Ask{{Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: "shell", Input: input}}})
	if strings.Count(question, "\n```") != 2 || !strings.Contains(question, `"shell"`) || !strings.Contains(question, "harmless") {
		t.Errorf("got:\n%s", question)
	}
}
