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
	start    int
	reporter *reporter
	remote   *remoteLog // set if another process writes the log
}

// A client that stops a run and sends a message at once does so on two connections.
// The message may come first, by up to overtakeTime, and still find the run left.
const overtakeTime = 250 * time.Millisecond

// handle returns a view of run n, and counts ctx as a client of it.
func (u *turn) handle(ctx context.Context, n int) (*Run, error) {
	run, err := u.view(ctx, n)
	if err != nil || !u.active() || n != len(u.head.Runs)-1 || run.remote != nil {
		return run, err
	}
	t := u.thread
	u.clients++
	context.AfterFunc(ctx, func() {
		t.locked(func() {
			if !t.held || !u.active() || n != len(u.head.Runs)-1 {
				return
			}
			overtaken := slices.ContainsFunc(t.queue(), func(next *turn) bool { return next.seq > u.seq && time.Since(next.began) < overtakeTime })
			if u.clients--; u.clients == 0 && u.tied && (!t.agent.Outlive || overtaken) {
				t.cancel(u)
				t.advance(t.bridge.life)
				_ = t.commit() // nobody is left to tell
			}
		})
	})
	return run, nil
}

func (u *turn) view(ctx context.Context, n int) (*Run, error) {
	if err := u.open(ctx); err != nil {
		return nil, err
	}
	t := u.thread
	run := &Run{ThreadID: t.key.ID, TurnID: u.id, ID: u.head.Runs[n].ID, Status: u.status, Updated: u.updated, log: u.log}
	run.Unheard = u.head.Unheard && !u.active()
	run.reporter = &reporter{bridge: t.bridge, key: &t.key, run: run.ID}
	if u.headChanged {
		run.Updated = time.Now()
	}
	for i, event := range u.events {
		if _, ok := event.(model.RunStart); ok && n >= 0 {
			run.start, n = i, n-1
		}
	}
	run.Joined = run.start < len(u.log.snapshot())
	if t.foreign() != nil && u.active() {
		run.log = &log{events: u.log.snapshot(), stored: u.log.stored}
		run.remote = &remoteLog{bridge: t.bridge, key: t.key, ref: t.ref, seq: u.seq, owner: t.owner}
	}
	return run, nil
}

// Log returns the turn's log so far, which must not be changed, and the index of
// this run's RunStart in it. For a retry, later runs may follow.
func (r *Run) Log() (events []model.ChatEvent, start int) { return r.log.snapshot(), r.start }

// Report counts and logs what a client's codec could not carry.
func (r *Run) Report(report model.Report) { r.reporter.report(report) }

// Witnessed reports whether [Run.Sent] does anything.
func (r *Run) Witnessed() bool { return r.reporter.bridge.hooks.Witness != nil }

// Sent shows the [Witness] whole frames that a client's codec has written of this run.
func (r *Run) Sent(frames []byte) {
	if r.Witnessed() {
		r.reporter.bridge.hooks.Witness.Sent(*r.reporter.key, r.ID, frames)
	}
}

// Follow passes the log to sink from an index on, and returns after this run's End.
func (r *Run) Follow(ctx context.Context, from int, sink Sink) error {
	events := r.log.snapshot()
	if end := slices.IndexFunc(events[r.start:], isEnd); end >= 0 && from > r.start+end {
		return nil
	}
	streams := &r.reporter.bridge.streams
	streams.Add(1)
	defer streams.Add(-1)
	if r.remote != nil {
		defer r.remote.feed(r.log)()
	}
	return r.log.follow(ctx, from, r.start, sink)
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
