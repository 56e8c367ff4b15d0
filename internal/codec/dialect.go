package codec

import (
	"fmt"
	"slices"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The values of an agent's dialect that name no framework.
const (
	AutoDialect = "auto"
	NoDialect   = "none"
)

// Dialect checks the agent's setting against the dialects that its protocol has. It is empty for auto.
func (t Target) Dialect(known ...string) (string, error) {
	known = append([]string{AutoDialect, NoDialect}, known...)
	switch name := t.Settings.Dialect; {
	case name == "" || name == AutoDialect:
		return "", nil
	case slices.Contains(known, name):
		return name, nil
	default:
		return "", fmt.Errorf("this kind of agent has no dialect %q%s", name, config.Suggest(name, known))
	}
}

// DialectAt returns the dialect that a checkpoint remembers. Every codec that has
// dialects keeps it under this name.
func DialectAt(checkpoint model.JSON) string { return jsonx.Parse(checkpoint).String("dialect") }

// MostRefusals bounds the runs that are spent on refusing an agent which asks again
// and again, before it is sent the message that the user wrote instead of answering.
const MostRefusals = 8

// Dismissals refuses every ask.
func Dismissals(asks []model.Ask) (answers []model.Answer) {
	for _, ask := range asks {
		ask.Key, ask.Call.Key = ask.ID, ask.Call.ID // no normalizer has seen it
		answers = append(answers, ask.Settle(model.Answer{Verdict: model.Dismissed}))
	}
	return answers
}

// editRefused is what the agent and the user are told of an edit that the agent cannot take.
const editRefused = "The user changed the call's input, which this agent cannot take, so the call was refused."

// RefuseEdit turns an approval with edited input into a refusal, for an agent that would
// run the call as it was. The events tell of that, and are due once the agent has the request.
func RefuseEdit(answer model.Answer) (refusal model.Answer, due []model.ChatEvent) {
	refusal = answer.Ask.Settle(model.Answer{Verdict: model.Declined, Reason: editRefused})
	due = []model.ChatEvent{Lost("the edited input of an approved call, which was refused instead")}
	if key := answer.Ask.Call.Key; key != "" {
		due = append(due, model.ToolResult{ID: key, Denied: true, Error: editRefused})
	}
	return refusal, due
}
