package main

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"agentbridge/internal/config"
	"agentbridge/internal/memory"
)

// limitMemory holds the process to limits.memory until stop is called.
func limitMemory(cfg config.Config) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	memory.Govern(ctx, cmp.Or(int64(cfg.Limits.Memory), memory.DefaultLimit()))
	return stop
}

// Go's default lets garbage grow to the size of the live heap. That is too little in a
// small heap, where the collector then hardly rests, and too much in one of many open
// streams, which is nearly all live. So garbage may be a share of it, above a floor, and a
// small heap may fill up to a fixed size. Without this an open stream takes a tenth more
// memory: 79 KiB against 72.
const (
	smallHeap      = 20 << 20
	garbageFloor   = 8 << 20
	garbagePercent = 10
)

// paceCollector sets the target again after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	const leastLive = 4 << 20 // that the runtime applies the percentage to
	live := max(int64(samples[0].Value.Uint64()+samples[1].Value.Uint64()), leastLive)
	garbage := max(garbageFloor, smallHeap-live)
	debug.SetGCPercent(max(garbagePercent, int(100*garbage/live)))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
