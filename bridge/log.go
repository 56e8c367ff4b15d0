package bridge

import (
	"context"
	"slices"
	"sync"
	"time"

	"agentbridge/model"
)

// A log is the published events of a turn. Its events keep their places, so a follower reads a
// snapshot with no lock, and one that is slow holds up nobody.
type log struct {
	mu        sync.Mutex
	events    []model.ChatEvent
	followers []*follower // replaced, never changed
	stored    int64       // the epoch that it was loaded up to
	reader    logReader   // that it was loaded with
	failed    bool        // its ending is this process's own, and not the store's
}

// A Sink is where a follower's events go. Its functions are never called at the
// same time, and never after Follow has returned.
type Sink struct {
	// Write sends events, and may block. It is called with none as a keep-alive,
	// and to finish what TryWrite began.
	Write func(events []model.ChatEvent) error
	// TryWrite is optional, and never blocks: it takes the events, and reports
	// whether all of them have left. It is called on the goroutine that reads the
	// agent, which saves waking another for each token.
	TryWrite func(events []model.ChatEvent) bool
	// KeepAlive is the longest time between calls. Zero means no limit.
	KeepAlive time.Duration
}

type follower struct {
	sink Sink
	wake chan struct{}

	mu      sync.Mutex // held by whoever is writing; free only while Follow waits
	next    int
	backlog bool // TryWrite left something for Write
	wrote   bool // since the last tick
	fault   any  // a panic of TryWrite, which belongs to the follower and not to the run
}

func (l *log) snapshot() []model.ChatEvent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.events)
}

// behind is for the writer, who is the only one to change events.
func (l *log) behind(events []model.ChatEvent) bool { return len(l.events) < len(events) }

func (l *log) publish(events []model.ChatEvent) {
	l.mu.Lock()
	l.events = events
	followers := l.followers
	l.mu.Unlock()
	for _, f := range followers {
		if !f.offer(events) {
			select {
			case f.wake <- struct{}{}:
			default:
			}
		}
	}
}

// fail closes a run that the log leaves open, for its followers only.
func (l *log) fail(err *model.Error) {
	events := l.snapshot()
	if len(events) == 0 || isEnd(events[len(events)-1]) {
		return
	}
	normalizer := model.NewNormalizer(func(event model.ChatEvent) {
		if _, isReport := event.(model.Report); !isReport {
			events = append(events, event)
		}
	}, nil)
	normalizer.Restore(events)
	normalizer.Close(err)
	l.mu.Lock()
	l.failed = true
	l.mu.Unlock()
	l.publish(events)
}

func (l *log) hasFailed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failed
}

func (l *log) isFollowed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.followers) > 0
}

// offer writes for a follower that is waiting, and reports whether it may go on waiting.
func (f *follower) offer(events []model.ChatEvent) (waits bool) {
	if f.sink.TryWrite == nil || !f.mu.TryLock() {
		return false
	}
	defer f.mu.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			f.fault, waits = fault, false
		}
	}()
	if f.fault != nil || f.backlog || f.next > len(events) || slices.ContainsFunc(events[f.next:], isEnd) {
		return false
	}
	if batch := events[f.next:]; len(batch) > 0 {
		f.next, f.wrote, f.backlog = len(events), true, !f.sink.TryWrite(thin(batch))
	}
	return !f.backlog
}

func isEnd(event model.ChatEvent) bool {
	_, ok := event.(model.End)
	return ok
}

// follow sends the events from an index on, up to the first End at or after until.
func (l *log) follow(ctx context.Context, from, until int, sink Sink) error {
	f := &follower{sink: sink, wake: make(chan struct{}, 1), next: from}
	f.mu.Lock()
	l.mu.Lock()
	l.followers = append(slices.Clip(l.followers), f)
	l.mu.Unlock()
	defer func() { // f.mu stays locked, which turns late offers away
		l.mu.Lock()
		defer l.mu.Unlock()
		l.followers = slices.DeleteFunc(slices.Clone(l.followers), func(other *follower) bool { return other == f })
	}()

	var ticks <-chan time.Time
	if sink.KeepAlive > 0 {
		ticker := time.NewTicker(max(sink.KeepAlive/2, 1))
		defer ticker.Stop()
		ticks = ticker.C
	}
	for due := false; ; {
		events := l.snapshot()
		search := min(max(f.next, until), len(events))
		end := slices.IndexFunc(events[search:], isEnd)
		if end >= 0 {
			return sink.Write(thin(events[f.next : search+end+1]))
		}
		if batch := events[min(f.next, len(events)):]; len(batch) > 0 || f.backlog || due {
			if err := sink.Write(thin(batch)); err != nil {
				return err
			}
			f.next, f.backlog, f.wrote = f.next+len(batch), false, true
		}
		ticked := false
		f.mu.Unlock()
		select {
		case <-f.wake:
		case <-ticks:
			ticked = true
		case <-ctx.Done():
		}
		f.mu.Lock()
		if f.fault != nil {
			return model.Errorf(model.Internal, "the bridge failed while writing the reply: %v", f.fault)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		due = ticked && !f.wrote
		if ticked {
			f.wrote = false
		}
	}
}
