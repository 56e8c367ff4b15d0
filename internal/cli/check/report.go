package check

import (
	"fmt"
	"slices"
	"strings"

	"agentbridge/internal/cli/terminal"
)

// Topic is what a group of rules is about.
type Topic string

const (
	discovery   Topic = "discovery"
	validEvents Topic = "valid events"
	uniqueIDs   Topic = "unique ids"
	order       Topic = "order"
	oneEnding   Topic = "one ending"
	secondTurn  Topic = "second turn"
	afterTool   Topic = "after a tool"
	approval    Topic = "approval"
	ownThreads  Topic = "separate threads"
	replay      Topic = "replay"
	cancel      Topic = "cancel"
)

var topics = []Topic{discovery, validEvents, uniqueIDs, order, oneEnding, secondTurn, afterTool, ownThreads, replay, cancel}

// Status is how a topic came out.
type Status string

// Only Failed stands for a broken rule.
const (
	Passed   Status = "passed"
	Failed   Status = "failed"
	Untested Status = "untested"
)

// A Report is all that a check found.
type Report struct {
	Protocol string `json:"protocol"`
	// Framework is the dialect that the agent was recognised by, or was set to.
	Framework string `json:"framework,omitempty"`
	// OK says that the agent replied, and broke no rule.
	OK       bool      `json:"ok"`
	Tests    []Test    `json:"tests"`
	Findings []Finding `json:"findings"`
	// Untested names what is left open, beside whole topics.
	Untested []string `json:"untested"`

	redact   func(string) string
	approves bool
	// Answered says that the first turn went well enough to show that the agent is of this kind.
	Answered bool `json:"-"`
}

// A Test is the result for one topic.
type Test struct {
	Topic  Topic  `json:"name"`
	Status Status `json:"status"`
	Note   string `json:"note,omitempty"`
}

// A Finding is the first time that the agent went against a rule.
type Finding struct {
	ID    string `json:"id"`
	Topic Topic  `json:"test"`
	// Broken is false for what the specification allows or leaves open, but clients suffer from.
	Broken bool   `json:"broken"`
	Rule   string `json:"rule"`
	Detail string `json:"detail,omitempty"`
	Event  string `json:"event"`
	// Client is what a real client does with the event.
	Client string `json:"client"`
	Count  int    `json:"count"`
}

// A rule is a sentence of a specification, and what a client does if it does not hold.
type rule struct {
	id           string
	topic        Topic
	text, client string
}

// eventWidth bounds the event that a finding quotes.
const eventWidth = 400

func (r *Report) broke(rule rule, event []byte, detail string) { r.add(rule, true, event, detail) }
func (r *Report) warn(rule rule, event []byte, detail string)  { r.add(rule, false, event, detail) }

func (r *Report) add(rule rule, broken bool, event []byte, detail string) {
	detail = terminal.Short(r.redact(detail), eventWidth)
	// The details of a fault in form say which field it is in, so each is worth telling.
	const mostOfARule = 8
	same := 0
	for i := range r.Findings {
		if f := &r.Findings[i]; f.ID == rule.id && f.Broken == broken {
			if same++; f.Detail == detail || rule.topic != validEvents || same == mostOfARule {
				f.Count++
				return
			}
		}
	}
	quoted := "(none came)"
	if len(event) > 0 {
		quoted = terminal.Short(r.redact(string(event)), eventWidth)
	}
	r.Findings = append(r.Findings, Finding{
		ID: rule.id, Topic: rule.topic, Broken: broken, Rule: rule.text, Detail: detail, Event: quoted, Client: rule.client, Count: 1,
	})
}

// breaches counts the times that a rule was broken.
func (r *Report) breaches() (n int) {
	for _, f := range r.Findings {
		if f.Broken {
			n += f.Count
		}
	}
	return n
}

// settle gives a topic its result, unless it has one. Broken rules overrule it in the end.
func (r *Report) settle(topic Topic, status Status, note string) {
	if !slices.ContainsFunc(r.Tests, func(t Test) bool { return t.Topic == topic }) {
		r.Tests = append(r.Tests, Test{topic, status, terminal.Line(r.redact(note))})
	}
}

func (r *Report) close(replied bool, whyNot string) {
	topics := topics
	if r.approves {
		topics = append(slices.Clip(topics), approval)
	}
	for _, topic := range topics {
		r.settle(topic, Untested, whyNot)
	}
	slices.SortFunc(r.Tests, func(a, b Test) int { return slices.Index(topics, a.Topic) - slices.Index(topics, b.Topic) })
	for _, f := range r.Findings {
		if f.Broken {
			r.Tests[slices.Index(topics, f.Topic)] = Test{Topic: f.Topic, Status: Failed}
		}
	}
	r.OK = replied && r.breaches() == 0
}

// String is the report for people.
func (r *Report) String() string {
	var b strings.Builder
	if r.Framework != "" {
		b.WriteString("Framework: " + r.Framework + "\n\n")
	}
	for _, test := range r.Tests {
		b.WriteString(strings.TrimSpace(fmt.Sprintf("%-9s %-17s %s", test.Status, test.Topic, test.Note)) + "\n")
	}
	for _, f := range r.Findings {
		title := "Warning"
		if f.Broken {
			title = "BROKEN"
		}
		fmt.Fprintf(&b, "\n%s %s", title, f.ID)
		if f.Count > 1 {
			fmt.Fprintf(&b, " (%d times)", f.Count)
		}
		fmt.Fprintf(&b, "\n  Rule:   %s\n  Event:  %s\n", f.Rule, f.Event)
		if f.Detail != "" {
			fmt.Fprintf(&b, "  Fault:  %s\n", f.Detail)
		}
		fmt.Fprintf(&b, "  Client: %s\n", f.Client)
	}
	if len(r.Untested) > 0 {
		b.WriteString("\nNot tested:\n  " + strings.Join(r.Untested, "\n  ") + "\n")
	}
	return b.String()
}
