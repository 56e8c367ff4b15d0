package mcpclient

import (
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/contain"
	"agentbridge/model"
)

// A stopwatch adds up the time during which at least one of several things goes on.
type stopwatch struct {
	running int
	since   time.Time
	total   time.Duration
}

func (w *stopwatch) add(n int) {
	w.total, w.since = w.read(), time.Now()
	w.running += n
}

func (w *stopwatch) read() time.Duration {
	if w.running == 0 {
		return w.total
	}
	return w.total + time.Since(w.since)
}

// await waits for the user's answer, while no call of the session gets closer to its timeout.
func (in *session) await(ctx context.Context, reply Reply) *sdk.ElicitResult {
	in.locked(func() { in.asking.add(1) })
	defer in.locked(func() { in.asking.add(-1) })
	return reply(ctx)
}

// withTimeout bounds the time that the server takes for a call. A limit of 0 is none.
func (in *session) withTimeout(ctx context.Context, limit time.Duration) (context.Context, func()) {
	if limit <= 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	asked := func() (total time.Duration) {
		in.locked(func() { total = in.asking.read() })
		return total
	}
	start, askedBefore := time.Now(), asked()
	contain.Go(func() {
		const shortestWait = 10 * time.Millisecond
		for left := limit; left > 0; left = limit - time.Since(start) + asked() - askedBefore {
			select {
			case <-time.After(max(left, shortestWait)):
			case <-ctx.Done():
				return
			}
		}
		cancel(model.Errorf(model.Timeout, "the tool timed out after %s and was told to stop; it may have done some of its work", limit))
	})
	return ctx, func() { cancel(nil) }
}
