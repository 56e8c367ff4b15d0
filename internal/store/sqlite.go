package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver
)

// migrations[n] takes a store from version n to n+1. Released entries never change.
var migrations = []string{`
CREATE TABLE threads (
	ref INTEGER PRIMARY KEY, principal TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL,
	epoch INTEGER NOT NULL, owner TEXT NOT NULL, updated INTEGER NOT NULL, head BLOB,
	UNIQUE (principal, agent, id));
CREATE INDEX owned ON threads (owner) WHERE owner <> '';
CREATE TABLE turns (
	thread INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL,
	updated INTEGER NOT NULL, head BLOB, asks INTEGER NOT NULL, expires INTEGER NOT NULL,
	PRIMARY KEY (thread, seq)) WITHOUT ROWID;
CREATE INDEX asking ON turns (expires) WHERE asks > 0;
CREATE TABLE records (
	thread INTEGER NOT NULL, turn INTEGER NOT NULL, epoch INTEGER NOT NULL, piece INTEGER NOT NULL, data BLOB NOT NULL,
	UNIQUE (thread, turn, epoch, piece));
CREATE TABLE letters (n INTEGER PRIMARY KEY, owner TEXT NOT NULL, sent INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TRIGGER thread_deleted AFTER DELETE ON threads BEGIN
	DELETE FROM turns WHERE thread = old.ref;
	DELETE FROM records WHERE thread = old.ref;
END;`, `
ALTER TABLE threads ADD COLUMN index_epoch INTEGER NOT NULL DEFAULT 0;
CREATE INDEX threads_by_time ON threads (principal, updated);
CREATE INDEX threads_by_agent ON threads (principal, agent, updated);
CREATE INDEX threads_unindexed ON threads (principal) WHERE index_epoch < epoch;
ALTER TABLE turns ADD COLUMN principal TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN agent TEXT NOT NULL DEFAULT '';
UPDATE turns SET (principal, agent) = (t.principal, t.agent) FROM threads t WHERE t.ref = thread;
CREATE INDEX turns_by_status ON turns (principal, agent, status, updated, thread, seq);
CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = ascii, detail = none, columnsize = 0);
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
CREATE TABLE webhooks (
	thread INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, sealed BLOB NOT NULL, told TEXT NOT NULL,
	seen INTEGER NOT NULL DEFAULT 0, claimed INTEGER NOT NULL DEFAULT 0, done INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (thread, seq, id));
CREATE INDEX webhooks_waiting ON webhooks (claimed) WHERE NOT done;
CREATE TABLE secret (one INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TRIGGER thread_forgotten AFTER DELETE ON threads BEGIN
	DELETE FROM words WHERE rowid = old.ref;
	DELETE FROM webhooks WHERE thread = old.ref;
END;` + sqliteLedgers,
}

// File is the name of the database in its folder.
const File = "agentbridge.db"

// sqlite does all its work on one goroutine and one connection. That groups
// commits, keeps the page cache warm, and keeps SQLite's deep stack frames off
// the goroutines that serve streams.
type sqlite struct {
	shared
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt

	self  string
	dir   string // empty in memory
	lease *flock.Flock

	mu      sync.Mutex
	waiting []job
	closed  bool
	failure error // of the last commit
	wake    chan struct{}
	stopped chan struct{}
}

type job struct {
	writes bool
	run    func() error
	done   func(error)
}

// Memory returns a store that keeps nothing on disk.
func Memory() (Store, error) {
	return open(&sqlite{self: rand.Text()}, ":memory:", "PRAGMA temp_store = MEMORY")
}

// Open returns the embedded store in dir, and makes it if need be. Its commits
// survive a killed process; with syncing they survive a power cut too.
func Open(dir string, syncing bool) (Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, File))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	// Processes that start together take turns. The lock also guards the first
	// touch of the file: closing it would drop the locks of a connection in this process.
	starting := flock.New(filepath.Join(dir, "start.lock"))
	if err := starting.Lock(); err != nil {
		return nil, err
	}
	defer func() { _ = starting.Close() }()
	// SQLite gives its side files the mode of this one.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}

	level := "NORMAL"
	if syncing {
		level = "FULL"
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "_pragma=busy_timeout(10000)"}
	s, err := open(&sqlite{self: rand.Text(), dir: dir}, address.String(),
		"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864; PRAGMA synchronous = "+level)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func open(s *sqlite, address, settings string) (_ Store, err error) {
	if s.db, err = sql.Open("sqlite", address); err != nil {
		return nil, err
	}
	s.shared = shared{s}
	s.statements, s.wake, s.stopped = map[string]*sql.Stmt{}, make(chan struct{}, 1), make(chan struct{})
	if s.conn, err = s.db.Conn(context.Background()); err == nil {
		if err = s.migrate(settings); err == nil {
			err = s.takeLease()
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.disconnect())
	}
	go s.work()
	return s, nil
}

