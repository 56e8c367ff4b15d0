package store

import (
	"context"
	"time"
)

// Asking finds threads by their open asks. Both methods read only the index of the turns that have some.
type Asking interface {
	// Waiting lists the query's threads whose asks expire after a time, the one that asked last first.
	// Of each it gives the key and the Ref, and as Updated the time when it asked.
	Waiting(ctx context.Context, query Query, now time.Time) ([]Thread, error)
	// Overdue returns threads of named principals whose asks expired before a time, the earliest first.
	Overdue(ctx context.Context, now time.Time, limit int) ([]Key, error)
}

const askingTurns = "FROM {turns} u CROSS JOIN {threads} t WHERE t.ref = u.thread AND u.asks > 0"

func (db shared) Waiting(ctx context.Context, q Query, now time.Time) ([]Thread, error) {
	s := newStatement("SELECT t.principal, t.agent, t.id, t.ref, u.updated "+askingTurns+" AND u.expires > ?", now.UnixMicro())
	q.owners(s, "t")
	if q.After != nil {
		s.add("AND (u.updated, t.ref) < (?, ?)", q.After.Updated.UnixMicro(), q.After.Ref)
	}
	return readAll(ctx, db, func(t *Thread) []any { return append(keyFields(&t.Key), &t.Ref, micros{&t.Updated}) },
		s.add("ORDER BY u.updated DESC, t.ref DESC LIMIT ?", q.Limit))
}

func (db shared) Overdue(ctx context.Context, now time.Time, limit int) ([]Key, error) {
	return readAll(ctx, db, keyFields, newStatement(
		"SELECT t.principal, t.agent, t.id "+askingTurns+" AND u.expires <= ? AND t.principal <> ? ORDER BY u.expires LIMIT ?",
		now.UnixMicro(), clientText(""), limit))
}
