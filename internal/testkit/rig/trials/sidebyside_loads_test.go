//go:build linux

package trials

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agentbridge/internal/testkit/rig"
)

// settleTime follows each load, so that work which a subject puts off is counted.
const settleTime = 120 * time.Millisecond

func (p *started) cpu() time.Duration { return rig.CPU(p.b, p.process) }

// kib leaves out the pages of the binary, which the system can take back.
func (p *started) kib() float64 { return rig.Memory(p.b, p.process, "RssAnon") * 1024 }

func atOnce(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func (p *started) measureWarm(note func(figure string, value float64)) {
	atOnce(8, func(int) { // enough for a JIT to compile the paths of runs and of events
		for i := range 60 {
			p.play(script{events: map[bool]int{true: 500, false: 10}[i%30 == 0]}, nil)
		}
	})
	note("burst", p.repeat(8, time.Second, script{events: 1000})/1000)

	var before time.Duration
	delays := p.holdOpen(200, script{events: 101, every: time.Second / 50}, func() {
		time.Sleep(settleTime)
		before = p.cpu()
	})
	time.Sleep(settleTime)
	if slices.Sort(delays); len(delays) == 0 {
		p.b.FailNow()
	}
	note("paced", float64(p.cpu()-before)/1e3/float64(len(delays)))
	note("p50", delays[len(delays)/2].Seconds()*1000)
	note("p99", delays[len(delays)*99/100].Seconds()*1000)

	note("short", p.repeat(8, time.Second, script{events: 10}))
	usual, long := p.repeat(1, time.Second/3, script{events: 2000, bulk: true})/2000, p.repeat(1, time.Second/3, script{events: 20_000, bulk: true})/20_000
	note("long", long)
	note("growth", long/usual)
}

func (p *started) measureCold(note func(figure string, value float64)) {
	time.Sleep(settleTime)
	note("start", p.took.Seconds()*1000)
	note("rss", p.kib()/1024)

	const streams = 2000
	p.play(script{events: 10}, nil)
	before := p.kib()
	p.holdOpen(streams, script{events: 2}, func() {
		time.Sleep(2 * settleTime)
		note("idle", (p.kib()-before)/streams)
	})
}

// repeat has clients play a script over and over for a time, and returns the microseconds of CPU for each run.
func (p *started) repeat(clients int, span time.Duration, s script) float64 {
	var runs atomic.Int64
	end := time.Now().Add(span)
	return cost(p.cpu, 1, func() {
		atOnce(clients, func(int) {
			for more := true; more; more = time.Now().Before(end) {
				p.play(s, nil)
				runs.Add(1)
			}
		})
		time.Sleep(settleTime)
	}) / float64(runs.Load())
}

// holdOpen opens streams and holds each after its first token. When all are open it calls
// held, and then lets them go on, evenly out of phase. It returns the delays of their tokens.
func (p *started) holdOpen(streams int, s script, held func()) []time.Duration {
	var open atomic.Int64
	gate, opening, delays := make(chan struct{}), make(chan struct{}, 32), make([][]time.Duration, streams)
	atOnce(streams, func(i int) {
		opening <- struct{}{}
		own := s
		own.gate, own.phase = gate, s.every*time.Duration(i)/time.Duration(streams)
		opened := sync.OnceFunc(func() {
			<-opening
			if open.Add(1) == int64(streams) {
				held()
				close(gate)
			}
		})
		defer opened() // also if it has failed
		delays[i] = p.play(own, opened)
	})
	return slices.Concat(delays...)
}
