//go:build linux

package trials

import (
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// With "continue", a client that loses its connection does not cancel its own run.
const outlive = "on_disconnect: continue\n"

func TestKillsUnderLoad(t *testing.T) {
	a := newAgent(t)
	d := rig.Start(t, a.config()+outlive)
	l, random := startLoad(t, d.URL), rand.New(rand.NewPCG(1, 1))
	for range rig.Size("KILLS", 12) {
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
		d.Stop(syscall.SIGKILL)
		d.Restart()
	}
	if l.verify(t, d.URL, a) == 0 {
		t.Error("no kill met a run")
	}
}

func TestSIGTERMDrains(t *testing.T) {
	for name, finishes := range map[string]bool{"in time": true, "past the grace": false} {
		t.Run(name, func(t *testing.T) {
			a := newAgent(t)
			grace, want := "shutdown_grace: 1h", "Released."
			if !finishes {
				grace, want = "shutdown_grace: 300ms", "the bridge stopped before the reply was complete"
			}
			d := rig.Start(t, a.config()+grace)
			running := hold(t, d.URL+agui.route, agui.message("t", "wait")) //nolint:bodyclose // hold does
			d.Signal(syscall.SIGTERM)
			if finishes {
				awaitHealth(t, d, http.StatusServiceUnavailable)
				expect(t, d.URL+agui.route, agui.message("other", "hi"), http.StatusServiceUnavailable, "shutting down")
				close(a.release)
			}
			if reply, _ := io.ReadAll(running.Body); !strings.Contains(string(reply), want) {
				t.Errorf("got %s", reply)
			}
			if status := d.Wait(); status != 0 {
				t.Errorf("exit status %d:\n%s", status, d.Log())
			}
			d.Restart()
			expect(t, d.URL+agui.route, agui.message("t", "wait"), http.StatusOK, want)
		})
	}
}

// A limit on file size fails writes as a full disk does, and needs no privilege.
func TestAFullDisk(t *testing.T) {
	a := newAgent(t)
	d := rig.Start(t, a.config())
	url := d.URL + agui.route
	expect(t, url, agui.message("asked", "ask"), http.StatusOK, agui.asked)
	running := hold(t, url, agui.message("running", "wait")) //nolint:bodyclose // hold does

	d.Limit(unix.RLIMIT_FSIZE, 0)
	close(a.release)
	if reply, _ := io.ReadAll(running.Body); !strings.Contains(string(reply), `"code":"store_failed"`) {
		t.Errorf("the run in progress got %s", reply)
	}
	expect(t, url, agui.message("new", "hi"), http.StatusServiceUnavailable, "the conversation store failed")
	expect(t, url, agui.approval("asked"), http.StatusServiceUnavailable, "the conversation store failed")
	expect(t, d.URL+"/healthz", "", http.StatusServiceUnavailable, "the conversation store failed")

	d.Limit(unix.RLIMIT_FSIZE, unix.RLIM_INFINITY)
	expect(t, d.URL+"/healthz", "", http.StatusOK, "ok")
	expect(t, url, agui.approval("asked"), http.StatusOK, "done.")
	expect(t, url, agui.message("running", "hi"), http.StatusOK, "Heard.")
	if actions := a.count("actions", "asked", 0); actions != 1 {
		t.Errorf("the agent acted %d times", actions)
	}
}

func TestSIGHUPReloads(t *testing.T) {
	a := newAgent(t)
	d := rig.Start(t, a.config())
	running := hold(t, d.URL+agui.route, agui.message("t", "wait")) //nolint:bodyclose // hold does
	for _, step := range [][2]string{{"agnets: {}", `did you mean \"agents\"`}, {"agents: {b: 'demo:'}", "the config was reloaded"}} {
		if err := os.WriteFile(filepath.Join(d.Dir, "config.yaml"), []byte(step[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		d.Signal(syscall.SIGHUP)
		wait.Long(t, "the log has "+step[1], func() bool { return strings.Contains(d.Log(), step[1]) })
	}
	expect(t, d.URL+"/agents/b/agui", agui.message("t", "hi"), http.StatusOK, "demo")
	close(a.release)
	if reply, _ := io.ReadAll(running.Body); !strings.Contains(string(reply), agui.finished) {
		t.Errorf("got %s", reply)
	}
}
