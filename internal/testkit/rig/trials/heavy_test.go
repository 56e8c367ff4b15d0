//go:build linux

package trials

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
)

// A heavyRun is a daemon with an empty store, for one load that is far past the usual.
type heavyRun struct {
	*rig.Daemon
	chatter
	kept keptStore
}

// ms returns the milliseconds of CPU that f takes of the bridge, each of n times.
func (h heavyRun) ms(n int, f func()) float64 { return cost(h.CPU, n, f) / 1e3 }

func (h heavyRun) storedKiB() float64 {
	h.Stop(syscall.SIGTERM)
	return h.kept.bytes() / 1024
}

func contentAgent(k content) func(*testing.B) string {
	return func(b *testing.B) string { return k.config(b) }
}

func coderAgent(b *testing.B) string { return "agents: {a: '" + startCoder(b) + "'}\n" }

var heavyLoads = []struct {
	name    string
	agent   func(*testing.B) (config string)
	measure func(h heavyRun) map[string]float64
}{
	{"surface", contentAgent(content{reply: updateSurface}), func(h heavyRun) map[string]float64 {
		return map[string]float64{"CPU-ms": h.ms(1, func() { h.say("t", "1500") }), "stored-KiB": h.storedKiB()}
	}},
	{"patches", contentAgent(content{reply: func(n int, send func(string, ...any)) { patchState(10_000, n, send) }}), func(h heavyRun) map[string]float64 {
		h.expect(agui.route, agui.message("t", "100"), agui.finished)
		return map[string]float64{
			"reload-ms": h.ms(1, func() { h.reload("t") }),
			"next-ms":   h.ms(1, func() { h.expect(agui.route, aguiWith("t", "hi", `"tools":[]`), agui.finished) }),
		}
	}},
	{"same-state", contentAgent(content{reply: func(_ int, send func(string, ...any)) { send(`"type":"STATE_SNAPSHOT","snapshot":%s`, halfMegabyte) }}),
		func(h heavyRun) map[string]float64 {
			for range 100 {
				h.expect(agui.route, aguiWith("t", "1", `"state":`+halfMegabyte), agui.finished)
			}
			return map[string]float64{"stored-KiB": h.storedKiB()}
		}},
	{"build-log", coderAgent, func(h heavyRun) map[string]float64 {
		h.say("t", "build")
		return map[string]float64{"stored-KiB": h.storedKiB()}
	}},
	{"many-threads", contentAgent(content{}), amongThreads},
	{"many-turns", func(b *testing.B) string { return configFor("a2a", startSource(b)) }, func(h heavyRun) map[string]float64 {
		for range 2000 {
			h.say("t", "10")
		}
		return map[string]float64{"page-ms": h.ms(5, func() { h.listTasks("t") }), "turn-ms": h.ms(5, func() { h.say("t", "10") })}
	}},
	{"unread-history", func(b *testing.B) string {
		config, _ := startSink(b)
		return config + "limits: {stall_time: 2s}\n"
	}, unreadHistory},
	{"waiting-calls", coderAgent, func(h heavyRun) map[string]float64 {
		h.leaveWaiting(200)
		return map[string]float64{"peak-MiB": h.Memory("VmHWM")}
	}},
}

var halfMegabyte = fmt.Sprintf(`{"text":%q}`, randomFile(375_000).Base64)

// aguiWith is a new message, with one more member in its request.
func aguiWith(thread, text, member string) string {
	return fmt.Sprintf(`{"threadId":%q,"runId":%q,"protocolVersion":"1.0","messages":[{"id":%[2]q,"role":"user","content":%q}],%s}`, thread, rand.Text(), text, member)
}

// amongThreads fills the store with copies of one thread, which is far quicker than as many runs.
func amongThreads(h heavyRun) map[string]float64 {
	figures, made := map[string]float64{}, 0
	for _, size := range []int{2000, 200_000} {
		h.Stop(syscall.SIGTERM)
		s := h.kept.open()
		original := must(s.Thread(h.Context(), store.Key{Agent: "a", ID: "warm"}))
		records := must(s.Records(h.Context(), original.Ref, 0, 0, 0))
		for ; made < size; made++ {
			copied := store.Change{Thread: original, Records: []store.Record{records[0]}}
			copied.ID, copied.Ref, copied.Epoch = rand.Text(), int64(made+1), 0
			s.Write(copied, func(err error) { must(0, err) })
		}
		must(0, s.Close())
		h.Restart()
		h.completeTwice()
		figures[fmt.Sprintf("turn-ms/%d", size)] = h.ms(100, h.completeTwice) / 2
		figures[fmt.Sprintf("page-ms/%d", size)] = h.ms(100, func() { h.expect("/admin/threads?limit=50", "", `"threads"`) })
	}
	return figures
}

func unreadHistory(h heavyRun) map[string]float64 {
	const size = 20e6
	h.say("t", "see", filePart(size*3/4))
	h.Stop(syscall.SIGTERM)
	h.Restart() // so that the peak is not that of the upload
	var clients []net.Conn
	for range 20 {
		clients = append(clients, neverRead(h.TB, h.URL, aisdk.route+"/t/messages"))
	}
	time.Sleep(20 * time.Second)
	figures := map[string]float64{"peak-MiB": h.Memory("VmHWM"), "after-MiB": h.Memory("VmRSS")}
	for _, conn := range clients {
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		if n, _ := io.Copy(io.Discard, conn); n >= size {
			h.Error("a client that had not read was still being served")
		}
	}
	return figures
}

func BenchmarkHeavyLoads(b *testing.B) {
	for name, newStore := range stores {
		for _, load := range heavyLoads {
			b.Run(name+"/"+load.name, func(b *testing.B) {
				kept := newStore(b)
				d := rig.Start(b, load.agent(b)+kept.settings)
				h := heavyRun{d, chatter{b, d.URL}, kept}
				h.say("warm", "0")
				report(b, load.measure(h))
			})
		}
	}
}
