package store

import (
	"context"
	"slices"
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

func (s *sqlite) OpenAsks(_ context.Context, now time.Time) (map[string]int, error) {
	var counts []count
	err := s.do(false, func() (err error) {
		counts, err = collect(s, func(c *count) []any { return []any{&c.name, &c.n} },
			"SELECT agent, sum(asks) FROM turns WHERE asks > 0 AND expires > ? GROUP BY +agent", now.UnixMicro())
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
		if _, err := s.exec("REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			c.Ref, t.Seq, t.ID, t.Status, t.Updated.UnixMicro(), t.Head, t.Asks, t.Expires.UnixMicro(), c.Principal, c.Agent); err != nil {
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
	return s.writeLedger(c)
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
