package bridge

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// A thread is in memory only while it is in use. Changes are made here first and
// then committed; if that fails, the whole value is discarded, and the next user
// loads what the store has.
type thread struct {
	bridge *Bridge
	key    ThreadKey
	users  int // guarded by bridge.mu

	mu    sync.Mutex // guards all below, and every turn and call of the thread
	agent Agent
	ref   int64
	epoch int64
	owner string
	held  bool   // this process is the owner, so what is in memory is the truth
	lease string // this process's name when it loaded the thread
	lost  bool   // discarded
	head  threadHead
	turns []*turn
	call  *call // the latest, which may be over

	changed    []*turn  // since the last save
	onCommit   []func() // what must wait until the store has it
	flushTimer *time.Timer
	flushAfter time.Duration
	flushDue   bool
	watched    time.Time // when a follower in another process last asked for news
}

// threadHead is stored; see record.go.
type threadHead struct {
	Title, Cwd string
	Checkpoint model.JSON
	// Owed are answers that are recorded and not yet delivered.
	Owed []model.Answer
	// System is the hash of the system messages that were stored last.
	System uint64
}

// errOwned says that another live process is at work on the thread.
type errOwned struct{ owner string }

func (errOwned) Error() string { return "the thread belongs to another process" }

// with runs f on the current state of a thread, commits what f changed, and tries
// again if another process got there first. f must change nothing if it fails.
func (b *Bridge) with(ctx context.Context, key ThreadKey, f func(*thread) error) error {
	var err error
	for range 8 {
		t := b.use(key)
		err = t.attempt(ctx, f)
		b.release(t)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return busy(model.Conflict, "%v", err)
}

// withNew is like with, for a thread that is probably not in the store and an f that
// writes it. It saves the read: if the thread is there, the write conflicts.
func (b *Bridge) withNew(ctx context.Context, key ThreadKey, f func(*thread) error) error {
	t, done := b.use(key), false
	t.locked(func() {
		if t.lease == "" { // nobody has loaded it
			t.findAgent()
			t.reset(store.Thread{})
			done = f(t) == nil && len(t.changed) > 0 && t.commit() == nil
		}
	})
	if b.release(t); done {
		return nil
	}
	return b.with(ctx, key, f)
}

func (t *thread) attempt(ctx context.Context, f func(*thread) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.checkLease(); t.lost {
		return store.ErrConflict
	}
	if err := t.refresh(ctx); err != nil {
		return err
	}
	if err := f(t); err != nil {
		return err
	}
	return t.commit()
}

func (b *Bridge) use(key ThreadKey) *thread {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.threads[key]
	if t == nil {
		t = &thread{bridge: b, key: key}
		b.threads[key] = t
	}
	t.users++
	return t
}

func (b *Bridge) retain(t *thread) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.users++
}

func (b *Bridge) release(t *thread) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.users--; t.users == 0 && b.threads[t.key] == t {
		delete(b.threads, t.key)
	}
}

// refresh brings the thread up to date: with the store, with the death of its
// owner, and with the clock.
func (t *thread) refresh(ctx context.Context) (err error) {
	t.findAgent()
	if !t.held {
		if err = t.load(ctx); err != nil {
			return err
		}
		if err = t.recover(ctx); err != nil {
			return err
		}
	}
	if t.foreign() == nil {
		if err = t.expireAsks(ctx); err != nil {
			return err
		}
	}
	return t.commit()
}

// findAgent may find none, since a thread outlasts its agent's entry in the config.
// One that is at work then keeps the agent that it has.
func (t *thread) findAgent() {
	if agent, err := t.bridge.Agent(t.key.Agent); err == nil || !t.held {
		t.agent = agent
	}
}

var errLeaseLost = errors.New("this process lost its lease, and another has taken over its threads")

// checkLease gives up a thread that was held under a lease that is gone.
func (t *thread) checkLease() {
	if t.held && t.lease != t.bridge.store.Self() {
		t.discard(errLeaseLost)
	}
}

// reset makes the thread that of a row, as yet with no head and no turns.
func (t *thread) reset(row store.Thread) {
	t.ref, t.epoch, t.owner, t.head, t.turns = row.Ref, row.Epoch, row.Owner, threadHead{}, nil
	if t.lease = t.bridge.store.Self(); row.Epoch == 0 {
		// In order of time, so that the store's trees grow at their ends.
		t.ref = time.Now().UnixMicro()<<10 | rand.Int64N(1<<10)
	}
}

func (t *thread) load(ctx context.Context) error {
	row, err := t.bridge.store.Thread(ctx, store.Key(t.key))
	if err != nil {
		return storeFailed(err)
	}
	if t.reset(row); row.Epoch == 0 {
		return nil
	}
	if err := decode(row.Head, &t.head); err != nil {
		return err
	}
	for _, stored := range row.Turns {
		u := &turn{thread: t, seq: stored.Seq, id: stored.ID, status: Status(stored.Status), updated: stored.Updated}
		if err := decode(stored.Head, &u.head); err != nil {
			return err
		}
		t.turns = append(t.turns, u)
	}
	return nil
}

