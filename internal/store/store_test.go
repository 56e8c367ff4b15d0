package store_test

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/store"
)

// A backend opens handles on one store. If it is not shared, there can be only one.
type backend struct {
	shared bool
	open   func(t *testing.T) func() (store.Store, error)
}

var backends = map[string]backend{
	"memory": {false, func(*testing.T) func() (store.Store, error) { return store.Memory }},
	"sqlite": {true, func(t *testing.T) func() (store.Store, error) {
		dir := filepath.Join(t.TempDir(), "a b?c#d%20")
		return func() (store.Store, error) { return store.Open(dir, false) }
	}},
}

// contract runs a test against every backend, or every one that processes can share.
func contract(t *testing.T, shared bool, test func(t *testing.T, open func() store.Store)) {
	for name, b := range backends {
		if shared && !b.shared {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := b.open(t)
			test(t, func() store.Store {
				s := must(open())
				t.Cleanup(func() { check(t, s.Close()) })
				return s
			})
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func write(s store.Store, change store.Change) error {
	result := make(chan error, 1)
	s.Write(change, func(err error) { result <- err })
	return <-result
}

var then = time.UnixMicro(1_700_000_000_000_001)

// thread is the first write of thread number n, made n hours after then.
func thread(n int64, principal, id string) store.Change {
	at := then.Add(time.Duration(n) * time.Hour)
	return store.Change{
		Thread: store.Thread{
			Key: store.Key{Principal: principal, Agent: "a", ID: id}, Ref: n, Updated: at, Head: []byte("head"),
			Turns: []store.Turn{{ID: "turn-" + strings.ReplaceAll(id, "\x00", ""), Status: "running", Updated: at, Head: []byte("turn")}},
		},
		Records: []store.Record{{Data: []byte("first\x00\xff")}},
	}
}

func TestWritesAreReadBack(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx, change := open(), t.Context(), thread(1, "p", "it's \x00é")
		same(t, must(s.Thread(ctx, change.Key)), store.Thread{Key: change.Key})
		s.Write(change, func(error) {}) // the next write is made without waiting for this one
		change.Epoch = 1
		change.Turns = []store.Turn{{ID: "x", Status: "finished", Updated: then, Head: []byte("1")}, {Seq: 1, ID: "y", Status: "queued", Updated: then, Head: []byte("2"), Asks: 2, Expires: then}}
		change.Records = []store.Record{{Turn: 1, Data: []byte("other")}, {Data: []byte("second")}}
		check(t, write(s, change))
		change.Epoch = 2
		same(t, must(s.Thread(ctx, change.Key)), change.Thread)
		same(t, must(s.KeyOf(ctx, 1)), change.Key)
		same(t, must(s.KeyOf(ctx, 2)), store.Key{})
		same(t, must(s.Records(ctx, 1, 0, 1, 0)), []store.Record{{0, 1, []byte("first\x00\xff")}, {0, 2, []byte("second")}, {1, 2, []byte("other")}})
		same(t, must(s.Records(ctx, 1, 0, 0, 1)), []store.Record{{0, 2, []byte("second")}})
		same(t, must(s.OpenAsks(ctx, then.Add(-1))), map[string]int{"a": 2})
		same(t, must(s.OpenAsks(ctx, then)), map[string]int{})
		check(t, s.Check(ctx))
	})
}

func TestALargeRecordIsReadBackWhole(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, change := open(), thread(1, "p", "t")
		data := bytes.Repeat([]byte("0123456"), 500_000)
		change.Records = []store.Record{{Data: data[:10]}, {Data: data[10:3e6]}, {Data: data[3e6:]}, {Turn: 1, Data: data[:1]}}
		check(t, write(s, change))
		if records := must(s.Records(t.Context(), 1, 0, 1, 0)); len(records) != 2 || !bytes.Equal(records[0].Data, data) {
			t.Errorf("read %d records", len(records))
		}
	})
}

