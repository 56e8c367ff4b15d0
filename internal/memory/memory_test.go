package memory

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"agentbridge/model"
)

const mib = 1 << 20

func TestAdmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var live, garbage atomic.Int64
		b := &Budget{heap: func() int64 { return live.Load() + garbage.Load() }, collect: func() { garbage.Store(0) }}
		b.limit.Store(400 * mib)
		expect := func(ctx context.Context, need int, kind model.ErrorKind, after time.Duration) func() {
			t.Helper()
			began, got := time.Now(), model.ErrorKind("")
			release, err := b.Admit(ctx, need)
			if err != nil {
				got = model.AsError(err, model.Internal).Kind
			}
			if waited := time.Since(began).Round(time.Second); got != kind || waited != after {
				t.Errorf("%d MiB: got %v after %s, want %q after %s", need/mib, err, waited, kind, after)
			}
			return release
		}
		ctx := t.Context()
		expect(ctx, 301*mib, model.TooLarge, 0)

		garbage.Store(400 * mib)
		expect(ctx, 200*mib, "", 0)()
		expect(ctx, 200*mib, "", 0)
		request, leave := context.WithCancel(ctx)
		expect(request, 200*mib, "", grantTime)
		leave()
		expect(ctx, 200*mib, "", 0)()

		live.Store(290 * mib)
		expect(ctx, 20*mib, model.Overloaded, patience)
		expect(ctx, 2*mib, "", 0)()
		live.Store(500 * mib)
		expect(ctx, 2*mib, model.Overloaded, patience)
		queued := Arriving(ctx)
		time.Sleep(patience - time.Second)
		expect(queued, 2*mib, model.Overloaded, time.Second)
		expect(ctx, Small-1, "", 0)
		time.AfterFunc(2*time.Second, func() { live.Store(0) })
		expect(ctx, 100*mib, "", 2*time.Second)()
	})
}
