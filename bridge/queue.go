package bridge

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentbridge/model"
)

// enqueue makes a new turn, after dropping the turns from rewindTo on, and starts
// it unless another is running. answers are for the asks of the current turn.
func (t *thread) enqueue(ctx context.Context, req *Request, rewindTo *turn, adopted, input []model.Message, answers []model.Answer) (*turn, int, error) {
	b := t.bridge
	if rewindTo == nil && reached(len(t.queue()), b.limits.Queue) {
		return nil, 0, busy(model.RateLimited, "%d messages are waiting in this thread, which is the limit", b.limits.Queue)
	}
	kept := t.turns
	if rewindTo != nil {
		kept = t.turns[:rewindTo.seq]
	}
	inherited, err := stateAfter(ctx, kept, req)
	if err != nil {
		return nil, 0, err
	}
	if err := b.reserveRun(t.key.Principal, true); err != nil {
		return nil, 0, err
	}

	current := t.current()
	switch {
	case current == nil:
	case current.asking():
		t.closeAsks(current, answers, rewindTo != nil, model.End{Outcome: model.Cancelled})
	case current.status == Running && current.tied && current.clients == 0 && !t.isWatched():
		t.cancel(current)
	}
	if rewindTo != nil {
		t.rewind(rewindTo)
	}

	start := model.RunStart{Adopted: adopted, Input: input, State: req.State}
	if system := systemMessages(req.Messages); len(system) > 0 && (hash(system...) != t.head.System || rewindTo != nil) {
		start.Adopted, t.head.System = slices.Concat(system, adopted), hash(system...)
	}
	waits := slices.ContainsFunc(t.turns, (*turn).active)
	if start.State == nil && !waits {
		start.State = inherited
	}
	if len(input) > 0 {
		t.head.Title = cmp.Or(t.head.Title, title(input[0].Text()))
	}
	t.head.Cwd = cmp.Or(req.Cwd, t.head.Cwd)
	u := t.newTurn()
	u.counted, u.request, u.head.Home = true, req, cmp.Or(req.home, home{b.store.Self(), u.id})
	u.begin(req, start)
	u.setStatus(Queued)
	t.advance(ctx)
	return u, 0, nil
}

// stateAfter returns the shared state that turns have left, for a request with none of its own.
func stateAfter(ctx context.Context, turns []*turn, req *Request) (model.JSON, error) {
	if req.State != nil {
		return nil, nil
	}
	for _, u := range slices.Backward(turns) {
		if u.head.HasState && !u.head.Dropped {
			err := u.open(ctx)
			return model.State(u.events), err
		}
	}
	return nil, nil
}

func title(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	for i := range line {
		if i >= 80 {
			return line[:i] + "…"
		}
	}
	return strings.Clone(line)
}

// rewind drops first and every later turn. The agent's session holds what they
// said, so it is given up, unless none of them reached the agent.
func (t *thread) rewind(first *turn) {
	for _, u := range t.turns[first.seq:] {
		if u.head.Dropped {
			continue
		}
		seen := u.status != Queued && !u.head.Runs[0].Undelivered
		if u.active() {
			t.cancel(u)
		}
		if seen {
			t.head.Checkpoint = nil
		}
		u.head.Dropped = true
		u.setStatus(u.status)
	}
}

// advance starts the first queued turn if nothing is running.
func (t *thread) advance(ctx context.Context) {
	b := t.bridge
	for _, u := range t.queue() {
		current := t.current()
		if current != nil && current.status == Running || b.isDraining() {
			return
		}
		if current != nil && current.asking() {
			t.closeAsks(current, nil, false, model.End{Outcome: model.Cancelled})
		}
		if t.handOver(ctx, u) {
			return
		}
		req := cmp.Or(u.request, b.unpark(u.head.Home.Letter), &Request{})
		start := u.events[0].(model.RunStart)
		u.request, u.head.Home = nil, home{}
		u.setStatus(Running)
		if start.State == nil {
			var err error
			if u.inherit, err = stateAfter(ctx, t.turns[:u.seq], req); err != nil {
				u.reporter.report(model.Report{Kind: model.Loss, Code: model.QueuePromotionDropped, Detail: err.Error()})
				u.normalizer.Close(err)
				continue
			}
			start.State = u.inherit
		}
		t.launch(u, req, start)
	}
}

// cancel ends a turn that is queued, running or waiting for the user.
func (t *thread) cancel(u *turn) {
	switch u.status {
	case Queued:
		u.head.Dropped, u.request = true, nil
		u.normalizer.Push(model.End{Outcome: model.Cancelled})
	case Running:
		t.hangUp(nil)
		u.normalizer.Push(model.End{Outcome: model.Cancelled})
	case Paused, Awaiting:
		t.closeAsks(u, nil, true, model.End{Outcome: model.Cancelled})
	case Finished, Failed, Cancelled:
	}
}
