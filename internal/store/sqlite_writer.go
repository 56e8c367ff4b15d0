package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"agentbridge/internal/contain"
)

// A job is work for the writer's goroutine.
type job struct {
	kind jobKind
	// small says that it adds no more than smallWrite.
	small bool
	// key and ref name the thread that it writes, if any.
	key  Key
	ref  int64
	run  func() error
	done func(error)
}

type jobKind int

const (
	grows   jobKind = iota // may add to the store, and is refused on a full disk
	frees                  // removes something, or ends a run, and may use the disk's reserve
	outside                // runs in no transaction
)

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

// do submits a job and waits for it. Jobs are short, so they are not cancelled.
func (s *sqlite) do(j job) error {
	result := make(chan error, 1)
	j.done = func(err error) { result <- err }
	s.submit(j)
	return <-result
}

// awaitWrites lets a read see the writes of its thread that were handed in before it.
func (s *sqlite) awaitWrites(ofThread func(job) bool) {
	s.mu.Lock()
	behind := slices.ContainsFunc(s.running, ofThread) || slices.ContainsFunc(s.waiting, ofThread)
	s.mu.Unlock()
	if behind {
		_ = s.do(job{kind: outside, run: func() error { return nil }}) // the read reports a closed store
	}
}

// gatherTime follows a commit that several writes have shared. A commit costs as much as six
// small writes, so a busy store lets more of them gather. A lone writer never waits.
const gatherTime = time.Millisecond

func (s *sqlite) work() {
	defer close(s.stopped)
	var spare []job
	for range s.wake {
		// A goroutine that is woken runs next, ahead of others that are about to write too.
		runtime.Gosched()
		s.mu.Lock()
		batch, closed := s.waiting, s.closed
		s.running, s.waiting = batch, spare
		s.mu.Unlock()
		for rest := batch; len(rest) > 0; {
			n := slices.IndexFunc(rest, func(j job) bool { return j.kind == outside })
			switch n {
			case 0:
				tell(rest[0].done, contain.Call(rest[0].run))
				rest = rest[1:]
			case -1:
				s.commit(rest)
				rest = nil
			default:
				s.commit(rest[:n])
				rest = rest[n:]
			}
		}
		s.mu.Lock()
		s.running = nil
		s.mu.Unlock()
		clear(batch)
		spare = batch[:0]
		if closed {
			return
		}
		if len(batch) > 1 && s.disk != nil {
			time.Sleep(gatherTime)
		}
	}
}

// commit gives jobs one transaction. If that fails for anything but the lock, each is
// tried alone, so that one job's fault is not the others'.
func (s *sqlite) commit(jobs []job) {
	results := make([]error, len(jobs))
	err := s.transaction(jobs, results)
	if isFull(err) {
		s.makeRoom()
		if len(jobs) == 1 && jobs[0].kind == frees {
			err = s.sparingly(func() error { return s.transaction(jobs, results) })
		}
	}
	s.mu.Lock()
	// A deletion that works does not show that there is room for runs.
	if err != nil || slices.ContainsFunc(jobs, isGrowing) {
		s.failure = err
	}
	if err == nil {
		for i := range jobs {
			jobs[i].key, jobs[i].ref = Key{}, 0 // no read need wait for it any more
		}
	}
	s.mu.Unlock()
	for i, j := range jobs {
		switch {
		case err == nil:
			tell(j.done, results[i])
		case len(jobs) == 1 || errors.Is(err, errLocked):
			tell(j.done, err)
		default:
			s.commit(jobs[i : i+1])
		}
	}
}

func isGrowing(j job) bool { return j.kind == grows }

func (s *sqlite) transaction(jobs []job, results []error) (err error) {
	if err := s.begin(); err != nil {
		return err
	}
	for i, j := range jobs {
		// A conflict is found by a job's first statement, so it leaves nothing to undo.
		if results[i] = contain.Call(j.run); results[i] != nil && !errors.Is(results[i], ErrConflict) {
			err = results[i]
			break
		}
	}
	if err == nil {
		err = s.checkDisk(jobs)
	}
	if err == nil {
		_, err = s.exec("COMMIT")
	}
	if err != nil {
		_, _ = s.exec("ROLLBACK") // SQLite may have done so by itself
	}
	return err
}

// A write waits lockTime for another process. If that was in vain, the next ones wait
// only shortLockTime, or each request would stand in line behind all that came before it.
const (
	lockTime      = 10 * time.Second
	shortLockTime = 100 * time.Millisecond
)

var errLocked = errors.New("another process holds the store's write lock, and may have been suspended")

func (s *sqlite) begin() error {
	_, err := s.exec("BEGIN IMMEDIATE")
	locked := hasCode(err, codes.SQLITE_BUSY)
	s.setImpatient(locked)
	if locked {
		return errLocked
	}
	return err
}

func (s *sqlite) setImpatient(impatient bool) {
	if impatient == s.impatient {
		return
	}
	wait := lockTime
	if s.impatient = impatient; impatient {
		wait = shortLockTime
	}
	_, _ = s.conn.ExecContext(context.Background(), fmt.Sprint("PRAGMA busy_timeout = ", wait.Milliseconds())) // it cannot fail
}

func hasCode(err error, primary ...int) bool {
	failure, ok := errors.AsType[*driver.Error](err)
	return ok && slices.Contains(primary, failure.Code()&0xff)
}

// exec is for the writer's goroutine. It returns the number of rows changed.
func (s *sqlite) exec(query string, args ...any) (int64, error) {
	statement, err := s.writer.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// probeTime is how long Check waits to learn that a failure is over.
const probeTime = 2 * time.Second

func (s *sqlite) Check(context.Context) error {
	if s.disk != nil {
		if _, err := s.disk.look(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	failure := s.failure
	s.mu.Unlock()
	if failure == nil {
		return nil
	}
	result := make(chan error, 1)
	s.submit(job{kind: grows, done: func(err error) { result <- err }, run: func() error {
		_, err := s.exec("REPLACE INTO letters VALUES (0, '', 0, randomblob(8))") // a letter to nobody
		return err
	}})
	select {
	case failure = <-result:
	case <-time.After(probeTime):
	}
	return failure
}
