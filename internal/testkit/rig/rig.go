//go:build linux

// Package rig runs the real binary for the trials and benchmarks below it, and
// measures the process from outside.
package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentbridge/internal/testkit/wait"
)

var binary string

// Main builds the binary, and runs a package's tests.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "agentbridge-rig-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "agentbridge")
	build := exec.Command("go", "build", "-o", binary, "agentbridge/cmd/agentbridge")
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		// Only the detector needs cgo, and the trials' caps on memory leave no room for it in the binary.
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// Binary is the path of what [Main] has built.
func Binary() string { return binary }

// Size returns the number in an environment variable, for the long form of a trial, or else short.
func Size(variable string, short int) int {
	if n, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return n
	}
	return short
}

// A Daemon is `agentbridge serve`, with an address and a folder that last across restarts.
type Daemon struct {
	URL string
	// Dir holds its config, its log and, unless the config says otherwise, its store.
	Dir string

	t      testing.TB
	binary string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Client keeps connections for many streams at once.
var Client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// Start runs a daemon with this YAML config until the test ends.
func Start(t testing.TB, config string) *Daemon {
	t.Helper()
	return StartOther(t, binary, config)
}

// StartOther is [Start] for a binary that was built in some other way.
func StartOther(t testing.TB, binary, config string) *Daemon {
	t.Helper()
	d := &Daemon{URL: "http://" + Reserve(t), Dir: t.TempDir(), t: t, binary: binary}
	if err := os.WriteFile(filepath.Join(d.Dir, "config.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Stop(syscall.SIGKILL) })
	d.Restart()
	return d
}

// Restart starts a stopped daemon, and waits until it is ready.
func (d *Daemon) Restart() {
	d.t.Helper()
	log, err := os.OpenFile(filepath.Join(d.Dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		d.t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(d.binary, "serve", "--listen", strings.TrimPrefix(d.URL, "http://"), "--config", filepath.Join(d.Dir, "config.yaml"))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "XDG_STATE_HOME="+d.Dir, "GOGC="), log, log
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	exited := make(chan struct{})
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ExitCode has it
		close(exited)
	}()
	wait.Long(d.t, "the daemon is ready", func() bool {
		select {
		case <-exited:
			d.t.Fatalf("the daemon exited:\n%s", d.Log())
		default:
		}
		status, _, _ := Do(d.t.Context(), http.MethodGet, d.URL+"/healthz", "")
		return status == http.StatusOK
	})
}

// Signal sends a signal.
func (d *Daemon) Signal(signal os.Signal) { _ = d.cmd.Process.Signal(signal) }

// Stop sends a signal, and returns the exit status.
func (d *Daemon) Stop(signal os.Signal) int {
	d.Signal(signal)
	return d.Wait()
}

// Wait returns the exit status.
func (d *Daemon) Wait() int {
	<-d.exited
	return d.cmd.ProcessState.ExitCode()
}

// Log returns all that the daemon has written.
func (d *Daemon) Log() string {
	log, _ := os.ReadFile(filepath.Join(d.Dir, "log")) // an empty log says as much
	return string(log)
}

// Limit sets the soft limit on one of the process's resources.
func (d *Daemon) Limit(resource int, value uint64) {
	d.t.Helper()
	if err := unix.Prlimit(d.cmd.Process.Pid, resource, &unix.Rlimit{Cur: value, Max: unix.RLIM_INFINITY}, nil); err != nil {
		d.t.Fatal(err)
	}
}

// CPU returns the user and system time of the process.
func (d *Daemon) CPU() time.Duration { return CPU(d.t, d.cmd.Process) }

// CPU returns the user and system time of any process.
func CPU(t testing.TB, process *os.Process) time.Duration {
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^process.Pid<<3|2), &used); err != nil { // the id that clock_getcpuclockid makes
		t.Fatal(err)
	}
	return time.Duration(used.Nano())
}

// Memory returns a figure of /proc/PID/status in MiB: VmRSS for now, VmHWM for the peak.
func (d *Daemon) Memory(field string) float64 { return Memory(d.t, d.cmd.Process, field) }

// Memory is [Daemon.Memory] for any process.
func Memory(t testing.TB, process *os.Process, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	_, rest, found := strings.Cut(string(status), field+":")
	if err != nil || !found {
		t.Fatalf("the process has no %s, and may have exited: %v", field, err)
	}
	kib, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kib / 1024
}

// Open makes a request, and returns as soon as the reply has begun.
func Open(ctx context.Context, method, url, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	return Client.Do(req)
}

// Do makes a request. If the reply breaks off, it returns what came as well as the error.
func Do(ctx context.Context, method, url, body string) (status int, reply string, err error) {
	resp, err := Open(ctx, method, url, body)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}