// foreign returns errOwned if another process owns the thread.
func (t *thread) foreign() error {
	if t.owner != "" && t.owner != t.bridge.store.Self() {
		return errOwned{t.owner}
	}
	return nil
}

// current returns the turn that the conversation has reached, or nil.
func (t *thread) current() *turn {
	for _, u := range slices.Backward(t.turns) {
		if !u.head.Dropped && u.status != Queued {
			return u
		}
	}
	return nil
}

func (t *thread) queue() (waiting []*turn) {
	for _, u := range t.turns {
		if u.status == Queued {
			waiting = append(waiting, u)
		}
	}
	return waiting
}

func (t *thread) turn(id string) *turn {
	if i := slices.IndexFunc(t.turns, func(u *turn) bool { return u.id == id }); i >= 0 {
		return t.turns[i]
	}
	return nil
}

// calling reports whether the agent is inside a call: running, or blocked on an ask.
func (t *thread) calling() bool { return t.call != nil && !t.call.over }

// commit stores what has changed, and only then lets clients and the agent learn of it.
func (t *thread) commit() error {
	if len(t.changed) == 0 || t.lost {
		return nil
	}
	changed := slices.Clone(t.changed)
	result := make(chan error, 1)
	t.save(func(err error) { result <- err })
	if err := <-result; err != nil {
		t.discard(err)
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		return storeFailed(err)
	}
	for _, u := range changed {
		u.publish()
	}
	actions := t.onCommit
	t.onCommit = nil
	for _, action := range actions {
		action()
	}
	return nil
}

// save hands what has changed to the store, in order, without waiting.
func (t *thread) save(done func(error)) {
	b, now := t.bridge, time.Now()
	if t.lease != b.store.Self() {
		done(errLeaseLost)
		return
	}
	if t.foreign() == nil {
		t.owner = ""
		if t.calling() || slices.ContainsFunc(t.turns, (*turn).active) {
			t.owner = t.lease
		}
	}
	t.hold(t.owner == t.lease)
	change := store.Change{Thread: store.Thread{
		Key: store.Key(t.key), Ref: t.ref, Epoch: t.epoch, Owner: t.owner, Updated: now, Head: encode(&t.head),
	}}
	for _, u := range t.changed {
		u.addTo(&change, now)
	}
	t.epoch++
	t.changed = t.changed[:0]
	b.store.Write(change, done)
}

// hold keeps the thread in memory for as long as this process owns it.
func (t *thread) hold(owned bool) {
	switch {
	case owned && !t.held:
		t.bridge.retain(t)
	case !owned && t.held:
		t.bridge.release(t)
		if t.flushTimer != nil {
			t.flushTimer.Stop()
		}
		t.flushDue, t.flushAfter = false, 0
	}
	t.held = owned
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

func (t *thread) flushLater() {
	if t.flushDue {
		return
	}
	t.flushDue, t.flushAfter = true, min(max(2*t.flushAfter, firstFlush), slowestFlush)
	if t.isWatched() {
		t.flushAfter = watchedFlush
	}
	if t.flushTimer == nil {
		t.flushTimer = time.AfterFunc(t.flushAfter, func() { t.locked(t.flush) })
	} else {
		t.flushTimer.Reset(t.flushAfter)
	}
}

func (t *thread) flush() {
	t.flushDue = false
	if len(t.changed) == 0 {
		return
	}
	t.save(func(err error) {
		if err != nil {
			go t.locked(func() { t.discard(err) })
		}
	})
}

// locked runs f for a timer or a callback, unless the thread has been discarded.
func (t *thread) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.lost {
		f()
	}
}

// discard gives up a thread that cannot be stored, and fails its runs for those who follow them.
func (t *thread) discard(cause error) {
	b := t.bridge
	failure := storeFailed(cause)
	failure.ID = newErrorID()
	if t.epoch > 1 && t.held || !errors.Is(cause, store.ErrConflict) {
		b.log.Error().Str("agent", t.key.Agent).Str("thread", t.key.ID).Str("error_id", failure.ID).Msg(failure.Detail)
	}
	t.forget(failure, failure)
}

// forget drops the thread from memory as it stands. cause is for the agent's context.
func (t *thread) forget(failure *model.Error, cause error) {
	b := t.bridge
	t.lost, t.changed, t.onCommit = true, nil, nil
	if t.call != nil {
		t.call.over = true
		t.call.cancel(cause)
	}
	for _, u := range t.turns {
		u.uncount()
		if u.log != nil {
			u.log.fail(failure)
		}
	}
	t.hold(false)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.threads[t.key] == t {
		delete(b.threads, t.key)
	}
}
