//go:build postgres && linux

package store_test

import (
	"testing"
	"time"

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
)

func TestCopyTakesTheLedgersAlong(t *testing.T) {
	t.Parallel()
	url, dir, ctx := rig.StartPostgres(t).URL, t.TempDir(), t.Context()
	from, everyone := must(store.Open(dir, false)), store.LedgerQuery{Everyone: true}
	for n := range int64(250) {
		check(t, write(from, recorded(n+1, `DOMAIN\user`)))
	}
	check(t, from.Delete(ctx, 1, 1))
	ids, usage, notices := auditIDs(from, t, everyone), must(from.Usage(ctx, everyone)), must(from.DueNotices(ctx, "r", time.Now(), 999))
	check(t, from.Close())
	for range 2 {
		must(store.Copy(ctx, dir, url))
	}
	to := connect(t, url)
	same(t, auditIDs(to, t, store.LedgerQuery{Principal: `DOMAIN\user`}), ids)
	same(t, must(to.Usage(ctx, everyone)), usage)
	same(t, must(to.DueNotices(ctx, "r", time.Now(), 999)), notices)
}
