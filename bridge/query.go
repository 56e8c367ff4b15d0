package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Latest returns the last run of a thread's current turn. As with Start, ctx stands
// for a client that is connected to it. An unknown thread is model.NotFound.
func (b *Bridge) Latest(ctx context.Context, key ThreadKey) (run *Run, err error) {
	err = b.with(ctx, key, func(t *thread) (err error) {
		u := t.current()
		if u == nil {
			return notFound(key.ID)
		}
		run, err = u.handle(ctx, len(u.head.Runs)-1)
		return err
	})
	return run, err
}

// Turn returns the last run of a turn. Another principal's, or another agent's, is model.NotFound.
func (b *Bridge) Turn(ctx context.Context, principal, agent, id string) (run *Run, err error) {
	key, err := b.keyOf(ctx, principal, agent, id)
	if err != nil {
		return nil, err
	}
	err = b.with(ctx, key, func(t *thread) (err error) {
		u := t.turn(id)
		if u == nil {
			return notFound(id)
		}
		run, err = u.view(ctx, len(u.head.Runs)-1)
		return err
	})
	return run, err
}

func (b *Bridge) keyOf(ctx context.Context, principal, agent, turnID string) (ThreadKey, error) {
	key, err := b.store.KeyOf(ctx, refOf(turnID))
	if err != nil {
		return ThreadKey{}, storeFailed(err)
	}
	if key.ID == "" || key.Principal != principal || key.Agent != agent {
		return ThreadKey{}, notFound(turnID)
	}
	return ThreadKey(key), nil
}

// TurnLog is a turn of a conversation, with all its events so far.
type TurnLog struct {
	ID     string
	Status Status
	Events []model.ChatEvent
}

// History returns the turns of a thread in order, queued ones too. An unknown
// thread is model.NotFound.
func (b *Bridge) History(ctx context.Context, key ThreadKey) (turns []TurnLog, err error) {
	err = b.with(ctx, key, func(t *thread) error {
		if len(t.turns) == 0 {
			return notFound(key.ID)
		}
		logs, err := b.readLogs(ctx, t.ref, len(t.turns))
		if err != nil {
			return err
		}
		turns = nil
		for i, u := range t.turns {
			if u.log != nil {
				logs[i] = u.log.snapshot()
			}
			if !u.head.Dropped && len(logs[i]) > 0 {
				turns = append(turns, TurnLog{ID: u.id, Status: u.status, Events: logs[i]})
			}
		}
		return nil
	})
	return turns, err
}

// Query selects among one principal's threads or turns. Other empty fields match everything.
type Query struct {
	Principal, Agent, ThreadID string
	// Statuses and Since apply to turns.
	Statuses []Status
	Since    time.Time
	// Limit is 100 if it is zero.
	Offset, Limit int
}

func (q Query) stored() store.Query {
	query := store.Query{Principal: q.Principal, Agent: q.Agent, ThreadID: q.ThreadID, Since: q.Since, Offset: q.Offset, Limit: cmp.Or(q.Limit, 100)}
	for _, status := range q.Statuses {
		query.Statuses = append(query.Statuses, string(status))
	}
	return query
}

// ThreadInfo describes a thread in a list.
type ThreadInfo struct {
	ThreadKey
	// Title is the start of its first message.
	Title string
	// Cwd is the folder that its client last named, if any.
	Cwd     string
	Updated time.Time
}

// Threads lists threads, the most recently used first.
func (b *Bridge) Threads(ctx context.Context, query Query) ([]ThreadInfo, error) {
	return b.listThreads(ctx, query.stored())
}

func (b *Bridge) listThreads(ctx context.Context, query store.Query) (list []ThreadInfo, err error) {
	rows, err := b.store.Threads(ctx, query)
	if err != nil {
		return nil, storeFailed(err)
	}
	for _, row := range rows {
		var head threadHead
		if err := decode(row.Head, &head); err != nil {
			return nil, err
		}
		list = append(list, ThreadInfo{ThreadKey: ThreadKey(row.Key), Title: head.Title, Cwd: head.Cwd, Updated: row.Updated})
	}
	return list, nil
}

// Turns lists the ids of turns, the most recently changed first, and counts all that match.
func (b *Bridge) Turns(ctx context.Context, query Query) (ids []string, total int, err error) {
	rows, total, err := b.store.Turns(ctx, query.stored())
	if err != nil {
		return nil, 0, storeFailed(err)
	}
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids, total, nil
}

// Cancel stops a turn: it withdraws a queued one, tells the agent to stop a running
// one, and denies the asks of a paused one. An empty turnID means the current turn.
// A turn that is over already is model.Conflict.
func (b *Bridge) Cancel(ctx context.Context, key ThreadKey, turnID string) error {
	return b.atOwner(ctx, letter{Op: opCancel, Key: key, TurnID: turnID})
}

// Withdraw cancels a turn only if it is still queued, and is model.Conflict otherwise.
func (b *Bridge) Withdraw(ctx context.Context, key ThreadKey, turnID string) error {
	return b.atOwner(ctx, letter{Op: opWithdraw, Key: key, TurnID: turnID})
}

func (t *thread) cancelTurn(ctx context.Context, turnID string, onlyQueued bool) error {
	u := t.current()
	if turnID != "" {
		u = t.turn(turnID)
	}
	switch {
	case u == nil:
		return notFound(cmp.Or(turnID, t.key.ID))
	case onlyQueued && u.status != Queued:
		return model.Errorf(model.Conflict, "%q is no longer queued", u.id)
	case !u.active() && (u != t.current() || u.status != Paused && u.status != Awaiting):
		return model.Errorf(model.Conflict, "%q is over already", u.id)
	}
	if err := u.open(ctx); err != nil {
		return err
	}
	t.cancel(u)
	t.advance(ctx)
	return nil
}

// Delete cancels what a thread is doing, and removes it from the store.
func (b *Bridge) Delete(ctx context.Context, key ThreadKey) error {
	return b.atOwner(ctx, letter{Op: opDelete, Key: key})
}

func (t *thread) remove(ctx context.Context) error {
	if len(t.turns) == 0 {
		return notFound(t.key.ID)
	}
	doomed := append(t.queue(), t.current())
	doomed = slices.DeleteFunc(doomed, func(u *turn) bool { return u == nil })
	for _, u := range doomed {
		if err := u.open(ctx); err != nil {
			return err
		}
	}
	for _, u := range doomed {
		t.cancel(u)
	}
	if err := t.commit(); err != nil {
		return err
	}
	err := t.bridge.store.Delete(ctx, t.ref, t.epoch)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return storeFailed(err)
	}
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Deleted(t.key)
	}
	return err
}
