package a2a

import (
	"cmp"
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

// approvalsBy answers the open approvals, or the one that the value names, if it is a clear yes or no.
func approvalsBy(value model.JSON, asks []model.Ask, words string) (answers []model.Answer) {
	verdict, fields := verdictIn(value), jsonx.Parse(value)
	answer := model.Answer{Verdict: verdict, Value: fields.Value("editedArgs")}
	switch {
	case verdict == "":
		return nil
	case verdict != model.Granted:
		answer.Value, answer.Reason = nil, cmp.Or(fields.String("reason"), words)
	case words != "" && verdictOf(words) != model.Granted:
		return nil // they may take it back, or set a condition
	case slices.ContainsFunc([]string{"args", "arguments", "input"}, func(name string) bool { return fields.Value(name) != nil }):
		return nil // it may approve other input than the call has
	}
	named := cmp.Or(fields.String("approvalId"), fields.String("toolCallId"), fields.String("id"))
	for _, ask := range asks {
		if ask.Kind == model.Approval && (named == "" || named == ask.ID || named == ask.Call.ID) {
			answer.Ask.ID = ask.ID
			answers = append(answers, answer)
		}
	}
	return answers
}

var (
	yesWords = []string{"yes", "true", "approve", "approved", "accept", "accepted", "allow", "allowed", "confirm", "confirmed", "grant", "granted"}
	noWords  = []string{"no", "false", "deny", "denied", "reject", "rejected", "decline", "declined", "refuse", "refused", "cancel", "cancelled", "canceled"}
	// verdictMembers hold a verdict, as do those that are named by one of the words above.
	verdictMembers = []string{"decision", "action", "answer", "response", "approval", "confirmation", "value", "result"}
)

func verdictOf(word string) model.Verdict {
	switch word = strings.ToLower(strings.Trim(word, " .!\n")); {
	case slices.Contains(yesWords, word):
		return model.Granted
	case slices.Contains(noWords, word):
		return model.Declined
	default:
		return ""
	}
}

// verdictIn reads true, "yes", {"approved": true}, {"decision": "reject"} and their like.
// It returns nothing if members disagree, or if one that should be a verdict is none.
func verdictIn(value model.JSON) model.Verdict {
	if !jsonx.IsObject(value) {
		return verdictOf(jsonx.ToText(value))
	}
	said := map[model.Verdict]bool{}
	for name, member := range members(value) {
		content, _ := member.(model.JSON)
		switch named := verdictOf(name); {
		case named == model.Granted || slices.Contains(verdictMembers, strings.ToLower(name)):
			said[verdictIn(content)] = true
		case named == model.Declined && string(content) != "false":
			said[model.Declined] = true
		}
	}
	for verdict := range said {
		if len(said) == 1 {
			return verdict
		}
	}
	return ""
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
