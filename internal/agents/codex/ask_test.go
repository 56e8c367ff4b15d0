package codex

import (
	"strings"
	"testing"

	"agentbridge/model"
)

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
