package bridge

import (
	"slices"

	"agentbridge/model"
)

// A match says how the messages of a request relate to the stored thread.
type match struct {
	messages []model.Message // of the request, without system messages
	users    []int           // indexes of its user messages
	ids      map[string]bool // of its user messages
	marks    []turnMark      // of the thread
	// at[i] is the mark that users[i] is, or -1. The users from len(at) on are new.
	at []int
	// cut is the first mark that the request replaces, or len(marks).
	cut int
	// gaps says that the client has no message for an action, so that its replies run together.
	gaps bool
	// unseen are the turns that clients of other protocols added, and that the request does not hold.
	unseen []*turn
	// behind says that the thread has gone on since the end of the client's history.
	behind bool
}

func newMatch(turns []*turn, req *Request) *match {
	m := &match{ids: map[string]bool{}}
	for _, message := range req.Messages {
		if message.Role == model.System || message.Role == model.User && len(message.Parts) == 0 {
			continue
		}
		if message.Role == model.User {
			m.users, m.ids[message.ID] = append(m.users, len(m.messages)), true
		}
		m.messages = append(m.messages, message)
	}
	all := marksOf(turns)
	var hashes []uint64
	if len(all) > 0 {
		for i := range m.users {
			hashes = append(hashes, hash(m.user(i)))
		}
	}
	// A client that keeps no ids may hold another's turns all the same. But two users' words can be
	// alike by chance, so that is believed only if it replaces none of them.
	keepsIDs := slices.ContainsFunc(all, func(k turnMark) bool { return m.ids[k.ID] })
	trial := *m
	trial.align(all, hashes, req, !keepsIDs && len(m.messages) > 1)
	atRisk := trial.marks[trial.cut:]
	if trial.known() != nil && trial.endsWithUser() {
		atRisk = trial.marks[trial.at[len(trial.at)-1]:] // it may be asked again
	}
	if keepsIDs || !slices.ContainsFunc(atRisk, func(k turnMark) bool { return !k.isFrom(req.Protocol) }) {
		return &trial
	}
	m.align(all, hashes, req, false)
	return m
}

// align finds the request's messages among the marks. With byWords, another protocol's mark needs no id to be found.
func (m *match) align(all []turnMark, hashes []uint64, req *Request, byWords bool) {
	unseenAtEnd := m.selectMarks(all, hashes, req, byWords)
	m.cut = len(m.marks)
	if len(m.users) == 0 || len(m.marks) == 0 {
		return
	}
	if !m.byID(hashes, req.Whole) && req.Whole {
		m.byContent(hashes)
	}
	if req.Whole && len(m.at) > 0 {
		m.behind = unseenAtEnd || m.at[len(m.at)-1] < len(m.marks)-1
	}
}

// selectMarks leaves out the marks that a client with a history cannot be expected to have,
// so that their absence is no edit. It reports whether the last is another protocol's.
func (m *match) selectMarks(all []turnMark, hashes []uint64, req *Request, byWords bool) (unseenAtEnd bool) {
	optional := func(k turnMark) bool { return k.Action || !k.isFrom(req.Protocol) }
	if !req.Whole || !slices.ContainsFunc(all, optional) {
		m.marks = all
		return false
	}
	seen := map[*turn]bool{}
	for _, k := range all {
		switch foreign := !k.isFrom(req.Protocol); {
		case k.Action && !foreign && !m.ids[k.ID]:
			m.gaps, seen[k.turn], unseenAtEnd = true, true, false
		case foreign && !m.ids[k.ID] && (!byWords || !slices.Contains(hashes, k.Hash)):
			m.unseen, unseenAtEnd = append(m.unseen, k.turn), true
		default:
			m.marks, seen[k.turn], unseenAtEnd = append(m.marks, k), true, false
		}
	}
	m.unseen = slices.DeleteFunc(m.unseen, func(u *turn) bool { return seen[u] })
	return unseenAtEnd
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

// hasNews reports whether the request has a message that the thread does not.
func (m *match) hasNews() bool {
	adopted, input := m.split()
	return len(adopted)+len(input) > 0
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

// forgetLast makes the known last message new again.
func (m *match) forgetLast() {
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
func (m *match) replies(turns []*turn) map[string][]model.Message {
	replies, byAgent := map[string][]model.Message{}, map[string]bool{}
	for _, u := range turns {
		if u.head.ByAgent {
			byAgent[u.id] = true
		}
	}
	for i, j := range m.at {
		end := len(m.messages)
		if i+1 < len(m.users) {
			end = m.users[i+1]
		}
		// What the agent said later by itself is a turn of its own.
		if n := slices.IndexFunc(m.messages[m.users[i]:end], func(x model.Message) bool { return byAgent[x.ID] }); n > 0 {
			end = m.users[i] + n
		}
		// A client that had only part of a reply in progress has not rewritten it.
		if reply := m.messages[m.users[i]+1 : end]; j >= 0 && len(reply) > 0 && !m.gaps && !m.marks[j].turn.active() {
			replies[m.marks[j].ID] = reply
		}
	}
	return replies
}
