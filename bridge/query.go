package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"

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
