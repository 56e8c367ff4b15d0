package check

import (
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
)

// A shape lists members as NAME:TYPE, with "?" after a name that may be absent.
// TYPE is a type of JSON, "any", or several of those or of 'strings', between bars.
type shape string

// fault says how an object differs from the shape. It is empty if it fits.
func (s shape) fault(o *jsonx.Object) string {
	for member := range strings.FieldsSeq(string(s)) {
		name, wanted, _ := strings.Cut(member, ":")
		name, optional := strings.CutSuffix(name, "?")
		value := o.Peek(name)
		fits := func(want string) bool {
			return want == "any" || want == typeOf(value) || want == "'"+o.String(name)+"'"
		}
		switch {
		case value == nil && !optional:
			return name + " is missing"
		case value != nil && !slices.ContainsFunc(strings.Split(wanted, "|"), fits):
			return name + " must be " + strings.ReplaceAll(wanted, "|", " or ")
		}
	}
	return ""
}

func typeOf(value []byte) string {
	switch value[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return "number"
	}
}

// fits reports whether an object in an event has a shape, and breaks the rule if it has not.
func (r *Report) fits(rule rule, event []byte, what string, o *jsonx.Object, s shape) bool {
	fault := s.fault(o)
	if fault != "" {
		r.broke(rule, event, "in "+what+", "+fault)
	}
	return fault == ""
}

// object parses an event, and breaks the rule if that is not an object.
func (r *Report) object(rule rule, event []byte) (o *jsonx.Object, ok bool) {
	o = new(jsonx.Object)
	if o.Parse(event) != nil {
		r.broke(rule, event, "it is not a JSON object")
		return nil, false
	}
	return o, true
}

// spans holds what is open, such as "text m1", in the order of opening.
type spans []string

// open reports whether the span was closed before.
func (s *spans) open(name string) bool {
	fresh := !slices.Contains(*s, name)
	if fresh {
		*s = append(*s, name)
	}
	return fresh
}

// close reports whether the span was open.
func (s *spans) close(name string) bool {
	before := len(*s)
	*s = slices.DeleteFunc(*s, func(open string) bool { return open == name })
	return len(*s) < before
}

func (s *spans) String() string { return strings.Join(*s, ", ") }
