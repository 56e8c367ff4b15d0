package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	codes "modernc.org/sqlite/lib"
)

// SQLite needs free space to delete anything: for its log, and to fold the log into the
// database. So a file of no content reserves that much, and is given up when the disk is full.
const (
	reserveFile = "reserve"
	reserveStep = 1 << 20
	// roomToDelete is the log of a deletion.
	roomToDelete = 2 * reserveStep
	// roomToResume must be free as well before a store that was full takes writes again.
	roomToResume = 2 * reserveStep
	// largestReserve is what is kept once a very large write is over.
	largestReserve = 32 * reserveStep
	// The reserve is measured again after this many small writes, which it has room to spare for.
	smallWrite, mostUnmeasured = 8 << 10, 32
)

var errFull = errors.New("the disk is full; delete threads, shorten the retention, or make room")

// A disk is the embedded store's folder.
type disk struct {
	path, reserve string
	// files are the database and its log, as they were opened.
	files [2]os.FileInfo
	// These are the writer's.
	full     bool
	pageSize int64
	// spare is how many more small writes the reserve is known to cover.
	spare int
}

var fileEndings = [...]string{"", "-wal"}

func newDisk(path string) (_ *disk, err error) {
	d := &disk{path: path, reserve: filepath.Join(filepath.Dir(path), reserveFile)}
	for i, ending := range fileEndings {
		if d.files[i], err = os.Stat(path + ending); err != nil {
			return nil, err
		}
		os.SameFile(d.files[i], d.files[i]) // Windows reads a file's identity when it is first compared
	}
	return d, nil
}

// look returns the size of the database. An open file can still be written after it was
// removed, so it is an error if the folder no longer has the very same ones.
func (d *disk) look() (size int64, err error) {
	for i, ending := range fileEndings {
		now, err := os.Stat(d.path + ending)
		if errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(now, d.files[i]) {
			return 0, fmt.Errorf("%s was removed or replaced while the bridge was using it; restart the bridge", File+ending)
		} else if err != nil {
			return 0, err
		}
		if ending == "" {
			size = now.Size()
		}
	}
	return size, nil
}

// keepReserve makes the reserve at least this large.
func (d *disk) keepReserve(size int64) error {
	var has int64
	if info, err := os.Stat(d.reserve); err == nil {
		has = info.Size()
	}
	if has > max(size, largestReserve) {
		return os.Truncate(d.reserve, size)
	}
	if has >= size {
		return nil
	}
	file, err := os.OpenFile(d.reserve, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("%w (%w)", errFull, errors.Unwrap(err))
	}
	noise := make([]byte, 32<<10) // which no file system can compress
	_, _ = rand.Read(noise)
	for ; has < size && err == nil; has += int64(len(noise)) {
		_, err = file.Write(noise)
	}
	if closing := file.Close(); err != nil || closing != nil {
		return fmt.Errorf("%w (%w)", errFull, errors.Join(errors.Unwrap(err), errors.Unwrap(closing)))
	}
	return nil
}

func (d *disk) releaseReserve() { _ = os.Remove(d.reserve) } // there may be none

// checkDisk comes just before a commit.
func (s *sqlite) checkDisk(jobs []job) error {
	d := s.disk
	if d == nil {
		return nil
	}
	size, err := d.look()
	if err != nil {
		return err
	}
	d.spare -= len(jobs)
	allSmall := !slices.ContainsFunc(jobs, func(j job) bool { return !j.small })
	if !slices.ContainsFunc(jobs, isGrowing) || allSmall && d.spare > 0 {
		return nil
	}
	d.spare = 0
	if err := s.fitReserve(size); err != nil {
		return err
	}
	d.spare = mostUnmeasured
	return nil
}

// fitReserve makes the reserve cover what a database file of this size has yet to take from the log.
func (s *sqlite) fitReserve(size int64) error {
	d := s.disk
	if d.pageSize == 0 {
		pageSize, err := pragma(context.Background(), s.conn, "page_size")
		if d.pageSize = int64(pageSize); err != nil {
			return err
		}
	}
	pages, err := collect(s.writer, column[int64], "PRAGMA page_count")
	if err != nil {
		return err
	}
	onlyInLog := max(0, pages[0]*d.pageSize-size)
	needed := roomToDelete + (onlyInLog+reserveStep-1)/reserveStep*reserveStep
	if d.full {
		if err := d.keepReserve(needed + roomToResume); err != nil {
			return err
		}
		d.full = false
		return os.Truncate(d.reserve, needed)
	}
	return d.keepReserve(needed)
}

// isFull takes an I/O error for a full disk too, since SQLite reports a quota as one.
func isFull(err error) bool {
	return errors.Is(err, errFull) || hasCode(err, codes.SQLITE_FULL, codes.SQLITE_IOERR)
}

// makeRoom follows a write that found the disk full.
func (s *sqlite) makeRoom() {
	if s.disk != nil {
		s.disk.full, s.disk.spare = true, 0
		s.disk.releaseReserve()
		_ = s.emptyLog() // the next write shows whether it has helped
	}
}

// emptyLog folds the log into the database and cuts it to nothing. It does not wait for a long read, such as a backup.
func (s *sqlite) emptyLog() error {
	defer s.setImpatient(s.impatient)
	s.setImpatient(true)
	var busy, ignored int
	err := s.conn.QueryRowContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &ignored, &ignored)
	if err == nil && busy != 0 {
		return errors.New("the log is in use")
	}
	return err
}
