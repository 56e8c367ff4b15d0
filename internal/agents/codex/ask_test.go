package codex

import (
	"strings"
	"testing"

	"agentbridge/model"
)

func TestWhatAnApprovalGrantsBesideItsCommandIsInTheInput(t *testing.T) {
	for beside, want := range map[string]string{
		`"additionalPermissions":null`:                    `{"command":"git status"}`,
		`"networkApprovalContext":{"host":"example.com"}`: `{"command":"git status","permissions":{"networkApprovalContext":{"host":"example.com"}}}`,
	} {
		var d decoder
		var input string
		for _, line := range []string{
			`{"method":"turn/started","params":{"turn":{"id":"t"}}}`,
			`{"method":"item/started","params":{"item":{"type":"commandExecution","id":"c","command":"git status"}}}`,
			`{"id":1,"method":"item/commandExecution/requestApproval","params":{"itemId":"c",` + beside + `}}`,
		} {
			_ = d.Decode([]byte(line), func(event model.ChatEvent) { // it never fails
				if asked, ok := event.(model.Asked); ok {
					input = string(asked.Ask.Call.Input)
				}
			})
		}
		if input != want {
			t.Errorf("with %s the input is %s, want %s", beside, input, want)
		}
	}
}

func TestANoToAFormDoesNotAcceptIt(t *testing.T) {
	ask := model.Ask{Kind: model.Input, Schema: model.JSON(`{"type":"object","properties":{"sure":{"type":"boolean"}}}`)}
	for value, want := range map[string]string{
		`"yes"`: "accept", `{"sure":true}`: "accept", `"no"`: "decline", `{"sure":false}`: "decline", `{"approved":false,"reason":"later"}`: "decline",
	} {
		if got := string(elicited(ask.Settle(model.Answer{Value: model.JSON(value)}))); !strings.Contains(got, want) {
			t.Errorf("%s is %s", value, got)
		}
	}
}
