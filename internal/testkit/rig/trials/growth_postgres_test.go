//go:build linux && postgres

package trials

import (
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
)

func init() {
	stores["postgres"] = func(b *testing.B) keptStore {
		url := rig.StartPostgres(b).URL
		open := func() store.Store {
			s, _, err := store.Postgres(b.Context(), url)
			return must(s, err)
		}
		return keptStore{"store: '" + url + "'", open, func() float64 {
			bytes, _ := storedIn(b, "pgx", url, "agentbridge_")
			return bytes
		}}
	}
}
