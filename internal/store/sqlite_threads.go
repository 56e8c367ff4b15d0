package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

func (s *sqlite) Thread(_ context.Context, key Key) (thread Thread, err error) {
	err = s.do(false, func() error {
		// The turns must be those of the thread's epoch, and another process may write between the reads.
		for thread = (Thread{Key: key}); ; {
			found, err := collect(s, threadFields, "SELECT "+threadColumns+" FROM threads WHERE principal = ? AND agent = ? AND id = ?",
				key.Principal, key.Agent, key.ID)
			if len(found) == 0 {
				thread = Thread{Key: key}
				return err
			}
			if found[0].Ref == thread.Ref && found[0].Epoch == thread.Epoch {
				return nil
			}
			thread = found[0]
			if thread.Turns, err = collect(s, turnFields, "SELECT "+turnColumns+" FROM turns u WHERE thread = ? ORDER BY seq", thread.Ref); err != nil {
				return err
			}
		}
	})
	return thread, err
}

func (s *sqlite) KeyOf(_ context.Context, ref int64) (key Key, err error) {
	err = s.do(false, func() error {
		found, err := collect(s, keyFields, "SELECT principal, agent, id FROM threads WHERE ref = ?", ref)
		if len(found) > 0 {
			key = found[0]
		}
		return err
	})
	return key, err
}

func (s *sqlite) Records(_ context.Context, ref int64, first, last int, after int64) (records []Record, err error) {
	err = s.do(false, func() (err error) {
		records, err = collect(s, recordFields,
			"SELECT turn, epoch, data FROM records WHERE thread = ? AND turn BETWEEN ? AND ? AND epoch > ? ORDER BY turn, epoch, piece",
			ref, first, last, after)
		return err
	})
	return joinPieces(records), err
}

// pieceSize is how much of a record one row holds, since SQLite makes two copies of what it is given.
const pieceSize = 1 << 20

// where is the condition on the table of threads, t, that a query stands for.
func (q Query) where() (condition string, args []any) {
	condition, args = "t.principal = ?", []any{q.Principal}
	if q.Everyone {
		condition, args = "TRUE", nil
	}
	if q.Agent != "" {
		condition, args = condition+" AND t.agent = ?", append(args, q.Agent)
	}
	if q.ThreadID != "" {
		condition, args = condition+" AND t.id = ?", append(args, q.ThreadID)
	}
	return condition, args
}

func (s *sqlite) Threads(_ context.Context, query Query) (threads []Thread, err error) {
	condition, args := query.where()
	err = s.do(false, func() (err error) {
		threads, err = collect(s, threadFields,
			"SELECT "+threadColumns+" FROM threads t WHERE "+condition+" ORDER BY updated DESC, ref DESC LIMIT ? OFFSET ?",
			append(args, query.Limit, query.Offset)...)
		return err
	})
	return threads, err
}

func (s *sqlite) Turns(_ context.Context, query Query) (page []Turn, total int, err error) {
	condition, args := query.where()
	from := " FROM threads t JOIN turns u ON u.thread = t.ref WHERE " + condition + " AND u.updated >= ?"
	args = append(args, query.Since.UnixMicro())
	if len(query.Statuses) > 0 {
		from += " AND u.status IN (?" + strings.Repeat(", ?", len(query.Statuses)-1) + ")"
		for _, status := range query.Statuses {
			args = append(args, status)
		}
	}
	err = s.do(false, func() error {
		count, err := collect(s, column[int], "SELECT count(*)"+from, args...)
		if err != nil {
			return err
		}
		total = count[0]
		page, err = collect(s, turnFields, "SELECT "+turnColumns+from+" ORDER BY u.updated DESC, u.thread DESC, u.seq DESC LIMIT ? OFFSET ?",
			append(args, query.Limit, query.Offset)...)
		return err
	})
	return page, total, err
}

func (s *sqlite) OpenAsks(_ context.Context, now time.Time) (map[string]int, error) {
	var counts []count
	err := s.do(false, func() (err error) {
		counts, err = collect(s, func(c *count) []any { return []any{&c.name, &c.n} },
			"SELECT agent, sum(asks) FROM turns CROSS JOIN threads ON ref = thread WHERE asks > 0 AND expires > ? GROUP BY agent", now.UnixMicro())
		return err
	})
	return byName(counts), err
}

func (s *sqlite) Write(change Change, done func(error)) {
	s.submit(job{writes: true, run: func() error { return s.write(change) }, done: done})
}

func (s *sqlite) write(c Change) (err error) {
	if c.Epoch == 0 {
		err = fenced(s.exec("INSERT OR IGNORE INTO threads ("+threadColumns+") VALUES (?, ?, ?, ?, 1, ?, ?, ?)",
			c.Principal, c.Agent, c.ID, c.Ref, c.Owner, c.Updated.UnixMicro(), c.Head))
	} else {
		err = fenced(s.exec("UPDATE threads SET epoch = epoch + 1, owner = ?, updated = ?, head = ? WHERE ref = ? AND epoch = ?",
			c.Owner, c.Updated.UnixMicro(), c.Head, c.Ref, c.Epoch))
	}
	if err != nil {
		return err
	}
	for _, t := range c.Turns {
		if _, err := s.exec("REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
			c.Ref, t.Seq, t.ID, t.Status, t.Updated.UnixMicro(), t.Head, t.Asks, t.Expires.UnixMicro()); err != nil {
			return err
		}
	}
	n := 0
	for _, r := range c.Records {
		for piece := range slices.Chunk(r.Data, pieceSize) {
			if _, err := s.exec("INSERT INTO records VALUES (?, ?, ?, ?, ?)", c.Ref, r.Turn, c.Epoch+1, n, piece); err != nil {
				return err
			}
			n++
		}
	}
	return nil
}

func (s *sqlite) Delete(_ context.Context, ref, epoch int64) error {
	return s.do(true, func() error { return fenced(s.exec("DELETE FROM threads WHERE ref = ? AND epoch = ?", ref, epoch)) })
}

func (s *sqlite) Expire(ctx context.Context, before time.Time) (int, error) {
	removed, err := inBatches(ctx, func() (n int64, err error) {
		err = s.do(true, func() (err error) {
			// Refs grow with time, so the scan meets the old threads first.
			n, err = s.exec("DELETE FROM threads WHERE ref IN (SELECT ref FROM threads WHERE updated < ? AND owner = '' LIMIT ?)",
				before.UnixMicro(), expiryBatch)
			return err
		})
		return n, err
	})
	if err == nil {
		err = s.forgetTheDead(ctx)
	}
	return removed, err
}
