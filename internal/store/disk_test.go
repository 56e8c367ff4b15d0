package store_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/internal/store"
)

func openIn(t *testing.T, dir string) store.Store {
	t.Helper()
	s := must(store.Open(dir, false))
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func blob(key string, data []byte) store.Blob {
	return store.Blob{Key: key, Data: func() []byte { return data }}
}

func TestAThreadHoldsABlobOnce(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx, change := open(), t.Context(), thread(1, "p", "t")
		want := map[string][]byte{}
		var keys []string
		for i := range 40 {
			key := strconv.Itoa(i)
			keys, want[key], change.Blobs = append(keys, key), []byte{0, byte(i)}, append(change.Blobs, blob(key, []byte{0, byte(i)}))
		}
		check(t, write(s, change))
		change.Epoch, change.Blobs = 1, []store.Blob{blob("7", []byte("again"))}
		check(t, write(s, change))
		same(t, must(s.Blobs(ctx, 1, append(keys, "unknown"))), want)
		same(t, len(must(s.Blobs(ctx, 2, keys))), 0)
		same(t, must(s.RecordsSize(ctx, 1, 0, 0)), 2*len(change.Records[0].Data))
		check(t, s.Delete(ctx, 1, 2))
		same(t, len(must(s.Blobs(ctx, 1, keys))), 0)
	})
}

// onDisk returns all that the database and its log hold.
func onDisk(dir string) (all []byte) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, store.File+"*"))) {
		all = append(all, must(os.ReadFile(path))...)
	}
	return all
}

func TestWhatIsDeletedLeavesTheFiles(t *testing.T) {
	const threads = 300
	dir, ctx, random := t.TempDir(), t.Context(), rand.New(rand.NewPCG(1, 2))
	s := openIn(t, dir)
	word := func(n int64) string { return fmt.Sprintf("heron%04d", n) }
	for epoch := range int64(3) {
		for _, n := range random.Perm(threads) {
			n := int64(n + 1)
			text := func(most int) []byte { return bytes.Repeat([]byte(word(n)+" "), 1+random.IntN(most)) }
			change := thread(n, "p", fmt.Sprint(n))
			change.Epoch, change.Head, change.Turns[0].Head, change.Records[0].Data = epoch, text(20), text(60), text(1<<random.IntN(11))
			change.Blobs = []store.Blob{blob(fmt.Sprint(epoch), text(1000))}
			check(t, write(s, change))
			change.Epoch++
			check(t, s.Index(ctx, []store.IndexEntry{{Thread: change.Thread, Words: []string{word(n)}}}))
		}
	}
	full, gone := len(onDisk(dir)), map[string]bool{}
	expectGone := func() {
		t.Helper()
		check(t, s.Close()) // which finishes the sweep
		left := map[string]bool{}
		for _, found := range regexp.MustCompile(`heron\d{4}`).FindAll(onDisk(dir), -1) {
			left[string(found)] = true
		}
		for n := range int64(threads) {
			if word := word(n + 1); left[word] == gone[word] {
				t.Errorf("%s: deleted %t, in the files %t", word, gone[word], left[word])
			}
		}
		db := must(sql.Open("sqlite", filepath.Join(dir, store.File)))
		var verdict string
		check(t, db.QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&verdict))
		same(t, []any{verdict, db.Close()}, []any{"ok", nil})
		s = openIn(t, dir)
	}
	for _, n := range random.Perm(threads)[:threads/2] {
		check(t, s.Delete(ctx, int64(n+1), 3))
		gone[word(int64(n+1))] = true
	}
	expectGone()
	must(s.Expire(ctx, then.Add((threads-10)*time.Hour)))
	for n := range int64(threads - 11) {
		gone[word(n+1)] = true
	}
	if now := len(onDisk(dir)); now > full/10 {
		t.Errorf("the files have gone from %d bytes to %d", full, now)
	}
	expectGone()
}

func TestARemovedStoreIsNoticed(t *testing.T) {
	for name, remove := range map[string]func(dir string) error{
		"the folder": os.RemoveAll,
		"the log":    func(dir string) error { return os.Remove(filepath.Join(dir, store.File+"-wal")) },
		"a copy in its place": func(dir string) error {
			check(t, os.WriteFile(filepath.Join(dir, "copy"), nil, 0o600))
			return os.Rename(filepath.Join(dir, "copy"), filepath.Join(dir, store.File))
		},
	} {
		dir := t.TempDir()
		s := must(store.Open(dir, false))
		check(t, write(s, thread(1, "p", "before")))
		if err := remove(dir); err != nil {
			check(t, s.Close()) // Windows lets nobody remove an open file
			continue
		}
		for _, err := range []error{s.Check(t.Context()), write(s, thread(2, "p", "after"))} {
			if err == nil || !strings.Contains(err.Error(), "removed or replaced") {
				t.Errorf("%s: got %v", name, err)
			}
		}
		_ = s.Close()
	}
}

func TestReadsGoOnWhileAnotherProcessHoldsTheLock(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	s, kept := openIn(t, dir), thread(1, "p", "kept")
	check(t, write(s, kept))
	db := must(sql.Open("sqlite", filepath.Join(dir, store.File)))
	defer func() { check(t, db.Close()) }()
	other := must(db.Conn(ctx))
	must(other.ExecContext(ctx, "BEGIN IMMEDIATE"))

	written := make(chan error, 1)
	s.Write(thread(2, "p", "waits"), func(err error) { written <- err })
	same(t, must(s.Thread(ctx, kept.Key)).Epoch, int64(1))
	same(t, len(must(s.Records(ctx, 1, 0, 0, 0))), 1)
	same(t, len(must(s.Threads(ctx, store.Query{Principal: "p", Limit: 5}))), 1)
	check(t, s.Check(ctx))
	same(t, len(written), 0)

	must(other.ExecContext(ctx, "ROLLBACK"))
	check(t, other.Close())
	check(t, <-written)
}

func TestAPanicCostsOnlyItsOwnWrite(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, broken, result := open(), thread(1, "p", "broken"), make(chan error, 1)
		broken.Blobs = []store.Blob{{Key: "k", Data: func() []byte { panic("in a write") }}}
		s.Write(broken, func(err error) { result <- err })
		s.Write(thread(2, "p", "told"), func(error) { panic("in its caller") })
		check(t, write(s, thread(3, "p", "last")))
		same(t, errors.Is(<-result, contain.ErrPanicked), true)
		for ref, id := range []string{"", "told", "last"} {
			same(t, must(s.KeyOf(t.Context(), int64(ref+1))).ID, id)
		}
	})
}
