package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"agentbridge/internal/contain"
)

// Deleted text can be in four places. SQLite overwrites the rows themselves, tidy cuts off the
// free pages and empties the log, and sweep clears the copies that rows left when they moved.

// makeErasable has SQLite overwrite what it deletes, and lets tidy shrink the file. For the
// latter the first format must be rewritten once. If the disk has no room, the next start tries again.
func (s *sqlite) makeErasable(ctx context.Context) error {
	const incremental = 2
	mode, err := pragma(ctx, s.conn, "auto_vacuum")
	if err != nil {
		return err
	}
	if mode != incremental {
		_, _ = s.conn.ExecContext(ctx, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
		_ = s.emptyLog()
	}
	_, err = s.conn.ExecContext(ctx, "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON")
	return err
}

// sparingly runs a deletion that has found the disk full. It does not overwrite whole pages,
// which would take as much room in the log as they have. tidy cuts those off the file.
func (s *sqlite) sparingly(deletion func() error) error {
	ctx := context.Background()
	_, _ = s.conn.ExecContext(ctx, "PRAGMA secure_delete = FAST") // neither can fail
	defer func() { _, _ = s.conn.ExecContext(ctx, "PRAGMA secure_delete = ON") }()
	return deletion()
}

// tidy follows a deletion. It gives the free pages back, a few in each commit so that runs
// go on meanwhile, and then empties the log.
func (s *sqlite) tidy() {
	if s.disk != nil {
		_ = s.shrink() // the sweep does it again
		s.sweeper.schedule(s.sweep)
	}
}

func (s *sqlite) shrink() error {
	for moved := 1; moved > 0; {
		err := s.do(job{kind: frees, run: func() error {
			steps, err := collect(s.writer, func(*struct{}) []any { return nil }, "PRAGMA incremental_vacuum(128)")
			moved = len(steps)
			return err
		}})
		if err != nil {
			return err
		}
	}
	return s.do(job{kind: outside, run: s.emptyLog})
}

// sweep reads the whole database, if anything has been deleted since it last did.
func (s *sqlite) sweep() error {
	ctx := context.Background()
	made, err := readAll(ctx, s, column[int64], newStatement("SELECT made FROM deletions WHERE made > swept"))
	if err != nil || len(made) == 0 {
		return err
	}
	pages, err := s.pagesWithLeftovers(ctx)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(pages, 128) {
		if err := s.do(job{kind: frees, run: func() error { return s.clearGaps(some) }}); err != nil {
			return err
		}
	}
	if err := s.shrink(); err != nil {
		return err
	}
	_, err = s.remove(ctx, newStatement("UPDATE deletions SET swept = max(swept, ?)", made[0]))
	return err
}

func (s *sqlite) pagesWithLeftovers(ctx context.Context) (numbers []int64, err error) {
	rows, err := s.readDB.QueryContext(ctx, "SELECT pgno, data FROM sqlite_dbpage WHERE substr(data, 1, 1) IN (x'02', x'0a', x'0d')")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var (
			number int64
			page   []byte
		)
		if err := rows.Scan(&number, &page); err != nil {
			return nil, err
		}
		if gap := gapOf(number, page); bytes.Count(gap, []byte{0}) < len(gap) {
			numbers = append(numbers, number)
		}
	}
	return numbers, rows.Err()
}

func (s *sqlite) clearGaps(numbers []int64) error {
	for _, number := range numbers {
		// From this size on, the number with which an overflow page begins could be taken for a page's type.
		pages, err := collect(s.writer, column[[]byte], "SELECT data FROM sqlite_dbpage WHERE pgno = ? AND (SELECT * FROM pragma_page_count) < 0x02000000", number)
		if err == nil && len(pages) > 0 {
			clear(gapOf(number, pages[0]))
			_, err = s.exec("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", pages[0], number)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// gapOf returns the unallocated space, between its cell pointers and its cells, of a page that
// holds rows or keys, and nothing for any other page. See https://sqlite.org/fileformat.html.
func gapOf(number int64, page []byte) []byte {
	const indexBranch, indexLeaf, tableLeaf = 0x02, 0x0a, 0x0d
	header := map[byte]int{indexBranch: 12, indexLeaf: 8, tableLeaf: 8}[page[0]]
	from, to := header+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if header == 0 || isPointerMap(number, int64(len(page))) || from > to || to > len(page) {
		return nil
	}
	return page[from:to]
}

// isPointerMap reports whether a page is one of those that auto_vacuum keeps, whose first byte is no type.
func isPointerMap(number, pageSize int64) bool {
	period, lockPage := pageSize/5+1, 1<<30/pageSize+1
	return (number-2)%period == 0 || number-1 == lockPage && (lockPage-2)%period == 0
}

// A sweeper runs sweeps in the background, one at a time, and rests after each for many times as long as it took.
type sweeper struct {
	running sync.Mutex
	mu      sync.Mutex
	timer   *time.Timer // is set while a sweep is due
	rested  time.Time
	stopped bool
}

func (w *sweeper) schedule(sweep func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil || w.stopped {
		return
	}
	w.timer = time.AfterFunc(max(time.Second, time.Until(w.rested)), contain.Func(func() {
		w.running.Lock()
		defer w.running.Unlock()
		w.mu.Lock()
		w.timer = nil
		w.mu.Unlock()
		began := time.Now()
		err := sweep()
		w.mu.Lock()
		w.rested = time.Now().Add(20 * time.Since(began))
		w.mu.Unlock()
		if err != nil {
			w.schedule(sweep)
		}
	}))
}

// finish runs a sweep that is due at once, and allows no more.
func (w *sweeper) finish(sweep func() error) {
	w.running.Lock()
	defer w.running.Unlock()
	w.mu.Lock()
	due := w.timer != nil
	if due {
		w.timer.Stop()
	}
	w.timer, w.stopped = nil, true
	w.mu.Unlock()
	if due {
		_ = sweep() // the next process to open the store sees that it was not done
	}
}
