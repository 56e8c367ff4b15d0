package bridge_test

import (
	"context"
	"slices"
	"testing/synctest"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/model"
)

const (
	// settling is enough for letters to go to and fro, and for a blocked agent's run to pause.
	settling = 250 * time.Millisecond
	// noticing is enough for what a process finds out on its rounds.
	noticing = 3 * time.Second
)

// settleAndCheck lets a step take effect, and reports whether every promise still holds.
func (w *world) settleAndCheck() (ok bool) {
	time.Sleep(settling)
	synctest.Wait()
	for _, thread := range w.threads {
		w.checkTurnsKept(thread)
	}
	w.do(func() {
		for _, c := range w.clients {
			w.checkClient(c)
		}
		w.checkStopsArrive()
		ok = w.outcome.broken == ""
	})
	return ok
}

// Each run has exactly one ending, and a turn's status agrees with its log.
func (w *world) checkEndings(turn *simTurn) {
	open := false
	for _, event := range turn.events {
		_, starts := event.(model.RunStart)
		if starts == open {
			w.breaks("a stored turn has a %T %s a run", event, map[bool]string{true: "within", false: "outside"}[open])
		}
		_, ends := event.(model.End)
		open = !ends
	}
	if active := turn.status == bridge.Queued || turn.status == bridge.Running; active != open {
		w.breaks("a turn is stored as %s, and its last run is open: %t", turn.status, open)
	}
}

// run returns the stored events of a run, or nil.
func (turn *simTurn) run(id string) (events []model.ChatEvent) {
	within := false
	for _, event := range turn.events {
		if start, ok := event.(model.RunStart); ok {
			if within = start.RunID == id; within {
				events = nil // an id comes again when its first run never reached the agent
			}
		}
		if within {
			events = append(events, event)
		}
	}
	return events
}

// What a client was told is stored, and its run was not cancelled under it.
func (w *world) checkClient(c *client) {
	if c.run == nil || c.checked {
		return
	}
	c.checked = c.done
	turn, told := c.thread.turn(c.run.TurnID), endOf(c.events)
	if turn == nil { // its thread has been removed, which checkRemoval has judged
		return
	}
	switch stored := turn.run(c.run.ID); {
	case stored == nil:
		w.breaks("a client follows a run that is not stored")
	case told == nil && c.done && c.left.IsZero() && !c.process.dead:
		w.breaks("a client's stream stopped with no ending")
	case told == nil:
	case told.Err != nil && told.Err.Undelivered(): // it may have been sent again since
	case told.Err != nil && !w.disturbed.IsZero() && slices.Contains([]model.ErrorKind{model.StoreFailed, model.Interrupted}, told.Err.Kind):
		w.checkGrace(c, stored)
	case endOf(stored) == nil || endOf(stored).Outcome != told.Outcome || describeEnd(*endOf(stored)) != describeEnd(*told):
		w.breaks("a client heard %s%s, which is not stored", told.Outcome, describeEnd(*told))
	case textOf(stored) != textOf(c.events):
		w.breaks("a client got the text %q, and %q is stored", textOf(c.events), textOf(stored))
	case c.ended.Sub(c.process.leaseLost) < noticing: // until its process is heard from, a client cannot be told from one that has died
	case told.Outcome == model.Cancelled && !c.joined.IsZero() && c.left.IsZero() && !turn.replaced && !c.thread.stoppedSince(c.joined):
		w.breaks("a run was cancelled while a client followed it")
	}
}

// A process that is told to stop lets its clients follow running runs for the grace, wherever they run.
func (w *world) checkGrace(c *client, stored []model.ChatEvent) {
	p := c.process
	if slices.Contains(p.graced, c) && c.ended.Sub(p.terminated) < shutdownGrace && endOf(c.events).Err.Kind == model.Interrupted {
		if end := endOf(stored); end == nil || end.Err == nil {
			w.breaks("a shutdown cut a client off before its grace was over")
		}
	}
}

func (t *simThread) stoppedSince(then time.Time) bool {
	return t.stops > 0 || !t.stopped.IsZero() && t.stopped.Add(noticing).After(then)
}

func textOf(events []model.ChatEvent) (text string) {
	for _, event := range events {
		if delta, ok := event.(model.TextDelta); ok {
			text += delta.Text
		}
	}
	return text
}

// A stop always reaches the agent: it is at work only on a turn that is, and not for long on one that its clients have left.
func (w *world) checkStopsArrive() {
	for _, thread := range w.threads {
		working := 0
		for _, s := range w.stays {
			if s.principal == thread.key.Principal && !s.returned && !s.ended && s.ctx.Err() == nil && !s.process.dead && time.Since(s.process.leaseLost) > noticing {
				working++
			}
		}
		atWork := slices.ContainsFunc(thread.turns, func(turn *simTurn) bool { return turn.status == bridge.Running || turn.status == bridge.Paused })
		if working > 1 || working == 1 && !atWork {
			w.breaks("the agent has %d calls in thread %s that nobody has stopped", working, thread.key.ID)
		}
	}
	for _, c := range w.clients {
		if c.run == nil || c.run.Joined || !c.tied || w.setup.Outlive || c.left.IsZero() || !w.disturbed.IsZero() {
			continue
		}
		stays := func(other *client) bool {
			return other.run != nil && other.run.ID == c.run.ID && (other.left.IsZero() || time.Since(other.left) < settling)
		}
		if turn := c.thread.turn(c.run.TurnID); turn != nil && endOf(turn.run(c.run.ID)) == nil && !slices.ContainsFunc(w.clients, stays) {
			w.breaks("a run goes on though all its clients have stopped it")
		}
	}
}

