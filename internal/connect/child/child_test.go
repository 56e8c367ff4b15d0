//go:build unix

package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
)

func TestParse(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	got, err := Parse(`MODE=a\ b ~/bin/agent --say "two words" 'it'\''s' $HOME "c:\dir" ; ""`)
	want := []string{"/home/me/bin/agent", "--say", "two words", "it's", "$HOME", `c:\dir`, ";", ""}
	if diff := cmp.Diff(want, got.Args); err != nil || diff != "" || got.Env["MODE"] != "a b" {
		t.Errorf("%v, %v\n%s", err, got.Env, diff)
	}
	for line, want := range map[string]string{"": "names no program", "A=1": "names no program", `agent "open`: "unterminated"} {
		if _, err := Parse(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func shell(t *testing.T, c Command, script string) *Process {
	t.Helper()
	c.Args = []string{"sh", "-c", script}
	p, err := c.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

type lines chan string

func (l lines) Write(b []byte) (int, error) { l <- string(b); return len(b), nil }

func TestEnvironmentStderrAndStatus(t *testing.T) {
	t.Setenv("KEPT", "kept")
	t.Setenv("HIDDEN", "hidden-secret")
	t.Setenv("PASSED", "passed-secret")
	t.Setenv("AGENTBRIDGE_TOKEN", "own")
	log, dir := make(lines, 8), t.TempDir()
	p := shell(t, Command{
		Dir: dir, Env: map[string]string{"PASSED": "passed-secret"}, Secrets: []string{"HIDDEN", "PASSED", "HOME"}, Log: zerolog.New(log),
	}, `echo "$KEPT,$HIDDEN,$PASSED,$AGENTBRIDGE_TOKEN,$HOME,$PWD"; echo "bad key $PASSED" >&2; exit 3`)
	if got, _ := io.ReadAll(p); string(got) != "kept,,passed-secret,,"+os.Getenv("HOME")+","+dir+"\n" {
		t.Errorf("the program saw %q", got)
	}
	if err := p.Err(); err == nil || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("Err is %v", err)
	}
	if logged := []string{<-log, <-log, <-log}; !slices.ContainsFunc(logged, func(line string) bool { return strings.Contains(line, "bad key [redacted]") }) {
		t.Errorf("the log has %q", logged)
	}
}

func TestCannotStart(t *testing.T) {
	for want, c := range map[string]Command{
		`"no-such-agent": executable file not found`: {Args: []string{"no-such-agent"}},
		"working folder /no/such/folder":             {Args: []string{"sh"}, Dir: "/no/such/folder"},
	} {
		if _, err := c.Start(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// stubborn is a wrapper and a grandchild that ignore SIGTERM and the end of their input.
// Both hold the named pipe $HELD, so that its end proves that both are gone.
const stubborn = `trap '' TERM; exec 3>"$HELD"; sleep 600 & echo up >&3; `

func heldPipe(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "held")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// outlast calls end once the stubborn programs are up, and returns when they are gone.
func outlast(t *testing.T, path string, end func()) {
	t.Helper()
	held, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(held)
	if line, err := bufio.NewReader(held).ReadString('\n'); line != "up\n" {
		t.Fatalf("read %q, %v", line, err)
	}
	end()
	if _, err := io.ReadAll(held); err != nil {
		t.Fatal(err)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	if held := os.Getenv("HELD"); held != "" { // this is the bridge that gets killed
		shell(t, Command{}, stubborn+"wait")
		_, _ = fmt.Scanln()
		return
	}
	t.Run("closed", func(t *testing.T) {
		t.Parallel()
		held := heldPipe(t)
		p := shell(t, Command{Env: map[string]string{"HELD": held}}, stubborn+"wait")
		outlast(t, held, func() { _ = p.Close() })
	})
	t.Run("wrapper exits", func(t *testing.T) {
		t.Parallel()
		held := heldPipe(t)
		shell(t, Command{Env: map[string]string{"HELD": held}}, stubborn+"exit")
		outlast(t, held, func() {})
	})
	t.Run("bridge killed", func(t *testing.T) {
		t.Parallel()
		held := heldPipe(t)
		bridge := exec.Command(os.Args[0], "-test.run=^TestNothingIsLeftBehind$")
		bridge.Env = append(os.Environ(), "HELD="+held)
		if _, err := bridge.StdinPipe(); err != nil {
			t.Fatal(err)
		}
		if err := bridge.Start(); err != nil {
			t.Fatal(err)
		}
		outlast(t, held, func() { _, _ = bridge.Process.Kill(), bridge.Wait() })
	})
}
