package bridge

import (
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
}

type turnMark struct {
	mark
	turn *turn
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

// A match says how the messages of a request relate to the stored thread.
type match struct {
	messages []model.Message // of the request, without system messages
	users    []int           // indexes of its user messages
	marks    []turnMark      // of the thread
	// at[i] is the mark that users[i] is, or -1. The users from len(at) on are new.
	at []int
	// cut is the first mark that the request replaces, or len(marks).
	cut int
	// gaps says that the client has no message for an action, so that its replies run together.
	gaps bool
}

func (t *thread) match(req *Request) *match {
	m := new(match)
	for _, message := range req.Messages {
		if message.Role == model.System || message.Role == model.User && len(message.Parts) == 0 {
			continue
		}
		if message.Role == model.User {
			m.users = append(m.users, len(m.messages))
		}
		m.messages = append(m.messages, message)
	}
	for _, u := range t.turns {
		for _, mark := range u.head.Marks {
			switch {
			case u.head.Dropped:
			case mark.Action && req.Whole && !slices.ContainsFunc(m.messages, func(x model.Message) bool { return x.ID == mark.ID }):
				m.gaps = true
			default:
				m.marks = append(m.marks, turnMark{mark, u})
			}
		}
	}
	m.cut = len(m.marks)
	if len(m.users) == 0 || len(m.marks) == 0 {
		return m
	}
	hashes := make([]uint64, len(m.users))
	for i := range m.users {
		hashes[i] = hash(m.user(i))
	}
	if !m.byID(hashes, req.Whole) && req.Whole {
		m.byContent(hashes)
	}
	return m
}

func (m *match) user(i int) model.Message { return m.messages[m.users[i]] }

// byID reports whether any message has a known id.
func (m *match) byID(hashes []uint64, whole bool) bool {
	places := make(map[string]int, len(m.marks))
	for j, mark := range m.marks {
		places[mark.ID] = j
	}
	var at []int
	for i := range m.users {
		j, known := places[m.user(i).ID]
		switch {
		case known && m.marks[j].Hash == hashes[i]:
			at = append(at, j)
			m.at = at
		case known && whole:
			m.at, m.cut = at, j
			return true
		default:
			at = append(at, -1)
		}
	}
	if m.at != nil && whole {
		m.diverge(m.at[len(m.at)-1] + 1)
	}
	return m.at != nil
}

// byContent serves clients that send no ids, or new ones each time.
func (m *match) byContent(hashes []uint64) {
	common := func(from int) (n int) {
		for n < len(hashes) && from+n < len(m.marks) && hashes[n] == m.marks[from+n].Hash {
			n++
		}
		return n
	}
	align := func(from, n int) {
		for i := range n {
			m.at = append(m.at, from+i)
		}
	}
	prefix := common(0)
	if len(hashes) == 1 && m.endsWithUser() {
		// An app that sends only its last message may say the same thing twice.
		if prefix == len(m.marks) && m.user(0).ID == "" {
			align(0, 1)
		}
		return
	}
	if prefix < len(m.marks) && prefix < len(hashes) {
		// A window on the history ends with the thread's last message, or repeats it.
		for from := 1; from < len(m.marks); from++ {
			if n := common(from); from+n == len(m.marks) {
				align(from, n)
				return
			}
		}
	}
	if prefix > 0 {
		align(0, prefix)
		m.diverge(prefix)
		return
	}
	// Nothing is in common. If the request has an exchange of its own, it is another conversation.
	last := m.users[len(m.users)-1]
	if slices.ContainsFunc(m.messages[m.users[0]:last], func(x model.Message) bool { return x.Role == model.Assistant }) {
		m.diverge(0)
	}
}

// diverge notes that the request's new messages stand where the thread has mark j.
// That is an edit, unless the client only has not heard of a turn in progress.
func (m *match) diverge(j int) {
	if len(m.at) < len(m.users) && !slices.ContainsFunc(m.marks[j:], func(k turnMark) bool { return k.turn.active() }) {
		m.cut = j
	}
}

// known returns the request's last user message if the thread has it already.
func (m *match) known() *turnMark {
	if len(m.at) == 0 || len(m.at) < len(m.users) {
		return nil
	}
	return &m.marks[m.at[len(m.at)-1]]
}

// endsWithUser reports whether the client has no reply to its last message.
func (m *match) endsWithUser() bool {
	return len(m.users) > 0 && m.users[len(m.users)-1] == len(m.messages)-1
}

// redo makes the known last message new again.
func (m *match) redo() {
	last := len(m.at) - 1
	m.cut, m.at = m.at[last], m.at[:last]
}

// rewindTo returns the first turn that the request replaces, or nil.
func (m *match) rewindTo() *turn {
	if m.cut == len(m.marks) {
		return nil
	}
	return m.marks[m.cut].turn
}

// split returns the messages that the thread does not have, or will not have
// after the rewind: those to be answered, and the history before them.
func (m *match) split() (adopted, input []model.Message) {
	first := len(m.at) // a turn is rewound whole, so its earlier messages become new as well
	for first > 0 && m.at[first-1] >= 0 && m.marks[m.at[first-1]].turn == m.rewindTo() {
		first--
	}
	var rest []model.Message
	switch {
	case first == 0 && (len(m.marks) == 0 || m.marks[0].turn == m.rewindTo()):
		rest = m.messages
	case first < len(m.users):
		rest = m.messages[m.users[first]:]
	}
	n := len(rest)
	for n > 0 && rest[n-1].Role == model.User {
		n--
	}
	return rest[:n:n], rest[n:]
}

// replies returns what the client holds as the reply to each stored user message, by its id.
func (m *match) replies() map[string][]model.Message {
	replies := map[string][]model.Message{}
	for i, j := range m.at {
		end := len(m.messages)
		if i+1 < len(m.users) {
			end = m.users[i+1]
		}
		// A client that had only part of a reply in progress has not rewritten it.
		if reply := m.messages[m.users[i]+1 : end]; j >= 0 && len(reply) > 0 && !m.gaps && !m.marks[j].turn.active() {
			replies[m.marks[j].ID] = reply
		}
	}
	return replies
}
