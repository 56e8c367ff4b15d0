//go:build linux

package trials

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentbridge/internal/testkit/rig"
)

// The kernel ends a daemon that passes either cap.
const (
	memoryCap = 1 << 30
	cpuCap    = 60 // seconds
)

// Limits on size are tried at their defaults, and those on numbers and times at small values.
func TestEachLimitHolds(t *testing.T) {
	says := func(text string, status int, want string) func(*testing.T, string) {
		return func(t *testing.T, url string) { expect(t, url, agui.message("t", text), status, want) }
	}
	crowd := func(thread func(int) string, status int, want string) func(*testing.T, string) {
		return func(t *testing.T, url string) {
			for i := range 20 {
				hold(t, url, strings.Replace(agui.message(thread(i), "wait"), `"id":"wait"`, `"id":"`+strconv.Itoa(i)+`"`, 1)) //nolint:bodyclose // hold does
			}
			expect(t, url, agui.message(thread(20), "one more"), status, want)
		}
	}
	for name, tc := range map[string]struct {
		limits string
		try    func(t *testing.T, url string)
	}{
		"request_size": {"", func(t *testing.T, url string) {
			resp, err := rig.Client.Post(url, "application/json", io.MultiReader(strings.NewReader(`"`), strings.NewReader(strings.Repeat("x", 64<<20))))
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusRequestEntityTooLarge {
				t.Errorf("got %v, %v", resp, err)
			}
		}},
		"json_depth": {"", func(t *testing.T, url string) {
			expect(t, url, strings.Repeat("[", 10<<20), http.StatusBadRequest, "limits.json_depth")
		}},
		"event_size": {"", says("endless line", http.StatusOK, "longer than the limit of 67108864 bytes")},
		"run_size":   {"", says("endless reply", http.StatusOK, "larger than the limit of")},
		"first_byte": {"first_byte: 100ms", says("mute", http.StatusOK, "sent nothing for 100ms")},
		"silence":    {"silence: 100ms", says("wait", http.StatusOK, "sent nothing for 100ms")},
		"runs":       {"runs: 20", crowd(strconv.Itoa, http.StatusServiceUnavailable, "limit of 20 runs")},
		"requests":   {"requests: 20", crowd(strconv.Itoa, http.StatusServiceUnavailable, "limit of 20 requests")},
		"queue":      {"queue: 19", crowd(func(int) string { return "t" }, http.StatusTooManyRequests, "19 messages are waiting")},
		"ask_life": {"ask_life: 1ms", func(t *testing.T, url string) {
			expect(t, url, agui.message("t", "ask"), http.StatusOK, agui.asked)
			time.Sleep(2 * time.Millisecond)
			expect(t, url, agui.approval("t"), http.StatusOK, "expired")
		}},
		"header_time": {"header_time: 100ms", func(t *testing.T, url string) {
			conn, err := net.Dial("tcp", strings.Split(url, "/")[2])
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: localhost\r\n")
			_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := io.ReadAll(conn); err != nil {
				t.Errorf("the connection stayed open: %v", err)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := rig.Start(t, newAgent(t).config()+"limits: {"+tc.limits+"}")
			d.Limit(unix.RLIMIT_DATA, memoryCap)
			d.Limit(unix.RLIMIT_CPU, cpuCap)
			tc.try(t, d.URL+agui.route)
			expect(t, d.URL+"/healthz", "", http.StatusOK, "ok")
			t.Logf("peak memory %.0f MiB, CPU %.1f s", d.Memory("VmHWM"), d.CPU().Seconds())
		})
	}
}
