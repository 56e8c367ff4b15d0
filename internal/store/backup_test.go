package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"agentbridge/internal/store"
)

func TestABackupOfALiveStoreHasEverything(t *testing.T) {
	dir, other, file, ctx := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "it's a ?backup"), t.Context()
	live, change := openIn(t, dir), thread(1, "p", "t")
	change.Turns[0].Asks, change.Turns[0].Expires, change.Blobs = 1, then.Add(time.Hour), []store.Blob{blob("k", []byte("a file"))}
	change.Ledger = store.Ledger{
		Audit: []store.AuditEntry{{ID: "e", Time: then, Body: []byte("entry")}}, Usage: []store.Usage{{Day: then, Total: 5}},
		Notices: []store.Notice{{ID: "n", Recipient: "r", Time: then, Body: []byte("notice")}},
	}
	check(t, write(live, change))
	check(t, live.PutWebhook(ctx, store.Webhook{Key: change.Key, Turn: "turn-t", ID: "h", Sealed: []byte("sealed")}))
	check(t, live.Index(ctx, []store.IndexEntry{{Thread: must(live.Thread(ctx, change.Key)), Words: []string{"heron"}}}))
	check(t, os.WriteFile(filepath.Join(dir, "key"), []byte("secret"), 0o600))
	everything := func(s store.Store) []any {
		mine := store.LedgerQuery{Principal: "p", Limit: 5}
		entries, _, err := s.Audit(ctx, mine)
		query := store.Query{Principal: "p", Limit: 5}
		waiting := must(s.Waiting(ctx, query, then))
		query.Words = []string{"heron"}
		return []any{
			must(s.Thread(ctx, change.Key)), must(s.Records(ctx, 1, 0, 0, 0))[0], must(s.Blobs(ctx, 1, []string{"k"})), must(s.Secret(ctx)),
			must(entries, err)[0], must(s.Usage(ctx, mine))[0], must(s.DueNotices(ctx, "r", then, 5))[0], waiting[0],
			must(s.Webhooks(ctx, change.Key, "turn-t"))[0].Sealed, must(s.Threads(ctx, query))[0],
		}
	}
	want := everything(live)
	for range 2 { // the second replaces the first
		same(t, must(store.Backup(ctx, dir, file, "key", "absent")), 1)
	}
	check(t, write(live, thread(2, "p", "later")))

	check(t, openIn(t, other).Close()) // an empty store is no obstacle
	same(t, must(store.Restore(ctx, file, other, false, "key", "absent")), 1)
	same(t, everything(openIn(t, other)), want)
	same(t, string(must(os.ReadFile(filepath.Join(other, "key")))), "secret")

	check(t, live.Close())
	if _, err := store.Restore(ctx, file, dir, false); !errors.Is(err, store.ErrNotEmpty) {
		t.Errorf("restoring over threads: %v", err)
	}
	must(store.Restore(ctx, file, dir, true))
	same(t, must(openIn(t, dir).KeyOf(ctx, 2)), store.Key{})
}

func TestBackupAndRestoreLoseNothingByMistake(t *testing.T) {
	dir, work, ctx := t.TempDir(), t.TempDir(), t.Context()
	live, file, notes, cut := openIn(t, dir), filepath.Join(work, "backup"), filepath.Join(work, "notes"), filepath.Join(work, "cut")
	check(t, write(live, thread(1, "p", "t")))
	must(store.Backup(ctx, dir, file))
	whole := must(os.ReadFile(file))
	check(t, errors.Join(os.WriteFile(notes, []byte("notes"), 0o600), os.WriteFile(cut, whole[:len(whole)/2], 0o600)))
	refused := func(want string) func(int, error) {
		return func(_ int, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	refused("not an earlier backup")(store.Backup(ctx, dir, notes))
	refused("cannot write in")(store.Backup(ctx, dir, filepath.Join(work, "no", "folder")))
	refused("stop it first")(store.Restore(ctx, file, dir, true))
	check(t, live.Close())
	refused("not made by the command backup")(store.Restore(ctx, notes, dir, true))
	refused("cannot be restored")(store.Restore(ctx, cut, dir, true))
	same(t, []any{must(openIn(t, dir).KeyOf(ctx, 1)).ID, string(must(os.ReadFile(notes))), len(must(os.ReadDir(work)))}, []any{"t", "notes", 3})
}
