package a2a

import (
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// readPlainAnswer serves a client that does not know ADK's convention. It answers with
// one value: a data part, its JSON as text, or both, as Mastra does.
func (x *exchange) readPlainAnswer(req *bridge.Request, message *a2a.Message) {
	value, words, isData := valueIn(message)
	if value == nil || req.Answers != nil {
		return
	}
	log := x.logFor(message)
	if len(log) == 0 {
		return
	}
	end, _ := log[len(log)-1].(model.End)
	answers := approvalsBy(value, end.Asks, words)
	if i := slices.IndexFunc(end.Asks, func(a model.Ask) bool { return a.Kind == model.Input }); answers == nil && i >= 0 && isData && words == "" {
		answers = []model.Answer{{Ask: model.Ask{ID: end.Asks[i].ID}, Value: value}}
	}
	// The run takes the message's id, so that a retry answers no later question.
	for _, event := range log {
		if start, ok := event.(model.RunStart); ok && start.RunID == message.ID {
			answers = start.Answers
		}
	}
	if answers != nil {
		req.Messages, req.Answers, req.RunID = req.Messages[:len(req.Messages)-1], answers, message.ID
	}
}

// logFor returns the log of the task that a message names, or else of the last one in its context.
func (x *exchange) logFor(message *a2a.Message) []model.ChatEvent {
	var (
		run *bridge.Run
		err error
	)
	switch {
	case message.TaskID != "":
		run, err = x.turn(message.TaskID)
	case message.ContextID != "":
		run, err = x.Bridge.Latest(x.r.Context(), codec.Key(x.r, message.ContextID))
	}
	if run == nil || err != nil {
		return nil
	}
	log, _ := run.Log()
	return log
}

// valueIn returns a message's one value, and its text unless that only repeats the value.
func valueIn(message *a2a.Message) (value model.JSON, words string, isData bool) {
	for _, part := range message.Parts {
		switch data := dataOf(part); {
		case isText(part):
			words += part.Text()
		case data == nil || value != nil || isUI(part):
			return nil, "", false
		default:
			value, isData = data, true
		}
	}
	text := []byte(strings.TrimSpace(words))
	if jsonx.IsObject(text) && jsonx.Valid(text) && value == nil || value != nil && jsonx.Equal(text, value) {
		return text, "", isData
	}
	return value, string(text), isData
}

// isADK reports whether a message is from ADK's client, which marks it with its session.
func isADK(message *a2a.Message) bool {
	for key := range message.Metadata {
		if strings.HasPrefix(key, "adk_") {
			return true
		}
	}
	return false
}
