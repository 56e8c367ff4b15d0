//go:build linux

package trials

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// startSink serves an agent that reads any request and keeps none of it. A request that ends with "endless" has such a reply.
func startSink(t testing.TB) (config string, received *atomic.Int64) {
	received = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request ends
		n, _ := io.Copy(&request, r.Body)
		received.Store(n)
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(event string) bool {
			_, err := io.WriteString(w, "data: {"+event+"}\n\n")
			return err == nil
		}
		send(`"type":"RUN_STARTED"`)
		chunk := `"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"` + strings.Repeat("x", 1<<14) + `"`
		for more := true; more; {
			more = send(chunk) && strings.Contains(string(request.last), "endless")
		}
		send(`"type":"RUN_FINISHED"`)
	}))
	t.Cleanup(server.Close)
	return "agents: {a: 'agui:" + server.URL + "'}\n", received
}

func filePart(size int) string {
	return `{"type":"file","mediaType":"image/png","url":"data:image/png;base64,` + randomFile(size).Base64 + `"}`
}

// neverRead sends a request, and reads nothing of its reply.
func neverRead(t testing.TB, url, path string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(url, "http://")))
	t.Cleanup(func() { _ = conn.Close() })
	must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path))
	return conn
}

// Its long form has a limit of 768 MiB, six endless replies, requests of 48 MB and histories of 20 MB.
func TestAMixOfLoadsStaysWithinTheMemory(t *testing.T) {
	t.Parallel()
	limit := rig.Size("MEMORY_MIB", 128)
	config, _ := startSink(t)
	d := rig.Start(t, config+fmt.Sprintf("limits: {memory: %dMiB, stall_time: 5s, run_size: 1GiB}", limit))
	c := chatter{t, d.URL}
	c.say("history", "see", filePart(limit<<20/40*3/4))
	// What the binary's own pages take is not in flight.
	atRest := d.Memory("RssFile")

	var (
		loads   sync.WaitGroup
		refused atomic.Int64
	)
	large := []string{filePart(limit << 20 / 16 * 3 / 4), fmt.Sprintf(`{"type":"text","text":%q}`, strings.Repeat("a word ", limit<<20/16/7))}
	for i := range 10 {
		loads.Go(func() {
			resp := must(rig.Open(t.Context(), http.MethodPost, d.URL+aisdk.route, message("large"+strconv.Itoa(i), "see", large[i%2]))) //nolint:bodyclose // it is closed below
			reply, _ := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			if resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != "" && strings.Contains(string(reply), "limits.memory") {
				refused.Add(1)
			} else if !strings.Contains(string(reply), finished) {
				t.Errorf("a large request got %d %.300s", resp.StatusCode, reply)
			}
		})
	}
	for i := range max(2, limit/128) {
		loads.Go(func() { c.expect(aisdk.route, message("reply"+strconv.Itoa(i), "endless"), "limits.memory") })
	}
	for range 20 {
		neverRead(t, d.URL, aisdk.route+"/history/messages")
	}
	for i := range 20 {
		c.say("small"+strconv.Itoa(i), "hi")
	}
	loads.Wait()
	peak := d.Memory("VmHWM") - atRest
	if t.Logf("%d of 10 large requests were refused, and the peak was %.0f MiB", refused.Load(), peak); peak > float64(limit)*1.1+16 {
		t.Errorf("the limit is %d MiB", limit)
	}
	wait.Long(t, "the memory is free again", func() bool { return d.Memory("RssAnon") < float64(limit)/8+24 })
	c.say("after", "see", large[0])
}

func TestEarlierFilesGoFromTheStoreToTheAgent(t *testing.T) {
	t.Parallel()
	// Garbage alone raises the peak by about 25 MB, so the files must come to well above that.
	files, size := 20, rig.Size("FILE_KB", 3500)*1000
	config, received := startSink(t)
	d := rig.Start(t, config)
	c := chatter{t, d.URL}
	for range files {
		c.say("t", "see", filePart(size))
	}
	d.Stop(syscall.SIGTERM)
	stored := float64(must(os.Stat(filepath.Join(d.Dir, "agentbridge", "agentbridge.db"))).Size())
	d.Restart()
	c.say("other", "hi")
	atRest := d.Memory("VmHWM")
	c.say("t", "hi")
	all, more := float64(files*size), (d.Memory("VmHWM")-atRest)*(1<<20)
	t.Logf("%.1f MiB of files take %.1f MiB in the store, and the peak was %.0f MiB", all/(1<<20), stored/(1<<20), d.Memory("VmHWM"))
	if float64(received.Load()) < all*4/3 || stored > all*1.05 || more > all*2/3 {
		t.Errorf("the agent got %d bytes, and the peak rose by %.0f", received.Load(), more)
	}
}

// leaveWaiting has an agent of [startCoder] ask in n threads, each for a request of 1 MB.
func (c chatter) leaveWaiting(n int) {
	for range n {
		c.expect(agui.route, aguiWith(rand.Text(), "ask", `"context":[{"description":"a file","value":"`+strings.Repeat("x", 1e6)+`"}]`), agui.asked)
	}
}

// The bridge runs in this process, so that its heap can be looked at.
func TestACallThatWaitsLetsGoOfItsRequest(t *testing.T) {
	const calls = 12
	cfg := config.Default()
	cfg.Store, cfg.Agents = config.InMemory, map[string]config.Agent{"a": {Target: startCoder(t)}}
	d := must(daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil))
	server := httptest.NewServer(d)
	defer server.Close()
	defer func() { must(0, d.Shutdown(t.Context())) }()
	heapAfter := func(waiting int) int64 {
		chatter{t, server.URL}.leaveWaiting(waiting)
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1)
	if each := (heapAfter(calls) - before) / calls; each > 400e3 {
		t.Errorf("each holds %d bytes", each)
	}
}

func TestStrangersWhoSendNoBodyHoldUpNobody(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-is-long-enough-for-the-bridge"
	tokens := filepath.Join(t.TempDir(), "tokens")
	must(0, os.WriteFile(tokens, []byte("bob "+token), 0o600))
	d := rig.Start(t, newAgent(t).config()+"limits: {requests: 20, header_time: 1s}\ntoken_file: "+tokens)
	var stalled []net.Conn
	for range 40 {
		conn := must(net.Dial("tcp", strings.TrimPrefix(d.URL, "http://")))
		defer func() { _ = conn.Close() }()
		must(io.WriteString(conn, "GET /console/main.js HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n"))
		stalled = append(stalled, conn)
	}
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, d.URL+aisdk.route, strings.NewReader(message("t", "hi"))))
	req.Header.Set("Authorization", "Bearer "+token)
	resp := must(rig.Client.Do(req)) //nolint:bodyclose // it is closed below
	if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
		t.Errorf("a signed-in user got %s", resp.Status)
	}
	for _, conn := range stalled {
		_, _ = io.Copy(io.Discard, conn) // which ends when the bridge closes it
	}
}
