package child

import (
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// split follows Windows, where a backslash is part of a path.
func split(line string) ([]string, error) { return windows.DecomposeCommandLine(line) }

// A group is a job object. The system ends its members when its one handle closes,
// which it does even if the bridge is killed.
type group struct {
	job    windows.Handle
	closed sync.Once
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = start(cmd)
	}
	if err != nil {
		g.kill()
		return nil, err
	}
	// This fails only for a program that has ended already.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	return g, nil
}

func start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if isBatchFile(cmd.Path) {
		line, err := batchCommandLine(cmd.Path, cmd.Args[1:])
		if err != nil {
			return err
		}
		system, err := windows.GetSystemDirectory()
		if err != nil {
			return err
		}
		cmd.Path, cmd.SysProcAttr.CmdLine = filepath.Join(system, "cmd.exe"), line
	}
	return cmd.Start()
}

func (g *group) terminate() { g.kill() }

func (g *group) kill() { g.closed.Do(func() { _ = windows.CloseHandle(g.job) }) }
