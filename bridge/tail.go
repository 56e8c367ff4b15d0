package bridge

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"agentbridge/model"
)

const (
	tailPeriod = 40 * time.Millisecond
	// watchPeriod is how often a tail looks at its thread, and reminds the owner to store output promptly.
	watchPeriod = time.Second
)

// A tail reads from the store the log of a turn that another process runs.
type tail struct {
	bridge *Bridge
	key    ThreadKey
	ref    int64
	seq    int
	// running says that the turn was last seen running, and not queued.
	running atomic.Bool
	reader  chan struct{} // holds a value while someone is in feed
}

func (u *turn) newTail() *tail {
	t := u.thread
	tail := &tail{bridge: t.bridge, key: t.key, ref: t.ref, seq: u.seq, reader: make(chan struct{}, 1)}
	tail.running.Store(u.status == Running)
	return tail
}

// feed keeps l up to date until it reaches an ending, or ctx is done.
func (t *tail) feed(ctx context.Context, l *log) {
	b := t.bridge
	t.reader <- struct{}{}
	defer func() { <-t.reader }()
	b.setTailed(t, l)
	defer b.setTailed(t, nil)

	var watched time.Time
	for ; ctx.Err() == nil; sleep(ctx, tailPeriod) {
		deleted := false
		if time.Since(watched) > watchPeriod {
			watched = time.Now()
			deleted = t.watch(ctx)
		}
		// After a failure, the next round reads the same records.
		if records, _ := b.store.Records(ctx, t.ref, t.seq, t.seq, l.stored); len(records) > 0 {
			if events, err := (loading{bridge: b, ref: t.ref, essential: true}).extend(ctx, l, records); err == nil {
				l.publish(events)
				t.running.Store(true)
			}
		}
		if deleted {
			l.fail(model.Errorf(model.NotFound, "the thread was deleted"))
		}
		if isEnd(l.events[len(l.events)-1]) {
			return
		}
	}
	if b.life.Err() != nil {
		l.fail(errStopped())
	}
}

// watch visits the thread, which takes it over if its owner has died, and reports whether it is gone.
func (t *tail) watch(ctx context.Context) (deleted bool) {
	owner := ""
	_ = t.bridge.visit(ctx, t.key, func(now *thread) error { // a store that is away may come back
		deleted = now.ref != t.ref
		switch {
		case deleted:
			return nil
		case now.isElsewhere():
			owner = now.owner
		default:
			now.watch()
		}
		t.running.Store(now.turns[t.seq].status != Queued)
		return nil
	})
	if owner != "" {
		t.bridge.notify(ctx, owner, message{Op: opWatch, Key: t.key, Client: t.bridge.newClient()})
	}
	return deleted
}

// setTailed records the log that a tail is feeding, or nil when it stops.
func (b *Bridge) setTailed(t *tail, l *log) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l == nil {
		delete(b.tails, t)
	} else {
		b.tails[t] = l
	}
}

// isRelaying reports whether a client of this process follows a run that is going on in another.
func (b *Bridge) isRelaying() bool {
	var logs []*log
	b.mu.Lock()
	for t, l := range b.tails {
		if t.running.Load() {
			logs = append(logs, l)
		}
	}
	b.mu.Unlock()
	return slices.ContainsFunc(logs, (*log).isFollowed)
}
