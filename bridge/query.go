package bridge

import (
	"context"
	"slices"

	"agentbridge/internal/memory"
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
	ctx = memory.Arriving(ctx)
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
	ctx = memory.Arriving(ctx)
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

func (b *Bridge) turnLogs(ctx context.Context, key ThreadKey, wanted func(*turn) bool) ([]TurnLog, error) {
	var picked pickedTurns
	err := b.visit(ctx, key, func(t *thread) (err error) {
		picked, err = t.pickTurns(wanted)
		return err
	})
	if err != nil {
		return nil, err
	}
	return picked.load(ctx)
}

// pickedTurns are read without their thread's lock, since that may take long or have to wait for memory.
type pickedTurns struct {
	from loading
	// turns are by their place in the thread. One that is not wanted has no id, and one that is only in the store no events.
	turns []TurnLog
}

func (t *thread) pickTurns(wanted func(*turn) bool) (pickedTurns, error) {
	if len(t.turns) == 0 {
		return pickedTurns{}, notFound(t.key.ID)
	}
	turns, end := make([]TurnLog, len(t.turns)), 0
	for i, u := range t.turns {
		if !wanted(u) {
			continue
		}
		turns[i], end = TurnLog{ID: u.id, Status: u.status}, i+1
		if u.log != nil {
			turns[i].Events = u.log.snapshot()
		}
	}
	stored := func(seq int) bool { return turns[seq].ID != "" && turns[seq].Events == nil }
	return pickedTurns{loading{bridge: t.bridge, ref: t.ref, turns: stored}, turns[:end]}, nil
}

func (p pickedTurns) load(ctx context.Context) (turns []TurnLog, err error) {
	logs, err := p.from.logs(ctx, len(p.turns))
	if err != nil {
		return nil, err
	}
	for i, turn := range p.turns {
		if turn.Events = thin(turn.Events); turn.Events == nil {
			turn.Events = logs[i]
		}
		if len(turn.Events) > 0 {
			turns = append(turns, turn)
		}
	}
	return turns, nil
}
