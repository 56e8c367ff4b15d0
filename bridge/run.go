package bridge

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"agentbridge/model"
)

// A Run is one client's view of a run, through the log of its turn. An index in
// that log means something only to the Run that it came from.
type Run struct {
	ThreadID, TurnID, ID string
	// Status and Updated are those of the turn when the Run was made.
	Status  Status
	Updated time.Time
	// Joined says that the run was there already, so the client may have part of it.
	Joined bool
	// Unheard says that the turn's last run ended while no client was connected to it.
	Unheard bool

	log      *log
	number   int // of the run in its turn
	start    int // index of its RunStart
	reporter *reporter
	tail     *tail // set if another process writes the log
	counted  bool  // as a client, for as long as the context that it was made with
}

// view returns a view of run n.
func (u *turn) view(ctx context.Context, n int) (*Run, error) {
	if err := u.open(ctx); err != nil {
		return nil, err
	}
	t := u.thread
	run := &Run{ThreadID: t.key.ID, TurnID: u.id, ID: u.head.Runs[n].ID, Status: u.status, Updated: u.updated, log: u.log, number: n}
	run.Unheard = u.head.Unheard && !u.active()
	run.reporter = t.newReporter(run.ID)
	if u.headChanged {
		run.Updated = time.Now()
	}
	for i, event := range u.events {
		if _, ok := event.(model.RunStart); ok && n >= 0 {
			run.start, n = i, n-1
		}
	}
	run.Joined = run.start < len(u.log.snapshot())
	if t.isElsewhere() && u.active() {
		run.log, run.tail = &log{events: u.log.snapshot(), stored: u.log.stored, reader: u.log.reader}, u.newTail()
	}
	return run, nil
}

// isOver reports whether the run's ending has been published.
func (r *Run) isOver() bool {
	events := r.log.snapshot()
	return isEnd(events[len(events)-1]) || slices.ContainsFunc(events[r.start:], isEnd)
}

// Log returns the turn's log so far, which must not be changed, and the index of
// this run's RunStart in it. For a retry, later runs may follow.
func (r *Run) Log() (events []model.ChatEvent, start int) { return r.log.snapshot(), r.start }

// Report counts and logs what a client's codec could not carry.
func (r *Run) Report(report model.Report) { r.reporter.report(report) }

// Witnessed reports whether [Run.Sent] does anything.
//
// Deprecated: this is the bridge's own plumbing. It serves the console's inspector.
func (r *Run) Witnessed() bool { return r.reporter.bridge.hooks.Witness != nil }

// Sent shows the [Witness] whole frames that a client's codec has written of this run.
//
// Deprecated: this is the bridge's own plumbing. It serves the console's inspector.
func (r *Run) Sent(frames []byte) {
	if r.Witnessed() {
		r.reporter.bridge.hooks.Witness.Sent(*r.reporter.key, r.ID, frames)
	}
}

// Follow passes the log to sink from an index on, and returns after this run's End.
// The follower counts as a client of the run meanwhile.
func (r *Run) Follow(ctx context.Context, from int, sink Sink) error {
	events := r.log.snapshot()
	if end := slices.IndexFunc(events[r.start:], isEnd); end >= 0 && from > r.start+end {
		return nil
	}
	defer r.attend(ctx)()
	return r.read(ctx, from, sink)
}

// attend counts a follower until leave is called.
func (r *Run) attend(ctx context.Context) (leave func()) {
	b, key := r.reporter.bridge, *r.reporter.key
	b.streams.Add(1)
	if r.counted || r.isOver() {
		return func() { b.streams.Add(-1) }
	}
	who := b.newClient()
	_ = b.join(ctx, key, who, r) // a follower that is not counted still gets the run
	return func() {
		go b.disconnect(ctx, key, who, r)
		b.streams.Add(-1)
	}
}

// read is Follow for a reader that is no client of the run.
func (r *Run) read(ctx context.Context, from int, sink Sink) error {
	if r.tail != nil {
		defer r.startFeeding()()
	}
	return r.log.follow(ctx, from, r.start, sink)
}

func (r *Run) startFeeding() (stop func()) {
	b := r.reporter.bridge
	feeding, stop := context.WithCancel(b.life)
	go b.protect(func() { r.tail.feed(feeding, r.log) })
	return stop
}

var errEnough = errors.New("the follower has had enough")

// Events is Follow as a sequence. It stops early, with no End, if ctx is done.
func (r *Run) Events(ctx context.Context, from int) iter.Seq[model.ChatEvent] {
	return func(yield func(model.ChatEvent) bool) {
		_ = r.Follow(ctx, from, Sink{Write: func(events []model.ChatEvent) error {
			for _, event := range events {
				if !yield(event) {
					return errEnough
				}
			}
			return nil
		}})
	}
}

// Refusal waits until the agent has taken the request, but no longer than patience,
// and returns the error if it answered 401, 403 or 429. Calling it before a reply
// begins lets the client have the same status.
func (r *Run) Refusal(ctx context.Context, patience time.Duration) *model.Error {
	if r.Status == Queued {
		return nil
	}
	_ = r.Follow(ctx, r.start+1, Sink{KeepAlive: 2 * patience, Write: func([]model.ChatEvent) error { return errEnough }})
	for _, event := range r.log.snapshot()[r.start+1:] {
		if end, ok := event.(model.End); ok {
			refusals := []model.ErrorKind{model.Unauthenticated, model.Forbidden, model.RateLimited}
			if end.Err.Undelivered() && slices.Contains(refusals, end.Err.Kind) {
				return end.Err
			}
			break
		}
	}
	return nil
}
