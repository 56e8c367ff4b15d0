package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"agentbridge/internal/audit"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// Cancel stops a turn: it withdraws a queued one, tells the agent to stop a running
// one, and denies the asks of a paused one. An empty turnID means the current turn.
// A turn that is over already is model.Conflict.
func (b *Bridge) Cancel(ctx context.Context, key ThreadKey, turnID string) error {
	return b.command(ctx, message{Op: opCancel, Key: key, TurnID: turnID})
}

// Stop cancels a thread's current turn and all that are queued. It is model.Conflict if nothing is going on.
func (b *Bridge) Stop(ctx context.Context, key ThreadKey) error {
	return b.command(ctx, message{Op: opStop, Key: key})
}

// Withdraw cancels a turn only if it is still queued, and is model.Conflict otherwise.
func (b *Bridge) Withdraw(ctx context.Context, key ThreadKey, turnID string) error {
	return b.command(ctx, message{Op: opWithdraw, Key: key, TurnID: turnID})
}

// Delete cancels what a thread is doing, and removes it from the store.
func (b *Bridge) Delete(ctx context.Context, key ThreadKey) error {
	return b.command(ctx, message{Op: opDelete, Key: key})
}

// Rename sets a thread's title.
func (b *Bridge) Rename(ctx context.Context, key ThreadKey, title string) error {
	return b.command(ctx, message{Op: opRename, Key: key, Title: title})
}

// command carries out a message here, or at the process that owns its thread.
func (b *Bridge) command(ctx context.Context, m message) error {
	m.Actor = audit.ActorOf(ctx)
	for range maxTries {
		_, err := b.carryOut(ctx, m)
		if owned, ok := errors.AsType[errOwned](err); ok {
			_, err = b.request(ctx, owned.owner, m)
		}
		if !errors.Is(err, errMoved) {
			return err
		}
	}
	return busy(model.Conflict, "%v", errMoved)
}

// carryOut does what a message says, unless another process owns its thread.
func (b *Bridge) carryOut(ctx context.Context, m message) (reply message, err error) {
	err = b.visit(ctx, m.Key, func(t *thread) (err error) {
		if err := t.mayChange(); err != nil {
			return err
		}
		defer t.actAs(m.Actor)()
		switch m.Op {
		case opStart:
			reply, err = t.placeForPeer(ctx, m)
		case opJoin:
			if u := turnByID(t.turns, m.TurnID); u != nil {
				u.addClient(m.Run, m.Client)
			}
		case opLeave:
			t.removeClient(ctx, m.Client, m.Stop)
		case opCancel, opWithdraw:
			err = t.cancelTurn(ctx, m.TurnID, m.Op == opWithdraw)
		case opStop:
			err = t.stop(ctx)
		case opDelete:
			err = t.remove(ctx)
		case opRename:
			err = t.rename(m.Title)
		case opWatch:
			t.renewClients(m.Client.Process, m.Client.Lease)
			t.watch()
		case opWake: // the visit has taken the thread over
		}
		return err
	})
	return reply, err
}

func (t *thread) cancelTurn(ctx context.Context, turnID string, onlyQueued bool) error {
	u := t.current()
	if turnID != "" {
		u = turnByID(t.turns, turnID)
	}
	switch {
	case u == nil:
		return notFound(cmp.Or(turnID, t.key.ID))
	case onlyQueued && u.status != Queued:
		return model.Errorf(model.Conflict, "%q is no longer queued", u.id)
	case !u.active() && (u != t.current() || !u.waitsForUser()):
		return model.Errorf(model.Conflict, "%q is over already", u.id)
	}
	if err := u.open(ctx); err != nil {
		return err
	}
	t.cancel(u)
	t.advance(ctx)
	return nil
}

func (t *thread) stop(ctx context.Context) error {
	if len(t.turns) == 0 {
		return notFound(t.key.ID)
	}
	unfinished, err := t.unfinished(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(unfinished, func(u *turn) bool { return u.active() || u.waitsForUser() }) {
		return model.Errorf(model.Conflict, "nothing is going on in %q", t.key.ID)
	}
	t.noteOperator(audit.Stop)
	for _, u := range unfinished {
		t.cancel(u)
	}
	return nil
}

func (t *thread) rename(title string) error {
	if len(t.turns) == 0 {
		return notFound(t.key.ID)
	}
	t.head.Title, t.head.Renamed = title, true
	t.mustStore()
	return nil
}

func (t *thread) remove(ctx context.Context) error {
	if len(t.turns) == 0 {
		return notFound(t.key.ID)
	}
	unfinished, err := t.unfinished(ctx)
	if err != nil {
		return err
	}
	t.noteOperator(audit.Erase)
	for _, u := range unfinished {
		t.cancel(u)
	}
	if err := t.commit(); err != nil {
		return err
	}
	err = t.bridge.store.Delete(ctx, t.ref, t.epoch)
	if errors.Is(err, store.ErrConflict) {
		return err
	} else if err != nil {
		return storeFailed(err)
	}
	t.forgetSession()
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Deleted(t.key)
	}
	return nil
}
