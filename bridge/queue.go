package bridge

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentbridge/model"
)

// enqueue adds the turn that a request has been found to be, and starts it unless
// another is running. All that can fail comes before the first change.
func (t *thread) enqueue(ctx context.Context, req *Request, d decision) (*turn, error) {
	b := t.bridge
	if d.action == queue && reached(len(t.queue()), b.limits.Queue) {
		return nil, busy(model.RateLimited, "%d messages are waiting in this thread, which is the limit", b.limits.Queue)
	}
	start, err := d.firstRun(ctx)
	if err != nil {
		return nil, err
	}
	kept, replaced := d.divide(t.turns)
	inherited, err := stateAfter(ctx, kept, req)
	if err != nil {
		return nil, err
	}
	if err := b.reserveRun(t.key.Principal, !t.givesWay()); err != nil {
		return nil, err
	}

	t.makeWay(ctx, d)
	t.replace(replaced)
	if system := systemMessages(req.Messages); len(system) > 0 && (hash(system...) != t.head.System || d.action == rewind) {
		start.Adopted, t.head.System = slices.Concat(system, start.Adopted), hash(system...)
	}
	// A turn that has to wait inherits the state when it starts.
	start.State = req.State
	if start.State == nil && !slices.ContainsFunc(t.turns, (*turn).active) {
		start.State = inherited
	}
	t.describe(req, start.Input)
	u := t.newTurn()
	u.counted, u.request, u.head.Home = true, req, cmp.Or(req.home, home{t.lease, u.id})
	u.begin(req, start)
	u.setStatus(Queued)
	t.overtake()
	t.startQueued(ctx) // a shutdown that began since the run was reserved waits for it
	return u, nil
}

// firstRun returns the messages that the new turn begins with.
func (d decision) firstRun(ctx context.Context) (model.RunStart, error) {
	from := d.start
	if d.repeat {
		if err := d.turn.open(ctx); err != nil {
			return model.RunStart{}, err
		}
		from = d.turn.firstStart()
	}
	return model.RunStart{Adopted: from.Adopted, Input: from.Input}, nil
}

// makeWay ends the current turn if it waits for a user who has moved on, or runs for clients who have left.
func (t *thread) makeWay(ctx context.Context, d decision) {
	switch current := t.current(); {
	case current == nil:
	case current.asking():
		t.closeAsks(current, d.start.Answers, d.action == rewind, model.End{Outcome: model.Cancelled})
	case current.status == Running && current.isAbandoned(ctx):
		t.cancel(current)
	}
}

// describe keeps what a request says of the thread as a whole.
func (t *thread) describe(req *Request, input []model.Message) {
	if len(t.turns) == 0 {
		t.nameAtAgent()
	}
	if len(input) > 0 && t.head.Title == "" {
		t.head.Title = title(input[0].Text())
	}
	t.head.Cwd = cmp.Or(req.Cwd, t.head.Cwd)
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

// advance goes on with the queue, unless the bridge is shutting down.
func (t *thread) advance(ctx context.Context) {
	if !t.bridge.isDraining() {
		t.startQueued(ctx)
	}
}

// startQueued starts the first queued turn if nothing is running.
func (t *thread) startQueued(ctx context.Context) {
	for _, u := range t.queue() {
		current := t.current()
		if current != nil && current.status == Running {
			return
		}
		if current != nil && current.asking() {
			t.closeAsks(current, nil, false, model.End{Outcome: model.Cancelled})
		}
		if t.handOver(ctx, u) {
			return
		}
		t.promote(ctx, u)
	}
}

// promote starts a queued turn.
func (t *thread) promote(ctx context.Context, u *turn) {
	req, start := u.takeRequest(), u.firstStart()
	u.setStatus(Running)
	if start.State == nil {
		state, err := stateAfter(ctx, t.turns[:u.seq], req)
		if err != nil {
			u.reporter.report(model.Report{Kind: model.Loss, Code: model.QueuePromotionDropped, Detail: err.Error()})
			u.normalizer.Close(err)
			return
		}
		start.State, u.inherit = state, state
	}
	t.leaveStaleSession()
	t.launch(u, req, start)
}

// cancel ends a turn that is queued, running or waiting for the user.
func (t *thread) cancel(u *turn) {
	switch u.status {
	case Queued:
		u.head.Dropped, u.head.Withdrawn, u.request = true, true, nil
		u.normalizer.Push(model.End{Outcome: model.Cancelled})
	case Running:
		t.hangUp(nil)
		u.normalizer.Push(model.End{Outcome: model.Cancelled})
	case Paused, Awaiting:
		t.closeAsks(u, nil, true, model.End{Outcome: model.Cancelled})
	case Finished, Failed, Cancelled:
	}
}