func (s *sqlite) migrate(settings string) error {
	ctx := context.Background()
	var version int
	if err := s.conn.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) {
		return errNewer(version, len(migrations))
	}
	_, err := s.conn.ExecContext(ctx, settings)
	for ; err == nil && version < len(migrations); version++ {
		_, err = s.conn.ExecContext(ctx, fmt.Sprintf("BEGIN IMMEDIATE; %s PRAGMA user_version = %d; COMMIT", migrations[version], version+1))
	}
	return err
}

func (s *sqlite) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return nil
	}
	signal(s.wake)
	<-s.stopped
	return errors.Join(s.disconnect(), s.dropLease())
}

func (s *sqlite) disconnect() error {
	for _, statement := range s.statements {
		_ = statement.Close() // closing the database reports what matters
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
	return s.db.Close()
}

func (s *sqlite) submit(j job) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.waiting = append(s.waiting, j)
	}
	s.mu.Unlock()
	if closed {
		j.done(errClosed)
	}
	signal(s.wake)
}

// do runs f on the worker and waits for it. Jobs are short, so they are not cancelled.
func (s *sqlite) do(writes bool, f func() error) error {
	result := make(chan error, 1)
	s.submit(job{writes: writes, run: f, done: func(err error) { result <- err }})
	return <-result
}

func (s *sqlite) work() {
	defer close(s.stopped)
	var batch []job
	for range s.wake {
		// A goroutine that is woken runs next, ahead of others that are about to write too.
		runtime.Gosched()
		s.mu.Lock()
		batch, s.waiting = s.waiting, batch[:0]
		closed := s.closed
		s.mu.Unlock()
		s.runBatch(batch)
		clear(batch)
		if closed {
			return
		}
	}
}

// runBatch gives all the waiting jobs one commit. If that fails, each is tried
// alone, so that one job's fault is not the others'.
func (s *sqlite) runBatch(batch []job) {
	results := make([]error, len(batch))
	err := s.transaction(batch, results)
	for i, j := range batch {
		switch {
		case err == nil:
			j.done(results[i])
		case len(batch) == 1:
			j.done(err)
		default:
			s.runBatch(batch[i : i+1])
		}
	}
}

func (s *sqlite) transaction(batch []job, results []error) (err error) {
	writing := false
	for i, j := range batch {
		if j.writes && !writing {
			writing = true
			if _, err = s.exec("BEGIN IMMEDIATE"); err != nil {
				break
			}
		}
		// A conflict is found by a job's first statement, so it leaves nothing to undo.
		if results[i] = j.run(); results[i] != nil && !errors.Is(results[i], ErrConflict) {
			err = results[i]
			break
		}
	}
	if !writing {
		return err
	}
	if err == nil {
		_, err = s.exec("COMMIT")
	}
	if err != nil {
		_, _ = s.exec("ROLLBACK") // SQLite may have done so by itself
		// A full disk may leave room for the log only if it starts again from its top.
		_, _ = s.exec("PRAGMA wal_checkpoint(PASSIVE)")
	}
	s.mu.Lock()
	s.failure = err
	s.mu.Unlock()
	return err
}

func (s *sqlite) Check(ctx context.Context) error {
	s.mu.Lock()
	failure := s.failure
	s.mu.Unlock()
	if failure == nil {
		return nil
	}
	return s.Send(ctx, "", []byte("probe")) // a letter to nobody, which Expire removes
}

func (s *sqlite) prepare(query string) (*sql.Stmt, error) {
	if statement := s.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := s.conn.PrepareContext(context.Background(), query)
	if err == nil {
		s.statements[query] = statement
	}
	return statement, err
}

// exec returns the number of rows changed.
func (s *sqlite) exec(query string, args ...any) (int64, error) {
	statement, err := s.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// collect runs a query; fields says where the columns of a row go.
func collect[T any](s *sqlite, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	statement, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(context.Background(), args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
