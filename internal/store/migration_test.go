package store_test

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"agentbridge/internal/store"
)

// firstFormat makes a store as the first release left it: the thread that expectMigrated knows, and more of another principal's.
func firstFormat(t *testing.T, more int) (dir string) {
	dir = t.TempDir()
	db := must(sql.Open("sqlite", filepath.Join(dir, store.File)))
	must(db.ExecContext(t.Context(), "PRAGMA journal_mode = WAL;"+store.FirstFormat+`PRAGMA user_version = 1;
		INSERT INTO threads VALUES (7, 'p', 'a', 't', 3, '', 5, CAST('head' AS BLOB));
		INSERT INTO turns VALUES (7, 0, 'turn-t', 'finished', 5, CAST('turn' AS BLOB), 0, 0);
		INSERT INTO records VALUES (8, 0, 1, 0, CAST('deleted heron' AS BLOB));
		DELETE FROM records`))
	must(db.ExecContext(t.Context(), `WITH RECURSIVE n (i) AS (SELECT 100 WHERE ?1 > 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99 + ?1)
		INSERT INTO threads SELECT i, 'q', 'a', i, 1, '', i, NULL FROM n`, more))
	must(db.ExecContext(t.Context(), `INSERT INTO turns SELECT ref, 0, id, 'finished', 5, randomblob(900), 0, 0 FROM threads WHERE ref >= 100;
		INSERT INTO records SELECT ref, 0, 1, 0, CAST(id AS BLOB) FROM threads WHERE ref >= 100`))
	check(t, db.Close())
	return dir
}

func formatOf(t *testing.T, dir string) (version int) {
	db := must(sql.Open("sqlite", filepath.Join(dir, store.File)))
	check(t, db.QueryRowContext(t.Context(), "PRAGMA user_version").Scan(&version))
	check(t, db.Close())
	return version
}

func TestTheFirstFormatIsMigrated(t *testing.T) {
	dir := firstFormat(t, 0)
	same(t, strings.Contains(string(onDisk(dir)), "heron"), true)
	expectMigrated(t, openIn(t, dir))
	same(t, strings.Contains(string(onDisk(dir)), "heron"), false)
}

func TestAStoreThatTheFirstReleaseIsUsingIsLeftAsItIs(t *testing.T) {
	dir := firstFormat(t, 0)
	check(t, os.Mkdir(filepath.Join(dir, "owners"), 0o700))
	lease := flock.New(filepath.Join(dir, "owners", "OLD"))
	check(t, lease.Lock())
	if _, err := store.Open(dir, false); err == nil || !strings.Contains(err.Error(), "stop that one first") {
		t.Errorf("got %v", err)
	}
	backup, restored := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	must(store.Backup(t.Context(), dir, backup))
	same(t, formatOf(t, dir), 1)
	must(store.Restore(t.Context(), backup, restored, false))
	expectMigrated(t, openIn(t, restored))
	check(t, lease.Close())
	expectMigrated(t, openIn(t, dir))
}

const migrateVariable = "AGENTBRIDGE_TEST_MIGRATE"

// A process is killed as soon as it has written to the log: first in the migration, and then in the rewriting that follows.
func TestAKilledMigrationLosesNothing(t *testing.T) {
	if dir := os.Getenv(migrateVariable); dir != "" {
		must(store.Open(dir, false))
		time.Sleep(time.Minute)
	}
	const more = 8000
	dir := firstFormat(t, more)
	kill := func() {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), migrateVariable+"="+dir)
		check(t, child.Start())
		for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(100 * time.Microsecond) {
			if log, err := os.Stat(filepath.Join(dir, store.File+"-wal")); err == nil && log.Size() > 0 {
				break
			}
		}
		check(t, child.Process.Kill())
		_ = child.Wait()
	}
	kill()
	if formatOf(t, dir) == 1 {
		db := must(sql.Open("sqlite", filepath.Join(dir, store.File)))
		must(db.ExecContext(t.Context(), store.SecondFormat+"PRAGMA user_version = 2"))
		check(t, db.Close())
		kill()
	} else {
		t.Log("the migration was over before the kill")
	}
	s := openIn(t, dir)
	expectMigrated(t, s)
	_, total, err := s.Turns(t.Context(), store.Query{Principal: "q", Agent: "a", Statuses: []string{"finished"}, Limit: 1})
	same(t, []any{total, err, string(must(s.Records(t.Context(), 99+more, 0, 0, 0))[0].Data)}, []any{more, nil, "8099"})
}
