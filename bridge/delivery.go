package bridge

import (
	"slices"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// A decision enters the audit trail as not delivered, and only this file says otherwise. So an
// answer that is dropped anywhere on its way, or lost in a crash, never reads as one that the agent had.

// keepUnsent remembers the entry of an answer until that is sent. It replaces an earlier one for the same ask.
func (t *thread) keepUnsent(entry audit.Entry) {
	t.head.Unsent = append(slices.DeleteFunc(t.head.Unsent, func(e audit.Entry) bool { return e.Ask == entry.Ask }), entry)
}

// takeUnsent returns the entries of answers that are being sent, and forgets those whose answers never will be.
func (t *thread) takeUnsent(answers []model.Answer) []audit.Entry {
	taken, rest := divideEntries(t.head.Unsent, func(ask string) bool { return names(answers, ask) })
	t.head.Unsent, _ = divideEntries(rest, func(ask string) bool { return names(t.head.Outbox, ask) })
	return taken
}

// divideEntries sorts entries by a test of their asks' ids.
func divideEntries(entries []audit.Entry, test func(ask string) bool) (passed, others []audit.Entry) {
	for _, entry := range entries {
		if test(entry.Ask) {
			passed = append(passed, entry)
		} else {
			others = append(others, entry)
		}
	}
	return passed, others
}

func (t *thread) noteDelivery(entries []audit.Entry, delivered audit.Delivered) {
	for _, entry := range entries {
		entry.Delivered = delivered
		t.storeEntry(entry)
	}
}

// carryAnswers takes the outbox along to the agent that is about to be called.
func (c *call) carryAnswers() {
	t := c.thread
	c.answers = t.head.Outbox.take()
	c.carried = t.takeUnsent(c.answers)
	t.noteDelivery(c.carried, audit.Unknown)
}

// confirmCarried learns from the start of the agent's reply whether it got the answers that it was called with.
func (c *call) confirmCarried(event model.ChatEvent) {
	t := c.thread
	switch e := event.(type) {
	case model.Report, model.Checkpoint, nil: // a codec may yield these before it has sent anything
		return
	case model.End:
		if missedAnswers(e.Err) {
			t.noteDelivery(c.carried, audit.No)
			t.head.Unsent = append(t.head.Unsent, c.carried...) // some go back into the outbox
		} else if e.Outcome != model.Failed && e.Outcome != model.Cancelled {
			t.noteDelivery(c.carried, audit.Yes)
		}
	default:
		t.noteDelivery(c.carried, audit.Yes)
	}
	c.carried = nil
}

// missedAnswers reports whether a reply that begins with this failure shows that the agent did not get
// its answers: it was not reached, or it has lost the work that waited for them.
func missedAnswers(failure *model.Error) bool {
	return failure.Undelivered() || failure != nil && failure.Kind == model.Interrupted
}

// notePosted follows the answers that go into the mailbox.
func (c *call) notePosted(answers []model.Answer) {
	entries := c.thread.takeUnsent(answers)
	c.thread.noteDelivery(entries, audit.Unknown)
	c.posted = append(c.posted, entries...)
}

// showsLife reports whether an event is a sign that the agent goes on.
func showsLife(event model.ChatEvent) bool {
	_, isReport := event.(model.Report)
	end, _ := event.(model.End)
	return !isReport && end.Outcome != model.Failed
}

// confirmPosted takes it that an agent has had the answers that were collected for it. That is
// for when it goes on, or has stopped as it was told to.
func (c *call) confirmPosted() {
	var had []audit.Entry
	had, c.posted = divideEntries(c.posted, c.mailbox.wasCollected)
	c.thread.noteDelivery(had, audit.Yes)
}
