// Package policy decides an agent's approvals by the rules of a config.
package policy

import (
	"fmt"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/model"
)

// A Policy is a list of rules, of which the first that matches counts.
type Policy []rule

type rule struct {
	config.Rule
	tool    pattern
	input   map[string]pattern
	command []commandPattern
}

// New compiles rules. One that cannot be compiled matches nothing; see [Policy.Warnings].
func New(rules []config.Rule) Policy {
	p := make(Policy, len(rules))
	for i, given := range rules {
		r := rule{Rule: given, tool: newPattern(given.Tool), input: map[string]pattern{}}
		for member, text := range given.Input {
			r.input[member] = newMemberPattern(text)
		}
		for _, text := range given.Command {
			r.command = append(r.command, newCommandPattern(text))
		}
		p[i] = r
	}
	return p
}

// A fit is whether a rule matches a call.
type fit int

const (
	no fit = iota
	// unknownName and unknownCommand say that the rule may match, and that there is no telling.
	unknownName
	unknownCommand
	yes
)

var caveats = map[fit]string{
	unknownName:    "The agent did not name this tool, so the call could not be checked against the bridge's deny rules.",
	unknownCommand: "What this command would run is not plain to see, so it could not be checked against the bridge's deny rules.",
}

// Decide judges each command of a call by itself. One that is denied denies the call, and it is allowed only if all are.
func (p Policy) Decide(principal string, context model.ToolCallContext) bridge.Ruling {
	c := readCall(principal, context)
	var (
		allowed, asked bridge.Ruling
		asks           bool
	)
	for _, command := range c.commands {
		switch ruling := p.decide(c, command); {
		case ruling.Verdict == model.Declined:
			return ruling
		case ruling.Verdict == "":
			if asks = true; asked.Caveat == "" {
				asked = ruling
			}
		case allowed.Verdict == "":
			allowed = ruling
		}
	}
	if asks {
		return asked
	}
	return allowed
}

// decide lets no later rule allow what an earlier one may have been meant to stop.
func (p Policy) decide(c call, command command) (ruling bridge.Ruling) {
	inDoubt := false
	for i, r := range p {
		switch fit := r.fits(c, command); {
		case fit == no:
		case fit != yes && r.Action == config.Deny:
			inDoubt, ruling.Caveat = true, caveats[fit]
		case fit != yes:
			inDoubt = inDoubt || r.Action == config.Ask && fit == unknownCommand
		case r.Action == config.Deny:
			return bridge.Ruling{Verdict: model.Declined, Rule: place(i)}
		case r.Action == config.Ask:
			return ruling
		case !inDoubt:
			return bridge.Ruling{Verdict: model.Granted, Rule: place(i)}
		}
	}
	return ruling
}

func place(i int) string { return fmt.Sprintf("policy[%d]", i) }

// fits is strict for a rule that allows, and generous for one that denies or asks.
func (r rule) fits(c call, command command) fit {
	if r.Kind != "" && string(r.Kind) != c.Kind || r.Principals != nil && !slices.Contains(r.Principals, c.principal) {
		return no
	}
	for member, pattern := range r.input {
		if !r.fitsMember(pattern, c.member(member)) || r.Action == config.Allow && c.slipsThrough(member, pattern) {
			return no
		}
	}
	return min(r.fitsName(c), r.fitsCommand(c, command))
}

// slipsThrough reports whether the * of a pattern for a shell's line would also stand for further commands, or a redirection.
func (c call) slipsThrough(member string, p pattern) bool {
	partlyOpen := p.text != "*" && strings.Contains(p.text, "*")
	return partlyOpen && slices.Contains(commandMembers, member) && c.isShell() && (!c.plain || len(c.commands) > 1)
}

func (r rule) fitsName(c call) fit {
	switch {
	case r.Tool == "":
		return yes
	case c.Name == "" && (r.Action == config.Allow || !r.tool.matches("")): // not even "*" allows such a call
		return unknownName
	case r.tool.matches(c.Name):
		return yes
	default:
		return no
	}
}

func (r rule) fitsMember(p pattern, values []string) bool {
	if r.Action == config.Allow {
		return len(values) > 0 && !slices.ContainsFunc(values, func(value string) bool { return !p.contains(value) })
	}
	return slices.ContainsFunc(values, p.touches)
}

func (r rule) fitsCommand(c call, command command) fit {
	if len(r.command) == 0 {
		return yes
	}
	best, namesTool := no, r.Tool != "" && !strings.Contains(r.Tool, "*")
	for _, pattern := range r.command {
		if r.Action != config.Allow {
			best = max(best, pattern.touches(command))
		} else if c.plain && (namesTool || c.isShell()) && pattern.contains(command) {
			best = yes
		}
	}
	return best
}
