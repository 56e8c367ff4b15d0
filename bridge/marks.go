package bridge

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"agentbridge/model"
)

// A mark is how a stored user message is recognised when a client sends it again.
// Assistant messages are no guide, since clients rewrite them.
type mark struct {
	ID   string
	Hash uint64
	// Run is the run of its turn that it started.
	Run    int
	Spoken bool
	// Action says that it is only an action on a surface, which some clients keep no message for.
	Action bool
	// Client is the protocol that it came in. Where 0.1.0 stored none, the turn's stands for it.
	Client string
}

type turnMark struct {
	mark
	turn *turn
}

func (k turnMark) isFrom(protocol string) bool {
	return cmp.Or(k.Client, k.turn.head.Client) == protocol
}

// marksOf returns the marks of the turns that are part of the conversation.
func marksOf(turns []*turn) (marks []turnMark) {
	for _, u := range turns {
		if u.head.Dropped {
			continue
		}
		for _, mark := range u.head.Marks {
			marks = append(marks, turnMark{mark, u})
		}
	}
	return marks
}

// wasDropped reports whether a turn that was replaced or withdrawn had this very message.
func wasDropped(turns []*turn, message model.Message) bool {
	return slices.ContainsFunc(turns, func(u *turn) bool {
		return u.head.Dropped && slices.ContainsFunc(u.head.Marks, func(m mark) bool { return m.ID == message.ID && m.Hash == hash(message) })
	})
}

// hash covers what survives a trip through any protocol.
func hash(messages ...model.Message) uint64 {
	h := xxhash.New()
	for _, message := range messages {
		_, _ = h.WriteString(message.Text()) // a hash takes every write
		for _, part := range message.Parts {
			if file, ok := part.(model.File); ok {
				_, _ = h.WriteString(file.URL)
				_, _ = h.WriteString(file.Base64)
			}
		}
	}
	return h.Sum64()
}

// fingerprint tells a retry from another request under the same run id, where the ids of messages cannot.
func (r *Request) fingerprint() uint64 {
	if r.RunID == "" {
		return 0
	}
	var last model.Message
	if n := len(r.Messages); n > 0 {
		last = r.Messages[n-1]
	}
	return xxhash.Sum64(fmt.Append(nil, r.Rewind, len(r.Answers), len(r.Messages), hash(last), last.ID))
}
