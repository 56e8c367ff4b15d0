package aisdk

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// readEdits finds the approvals whose call has other input than was asked about. The protocol has
// no field for an edit, so an app changes the part itself, and its user has not approved the original.
func (in inbound) readEdits(r *http.Request, req *bridge.Request) {
	if !slices.ContainsFunc(req.Answers, approves) {
		return
	}
	run, err := in.Bridge.Peek(r.Context(), codec.Key(r, req.ThreadID))
	if err != nil {
		return // Start says what is wrong with the thread
	}
	log, _ := run.Log()
	end, _ := log[len(log)-1].(model.End)
	for _, ask := range end.Asks {
		i := slices.IndexFunc(req.Answers, func(a model.Answer) bool { return approves(a) && a.Ask.ID == ask.ID })
		if held := inputHeld(req.Messages, ask.Call.ID); i >= 0 && held != nil && !sameInJavaScript(held, ask.Call.Input) {
			req.Answers[i].Value = held
		}
	}
}

func approves(answer model.Answer) bool {
	return answer.Ask.Kind == model.Approval && answer.Verdict == model.Granted
}

// inputHeld returns the input that the client has for a call, unless it has left that out.
func inputHeld(messages []model.Message, call string) model.JSON {
	for _, message := range slices.Backward(messages) {
		for _, part := range slices.Backward(message.Parts) {
			if use, ok := part.(model.ToolUse); ok && use.Call.ID == call {
				if string(use.Call.Input) == "{}" {
					return nil
				}
				return use.Call.Input
			}
		}
	}
	return nil
}

// sameInJavaScript compares numbers as a browser has them, which writes 1.0 as 1 and rounds long ones.
func sameInJavaScript(a, b model.JSON) bool {
	var x, y any
	return json.Unmarshal(a, &x) != nil || json.Unmarshal(b, &y) != nil || reflect.DeepEqual(x, y)
}
