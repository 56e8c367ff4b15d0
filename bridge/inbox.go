package bridge

import (
	"context"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Waiting is a thread whose current turn has open asks.
type Waiting struct {
	ThreadKey
	Title, TurnID string
	Asks          []model.Ask
	// Asked is when the turn paused, and Expires when its asks will be denied.
	Asked, Expires time.Time
}

// Inbox lists the threads that wait for an answer, the one that asked last first. next is the
// [Query.After] for the next page, and is empty on the last. A subtask is left out, since the
// turn that it works for has the same asks.
func (b *Bridge) Inbox(ctx context.Context, query Query) (page []Waiting, next string, err error) {
	stored := query.stored()
	if stored.After, err = readCursor(query.After); err != nil {
		return nil, "", err
	}
	size := stored.Limit
	stored.Limit++
	rows, err := b.store.Waiting(ctx, stored, time.Now())
	if err != nil {
		return nil, "", storeFailed(err)
	}
	if len(rows) > size {
		rows = rows[:size]
		next = writeCursor(store.Position{Updated: rows[size-1].Updated, Ref: rows[size-1].Ref})
	}
	for _, row := range rows {
		var found Waiting
		err := b.visit(ctx, ThreadKey(row.Key), func(t *thread) (err error) {
			found, err = t.waiting(ctx)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		if len(found.Asks) > 0 {
			page = append(page, found)
		}
	}
	return page, next, nil
}

func (t *thread) waiting(ctx context.Context) (Waiting, error) {
	u := t.current()
	if u == nil || !u.asking() || u.head.Subtask {
		return Waiting{}, nil
	}
	if err := u.open(ctx); err != nil {
		return Waiting{}, err
	}
	return Waiting{
		ThreadKey: t.key, Title: t.head.Title, TurnID: u.id, Asks: u.normalizer.Asks(), Asked: u.updated, Expires: u.head.Expires,
	}, nil
}

// OpenAsk returns one of a thread's open asks. One that is settled is model.Conflict, and
// one that the thread never had is model.NotFound.
func (b *Bridge) OpenAsk(ctx context.Context, key ThreadKey, id string) (ask model.Ask, err error) {
	err = b.visit(ctx, key, func(t *thread) error {
		if len(t.turns) == 0 {
			return notFound(key.ID)
		}
		if u := t.current(); u != nil && u.asking() {
			if err := u.open(ctx); err != nil {
				return err
			}
			for _, ask = range u.normalizer.Asks() {
				if ask.ID == id {
					return nil
				}
			}
		}
		for _, u := range t.turns {
			if u.hasAsked(id) {
				return errSettled(id)
			}
		}
		return notFound(id)
	})
	return ask, err
}

func errSettled(id string) *model.Error {
	return model.Errorf(model.Conflict, "%q is no longer open: it has been answered or withdrawn, or has expired", id)
}

// deliveryTime is how long Answer waits to hear whether the agent has taken an answer.
const deliveryTime = 10 * time.Second

// Answer settles one open ask for someone who will not follow the run that this starts. An ask
// takes one answer, and any further one is model.Conflict. An answer that certainly did not reach
// the agent gives the agent's error, and its ask is open again.
func (b *Bridge) Answer(ctx context.Context, req Request, answer model.Answer) (*Run, error) {
	req.Answers = []model.Answer{answer}
	run, err := b.startAs(ctx, &req, nobody)
	if err != nil {
		return nil, model.AsError(err, model.Conflict)
	}
	if run.Joined {
		return nil, errSettled(answer.Ask.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, deliveryTime)
	defer cancel()
	_ = run.read(ctx, run.start+1, Sink{Write: func([]model.ChatEvent) error { return errEnough }})
	for _, event := range run.log.snapshot()[run.start+1:] {
		if end, ok := event.(model.End); ok {
			if missedAnswers(end.Err) {
				return nil, end.Err
			}
			break
		}
	}
	return run, nil
}
