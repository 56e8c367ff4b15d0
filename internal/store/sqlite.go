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
	"strings"
	"sync"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver

	"agentbridge/internal/contain"
)

// File is the name of the database in its folder.
const File = "agentbridge.db"

// sqlite writes on one goroutine and one connection, which groups commits. It reads on
// other connections, so that reads and writes do not wait for each other.
type sqlite struct {
	shared
	db     *sql.DB
	conn   *sql.Conn
	writer *statements
	// These are nil in memory, where the writer reads too.
	readDB  *sql.DB
	readers *statements
	disk    *disk
	sweeper sweeper

	self  string
	dir   string // empty in memory
	lease *flock.Flock

	// impatient says that the last wait for the write lock was in vain. It is the writer's.
	impatient bool

	mu               sync.Mutex
	waiting, running []job
	closed           bool
	failure          error // of the last commit
	wake             chan struct{}
	stopped          chan struct{}
}

// Memory returns a store that keeps nothing on disk.
func Memory() (Store, error) {
	s := &sqlite{self: rand.Text()}
	return s.start(s.connect(":memory:", "PRAGMA temp_store = MEMORY"))
}

// Open returns the embedded store in dir, and makes it if need be. Its commits
// survive a killed process; with syncing they survive a power cut too.
func Open(dir string, syncing bool) (Store, error) {
	starting, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = starting.Close() }()
	path := filepath.Join(dir, File)
	if err := createPrivate(path); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	settings := "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864; PRAGMA synchronous = NORMAL;"
	if syncing {
		// On macOS a plain fsync leaves the data in the drive's cache.
		settings += "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"
	}
	s := &sqlite{self: rand.Text(), dir: dir}
	if err = s.connect(address(path), settings); err == nil {
		err = s.openFolder(path)
	}
	opened, err := s.start(err)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return opened, nil
}

// lockFolder makes processes that start together take turns. The lock also guards the first
// touch of the database: closing that file would drop the locks of a connection in this process.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "start.lock"))
	return lock, lock.Lock()
}

// createPrivate makes an empty file. SQLite gives its side files the same mode.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// address names a database that exists, with pragmas for each connection to it.
func address(path string, pragmas ...string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	query := url.Values{"mode": {"rw"}, "_pragma": append(pragmas, fmt.Sprintf("busy_timeout(%d)", lockTime.Milliseconds()))}
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}).String()
}

func (s *sqlite) connect(address, settings string) (err error) {
	if s.db, err = sql.Open("sqlite", address); err != nil {
		return err
	}
	if s.conn, err = s.db.Conn(context.Background()); err != nil {
		return err
	}
	s.writer = &statements{on: s.conn}
	return s.migrate(context.Background(), settings)
}

// mostReaders bounds the connections that read. Each is opened when it is first needed.
const mostReaders = 4

func (s *sqlite) openFolder(path string) (err error) {
	if err := s.makeErasable(context.Background()); err != nil {
		return err
	}
	// A restored store has no log until it is first read.
	if _, err := pragma(context.Background(), s.conn, "schema_version"); err != nil {
		return err
	}
	if s.disk, err = newDisk(path); err != nil {
		return err
	}
	if s.readDB, err = sql.Open("sqlite", address(path, "query_only(1)", "cache_size(-512)")); err != nil {
		return err
	}
	s.readDB.SetMaxOpenConns(mostReaders)
	s.readDB.SetMaxIdleConns(mostReaders)
	s.readers = &statements{on: s.readDB}
	return s.takeLease()
}

// start sets the writer going, unless opening has failed.
func (s *sqlite) start(err error) (Store, error) {
	if err != nil {
		return nil, errors.Join(err, s.disconnect())
	}
	s.shared, s.wake, s.stopped = shared{s}, make(chan struct{}, 1), make(chan struct{})
	contain.Go(s.work)
	return s, nil
}

func (s *sqlite) Close() error {
	s.sweeper.finish(s.sweep)
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return nil
	}
	signal(s.wake)
	<-s.stopped
	if s.disk != nil && !s.isShared(context.Background()) {
		s.disk.releaseReserve()
	}
	return errors.Join(s.disconnect(), s.dropLease())
}

// disconnect closes the writer last, which then folds the log into the database.
func (s *sqlite) disconnect() (err error) {
	if s.readDB != nil {
		err = s.readDB.Close()
	}
	if s.conn != nil {
		s.writer.close()
		_ = s.conn.Close() // closing the database reports what matters
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return err
}

// statements runs queries on a connection or a pool, and prepares each text once.
type statements struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map
}

func (c *statements) prepare(query string) (*sql.Stmt, error) {
	if known, ok := c.prepared.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	statement, err := c.on.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	first, _ := c.prepared.LoadOrStore(query, statement) // a second one goes with its pool
	return first.(*sql.Stmt), nil
}

func (c *statements) close() {
	for _, statement := range c.prepared.Range {
		_ = statement.(*sql.Stmt).Close()
	}
}

// collect runs a query; fields says where the columns of a row go.
func collect[T any](c *statements, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	statement, err := c.prepare(query)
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

func pragma(ctx context.Context, conn *sql.Conn, name string) (value int, err error) {
	err = conn.QueryRowContext(ctx, "PRAGMA "+name).Scan(&value)
	return value, err
}

// view runs a read. It has a goroutine of its own, which keeps SQLite's deep stack
// frames off those that serve streams.
func (s *sqlite) view(read func(*statements) error) error {
	if s.readers == nil {
		return s.do(job{kind: outside, run: func() error { return read(s.writer) }})
	}
	result := make(chan error, 1)
	contain.Go(func() { result <- contain.Call(func() error { return read(s.readers) }) })
	return <-result
}
