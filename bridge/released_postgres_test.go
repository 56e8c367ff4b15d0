//go:build postgres && linux

package bridge_test

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	trial "agentbridge/internal/testkit/rig"
)

// A postgres.sql is pg_dump's copy of a database that the release's copy-store filled from the store beside it.
func TestReleasedDatabasesOpenWhole(t *testing.T) {
	dumps, _ := filepath.Glob(filepath.Join(releasedStores, "*", "postgres.sql"))
	if len(dumps) == 0 {
		t.Fatal("there is no database")
	}
	for _, dump := range dumps {
		url := trial.StartPostgres(t).URL
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Exec(t.Context(), string(codectest.Load(t, dump))); err != nil {
			t.Fatal(err)
		}
		_ = conn.Close(t.Context())
		kept, _, err := store.Postgres(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		expectWhole(t, filepath.Dir(dump), func(o *bridge.Options) { o.Store = kept })
	}
}
