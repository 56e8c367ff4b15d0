package bridge

import (
	"cmp"
	"context"
	"time"

	"agentbridge/internal/store"
)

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
