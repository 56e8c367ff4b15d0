package bridge

import (
	"context"
	"slices"

	"agentbridge/model"
)

// Latest returns the last run of a thread's current turn. As with Start, ctx stands
// for a client that is connected to it. An unknown thread is model.NotFound.
func (b *Bridge) Latest(ctx context.Context, key ThreadKey) (*Run, error) {
	run, err := b.lookUp(ctx, key, "", lastRun)
	if err != nil || run.isOver() {
		return run, err
	}
	who := b.newClient()
	err = b.join(ctx, key, who, run)
	if err == nil {
		run, err = b.lookUp(ctx, key, run.TurnID, run.number) // it may have ended before the client was counted
	}
	return b.connect(ctx, key, who, run, err)
}

// Peek is [Bridge.Latest] for a caller that only looks, and so does not count as a client of the run.
func (b *Bridge) Peek(ctx context.Context, key ThreadKey) (*Run, error) {
	return b.lookUp(ctx, key, "", lastRun)
}

// Turn returns the last run of a turn. Another principal's, or another agent's, is model.NotFound.
func (b *Bridge) Turn(ctx context.Context, principal, agent, id string) (*Run, error) {
	key, err := b.keyOf(ctx, principal, agent, id)
	if err != nil {
		return nil, err
	}
	return b.lookUp(ctx, key, id, lastRun)
}

// TurnsOf is [Bridge.Turn] for several turns of one thread, which is loaded once. It leaves out those that are not there.
func (b *Bridge) TurnsOf(ctx context.Context, key ThreadKey, ids []string) (runs map[string]*Run, err error) {
	err = b.visit(ctx, key, func(t *thread) (err error) {
		runs = map[string]*Run{}
		for _, u := range t.turns {
			if !slices.Contains(ids, u.id) {
				continue
			}
			if runs[u.id], err = u.view(ctx, len(u.head.Runs)-1); err != nil {
				return err
			}
		}
		return nil
	})
	return runs, err
}

const lastRun = -1

// lookUp returns run n of a turn. An empty turnID means the current turn.
func (b *Bridge) lookUp(ctx context.Context, key ThreadKey, turnID string, n int) (run *Run, err error) {
	err = b.visit(ctx, key, func(t *thread) (err error) {
		u, wanted := t.current(), key.ID
		if turnID != "" {
			u, wanted = turnByID(t.turns, turnID), turnID
		}
		switch {
		case u == nil:
			return notFound(wanted)
		case n == lastRun:
			run, err = u.view(ctx, len(u.head.Runs)-1)
		default:
			run, err = u.view(ctx, n)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return run, nil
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
func (b *Bridge) History(ctx context.Context, key ThreadKey) ([]TurnLog, error) {
	return b.turnLogs(ctx, key, (*turn).isKept)
}

// Replaced returns the turns that rewinds have taken out of a thread's history, the oldest first.
func (b *Bridge) Replaced(ctx context.Context, key ThreadKey) ([]TurnLog, error) {
	return b.turnLogs(ctx, key, (*turn).isReplaced)
}

func (b *Bridge) turnLogs(ctx context.Context, key ThreadKey, wanted func(*turn) bool) (turns []TurnLog, err error) {
	err = b.visit(ctx, key, func(t *thread) (err error) {
		turns, err = t.turnLogs(ctx, wanted)
		return err
	})
	return turns, err
}

func (t *thread) turnLogs(ctx context.Context, wanted func(*turn) bool) (turns []TurnLog, err error) {
	if len(t.turns) == 0 {
		return nil, notFound(t.key.ID)
	}
	end := len(t.turns)
	for end > 0 && !wanted(t.turns[end-1]) {
		end--
	}
	logs, err := loading{bridge: t.bridge, ref: t.ref, turns: func(seq int) bool { return wanted(t.turns[seq]) && t.turns[seq].log == nil }}.logs(ctx, end)
	if err != nil {
		return nil, err
	}
	for i, u := range t.turns[:end] {
		if u.log != nil {
			logs[i] = thin(u.log.snapshot())
		}
		if wanted(u) && len(logs[i]) > 0 {
			turns = append(turns, TurnLog{ID: u.id, Status: u.status, Events: logs[i]})
		}
	}
	return turns, nil
}
