package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"
)

func (s *sqlite) Thread(_ context.Context, key Key) (thread Thread, err error) {
	s.awaitWrites(func(j job) bool { return j.ref != 0 && j.key == key })
	err = s.view(func(c *statements) error {
		// The turns must be those of the thread's epoch, and a write may come between the reads.
		for thread = (Thread{Key: key}); ; {
			found, err := collect(c, threadFields, "SELECT "+threadColumns+" FROM threads WHERE principal = ? AND agent = ? AND id = ?",
				key.Principal, key.Agent, key.ID)
			if len(found) == 0 {
				thread = Thread{Key: key}
				return err
			}
			if found[0].Ref == thread.Ref && found[0].Epoch == thread.Epoch {
				return nil
			}
			thread = found[0]
			if thread.Turns, err = collect(c, turnFields, "SELECT "+turnColumns+" FROM turns u WHERE thread = ? ORDER BY seq", thread.Ref); err != nil {
				return err
			}
		}
	})
	return thread, err
}

func (s *sqlite) KeyOf(ctx context.Context, ref int64) (Key, error) {
	found, err := readAll(ctx, s, keyFields, newStatement("SELECT principal, agent, id FROM threads WHERE ref = ?", ref))
	if len(found) == 0 {
		return Key{}, err
	}
	return found[0], nil
}

func (s *sqlite) Records(ctx context.Context, ref int64, first, last int, after int64) ([]Record, error) {
	s.awaitWrites(func(j job) bool { return j.ref == ref })
	pieces, err := readAll(ctx, s, recordFields, newStatement(
		"SELECT turn, epoch, data FROM records WHERE thread = ? AND turn BETWEEN ? AND ? AND epoch > ? ORDER BY turn, epoch, piece",
		ref, first, last, after))
	return joinPieces(pieces), err
}

// pieceSize is how much of a record one row holds, since SQLite makes two copies of what it is given.
const pieceSize = 1 << 20

func (s *sqlite) OpenAsks(ctx context.Context, now time.Time) (map[string]int, error) {
	counts, err := readAll(ctx, s, func(c *count) []any { return []any{&c.name, &c.n} },
		newStatement("SELECT agent, sum(asks) FROM turns WHERE asks > 0 AND expires > ? GROUP BY +agent", now.UnixMicro()))
	return byName(counts), err
}

func (s *sqlite) Write(change Change, done func(error)) {
	kind := grows
	if change.onlyEnds() {
		kind = frees
	}
	s.submit(job{kind: kind, small: change.isSmall(), key: change.Key, ref: change.Ref, run: func() error { return s.write(change) }, done: done})
}

func (c *Change) isSmall() bool {
	size := len(c.Head)
	for _, turn := range c.Turns {
		size += len(turn.Head)
	}
	for _, record := range c.Records {
		size += len(record.Data)
	}
	return size <= smallWrite && len(c.Blobs)+len(c.Audit)+len(c.Notices) == 0
}

// onlyEnds reports whether a change is small and leaves its thread at rest. Such a one
// must get through on a full disk, since a thread is stopped before it is deleted.
func (c Change) onlyEnds() bool {
	const small = 16 << 10
	return c.Epoch > 0 && c.Owner == "" && len(c.Blobs) == 0 && !slices.ContainsFunc(c.Records, func(r Record) bool { return len(r.Data) > small })
}

const writeTurn = `INSERT OR FAIL INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
	(id, status, updated, head, asks, expires) = (excluded.id, excluded.status, excluded.updated, excluded.head, excluded.asks, excluded.expires)`

// write says OR FAIL, since any error undoes the whole transaction, and SQLite then need not be able to undo one statement.
func (s *sqlite) write(c Change) (err error) {
	if c.Epoch == 0 {
		err = fenced(s.exec("INSERT OR IGNORE INTO threads ("+threadColumns+") VALUES (?, ?, ?, ?, 1, ?, ?, ?)",
			c.Principal, c.Agent, c.ID, c.Ref, c.Owner, c.Updated.UnixMicro(), c.Head))
	} else {
		err = fenced(s.exec("UPDATE OR FAIL threads SET epoch = epoch + 1, owner = ?, updated = ?, head = ? WHERE ref = ? AND epoch = ?",
			c.Owner, c.Updated.UnixMicro(), c.Head, c.Ref, c.Epoch))
	}
	if err != nil {
		return err
	}
	for _, t := range c.Turns {
		if _, err := s.exec(writeTurn,
			c.Ref, t.Seq, t.ID, t.Status, t.Updated.UnixMicro(), t.Head, t.Asks, t.Expires.UnixMicro(), c.Principal, c.Agent); err != nil {
			return err
		}
	}
	n := 0
	for _, r := range c.Records {
		for piece := range slices.Chunk(r.Data, pieceSize) {
			if _, err := s.exec("INSERT OR FAIL INTO records VALUES (?, ?, ?, ?, ?)", c.Ref, r.Turn, c.Epoch+1, n, piece); err != nil {
				return err
			}
			n++
		}
	}
	for _, blob := range c.Blobs {
		if _, err := s.exec("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", c.Ref, blob.Key, blob.Data()); err != nil {
			return err
		}
	}
	return s.writeLedger(c)
}

func (s *sqlite) Delete(ctx context.Context, ref, epoch int64) error {
	err := fenced(s.remove(ctx, newStatement("DELETE FROM threads WHERE ref = ? AND epoch = ?", ref, epoch)))
	if err == nil {
		s.tidy()
	}
	return err
}

func (s *sqlite) Expire(ctx context.Context, before time.Time) (removed int, err error) {
	defer s.tidy() // also after a process that was killed before it had tidied
	for after := int64(math.MinInt64); ctx.Err() == nil; {
		// A reader does the scan, so that no commit waits for it.
		old, err := readAll(ctx, s, func(t *Thread) []any { return []any{&t.Ref, &t.Epoch} }, newStatement(
			"SELECT ref, epoch FROM threads WHERE ref > ? AND updated < ? AND owner = '' ORDER BY ref LIMIT ?", after, before.UnixMicro(), expiryBatch))
		if err != nil {
			return removed, err
		}
		if len(old) == 0 {
			break
		}
		n, err := s.deleteEach(old)
		if removed += n; err != nil {
			return removed, err
		}
		after = old[len(old)-1].Ref
	}
	return removed, s.forgetTheDead(ctx)
}

// deleteEach gives each thread a job, so that they share a commit unless the disk has no room for that.
func (s *sqlite) deleteEach(threads []Thread) (removed int, err error) {
	results := make(chan error, len(threads))
	for _, t := range threads {
		s.submit(job{kind: frees, done: func(err error) { results <- err }, run: func() error {
			return fenced(s.exec("DELETE FROM threads WHERE ref = ? AND epoch = ?", t.Ref, t.Epoch))
		}})
	}
	for range threads {
		if result := <-results; result == nil {
			removed++
		} else if !errors.Is(result, ErrConflict) {
			err = result
		}
	}
	return removed, err
}
