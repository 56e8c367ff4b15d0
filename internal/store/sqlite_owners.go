package store

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// A process's lease on the embedded store is a lock on a file of its own. The
// system drops it the moment that the process dies, so a restart need not wait,
// and neither a sleeping laptop nor a full disk can make it lapse.
const ownersDir = "owners"

const (
	// Letters are looked for every letterPoll, or every lonePoll while no other process has the store open.
	letterPoll, lonePoll = 50 * time.Millisecond, 500 * time.Millisecond
	// letterLife is how long one may lie uncollected.
	letterLife = time.Minute
)

func (s *sqlite) Self() string { return s.self }

func (s *sqlite) leasePath(owner string) string {
	return filepath.Join(s.dir, ownersDir, filepath.Base(owner))
}

func (s *sqlite) takeLease() error {
	if s.dir == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(s.dir, ownersDir), 0o700); err != nil {
		return err
	}
	s.lease = flock.New(s.leasePath(s.self))
	return s.lease.Lock()
}

func (s *sqlite) dropLease() error {
	if s.lease == nil {
		return nil
	}
	err := s.lease.Close()
	_ = os.Remove(s.lease.Path()) // forgetTheDead removes it otherwise
	return err
}

func (s *sqlite) Alive(_ context.Context, owner string) (bool, error) {
	if owner == s.self || s.dir == "" {
		return owner == s.self, nil
	}
	probe := flock.New(s.leasePath(owner), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return !free, errors.Join(err, probe.Close())
}

func (s *sqlite) Owned(ctx context.Context) (map[string][]Key, error) {
	threads, err := readAll(ctx, s, func(t *Thread) []any { return append(keyFields(&t.Key), &t.Owner) },
		newStatement("SELECT principal, agent, id, owner FROM threads WHERE owner <> ''"))
	return byOwner(threads), err
}

// isShared reports whether another process has the store open.
func (s *sqlite) isShared(ctx context.Context) bool {
	if s.dir == "" {
		return false
	}
	leases, _ := os.ReadDir(filepath.Join(s.dir, ownersDir)) // a new store has none
	return slices.ContainsFunc(leases, func(lease os.DirEntry) bool {
		alive, _ := s.Alive(ctx, lease.Name())
		return alive && lease.Name() != s.self
	})
}

func (s *sqlite) Send(ctx context.Context, owner string, letter []byte) error {
	_, err := s.change(ctx, newStatement("INSERT INTO letters (owner, sent, body) VALUES (?, ?, ?)", owner, time.Now().UnixMicro(), letter))
	return err
}

func (s *sqlite) Receive(ctx context.Context) ([][]byte, error) {
	for {
		pause := lonePoll
		if s.isShared(ctx) {
			pause = letterPoll
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		waiting, err := readAll(ctx, s, column[int64], newStatement("SELECT n FROM letters WHERE owner = ? LIMIT 1", s.self))
		if err != nil {
			return nil, err
		}
		if len(waiting) > 0 {
			return s.takeLetters()
		}
	}
}

func (s *sqlite) takeLetters() (bodies [][]byte, err error) {
	type letter struct {
		n    int64
		body []byte
	}
	var letters []letter
	err = s.do(job{kind: frees, run: func() (err error) {
		letters, err = collect(s.writer, func(l *letter) []any { return []any{&l.n, &l.body} },
			"DELETE FROM letters WHERE owner = ? RETURNING n, body", s.self)
		return err
	}})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(letters, func(a, b letter) int { return cmp.Compare(a.n, b.n) })
	for _, l := range letters {
		bodies = append(bodies, l.body)
	}
	return bodies, nil
}

// forgetTheDead removes the leases and letters of processes that are gone.
func (s *sqlite) forgetTheDead(ctx context.Context) error {
	old := time.Now().Add(-letterLife)
	if s.dir != "" {
		leases, _ := os.ReadDir(filepath.Join(s.dir, ownersDir)) // tidying can wait
		for _, lease := range leases {
			// A young file may be one that its process is about to lock.
			if info, err := lease.Info(); err != nil || info.ModTime().After(old) {
				continue
			}
			if alive, err := s.Alive(ctx, lease.Name()); err == nil && !alive {
				_ = os.Remove(s.leasePath(lease.Name()))
			}
		}
	}
	_, err := s.remove(ctx, newStatement("DELETE FROM letters WHERE sent < ?", old.UnixMicro()))
	return err
}
