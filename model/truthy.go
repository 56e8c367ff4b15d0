package model

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"
)

// An agent that asks with `if interrupt(…)` takes any text for a yes, and nothing on the
// wire tells it from one that wants a name or a colour. This file decides what of a
// user's words such an agent may be sent. A doubt ends in a refusal, and never in consent.

var (
	refusals = []string{
		"no", "n", "nope", "nah", "never", "false", "no thanks", "no thank you", "no way", "not now", "not yet", "don't", "do not",
		"cancel", "stop", "wait", "abort", "skip", "deny", "denied", "reject", "rejected", "decline", "declined", "refuse",
	}
	consents = []string{
		"yes", "y", "yeah", "yep", "sure", "true", "ok", "okay", "yes please", "go ahead", "do it",
		"approve", "approved", "accept", "allow", "confirm", "confirmed", "proceed", "continue",
	}
	// openers are words of a question that wants more than yes or no, and gates those of one that may not.
	openers = []string{
		"what", "which", "who", "whom", "whose", "when", "where", "why", "how",
		"enter", "provide", "specify", "choose", "select", "pick", "give", "tell", "describe", "revise",
	}
	gates = []string{"approve", "approval", "confirm", "confirmation", "proceed", "continue", "allow", "sure", "yes"}
)

func wordsOf(text string) []string {
	text = strings.ReplaceAll(strings.ToLower(text), "’", "'")
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '\'' })
}

func isRefusal(text string) bool {
	return slices.Contains(refusals, strings.Join(wordsOf(text), " "))
}

func isConsent(text string) bool {
	return slices.Contains(consents, strings.Join(wordsOf(text), " "))
}

// refuses reports whether the value of an input is a way to say no.
func refuses(value JSON) bool {
	var text string
	return json.Unmarshal(value, &text) == nil && isRefusal(text)
}

// SaysNo reports whether an input's value is nothing but a no: false, a word for it, or an
// object whose one member is false. Where accepting a form is itself consent, that must decline it.
func (a Answer) SaysNo() bool {
	var object map[string]JSON
	value := a.Value
	if json.Unmarshal(value, &object) == nil && len(object) == 1 {
		for _, member := range object {
			value = member
		}
		return string(value) == "false"
	}
	return string(value) == "false" || refuses(value)
}

// answersTruthy reports whether text that is neither a yes nor a no answers a question.
// If the question may be a gate, only a JSON object does: anything else is a new message.
func answersTruthy(question, text string) bool {
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		return true
	}
	words := wordsOf(question)
	has := func(list []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(list, word) })
	}
	switch {
	case has(gates):
		return false
	case has(openers):
		return true
	default: // such as "Your address:"
		return strings.HasSuffix(strings.TrimSpace(question), ":")
	}
}
