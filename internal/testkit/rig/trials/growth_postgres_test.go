//go:build linux && postgres

package trials

import (
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver

	"agentbridge/internal/testkit/rig"
)

func init() {
	growthStores["postgres"] = func(b *testing.B) (string, func() float64) {
		url := rig.StartPostgres(b).URL
		return "store: '" + url + "'", func() float64 {
			bytes, _ := storedIn(b, "pgx", url, "agentbridge_")
			return bytes
		}
	}
}
