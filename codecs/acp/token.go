package acp

import (
	"bytes"

	"agentbridge/internal/wire/jsonx"
)

// A token is a chunk that has a text and nothing else. Nearly every update is one, and differs from
// the one before only in that text. A tokenShape is all the rest of it, and never changes.
type tokenShape struct {
	session, kind, message string
	line, params           jsonx.Stencil
}

// shapeOf returns nil if m is no token. It needs the members of m, which was read from line, in l.params.
func (l *link) shapeOf(m *message, line []byte, session string) *tokenShape {
	members := 2
	if l.update.Peek("messageId") != nil {
		members++
	}
	if m.id != nil || l.update.Len() != members || l.content.Len() != 2 || string(l.content.Peek("type")) != `"text"` || !isText(m.text) || isBlank(m.text) {
		return nil
	}
	shape := &tokenShape{session: session, kind: m.kind, message: l.update.Intern("messageId", &l.lastMessage)}
	shape.line.Cut(line, m.text)
	shape.params.Cut(m.params, m.text)
	return shape
}

// handleToken takes a line without parsing it, if it has the shape of the last token.
func (l *link) handleToken(line []byte) bool {
	shape := l.lastToken
	if shape == nil {
		return false
	}
	text := shape.line.Match(line)
	if text == nil || isBlank(text) {
		return false
	}
	l.route(shape.session, &message{method: methodUpdate, kind: shape.kind, text: bytes.Clone(text), token: shape})
	return true
}

func isText(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// isBlank reports whether a chunk with this text has nothing to say but its _meta.
func isBlank(text []byte) bool { return string(text) == `""` }
