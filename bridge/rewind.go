package bridge

import "slices"

// divide returns the turns that stay in the conversation, and those that the new turn replaces.
func (d decision) divide(turns []*turn) (kept, replaced []*turn) {
	if d.action != rewind {
		return turns, nil
	}
	kept = slices.Clone(turns[:d.turn.seq])
	for _, u := range turns[d.turn.seq:] {
		switch {
		case u.head.Dropped:
		case u != d.turn && slices.Contains(d.spared, u):
			kept = append(kept, u)
		default:
			replaced = append(replaced, u)
		}
	}
	return kept, replaced
}

// replace takes turns out of the conversation. They stay in the store, marked, until the thread goes.
func (t *thread) replace(turns []*turn) {
	for _, u := range turns {
		if u.status != Queued && !u.head.Runs[0].Undelivered {
			t.head.Rewound = true
		}
		if u.active() {
			t.cancel(u)
		}
		u.head.Dropped, u.head.Withdrawn = true, false
		u.changeHead()
	}
}

// leaveStaleSession comes before a turn starts. It gives up the agent's session if that holds replaced turns.
func (t *thread) leaveStaleSession() {
	if t.head.Rewound && t.head.Checkpoint != nil {
		t.head.Replaced, t.head.Checkpoint = t.head.Checkpoint, nil
	}
	t.head.Rewound = false
}
