package coding

import (
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Approved reports whether an answer allows the call as it is. These agents cannot take edited input.
func Approved(answer model.Answer) bool {
	return answer.Verdict == model.Granted && (answer.Value == nil || jsonx.Equal(answer.Value, answer.Ask.Call.Input))
}
