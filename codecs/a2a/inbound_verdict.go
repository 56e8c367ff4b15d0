package a2a

import (
	"cmp"
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Clients have no common form for a yes or a no in a data part. These are the words and the
// members that they use. Names are in lower case, with no underscores.
var (
	yesWords = []string{"yes", "true", "approve", "approved", "accept", "accepted", "allow", "allowed", "confirm", "confirmed", "grant", "granted"}
	noWords  = []string{"no", "false", "deny", "denied", "reject", "rejected", "decline", "declined", "refuse", "refused", "cancel", "cancelled", "canceled"}
	// verdictMembers hold a verdict, as do those that are named by one of the words above.
	verdictMembers = []string{"decision", "decisiontype", "action", "answer", "response", "approval", "confirmation", "value", "result"}
	// looseMembers may hold a verdict, or something else.
	looseMembers = []string{"type", "status", "choice", "outcome"}
	idMembers    = []string{"id", "approvalid", "toolcallid", "callid", "interruptid"}
	inputMembers = []string{"args", "arguments", "input"}
)

// approvalsBy answers the open approvals, or those that the value names, if it is a clear yes or no.
func approvalsBy(value model.JSON, asks []model.Ask, words string) (answers []model.Answer) {
	var b ballot
	b.read(value)
	if len(b.verdicts) == 0 || len(slices.Compact(b.verdicts)) > 1 || b.verdicts[0] == "" {
		return nil
	}
	answer := model.Answer{Verdict: b.verdicts[0], Value: b.edited}
	if answer.Verdict != model.Granted {
		answer.Value, answer.Reason = nil, cmp.Or(b.reason, words)
	} else if b.qualified || words != "" && verdictOf(words) != model.Granted {
		return nil // they may take it back, set a condition, or approve other input than the call has
	}
	named := func(ask model.Ask) bool {
		return slices.Contains(b.texts, ask.ID) || slices.Contains(b.texts, ask.Call.ID)
	}
	all := !b.hasID && !slices.ContainsFunc(asks, named)
	for _, ask := range asks {
		if ask.Kind == model.Approval && (named(ask) || all && (b.tool == "" || b.tool == ask.Call.Name)) {
			answer.Ask.ID = ask.ID
			answers = append(answers, answer)
		}
	}
	if answer.Value != nil && len(answers) > 1 {
		return nil // an edit is of one call, and it has not said which
	}
	return answers
}

// A ballot is all that a value says about approvals.
type ballot struct {
	// verdicts has an empty one for a member that should be a verdict and is none.
	verdicts     []model.Verdict
	edited       model.JSON
	reason, tool string
	// texts are its other strings, any of which may be an id. hasID says that one is meant to be.
	texts []string
	hasID bool
	// qualified says that it has data which the bridge does not understand.
	qualified bool
}

// read takes true, "yes", {"approved": true}, {"decision": "reject"} and their like.
func (b *ballot) read(value model.JSON) {
	if !jsonx.IsObject(value) {
		b.verdicts = append(b.verdicts, verdictOf(jsonx.ToText(value)))
		return
	}
	before := len(b.verdicts)
	for name, member := range members(value) {
		content, _ := member.(model.JSON)
		b.member(strings.ReplaceAll(strings.ToLower(name), "_", ""), content)
	}
	if len(b.verdicts) == before {
		b.verdicts = append(b.verdicts, "")
	}
}

func (b *ballot) member(name string, content model.JSON) {
	text, _ := jsonx.Unquote(content)
	switch named := verdictOf(name); {
	case named == model.Granted || slices.Contains(verdictMembers, name), slices.Contains(looseMembers, name) && verdictOf(text) != "":
		b.read(content)
	case named == model.Declined && string(content) != "false":
		b.verdicts = append(b.verdicts, model.Declined)
	case jsonx.IsNull(content):
	case name == "editedargs":
		b.edited = content
	case slices.Contains(inputMembers, name), len(members(content)) > 0, content[0] == '[':
		b.qualified = true
	case name == "reason":
		b.reason = text
	case name == "tool" || name == "toolname":
		b.tool = text
	default:
		b.hasID = b.hasID || slices.Contains(idMembers, name) && string(content) != `""`
		if text != "" {
			b.texts = append(b.texts, text)
		}
	}
}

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
