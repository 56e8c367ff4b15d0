package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Warnings describes each rule that can never match. signIn says whether calls have principals.
func (p Policy) Warnings(signIn bool) (warnings []string) {
	for i, r := range p {
		why := r.flaw(signIn)
		if j := slices.IndexFunc(p[:i], func(earlier rule) bool { return earlier.covers(r) }); why == "" && j >= 0 {
			why = place(j) + " comes first, and matches all that it does"
		}
		if why != "" {
			warnings = append(warnings, place(i)+" can never match: "+why)
		}
	}
	return warnings
}

// toolWithCommand is how some coding agents write such rules in their own settings.
var toolWithCommand = regexp.MustCompile(`^([\w*.-]+)\((.*)\)$`)

func (r rule) flaw(signIn bool) string {
	if found := toolWithCommand.FindStringSubmatch(r.Tool); found != nil {
		return fmt.Sprintf("%q is no tool's name; write {tool: %q, command: %q}", r.Tool, found[1], strings.Replace(found[2], ":*", " *", 1))
	}
	for i, pattern := range r.command {
		if len(pattern.forms) == 0 {
			return fmt.Sprintf("%q is not one command with plain words; each command of a line is matched by itself", r.Command[i])
		}
	}
	switch {
	case strings.ContainsAny(strings.Map(plainSpace, r.Tool), " \t()|"):
		return fmt.Sprintf("%q is no tool's name; give each tool a rule, and put a shell command under `command`", r.Tool)
	case r.Principals != nil && !signIn:
		return "it names principals, and nobody signs in"
	case r.Principals != nil && len(r.Principals) == 0:
		return "its list of principals is empty"
	default:
		return ""
	}
}

// covers reports whether r certainly matches every call that a later rule does.
func (r rule) covers(later rule) bool {
	return (r.Tool == "" || later.Tool != "" && r.tool.matches(later.Tool) && (later.Tool != "*" || r.Action == later.Action)) &&
		(r.Kind == "" || r.Kind == later.Kind) &&
		(r.Principals == nil || later.Principals != nil && slices.Equal(r.Principals, later.Principals)) &&
		(len(r.Input) == 0 || r.Action == later.Action && maps.Equal(r.Input, later.Input)) &&
		(len(r.Command) == 0 || r.Action == later.Action && slices.Equal(r.Command, later.Command))
}
