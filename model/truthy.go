package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// An agent that asks with `if interrupt(…)` takes any text or object for a yes, and nothing
// on the wire tells it from one that wants a name or a colour. This file decides what of a
// user's words such an agent may be sent. A doubt ends in a refusal, and never in consent.

var (
	refusals = []string{
		"no", "n", "nope", "nah", "never", "false", "no thanks", "no thank you", "no way", "not now", "not yet", "don't", "do not", "don't do it",
		"cancel", "cancelled", "canceled", "stop", "wait", "abort", "skip", "deny", "denied", "reject", "rejected", "decline", "declined", "refuse", "refused",
	}
	consents = []string{
		"yes", "y", "yeah", "yep", "sure", "true", "ok", "okay", "yes please", "go ahead", "do it",
		"approve", "approved", "accept", "accepted", "allow", "allowed", "confirm", "confirmed", "proceed", "continue",
	}
	negations = []string{"no", "not", "never", "don't", "dont", "cancel", "stop"}
	// verdictMembers are where an object has its yes or no, beside those that are named by one.
	verdictMembers = []string{"decision", "decisions", "action", "type", "status", "answer", "response", "approval", "confirmation", "value", "result"}
	// gates are words of a question that may want only yes or no, however it begins.
	gates = []string{"approve", "approval", "confirm", "confirmation", "proceed", "continue", "allow", "sure", "yes"}
)

const requestVerbs = `(enter|provide|specify|choose|select|pick|give|tell|describe|revise)\b`

// A word opens a question only where it begins it: "Refund the order, which costs $50?" is a gate.
var (
	sentencePattern = regexp.MustCompile(`(?m)\S.*?([.!?](\s|$)|$)`)
	asksWhat        = regexp.MustCompile(`(^|: )((so|and|now|in|to|for|on|at|from|by|with) )?(what|which|who|whom|whose|when|where|why|how)\b|, (what|how)\b|you (please )?` + requestVerbs)
	requests        = regexp.MustCompile(`(^|[:,] |please )` + requestVerbs)
	suggests        = regexp.MustCompile(`\b(how about|what about|why not|why don)`)
)

func wordsOf(text string) []string {
	text = strings.ReplaceAll(strings.ToLower(text), "’", "'")
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '\'' })
}

func hasAny(text string, list []string) bool {
	return slices.ContainsFunc(wordsOf(text), func(word string) bool { return slices.Contains(list, word) })
}

func clausesOf(text string) []string {
	clauses := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;.!\n", r) })
	return slices.DeleteFunc(clauses, func(clause string) bool { return len(wordsOf(clause)) == 0 })
}

// saysOnly reports whether a text is one of the phrases, or several in a row.
func saysOnly(text string, phrases []string) bool {
	listed := func(text string) bool { return slices.Contains(phrases, strings.Join(wordsOf(text), " ")) }
	clauses := clausesOf(text)
	return listed(text) || len(clauses) > 0 && !slices.ContainsFunc(clauses, func(clause string) bool { return !listed(clause) })
}

func isRefusal(text string) bool { return saysOnly(text, refusals) }

func isConsent(text string) bool { return saysOnly(text, consents) }

// opensWithRefusal is true of "No, use the other card".
func opensWithRefusal(text string) bool {
	clauses := clausesOf(text)
	return len(clauses) > 0 && isRefusal(clauses[0])
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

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

// holdsNo reports whether a value has a no for its verdict, as {"approved": false} and {"action": "reject"} do.
func holdsNo(value JSON) bool {
	var (
		object map[string]JSON
		list   []JSON
	)
	if json.Unmarshal(value, &list) == nil {
		return slices.ContainsFunc(list, holdsNo)
	}
	if json.Unmarshal(value, &object) != nil {
		return string(value) == "false" || refuses(value)
	}
	for name, member := range object {
		if (hasAny(name, consents) || hasAny(name, verdictMembers)) && holdsNo(member) || isRefusal(name) && string(member) == "true" {
			return true
		}
	}
	return false
}

// Guards reports whether an answer to the ask may be taken for consent, and so must be a person's.
func (a Ask) Guards() bool { return a.Kind == Approval || a.Truthy && !wantsText(a.Prompt) }

// withholds reports whether the value that a client gives to a truthy input must not reach the agent.
// A client of the agent's own protocol may have been written for it, so only its plain no is held back.
func (a Ask) withholds(answer Answer) bool {
	var text string
	isText := json.Unmarshal(answer.Value, &text) == nil
	text = strings.TrimSpace(text)
	switch {
	case a.Extra != nil && answer.Extra.For(a.Extra.Protocol) != nil:
		return opensWithRefusal(text) && !isObject(text)
	case isObject(text):
		return holdsNo(JSON(text))
	case isText:
		return !isConsent(text) && !answersTruthy(a.Prompt, text)
	default:
		return holdsNo(answer.Value)
	}
}

// answersTruthy reports whether text that is neither a yes nor a no answers a question.
// If the question may be a gate, only a JSON object does: anything else is a new message.
func answersTruthy(question, text string) bool {
	switch {
	case isObject(text):
		return true
	case opensWithRefusal(text) || hasAny(question, gates):
		return false
	default: // "Your address:" is a label, but "About to delete these:" has the same form
		return wantsText(question) || strings.HasSuffix(strings.TrimSpace(question), ":") && !hasAny(text, negations)
	}
}

// wantsText reports whether a prompt plainly asks for more than yes or no. The JSON
// that may follow it is data, such as the mail to be sent, and asks nothing.
func wantsText(prompt string) (wants bool) {
	if hasAny(prompt, gates) {
		return false
	}
	question, _, _ := strings.Cut(prompt, "{")
	if isObject(prompt) {
		var members map[string]any
		_ = json.Unmarshal([]byte(prompt), &members) // it is valid
		for name, value := range members {
			if text, _ := value.(string); slices.Contains([]string{"query", "task", "instruction"}, name) {
				question += text + "\n"
			}
			wants = wants || hasAny(name, []string{"revise"})
		}
	}
	for _, sentence := range sentencePattern.FindAllString(strings.ToLower(question), -1) {
		sentence = strings.TrimSpace(sentence)
		asks := strings.HasSuffix(sentence, "?")
		switch {
		case asksWhat.MatchString(sentence) && !suggests.MatchString(sentence) && !strings.HasSuffix(sentence, "."), !asks && requests.MatchString(sentence):
			wants = true
		case asks && (!wants || !strings.Contains(sentence, " or ")): // "Which? Red or blue?" is one question
			return false
		}
	}
	return wants
}
