//go:build linux

package trials

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"agentbridge"
	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// The bridge runs in this process here, where its goroutines and heap can be counted.
func TestSoak(t *testing.T) {
	a := newAgent(t)
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte(a.config()+"data: data"), 0o600); err != nil {
		t.Fatal(err)
	}
	handler, err := agentbridge.New(agentbridge.Options{ConfigFile: config})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer func() {
		server.Close()
		if err := handler.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
	}()

	// Each round has whole conversations, questions that stay open, clients that leave, and bad requests.
	rounds := func(from, to int) {
		var clients sync.WaitGroup
		for client, d := range append(dialects, dialects...) {
			clients.Go(func() {
				for n := from; n < to; n++ {
					thread := fmt.Sprintf("t-%d-%d", client, n)
					(&conversation{thread: thread}).hold(t, server.URL, d)
					expect(t, server.URL+d.route, d.message(thread+"-open", "ask"), http.StatusOK, d.asked)
					if strings.HasSuffix(d.route, "/a2a") {
						expect(t, server.URL+d.route, "{", http.StatusOK, "-32700")
					} else {
						expect(t, server.URL+d.route, "{", http.StatusBadRequest, "")
					}
					ctx, leave := context.WithCancel(t.Context())
					if resp, err := rig.Open(ctx, http.MethodPost, server.URL+aisdk.route, aisdk.message(thread, "wait")); err == nil {
						_ = resp.Body.Close()
					}
					leave()
				}
			})
		}
		clients.Wait()
	}
	type holdings struct{ goroutines, files, heapKiB int }
	measure := func() holdings {
		a.forget()
		server.CloseClientConnections()
		files, _ := os.ReadDir("/proc/self/fd")
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&memory)
		return holdings{runtime.NumGoroutine(), len(files), int(memory.HeapAlloc >> 10)}
	}
	atRest := measure()
	// The store opens up to four connections that read as they are needed, and keeps them.
	const readersFiles = 4 * 2
	settled := func() (now holdings) {
		wait.Long(t, "all that the load began has ended", func() bool {
			now = measure()
			return now.goroutines <= atRest.goroutines && now.files <= atRest.files+readersFiles
		})
		return now
	}
	n := rig.Size("SOAK_ROUNDS", 40)
	rounds(0, n/4)
	early := settled()
	rounds(n/4, n)
	late := settled()
	t.Logf("after %d runs: %+v; after %d: %+v", n/4*6*4, early, n*6*4, late)
	if late.heapKiB > early.heapKiB+512 {
		t.Error("the heap has grown")
	}
}
