package bridge

import (
	"errors"
	"slices"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// pending is what has changed in a thread and is not yet with the store.
type pending struct {
	turns  []*turn
	ledger store.Ledger
	// durable says that the change must be stored before anyone learns of it.
	// That holds for all but an agent's streamed output.
	durable bool
	// effects reach outside the thread, and so wait until the change is stored.
	effects []func()
}

// mustStore makes the pending change durable.
func (t *thread) mustStore() { t.pending.durable = true }

// afterStore makes the pending change durable, and has effect run once it is stored.
func (t *thread) afterStore(effect func()) {
	t.mustStore()
	t.pending.effects = append(t.pending.effects, effect)
}

// touch notes that the turn has something to store.
func (u *turn) touch() {
	if p := &u.thread.pending; !slices.Contains(p.turns, u) {
		p.turns = append(p.turns, u)
	}
}

// settle ends each stay inside enter. A durable change is stored and then published.
// Streamed output is published at once, unless more of its batch is coming, and stored later.
func (t *thread) settle() error {
	if t.pending.durable {
		return t.commit()
	}
	if t.calling() && !t.call.batching {
		t.call.turn.publish()
		if len(t.pending.turns) > 0 {
			t.flushLater()
		}
	}
	return nil
}

// commit stores a durable change, and only then lets clients and the agent learn of it.
func (t *thread) commit() error {
	if !t.pending.durable {
		return nil
	}
	stored := t.pending
	result := make(chan error, 1)
	t.save(func(err error) { result <- err })
	t.pending = pending{}
	if err := <-result; err != nil {
		t.discard(err)
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		return storeFailed(err)
	}
	for _, u := range stored.turns {
		u.publish()
	}
	for _, effect := range stored.effects {
		effect()
	}
	return nil
}

// save hands the pending change to the store, in order, without waiting. The
// thread is this process's for as long as it has work.
func (t *thread) save(done func(error)) {
	b, now := t.bridge, time.Now()
	if t.lease != b.store.Self() {
		done(errLeaseLost)
		return
	}
	if handedOver := t.owner != "" && t.owner != t.lease; !handedOver {
		t.owner = ""
		if t.calling() || slices.ContainsFunc(t.turns, (*turn).active) {
			t.owner = t.lease
		}
	}
	t.setOwned(t.owner == t.lease)
	change := store.Change{Thread: store.Thread{
		Key: store.Key(t.key), Ref: t.ref, Epoch: t.epoch, Owner: t.owner, Updated: now, Head: encode(&t.head),
	}}
	for _, u := range t.pending.turns {
		u.addTo(&change, now)
	}
	change.Ledger, t.pending.ledger = t.pending.ledger, store.Ledger{}
	t.epoch++
	b.store.Write(change, done)
}

// setOwned keeps the thread in memory for as long as this process owns it.
func (t *thread) setOwned(owned bool) {
	was := t.owned.Swap(owned)
	switch {
	case owned && !was:
		t.bridge.retainAgain(t)
	case was && !owned:
		t.bridge.release(t)
		if t.flusher.timer != nil {
			t.flusher.timer.Stop()
		}
		t.flusher = flusher{}
	}
}

// Streamed output is stored in batches: soon at first, and then less often,
// unless a follower in another process depends on it.
const (
	firstFlush   = 200 * time.Millisecond
	slowestFlush = 2 * time.Second
	watchedFlush = 40 * time.Millisecond
	// largestFlush is how many bytes an agent may be ahead of the store before it has to wait.
	largestFlush = 1 << 20
)

type flusher struct {
	timer   *time.Timer
	delay   time.Duration
	due     bool
	watched time.Time // when a follower that reads from the store last asked for news
}

func (t *thread) flushLater() {
	f := &t.flusher
	if f.due {
		return
	}
	f.due, f.delay = true, min(max(2*f.delay, firstFlush), slowestFlush)
	if !f.watched.IsZero() && time.Since(f.watched) < 3*watchPeriod {
		f.delay = watchedFlush
	}
	if f.timer == nil {
		f.timer = time.AfterFunc(f.delay, func() { t.update(t.flush) })
	} else {
		f.timer.Reset(f.delay)
	}
}

// watch notes that someone follows the thread from the store.
func (t *thread) watch() {
	t.flusher.watched = time.Now()
	t.flush()
}

// flush stores streamed output, and does not wait for the store.
func (t *thread) flush() {
	t.flusher.due = false
	if len(t.pending.turns) == 0 || t.pending.durable {
		return
	}
	t.save(func(err error) {
		if err != nil {
			go t.update(func() { t.discard(err) })
		}
	})
	t.pending.turns = t.pending.turns[:0]
}

// discard gives up a thread that cannot be stored, and fails its runs for those who follow them.
func (t *thread) discard(cause error) {
	failure := storeFailed(cause)
	failure.ID = newErrorID()
	// It is no fault that another process got to an idle thread first.
	if t.epoch > 1 && t.owned.Load() || !errors.Is(cause, store.ErrConflict) {
		t.bridge.log.Error().Str("agent", t.key.Agent).Str("thread", t.key.ID).Str("error_id", failure.ID).Msg(failure.Detail)
	}
	t.close(failure, failure)
}

// close drops the thread from memory as it stands. Followers get failure, and the agent's context gets cause.
func (t *thread) close(failure *model.Error, cause error) {
	b := t.bridge
	t.closed, t.pending = true, pending{}
	for c := t.call; c != nil; c = c.previous {
		c.phase = lingering
		c.cancel(cause)
		if c.timer != nil {
			c.timer.Stop()
		}
	}
	for _, u := range t.turns {
		u.uncount()
		u.parkRequest()
		if u.log != nil {
			b.protect(func() { u.log.fail(failure) })
		}
	}
	t.setOwned(false)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.threads[t.key] == t {
		delete(b.threads, t.key)
	}
}
