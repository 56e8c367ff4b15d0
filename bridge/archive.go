package bridge

import (
	"context"
	"errors"
	"math"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// An Archive shows and deletes the threads of a store that bridges may be using.
// Unlike a bridge, it takes over no run and lets nothing expire.
//
// Deprecated: this is the bridge's own plumbing. It needs a store, which only the command can open.
type Archive struct{ bridge *Bridge }

// OpenArchive returns the archive of a store, which is closed with it.
//
// Deprecated: this is the bridge's own plumbing. It needs a store, which only the command can open.
func OpenArchive(kept store.Store) *Archive {
	b := &Bridge{store: kept, replies: map[string]chan message{}}
	b.life, b.stop = context.WithCancel(context.Background())
	b.spawn(b.readMessages) // it owns no thread, so it gets only replies
	return &Archive{b}
}

// Close closes the store.
func (a *Archive) Close() error {
	a.bridge.stop()
	a.bridge.workers.Wait()
	return a.bridge.store.Close()
}

// Threads lists threads, the most recently used first. With everyone, the query's
// principal does not count. A limit of zero means all.
func (a *Archive) Threads(ctx context.Context, query Query, everyone bool) ([]ThreadInfo, error) {
	stored := query.stored()
	if stored.Everyone = everyone; query.Limit == 0 {
		stored.Limit = math.MaxInt32
	}
	return a.bridge.listThreads(ctx, stored)
}

// History returns the turns of a thread as they are stored.
func (a *Archive) History(ctx context.Context, key ThreadKey) ([]TurnLog, error) {
	return a.turnLogs(ctx, key, (*turn).isKept)
}

// Dropped returns the turns that a rewind replaced, or that were withdrawn from the queue.
func (a *Archive) Dropped(ctx context.Context, key ThreadKey) ([]TurnLog, error) {
	return a.turnLogs(ctx, key, func(u *turn) bool { return !u.isKept() })
}

// turnLogs reads a copy of the thread that nobody else has, and so needs no lock.
func (a *Archive) turnLogs(ctx context.Context, key ThreadKey, wanted func(*turn) bool) ([]TurnLog, error) {
	t := &thread{bridge: a.bridge, key: key}
	if err := t.load(ctx); err != nil {
		return nil, err
	}
	picked, err := t.pickTurns(wanted)
	if err != nil {
		return nil, err
	}
	return picked.load(ctx)
}

// Delete removes a thread. If a bridge is at work on it, that one stops the work and removes it.
func (a *Archive) Delete(ctx context.Context, key ThreadKey) error {
	b := a.bridge
	for range maxTries {
		row, err := a.find(ctx, key)
		if err != nil {
			return err
		}
		owned := row.Owner != ""
		if owned {
			if owned, err = b.store.Alive(ctx, row.Owner); err != nil {
				return storeFailed(err)
			}
		}
		if owned {
			if _, err = b.request(ctx, row.Owner, message{Op: opDelete, Key: key}); !errors.Is(err, errMoved) {
				return err
			}
		} else if err = b.store.Delete(ctx, row.Ref, row.Epoch); err == nil {
			return nil
		} else if !errors.Is(err, store.ErrConflict) {
			return storeFailed(err)
		}
	}
	return busy(model.Conflict, "%v", errMoved)
}

func (a *Archive) find(ctx context.Context, key ThreadKey) (store.Thread, error) {
	row, err := a.bridge.store.Thread(ctx, store.Key(key))
	if err != nil {
		return row, storeFailed(err)
	} else if row.Epoch == 0 {
		return row, notFound(key.ID)
	}
	return row, nil
}
