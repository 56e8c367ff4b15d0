package acp

import (
	"bytes"

	"agentbridge/internal/wire/jsonx"
)

// A token is a chunk that has a text and nothing else. Nearly every update is one, so the
// goroutine that reads the agent takes it apart for the run, which need not parse it again.
type token struct {
	message string
	// quoted is the text as it was written. It is nil for any other update.
	quoted []byte
}

// tokenIn returns the token in an update, of which l.update has the members.
func (l *link) tokenIn(update []byte) token {
	members, text := 2, l.content.Peek("text")
	if l.update.Peek("messageId") != nil {
		members++
	}
	if l.update.Len() != members || l.content.Len() != 2 || string(l.content.Peek("type")) != `"text"` || !isText(text) || isBlank(&l.content) {
		return token{}
	}
	return token{message: l.update.Intern("messageId", &l.lastMessage), quoted: within(update, text)}
}

func isText(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// isBlank reports whether a chunk with this content has nothing to say but its _meta.
func isBlank(content *jsonx.Object) bool { return string(content.Peek("text")) == `""` }

// within returns the bytes of a copy that equal a part of its original.
func within(copied, part []byte) []byte {
	start := bytes.Index(copied, part)
	return copied[start : start+len(part)]
}
