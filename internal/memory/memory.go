// Package memory is the one budget for all bytes in flight in the process.
//
// Nobody keeps accounts of what they hold. The budget looks at the heap, which has it all,
// and whoever is about to make the heap grow asks first. So no path can leak a reservation.
package memory

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/model"
)

// Small is the need below which nobody has to ask.
const Small = 256 << 10

const (
	// patience is how long Admit waits for room.
	patience = 5 * time.Second
	// grantTime is how long a grant counts. By then the heap shows what was made of it.
	grantTime = 4 * time.Second
	pollTime  = 20 * time.Millisecond
	// collectTime is the least time between the collections that look for room.
	collectTime = 250 * time.Millisecond
)

// A Budget with no limit admits everything.
type Budget struct {
	limit atomic.Int64
	// heap returns the bytes in use, and collect frees the garbage among them.
	heap    func() int64
	collect func()

	mu        sync.Mutex
	granted   int64
	collected time.Time
	lastLarge time.Time // when a good part of the limit was last in use
}

// Process is the budget of this process. Only the command gives it a limit, since a
// program that embeds the bridge has a heap of its own.
var Process = &Budget{heap: func() int64 { return read("/memory/classes/heap/objects:bytes") }, collect: runtime.GC}

func read(metric string) int64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// Most is a need that the budget can meet once it has little else to hold.
func (b *Budget) Most() int {
	if limit := b.limit.Load(); limit > 0 {
		return int(limit / 3 * 2)
	}
	return math.MaxInt
}

type arrivalKey struct{}

// Arriving has [Budget.Admit] count its wait from now. It is for those who take turns, such as at
// a lock, and would otherwise each wait the whole time after all who are ahead of them.
func Arriving(ctx context.Context) context.Context {
	return context.WithValue(ctx, arrivalKey{}, time.Now())
}

// Admit waits briefly until need more bytes fit. They count as in use until release
// is called, ctx is done or a few seconds have passed. The error is a *model.Error.
//
// The last quarter of the limit is kept for smaller needs, so the largest are refused first.
func (b *Budget) Admit(ctx context.Context, need int) (release func(), err error) {
	limit, size := b.limit.Load(), int64(need)
	if limit == 0 || need < Small {
		return func() {}, nil
	}
	room := limit - min(limit/4, 8*size)
	if size > room {
		return nil, model.Errorf(model.TooLarge, "this would take about %d MiB of memory, and limits.memory allows %d MiB for it", size>>20, room>>20)
	}
	arrived, ok := ctx.Value(arrivalKey{}).(time.Time)
	if !ok {
		arrived = time.Now()
	}
	for giveUp := arrived.Add(patience); !b.grant(size, room); {
		if b.collectIfDue() {
			continue
		}
		if ctx.Err() != nil || time.Now().After(giveUp) {
			refusal := model.Errorf(model.Overloaded, "the bridge is at its limit of %d MiB of memory (limits.memory)", limit>>20)
			refusal.RetryAfter = "5"
			return nil, refusal
		}
		time.Sleep(pollTime)
	}
	ctx, cancel := context.WithTimeout(ctx, grantTime)
	end := sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.granted -= size
	})
	context.AfterFunc(ctx, end)
	return func() {
		end()
		cancel()
	}, nil
}

func (b *Budget) grant(size, room int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := b.heap() + b.granted + size
	if wanted > room/8 {
		b.lastLarge = time.Now()
	}
	if wanted <= room {
		b.granted += size
	}
	return wanted <= room
}

func (b *Budget) collectIfDue() bool {
	b.mu.Lock()
	began := time.Now()
	due := began.Sub(b.collected) > collectTime
	if due {
		b.collected = began.Add(time.Hour) // while it runs
	}
	b.mu.Unlock()
	if due {
		b.collect()
		b.mu.Lock()
		b.collected = time.Now().Add(time.Since(began))
		b.mu.Unlock()
	}
	return due
}

// Govern limits [Process] until ctx is done.
func Govern(ctx context.Context, limit int64) {
	b := Process
	b.limit.Store(limit)
	users := debug.SetMemoryLimit(-1) // GOMEMLIMIT
	debug.SetMemoryLimit(min(users, limit))
	contain.Go(func() {
		defer b.limit.Store(0)
		defer debug.SetMemoryLimit(users)
		for ticks, n := time.Tick(time.Second), 1; ; n++ {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			// Very many small streams may pass the limit, and the collector must not then run all the time.
			needed := read("/gc/heap/live:bytes") + read("/memory/classes/heap/stacks:bytes")
			debug.SetMemoryLimit(min(users, max(limit, needed+needed/4)))
			if n%5 == 0 && b.isAfterLargeWork() {
				debug.FreeOSMemory() // a bridge that has gone quiet would not collect for minutes
			}
		}
	})
}

func (b *Budget) isAfterLargeWork() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.granted == 0 && time.Since(b.lastLarge) < 2*time.Minute
}