func TestOnlyOneWriterWinsAnEpoch(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s := open()
		for epoch := range int64(2) {
			var (
				won     atomic.Int32
				writers sync.WaitGroup
			)
			for range 8 {
				writers.Go(func() {
					change := thread(1, "p", "t")
					change.Epoch = epoch
					if err := write(s, change); err == nil {
						won.Add(1)
					} else if !errors.Is(err, store.ErrConflict) {
						t.Error(err)
					}
				})
			}
			writers.Wait()
			same(t, []int{int(won.Load()), len(must(s.Records(t.Context(), 1, 0, 0, epoch)))}, []int{1, 1})
		}
		if err := write(s, thread(2, "p", "t")); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a second thread with the same key: %v", err)
		}
		if err := s.Delete(t.Context(), 1, 1); !errors.Is(err, store.ErrConflict) {
			t.Errorf("deleting with an old epoch: %v", err)
		}
		check(t, s.Delete(t.Context(), 1, 2))
		same(t, len(must(s.Records(t.Context(), 1, 0, 0, 0))), 0)
	})
}

func TestListsAndExpiry(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		owned, done := thread(1, "p", "owned"), thread(3, "p", "done")
		owned.Owner, done.Turns[0].Status = s.Self(), "finished"
		for _, change := range []store.Change{owned, thread(2, "p", "old"), done, thread(4, "q", "foreign")} {
			check(t, write(s, change))
		}
		threads := func(query store.Query) (ids []string) {
			for _, thread := range must(s.Threads(ctx, query)) {
				ids = append(ids, thread.ID)
			}
			return ids
		}
		same(t, threads(store.Query{Principal: "p", Agent: "a", Offset: 1, Limit: 5}), []string{"old", "owned"})
		same(t, threads(store.Query{Limit: 5}), []string(nil))
		same(t, threads(store.Query{Everyone: true, Agent: "a", ThreadID: "old", Limit: 5}), []string{"old"})
		page, total, err := s.Turns(ctx, store.Query{Principal: "p", Statuses: []string{"running", "queued"}, Limit: 1})
		same(t, []any{page[0].ID, len(page), total, err}, []any{"turn-old", 1, 2, nil})
		_, total, err = s.Turns(ctx, store.Query{Principal: "p", Since: done.Updated, Limit: 1})
		same(t, []any{total, err}, []any{1, nil})

		same(t, must(s.Owned(ctx)), map[string][]store.Key{s.Self(): {owned.Key}})
		same(t, must(s.Expire(ctx, done.Updated)), 1)
		same(t, threads(store.Query{Principal: "p", Limit: 5}), []string{"done", "owned"})
		same(t, len(must(s.Records(ctx, 2, 0, 0, 0))), 0)
	})
}

func TestProcessesFindEachOther(t *testing.T) {
	contract(t, true, func(t *testing.T, open func() store.Store) {
		var (
			stores   [3]store.Store
			starting sync.WaitGroup
		)
		for i := range stores {
			starting.Go(func() { stores[i] = open() })
		}
		starting.Wait()
		a, b, ctx := stores[0], stores[1], t.Context()
		check(t, a.Send(ctx, stores[2].Self(), []byte("not for b")))
		check(t, a.Send(ctx, b.Self(), []byte("one")))
		check(t, a.Send(ctx, b.Self(), []byte("two")))
		same(t, must(b.Receive(ctx)), [][]byte{[]byte("one"), []byte("two")})
		same(t, []bool{must(b.Alive(ctx, a.Self())), must(b.Alive(ctx, "nobody"))}, []bool{true, false})
		check(t, a.Close())
		same(t, must(b.Alive(ctx, a.Self())), false)
	})
}

func TestProcessesShareASecret(t *testing.T) {
	contract(t, true, func(t *testing.T, open func() store.Store) {
		secret := must(open().Secret(t.Context()))
		same(t, []any{len(secret), must(open().Secret(t.Context()))}, []any{32, secret})
	})
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, store.File)
	db := must(sql.Open("sqlite", path))
	must(db.ExecContext(t.Context(), "CREATE TABLE future (x); PRAGMA user_version = 99"))
	check(t, db.Close())
	before := must(os.ReadFile(path))
	if _, err := store.Open(dir, false); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
	if !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Error("the file has changed")
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no Unix modes here")
	}
	dir := filepath.Join(t.TempDir(), "data")
	s := must(store.Open(dir, true))
	defer func() { check(t, s.Close()) }()
	check(t, write(s, thread(1, "p", "t")))
	check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