// traceGrants finds the user's answer or the rule behind each grant that is stored.
func (w *world) traceGrants(turn *simTurn, events []model.ChatEvent) {
	for _, event := range events {
		switch e := event.(type) {
		case model.Answered:
			if q := w.questions[e.Answer.Ask.Prompt]; e.Answer.Verdict == model.Granted {
				q.allowed = w.setup.Policy && simPolicy[q.tool] == model.Granted
			}
		case model.RunStart:
			turn.spent = nil
			for _, answer := range e.Answers {
				w.traceAnswer(turn, e, answer)
			}
		case model.End:
			if req := turn.spent; req != nil && e.Err.Undelivered() {
				req.spentOn = ""
			}
		}
	}
}

func (w *world) traceAnswer(turn *simTurn, start model.RunStart, answer model.Answer) {
	if answer.Ask.Kind == model.ClientTool { // a call whose ask was lost in a fault is left to the client
		return
	}
	q, req := w.questions[answer.Ask.Prompt], w.sent[answer.Reason]
	if q.allowed = false; answer.Verdict != model.Granted {
		return
	}
	if start.Spoken && req == nil {
		req = w.sent[start.Input[0].ID]
	}
	switch {
	case req == nil:
	case req.blank && !turn.wasShown(req, start):
	case !req.blank:
		q.allowed = slices.Contains(req.consents, answer.Ask.Prompt)
	case req.spentOn == "" || turn.spent == req:
		q.allowed, req.spentOn, turn.spent = true, answer.Ask.Prompt, req
	}
}

// Each grant that the agent gets traces to a distinct answer of the user's, or to a rule, for that very question.
func (w *world) checkGrant(prompt string, q *question) {
	switch {
	case !q.allowed:
		w.breaks("the agent was granted %s, which no answer of the user's and no rule allows", prompt)
	case q.granted:
		w.breaks("the agent was granted %s twice", prompt)
	}
	q.granted = true
}

// No turn is destroyed but by a delete or by retention, and none is replaced by a client that never saw it.
func (w *world) checkTurnsKept(thread *simThread) {
	row, err := w.store.Thread(context.Background(), store.Key(thread.key))
	if err != nil {
		w.t.Fatal(err)
	}
	dirty := false
	w.do(func() {
		if row.Epoch == 0 {
			w.checkRemoval(thread)
		}
		dirty, thread.dirty = thread.dirty && row.Epoch > 0, false
	})
	if !dirty {
		return
	}
	kept, replaced, err := bridge.StoredTurns(w.store, thread.key)
	if err != nil {
		w.t.Fatal(err)
	}
	w.do(func() {
		for i, turn := range thread.turns {
			is := func(log bridge.TurnLog) bool { return log.ID == turn.id }
			turn.replaced = slices.ContainsFunc(replaced, is)
			withdrawn := !turn.ran && turn.status == bridge.Cancelled
			if !turn.replaced && !withdrawn && !slices.ContainsFunc(kept, is) {
				w.breaks("turn %d of thread %s can no longer be read", i, thread.key.ID)
			}
			if turn.replaced && !turn.byAgent() && w.isAllNews(turn) && !endOf(turn.events).Err.Undelivered() {
				w.breaks("turn %d of thread %s was replaced by a client that never saw it", i, thread.key.ID)
			}
		}
	})
}

// isAllNews reports whether only the tab that sends no history has written in a turn. No other ever sees its messages.
func (w *world) isAllNews(turn *simTurn) bool {
	return !slices.ContainsFunc(turn.events, func(event model.ChatEvent) bool {
		start, _ := event.(model.RunStart)
		return slices.ContainsFunc(slices.Concat(start.Adopted, start.Input), func(message model.Message) bool {
			return message.Role == model.User && w.sent[message.ID].Protocol != "news"
		})
	})
}

// checkRemoval follows the loss of a thread from the store. What is sent from then on belongs to a new one.
func (w *world) checkRemoval(thread *simThread) {
	if thread.ref == 0 {
		return
	}
	if thread.deletes == 0 && time.Since(thread.updated) < simRetention {
		w.breaks("thread %s is gone, though nobody deleted it", thread.key.ID)
	}
	thread.ref, thread.turns = 0, nil
	w.requests = slices.DeleteFunc(w.requests, func(req *request) bool { return req.thread == thread })
}

// At rest, nothing is owned, parked, counted or running, and every thread has expired.
func (w *world) checkRest() {
	owned, err := w.store.Owned(context.Background())
	if err != nil {
		w.t.Fatal(err)
	}
	var left []string
	for _, p := range w.processes {
		left = append(left, p.Leftovers()...)
	}
	w.do(func() {
		w.checkDeliveries()
		switch {
		case len(owned) > 0:
			w.breaks("at rest, threads have owners: %v", owned)
		case len(left) > 0:
			w.breaks("at rest, a bridge holds %v", left)
		case slices.ContainsFunc(w.stays, func(s *stay) bool { return !s.returned }):
			w.breaks("at rest, the agent is still in a call")
		case slices.ContainsFunc(w.clients, func(c *client) bool { return !c.done }):
			w.breaks("at rest, a client still waits")
		case slices.ContainsFunc(w.threads, func(t *simThread) bool { return t.ref != 0 }):
			w.breaks("a thread has outlasted its retention")
		}
	})
}
