//go:build postgres && linux

package store_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// The store is let onto a standby, as a proxy or a stale DNS name would put it there.
func TestAReplicaThatReachedAStandbyFindsTheNewPrimary(t *testing.T) {
	t.Parallel()
	primary, ctx := rig.StartPostgres(t), t.Context()
	stays, promoted := primary.StartStandby(), primary.StartStandby()
	host := func(p *rig.Postgres) string { return must(url.Parse(p.URL)).Host }
	hosts := strings.Replace(primary.URL, host(primary), host(primary)+","+host(promoted)+","+host(stays), 1)
	stores := []store.Store{connect(t, hosts+"&target_session_attrs=any"), connect(t, strings.Replace(hosts, host(promoted), host(stays)+","+host(promoted), 1))}
	check(t, write(stores[0], thread(1, "p", "before")))
	wait.Long(t, "the standby has the thread", func() bool { return count(t, promoted.URL, "SELECT count(*) FROM agentbridge_threads") == 1 })

	promoted.Crash()
	primary.Crash()
	wait.Long(t, "it has reached the standby", func() bool {
		err := stores[0].Check(ctx)
		return err != nil && strings.Contains(err.Error(), "read-only")
	})
	promoted.Start()
	promoted.Promote()
	for i, s := range stores {
		wait.Long(t, "it writes again", func() bool { return s.Check(ctx) == nil && write(s, thread(int64(2+i), "p", "after"+s.Self())) == nil })
		same(t, must(s.KeyOf(ctx, 1)).ID, "before")
	}
	primary.Start() // for its clean-up
}

func count(t *testing.T, url, query string) (n int) {
	conn := must(pgx.Connect(t.Context(), url))
	defer func() { check(t, conn.Close(t.Context())) }()
	_ = conn.QueryRow(t.Context(), query).Scan(&n) // a table may be yet to come
	return n
}

func TestAKilledMigrationOfPostgresLosesNothing(t *testing.T) {
	t.Parallel()
	url, ctx := rig.StartPostgres(t).URL, t.Context()
	execute(t, url, store.FirstPostgresFormat+`
		CREATE TABLE agentbridge_version AS SELECT 1 AS version;
		INSERT INTO agentbridge_leases VALUES ('old', now());
		INSERT INTO agentbridge_threads VALUES (7, 'p', 'a', 't', 3, '', 5, 'head');
		INSERT INTO agentbridge_turns VALUES (7, 0, 'turn-t', 'finished', 5, 'turn', 0, 0);
		INSERT INTO agentbridge_records VALUES (7, 0, 1, 'first')`)
	// The migration stops at its last table, which this transaction is making too.
	obstacle := must(pgx.Connect(ctx, url))
	must(obstacle.Exec(ctx, "BEGIN; CREATE TABLE agentbridge_notices ()"))
	failed := make(chan error)
	go func() {
		_, _, err := store.Postgres(ctx, url)
		failed <- err
	}()
	wait.Long(t, "the migration is killed", func() bool {
		return count(t, url, "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'transactionid'") == 1
	})
	same(t, <-failed != nil, true)
	check(t, obstacle.Close(ctx))
	same(t, count(t, url, "SELECT count(*) FROM agentbridge_version, agentbridge_leases WHERE version = 1 AND owner = 'old'"), 1)

	s := connect(t, url)
	expectMigrated(t, s)
	same(t, must(s.Records(ctx, 7, 0, 0, 0)), []store.Record{{0, 1, []byte("first")}})

	// A replica of the first release has lost its lease, and asks for another like this.
	same(t, must(s.Alive(ctx, "old")), false)
	conn := must(pgx.Connect(ctx, url))
	if _, err := conn.Exec(ctx, "INSERT INTO agentbridge_leases VALUES ('again', now())"); err == nil || !strings.Contains(err.Error(), "older_than_the_database") {
		t.Errorf("an old replica got %v", err)
	}
	check(t, conn.Close(ctx))
}
