package bridge_test

import (
	"context"
	"errors"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
)

// A storeView is one process's way to the world's store. Leases and letters are its
// own, so that a process can die, and the rest is SQLite's.
type storeView struct {
	store.Store
	w       *world
	process *process
	mail    chan struct{}

	// The world's lock guards these.
	self    string
	letters [][]byte
	fault   fault
}

// A fault strikes at a process's nth write from now.
type fault struct {
	n int
	// applied says that the write is made, though the process does not learn so.
	applied bool
	// crash kills the process. Otherwise the store is away for it until outage is over.
	crash  bool
	outage time.Duration
	until  time.Time
}

var errAway = errors.New("the store is away")

const letterTime = 10 * time.Millisecond

func newStoreView(w *world, p *process) *storeView {
	v := &storeView{Store: w.store, w: w, process: p, mail: make(chan struct{}, 1)}
	v.newLease()
	return v
}

func (v *storeView) newLease() {
	delete(v.w.leases, v.self)
	v.self, v.letters = v.w.name("P"), nil
	v.w.leases[v.self] = v.process
}

func (v *storeView) reach() (err error) {
	v.w.do(func() {
		if v.process.dead || time.Now().Before(v.fault.until) {
			err = errAway
		}
	})
	return err
}

func (v *storeView) Write(change store.Change, done func(error)) {
	if err := v.reach(); err != nil {
		done(err)
		return
	}
	w, struck, applied := v.w, false, false
	w.do(func() {
		v.fault.n--
		struck, applied = v.fault.n == 0, v.fault.applied
	})
	strike := func() {
		w.do(func() {
			w.tell("    the fault of %s strikes", v.self)
			v.process.graced = nil
			v.fault.until = time.Now().Add(v.fault.outage)
			if w.disturbed = v.fault.until; v.fault.crash {
				w.crash(v.process)
			}
		})
		done(errAway)
	}
	if struck && !applied {
		strike()
		return
	}
	v.Store.Write(change, func(err error) {
		if err == nil {
			w.do(func() { w.recordWrite(change) })
		}
		if struck {
			strike()
		} else {
			done(err)
		}
	})
}

// recordWrite keeps the world's own copy of a change that the store has made.
func (w *world) recordWrite(change store.Change) {
	thread := w.threads[0]
	if change.ID != thread.key.ID {
		thread = w.threads[1]
	}
	if thread.ref != change.Ref {
		w.checkRemoval(thread)
		thread.ref = change.Ref
	}
	thread.updated, thread.dirty = change.Updated, true
	w.recordEntries(change)
	for _, row := range change.Turns {
		if row.Seq == len(thread.turns) {
			thread.turns = append(thread.turns, &simTurn{id: row.ID})
		}
		turn := thread.turns[row.Seq]
		turn.status = bridge.Status(row.Status)
		turn.ran = turn.ran || turn.status == bridge.Running
	}
	for seq, events := range bridge.EventsOf(change) {
		turn := thread.turns[seq]
		turn.events = append(turn.events, events...)
		w.traceGrants(turn, events)
		w.checkEndings(turn)
	}
}

func (v *storeView) Thread(ctx context.Context, key store.Key) (store.Thread, error) {
	if err := v.reach(); err != nil {
		return store.Thread{}, err
	}
	return v.Store.Thread(ctx, key)
}

func (v *storeView) Records(ctx context.Context, ref int64, first, last int, after int64) ([]store.Record, error) {
	if err := v.reach(); err != nil {
		return nil, err
	}
	return v.Store.Records(ctx, ref, first, last, after)
}

func (v *storeView) Delete(ctx context.Context, ref, epoch int64) error {
	if err := v.reach(); err != nil {
		return err
	}
	return v.Store.Delete(ctx, ref, epoch)
}

func (v *storeView) Self() (name string) {
	v.w.do(func() { name = v.self })
	return name
}

func (v *storeView) Alive(_ context.Context, owner string) (alive bool, err error) {
	v.w.do(func() { alive = v.w.leases[owner] != nil && !v.w.leases[owner].dead })
	return alive, v.reach()
}

func (v *storeView) Send(_ context.Context, owner string, letter []byte) error {
	if err := v.reach(); err != nil {
		return err
	}
	v.w.do(func() {
		if to := v.w.leases[owner]; to != nil {
			to.view.letters = append(to.view.letters, letter)
			select {
			case to.view.mail <- struct{}{}:
			default:
			}
		}
	})
	return nil
}

func (v *storeView) Receive(ctx context.Context) (letters [][]byte, err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-v.mail:
	}
	time.Sleep(letterTime)
	v.w.do(func() { letters, v.letters = v.letters, nil })
	if err := v.reach(); err != nil {
		return nil, err // the letters are lost, as the store's contract allows
	}
	return letters, nil
}

func (v *storeView) Close() error {
	v.w.do(func() { v.process.dead = true })
	return nil
}
