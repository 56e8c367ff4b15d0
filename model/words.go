package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Question puts asks into Markdown, for a client that knows only text. It leaves
// out client tools, and is empty if there is nothing else. [ReadReply] reads the answer.
func Question(asks []Ask) string {
	var paragraphs []string
	approvals := 0
	for _, ask := range asks {
		switch ask.Kind {
		case Approval:
			approvals++
			paragraphs = append(paragraphs, approvalInWords(ask))
		case Input:
			paragraphs = append(paragraphs, cmp.Or(ask.Prompt, "The agent needs your input.")+readForm(ask.Schema).hint(ask.Prompt))
		case SignIn:
			paragraphs = append(paragraphs, strings.TrimSpace(cmp.Or(ask.Prompt, "Please sign in.")+"\n\n"+ask.URL),
				`Reply "done" when you have.`)
		case ClientTool:
		}
	}
	switch approvals {
	case 0:
	case 1:
		paragraphs = append(paragraphs, `Reply "yes" to allow it, or "no" to refuse.`)
	default:
		paragraphs = append(paragraphs, fmt.Sprintf(`Reply "yes" to allow all %d, or "no" to refuse them.`, approvals))
	}
	return strings.Join(paragraphs, "\n\n")
}

func approvalInWords(ask Ask) string {
	if ask.Call.ID == "" {
		return cmp.Or(ask.Prompt, "The agent asks for your approval.")
	}
	var input bytes.Buffer
	_ = json.Indent(&input, ask.Call.Input, "", "  ") // a normalized input is valid
	// No line of indented JSON starts with a backtick, so it cannot close the fence.
	text := fmt.Sprintf("The agent wants to run %q with:\n\n```json\n%s\n```", cmp.Or(ask.Call.Title, ask.Call.Label()), &input)
	return strings.TrimSpace(ask.Prompt + "\n\n" + text)
}

// InWords rewrites the end of a paused run for a client with no approval UI: the
// question becomes text, and only client tools stay as asks. Other ends are unchanged.
func InWords(end End) []ChatEvent {
	question := Question(end.Asks)
	if end.Outcome != Paused || question == "" {
		return []ChatEvent{end}
	}
	id := "question-" + end.Asks[0].ID
	end.Asks = slices.DeleteFunc(slices.Clone(end.Asks), func(a Ask) bool { return a.Kind != ClientTool })
	if len(end.Asks) == 0 {
		end.Outcome = Finished
	}
	return []ChatEvent{TextStart{ID: id, Key: id}, TextDelta{ID: id, Text: "\n\n" + question}, TextEnd{ID: id}, end}
}

// ReadReply takes what the user typed as the answer to open asks. "Yes" and "no"
// settle every approval; otherwise the text answers the first input that it fits.
// It returns nothing if the text is no answer, and so a new message.
func ReadReply(asks []Ask, text string) []Answer { return ReadReplyFrom("", asks, text) }

// ReadReplyFrom is [ReadReply] for the user of a client with this protocol.
func ReadReplyFrom(protocol string, asks []Ask, text string) []Answer {
	text = strings.TrimSpace(text)
	yes, isYesNo := readYesNo(text)
	verdict := Declined
	if yes {
		verdict = Granted
	}
	var answers []Answer
	for _, ask := range asks {
		switch {
		case isYesNo && (ask.Kind == Approval || ask.Kind == SignIn):
			answers = append(answers, ask.Settle(Answer{Verdict: verdict}))
		case ask.Kind == SignIn && plainWord(text) == "done":
			answers = append(answers, ask.Settle(Answer{Verdict: Granted}))
		case ask.Truthy && (isRefusal(text) || isConsent(text)):
			answers = append(answers, ask.Settle(Answer{Value: encode(text)}))
		}
	}
	if answers != nil || text == "" {
		return answers
	}
	for _, ask := range asks {
		if ask.Kind != Input || ask.OwnForm && ask.Extra.For(protocol) != nil || ask.Truthy && !answersTruthy(ask.Prompt, text) {
			continue
		}
		if value := readForm(ask.Schema).read(text, !isYesNo || yes); value != nil {
			return []Answer{ask.Settle(Answer{Value: value})}
		}
		if isYesNo && !yes {
			return []Answer{ask.Settle(Answer{Verdict: Declined})}
		}
	}
	return nil
}

func readYesNo(text string) (yes, ok bool) {
	word := plainWord(text)
	return word == "yes", word == "yes" || word == "no"
}

func plainWord(text string) string {
	return strings.ToLower(strings.TrimRight(strings.TrimSpace(text), ".!"))
}
