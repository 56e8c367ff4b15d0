//go:build linux

package trials

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
)

// An AG-UI agent is sent the whole history at each turn, and an A2A agent only what is new.
func BenchmarkLongThread(b *testing.B) {
	source := startSource(b)
	for _, agent := range []string{"agui", "a2a"} {
		b.Run(agent, func(b *testing.B) {
			const threads = 10
			d := rig.Start(b, configFor(agent, source))
			run := newClient(b, "aisdk", d.URL+"/agents/a")
			var turns []float64
			for range 200 {
				thread := 0
				turns = append(turns, cost(d.CPU, threads, func() { thread++; run(strconv.Itoa(thread), 50) }))
			}
			mean := func(last int) (sum float64) {
				for _, turn := range turns[last-5 : last] {
					sum += turn / 5
				}
				return sum
			}
			report(b, map[string]float64{"µs/20th": mean(20), "µs/200th": mean(200)})
		})
	}
}

// shortRuns returns the cost of a run of ten events, with eight clients at work.
func shortRuns(b *testing.B, d *rig.Daemon) float64 {
	const clients, runs = 8, 250
	run := newClient(b, "aisdk", d.URL+"/agents/a")
	return cost(d.CPU, 1, func() {
		var all sync.WaitGroup
		for range clients {
			all.Go(func() {
				for range runs {
					run(rand.Text(), 10)
				}
			})
		}
		all.Wait()
	}) / clients / runs
}

func BenchmarkLargeStore(b *testing.B) {
	config, dir := configFor("agui", startSource(b)), b.TempDir()
	large, now := must(store.Open(dir, false)), time.Now()
	for n := range int64(100_000) {
		large.Write(store.Change{
			Thread: store.Thread{
				Key: store.Key{Agent: "a", ID: rand.Text()}, Ref: n + 1, Updated: now, Head: []byte("{}"),
				Turns: []store.Turn{{ID: rand.Text(), Status: "finished", Updated: now, Head: make([]byte, 200)}},
			},
			Records: []store.Record{{Data: make([]byte, 1000)}},
		}, func(err error) { must(0, err) })
	}
	must(0, large.Close())
	report(b, map[string]float64{"µs/run-empty": shortRuns(b, rig.Start(b, config)), "µs/run-large": shortRuns(b, rig.Start(b, config+"data: "+dir))})
}

func BenchmarkOpenStreams(b *testing.B) {
	const streams = 5000
	d := rig.Start(b, newAgent(b).config())
	expect(b, d.URL+aisdk.route, aisdk.message("first", "hi"), http.StatusOK, "Heard.")
	atRest := d.Memory("VmRSS")
	for n := range streams {
		hold(b, d.URL+aisdk.route, aisdk.message(strconv.Itoa(n), "wait")) //nolint:bodyclose // hold does
	}
	const wait = 15 * time.Second // one keep-alive each
	busy := cost(d.CPU, 1, func() { time.Sleep(wait) }) * 1e3 / float64(wait)
	report(b, map[string]float64{"MiB": d.Memory("VmRSS"), "KiB/stream": (d.Memory("VmRSS") - atRest) * 1024 / streams, "%-of-a-core": 100 * busy})
}
