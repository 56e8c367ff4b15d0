//go:build unix

package child

import (
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/kballard/go-shellquote"
)

func split(line string) ([]string, error) { return shellquote.Split(line) }

// watch waits for the end of a pipe that only the bridge holds, which comes even if
// the bridge is killed. The program's input has then closed too, so it gets a moment first.
const watch = `trap '' HUP INT TERM; read _; sleep 2; kill -TERM 0; sleep 1; kill -KILL 0`

// A group is a process group. Its leader is a watcher, which keeps the group's id from
// being reused and ends the group if the bridge dies. A system with no /bin/sh has
// no watcher, and the program itself leads.
type group struct {
	mu      sync.Mutex
	id      int
	watcher *exec.Cmd
	alive   *os.File
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	watched, alive, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeAll(watched)
	g := &group{alive: alive}
	watcher := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"agentbridge-watcher", "-c", watch}, Dir: "/",
		Env: []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}, Stdin: watched, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if watcher.Start() == nil {
		g.watcher, g.id = watcher, watcher.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.id == 0 {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

// kill ends every member, and is the last use of the group.
func (g *group) kill() {
	g.signal(syscall.SIGKILL)
	closeAll(g.alive)
	if g.watcher != nil {
		_ = g.watcher.Wait()
	}
}

func (g *group) signal(signal syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id != 0 {
		_ = syscall.Kill(-g.id, signal) // the group may be empty
	}
	if signal == syscall.SIGKILL {
		g.id = 0
	}
}
