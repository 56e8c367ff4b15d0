package store

import (
	"context"
	"math"
	"time"
)

// Query selects among one principal's threads or turns. Empty fields match everything.
type Query struct {
	Principal, Agent, ThreadID string
	// Everyone selects among those of all principals instead.
	Everyone bool
	// Words apply to threads, which must have been indexed under all of them.
	Words []string
	// Statuses and Since apply to turns.
	Statuses []string
	Since    time.Time
	// CountUpTo, if set, is where the count of turns stops.
	CountUpTo int
	// After leaves out the row at a position, and those that come before it in the list.
	After         *Position
	Offset, Limit int
}

// Position is the place of a thread or a turn in a list. Seq is a turn's.
type Position struct {
	Updated time.Time
	Ref     int64
	Seq     int
}

// ListedThread is a thread without its turns. Last has the status and the open asks of
// the last one that is not queued.
type ListedThread struct {
	Thread
	Last Turn
}

// ListedTurn is the place, id, status and time of a turn, with the Ref and id of its thread.
type ListedTurn struct {
	Turn
	Ref      int64
	ThreadID string
}

// owners adds the conditions on principal and agent, for the table with this alias.
func (q Query) owners(s *statement, table string) {
	if !q.Everyone {
		s.add("AND "+table+".principal = ?", clientText(q.Principal))
	}
	if q.Agent != "" {
		s.add("AND "+table+".agent = ?", clientText(q.Agent))
	}
}

func (db shared) Threads(ctx context.Context, q Query) ([]ListedThread, error) {
	s := newStatement(`SELECT t.principal, t.agent, t.id, t.ref, t.epoch, t.owner, t.updated, t.head,
		coalesce(u.status, ''), coalesce(u.asks, 0), coalesce(u.expires, 0) FROM (SELECT t.* FROM`)
	order := "t.updated DESC, t.ref DESC"
	if len(q.Words) > 0 {
		matches, thread := db.hasWords(q)
		s.add(matches.text, matches.args...)
		if q.After != nil {
			s.add("AND "+thread+" < ?", q.After.Ref)
		}
		q.page(s, thread+" DESC")
		order = "t.ref DESC"
	} else {
		s.add("{threads} t WHERE TRUE")
		db.byTime(q, s)
		if q.After != nil {
			s.add("AND (t.updated, t.ref) < (?, ?)", q.After.Updated.UnixMicro(), q.After.Ref)
		}
		q.page(s, order)
	}
	s.add(`) t LEFT JOIN {turns} u ON u.thread = t.ref AND u.seq = (
		SELECT seq FROM {turns} WHERE thread = t.ref AND status <> ? ORDER BY seq DESC LIMIT 1) ORDER BY `+order, Queued)
	return readAll(ctx, db, func(t *ListedThread) []any {
		return append(threadFields(&t.Thread), &t.Last.Status, &t.Last.Asks, micros{&t.Last.Expires})
	}, s)
}

// byTime names each stretch of the index that a list draws on, and SQLite reads no more of each
// than a page. One index serves all lists and the search, since each costs a short run 4% more CPU.
func (*sqlite) byTime(q Query, s *statement) {
	if q.Everyone || q.ThreadID != "" {
		return
	}
	s.add("AND (t.index_epoch < t.epoch) IN (0, 1)")
	if q.Agent == "" {
		s.add(`AND t.agent IN (WITH RECURSIVE agents (name) AS (
			SELECT min(agent) FROM threads WHERE principal = ?
			UNION SELECT (SELECT min(agent) FROM threads WHERE principal = ? AND agent > name) FROM agents
		) SELECT name FROM agents)`, clientText(q.Principal), clientText(q.Principal))
	}
}

// byTime adds nothing, since PostgreSQL has an index for each list.
func (*postgres) byTime(Query, *statement) {}

// page ends a query of the threads t.
func (q Query) page(s *statement, order string) {
	q.owners(s, "t")
	if q.ThreadID != "" {
		s.add("AND t.id = ?", clientText(q.ThreadID))
	}
	s.add("ORDER BY "+order+" LIMIT ? OFFSET ?", q.Limit, q.Offset)
}

func (db shared) Turns(ctx context.Context, q Query) (page []ListedTurn, total int, err error) {
	counted := math.MaxInt32
	if q.CountUpTo > 0 {
		counted = q.CountUpTo
	}
	s := newStatement("SELECT count(*) FROM (")
	q.eachStatus(s, "1", func() {})
	count, err := readAll(ctx, db, column[int], s.add("LIMIT ?) matching", counted))
	if err != nil {
		return nil, 0, err
	}

	const order = "ORDER BY u.updated DESC, u.thread DESC, u.seq DESC LIMIT ?"
	s = newStatement("SELECT u.seq, u.id, u.status, u.updated, u.thread, (SELECT id FROM {threads} WHERE ref = u.thread) FROM (")
	q.eachStatus(s, "u.seq, u.id, u.status, u.updated, u.thread", func() {
		if q.After != nil {
			s.add("AND (u.updated, u.thread, u.seq) < (?, ?, ?)", q.After.Updated.UnixMicro(), q.After.Ref, q.After.Seq)
		}
		s.add(order, q.Offset+q.Limit)
	})
	page, err = readAll(ctx, db, func(t *ListedTurn) []any {
		return []any{&t.Seq, &t.ID, &t.Status, micros{&t.Updated}, &t.Ref, (*clientText)(&t.ThreadID)}
	}, s.add(") u "+order+" OFFSET ?", q.Limit, q.Offset))
	return page, count[0], err
}

// eachStatus adds a query of the turns u for each status, since the index orders
// turns within their status. finish ends each of the queries.
func (q Query) eachStatus(s *statement, columns string, finish func()) {
	for i := range max(len(q.Statuses), 1) {
		if i > 0 {
			s.add("UNION ALL")
		}
		s.add("SELECT * FROM (SELECT "+columns+" FROM {turns} u WHERE u.updated >= ?", q.Since.UnixMicro())
		if q.ThreadID == "" {
			q.owners(s, "u")
		} else {
			s.add("AND u.thread IN (SELECT ref FROM {threads} t WHERE t.id = ?", clientText(q.ThreadID))
			q.owners(s, "t")
			s.add(")")
		}
		if len(q.Statuses) > 0 {
			s.add("AND u.status = ?", q.Statuses[i])
		}
		finish()
		s.add(") part")
	}
}
