package jsonx

import (
	"bytes"
	"slices"
)

// A Stencil recognises the messages that differ from an earlier one in one string and nothing
// else. The tokens of a reply do, so only the first need be parsed. The zero value matches nothing.
type Stencil struct{ before, after []byte }

// Cut makes a stencil of a valid message, with a hole where it has the string value quoted.
// If those bytes occur twice, the place is in doubt, and the stencil matches nothing.
func (s *Stencil) Cut(message, quoted []byte) {
	s.Clear()
	if at := bytes.Index(message, quoted); at > 0 && !bytes.Contains(message[at+1:], quoted) {
		s.before, s.after = append(s.before, message[:at]...), append(s.after, message[at+len(quoted):]...)
	}
}

// Clear makes the stencil match nothing.
func (s *Stencil) Clear() { s.before, s.after = s.before[:0], s.after[:0] }

// Fill returns the message that has quoted in the hole.
func (s *Stencil) Fill(quoted []byte) []byte { return slices.Concat(s.before, quoted, s.after) }

// Match returns the string that a message has in the hole, as it is written, or nil if the message does not fit.
func (s *Stencil) Match(message []byte) (quoted []byte) {
	rest, begins := bytes.CutPrefix(message, s.before)
	quoted, ends := bytes.CutSuffix(rest, s.after)
	if len(s.before) == 0 || !begins || !ends || !isAt(quoted, 0, '"') || valueEnd(quoted, 0) != len(quoted) {
		return nil
	}
	return quoted
}
