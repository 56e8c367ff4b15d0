//go:build postgres && linux

package store_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

func init() {
	// The second is the mode for a pooler that keeps no prepared statements.
	for name, options := range map[string]string{"postgres": "", "postgres unprepared": "&default_query_exec_mode=exec"} {
		backends[name] = backend{true, func(t *testing.T) func() (store.Store, error) {
			url := rig.StartPostgres(t).URL + options
			return func() (store.Store, error) {
				s, _, err := store.Postgres(t.Context(), url)
				return s, err
			}
		}}
	}
}

func connect(t *testing.T, url string) store.Store {
	t.Helper()
	s, _, err := store.Postgres(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func execute(t *testing.T, url, statement string) {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), url))
	must(conn.Exec(t.Context(), statement))
	check(t, conn.Close(t.Context()))
}

func TestALostLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	url := rig.StartPostgres(t).URL
	s := connect(t, url)
	lost := s.Self()
	execute(t, url, "DELETE FROM agentbridge_leases")
	if err := write(s, thread(1, "p", "t")); !errors.Is(err, store.ErrConflict) && s.Self() == lost {
		t.Errorf("got %v", err)
	}
	wait.Long(t, "it has a new lease", func() bool { return s.Self() != lost })
	same(t, must(s.Alive(t.Context(), lost)), false)
	check(t, write(s, thread(2, "p", "u")))
}

func TestALetterNeedsNoNotification(t *testing.T) {
	t.Parallel()
	url := rig.StartPostgres(t).URL
	s := connect(t, url)
	execute(t, url, "INSERT INTO agentbridge_letters (owner, body) SELECT owner, 'unannounced' FROM agentbridge_leases")
	same(t, must(s.Receive(t.Context())), [][]byte{[]byte("unannounced")})
}

func TestPostgresRefusals(t *testing.T) {
	t.Parallel()
	url := rig.StartPostgres(t).URL
	connect(t, url)
	execute(t, url, "UPDATE agentbridge_version SET version = 99")
	for address, want := range map[string]string{
		url:                                     "newer release",
		"postgres://u:marker@" + rig.Reserve(t): "refused",
		"postgres://u:marker/%@127.0.0.1":       "not valid",
	} {
		if _, _, err := store.Postgres(t.Context(), address); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestCopy(t *testing.T) {
	t.Parallel()
	url, dir, ctx := rig.StartPostgres(t).URL, t.TempDir(), t.Context()
	from, to := must(store.Open(dir, false)), connect(t, url)
	long := thread(1, "p", "long")
	long.Blobs = []store.Blob{blob("k", []byte("a file"))}
	for long.Epoch = range 3 {
		check(t, write(from, long))
	}
	check(t, write(from, thread(2, "p", "taken")))
	check(t, write(to, thread(3, "p", "taken")))
	stored, records := must(from.Thread(ctx, long.Key)), must(from.Records(ctx, 1, 0, 0, 0))
	secret := must(from.Secret(ctx))
	if _, err := store.Copy(ctx, dir, url); err == nil || !strings.Contains(err.Error(), "stop it first") {
		t.Errorf("copying a store that is in use: %v", err)
	}
	check(t, from.Close())

	taken := []store.Key{thread(2, "p", "taken").Key}
	same(t, must(store.Copy(ctx, dir, url)), store.Copied{New: 1, Differing: taken})
	same(t, must(store.Copy(ctx, dir, url)), store.Copied{AlreadyThere: 1, Differing: taken})
	same(t, must(to.Thread(ctx, long.Key)), stored)
	same(t, must(to.Secret(ctx)), secret)
	same(t, must(to.Blobs(ctx, 1, []string{"k"})), map[string][]byte{"k": []byte("a file")})
	same(t, must(to.Records(ctx, 1, 0, 0, 0)), records)
}

func BenchmarkPostgresLists(b *testing.B) {
	for _, size := range []int{2000, 200_000} {
		url := rig.StartPostgres(b).URL
		s, _, err := store.Postgres(b.Context(), url)
		benchmarkLists(b, must(s, err), size, func() {
			conn := must(pgx.Connect(b.Context(), url))
			must(conn.Exec(b.Context(), "VACUUM ANALYZE"))
			_ = conn.Close(b.Context())
		})
		_ = s.Close()
	}
}
