package bridge

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Query selects among one principal's threads or turns. Other empty fields match everything.
type Query struct {
	Principal, Agent, ThreadID string
	// Search applies to threads. It keeps those that have each of its words in their
	// title or their messages, and orders them by when they began, the latest first.
	Search string
	// Statuses and Since apply to turns.
	Statuses []Status
	Since    time.Time
	// After is a cursor from an earlier page. Unlike Offset, it keeps its place when
	// threads come and go.
	After string
	// Limit is 100 if it is zero.
	Offset, Limit int
}

func (q Query) stored() store.Query {
	query := store.Query{
		Principal: q.Principal, Agent: q.Agent, ThreadID: q.ThreadID, Words: wordsOf(q.Search),
		Since: q.Since, Offset: q.Offset, Limit: cmp.Or(q.Limit, 100),
	}
	statuses := q.Statuses
	if len(statuses) == 0 { // naming them all lets the store use its index
		statuses = []Status{Queued, Running, Paused, Awaiting, Finished, Failed, Cancelled}
	}
	for _, status := range slices.Compact(slices.Sorted(slices.Values(statuses))) {
		query.Statuses = append(query.Statuses, string(status))
	}
	return query
}

const cursorFormat = "%d.%d.%d"

func writeCursor(at store.Position) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorFormat, at.Updated.UnixMicro(), at.Ref, at.Seq))
}

// readCursor returns nil for an empty one.
func readCursor(cursor string) (at *store.Position, err error) {
	if cursor == "" {
		return at, nil
	}
	at = new(store.Position)
	var micros int64
	// Whatever cannot be read is not written back the same.
	text, _ := base64.RawURLEncoding.DecodeString(cursor)
	_, _ = fmt.Sscanf(string(text), cursorFormat, &micros, &at.Ref, &at.Seq)
	at.Updated = time.UnixMicro(micros)
	if writeCursor(*at) != cursor {
		return nil, model.Errorf(model.Invalid, "the cursor is not one that an earlier page gave")
	}
	return at, nil
}

// ThreadInfo describes a thread in a list.
type ThreadInfo struct {
	ThreadKey
	// Title is the start of its first message, unless it was renamed.
	Title string
	// Cwd is the folder that its client last named, if any.
	Cwd     string
	Updated time.Time
	// Status is that of its current turn.
	Status Status
	// Cursor is the [Query.After] for the threads that follow it.
	Cursor string
}

// Threads lists threads, the most recently used first.
func (b *Bridge) Threads(ctx context.Context, query Query) (list []ThreadInfo, err error) {
	stored := query.stored()
	if stored.After, err = readCursor(query.After); err != nil {
		return nil, err
	}
	if len(stored.Words) > mostSearchWords {
		return nil, model.Errorf(model.Invalid, "a search may have at most %d words", mostSearchWords)
	}
	if len(stored.Words) > 0 {
		if err := b.index(ctx, store.Query{Principal: query.Principal}, func() bool { return true }); err != nil {
			return nil, err
		}
	} else if query.Search != "" {
		return nil, nil // no thread has a word that has no letters
	}
	return b.listThreads(ctx, stored)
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
		status, err := b.listedStatus(ctx, row)
		if err != nil {
			return nil, err
		}
		list = append(list, ThreadInfo{
			ThreadKey: ThreadKey(row.Key), Title: head.Title, Cwd: head.Cwd, Updated: row.Updated, Status: status,
			Cursor: writeCursor(store.Position{Updated: row.Updated, Ref: row.Ref}),
		})
	}
	return list, nil
}

// listedStatus gives the status that the current turn would have if the thread were opened.
func (b *Bridge) listedStatus(ctx context.Context, row store.ListedThread) (Status, error) {
	current := row.Last
	if Status(current.Status) == Cancelled { // it may be a queued turn that was withdrawn
		thread, err := b.store.Thread(ctx, row.Key)
		if err != nil {
			return "", storeFailed(err)
		}
		for _, turn := range slices.Backward(thread.Turns) {
			var head turnHead
			if err := decode(turn.Head, &head); err != nil {
				return "", err
			}
			if !head.Dropped && Status(turn.Status) != Queued {
				current = turn
				break
			}
		}
	}
	if current.Asks > 0 && current.Expires.Before(time.Now()) {
		return Failed, nil
	}
	return cmp.Or(Status(current.Status), Queued), nil
}

// Turns lists the ids of turns, the most recently changed first, and counts all that match.
func (b *Bridge) Turns(ctx context.Context, query Query) (ids []string, total int, err error) {
	page, err := b.TurnPage(ctx, query, 0)
	return page.IDs, page.Total, err
}

// TurnPage is a page of the list of turns.
type TurnPage struct {
	// IDs are those of the turns, and ThreadIDs those of their threads.
	IDs, ThreadIDs []string
	// Total counts the turns that match, on all pages.
	Total int
	// Next is the [Query.After] for the next page. It is empty on the last.
	Next string
}

// TurnPage is like Turns, with a cursor. Counting stops at countUpTo, unless that is zero.
func (b *Bridge) TurnPage(ctx context.Context, query Query, countUpTo int) (page TurnPage, err error) {
	stored := query.stored()
	if stored.After, err = readCursor(query.After); err != nil {
		return page, err
	}
	size := stored.Limit
	stored.Limit, stored.CountUpTo = size+1, countUpTo
	rows, total, err := b.store.Turns(ctx, stored)
	if err != nil {
		return page, storeFailed(err)
	}
	if size > 0 && len(rows) > size {
		rows = rows[:size]
		last := rows[size-1]
		page.Next = writeCursor(store.Position{Updated: last.Updated, Ref: last.Ref, Seq: last.Seq})
	}
	for _, row := range rows {
		page.IDs, page.ThreadIDs = append(page.IDs, row.ID), append(page.ThreadIDs, row.ThreadID)
	}
	page.Total = total
	return page, nil
}
