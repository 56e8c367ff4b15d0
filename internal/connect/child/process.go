package child

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/internal/contain"
	"agentbridge/model"
)

const (
	// exitTime is how long a program gets to exit after its input closes. Coding agents
	// need it to stop their shell commands, which a signal to the group misses.
	exitTime = 3 * time.Second
	// termTime is how long it then gets after SIGTERM.
	termTime = time.Second
	// drainTime is how long output is awaited from a program that has ended. A process
	// that left the group may hold the pipe open for ever.
	drainTime = 500 * time.Millisecond
	// logLine is the most of one line of standard error that is logged.
	logLine = 4 << 10
)

// A Process is a running program with all that it has started. Reading takes its
// standard output, and writing goes to its standard input. It must be closed.
type Process struct {
	name           string
	stdin          *os.File
	stdout, stderr output
	cmd            *exec.Cmd
	group          *group
	done           chan struct{}
}

// Start runs the program. Its error is a *model.Error.
func (c Command) Start() (*Process, error) {
	p := &Process{name: filepath.Base(c.Args[0]), done: make(chan struct{})}
	redactor, err := p.start(c)
	if err != nil {
		closeAll(p.stdin, p.stdout.File, p.stderr.File)
		return nil, c.cannotStart(err)
	}
	log := c.Log.With().Str("command", p.name).Int("pid", p.cmd.Process.Pid).Logger()
	log.Info().Msg("process started")
	contain.Go(func() { p.logStderr(log, redactor) })
	contain.Go(func() {
		_ = p.cmd.Wait() // Err gives the status
		p.group.kill()
		log.Info().Stringer("status", p.cmd.ProcessState).Msg("process ended")
		close(p.done)
		p.stdout.hurry()
		p.stderr.hurry()
	})
	return p, nil
}

// Check returns the error that Start would if the program is missing.
func (c Command) Check() error {
	if _, err := c.Path(); err != nil {
		return c.cannotStart(err)
	}
	return nil
}

func (c Command) cannotStart(err error) error {
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	failure := model.Errorf(model.Unreachable, "cannot start the command %q: %v", c.Args[0], err)
	failure.Phase = model.PhaseConnect
	return failure
}

func (p *Process) start(c Command) (*strings.Replacer, error) {
	if c.Dir != "" {
		if _, err := os.Stat(c.Dir); err != nil {
			return nil, errors.New("its working folder " + c.Dir + " does not exist")
		}
	}
	path, err := c.Path()
	if err != nil {
		return nil, err
	}
	// The pipes are ours and not exec's, whose Wait would close them with output unread.
	in, stdin, errIn := os.Pipe()
	stdout, out, errOut := os.Pipe()
	stderr, complaints, errErr := os.Pipe()
	defer closeAll(in, out, complaints)
	p.stdin, p.stdout, p.stderr = stdin, output{stdout, p.done}, output{stderr, p.done}
	if err := errors.Join(errIn, errOut, errErr); err != nil {
		return nil, err
	}
	p.cmd = &exec.Cmd{Path: path, Args: c.Args, Dir: c.Dir, Stdin: in, Stdout: out, Stderr: complaints}
	env, redactor := c.environment(p.cmd.Environ())
	p.cmd.Env = env
	p.group, err = startGroup(p.cmd)
	return redactor, err
}

func (p *Process) logStderr(log zerolog.Logger, redactor *strings.Replacer) {
	defer closeAll(p.stderr.File)
	lines := bufio.NewReaderSize(p.stderr, logLine)
	for cut := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if !cut && len(line) > 0 {
			log.Info().Str("stderr", redactor.Replace(string(line))).Msg("process wrote")
		}
		cut = more
	}
}

// Read returns io.EOF once the program has ended and its output has been read.
func (p *Process) Read(b []byte) (int, error) { return p.stdout.Read(b) }

func (p *Process) Write(b []byte) (int, error) { return p.stdin.Write(b) }

// SetWriteDeadline bounds writes to a program that does not read, where the system can.
func (p *Process) SetWriteDeadline(t time.Time) error { return p.stdin.SetWriteDeadline(t) }

// Done is closed when the program has ended, and all that it started has been killed.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err explains a read or a write that failed. It gives the exit status, or nil if
// the program does not end within a moment.
func (p *Process) Err() *model.Error {
	if !p.endsWithin(termTime) {
		return nil
	}
	return model.Errorf(model.Unreachable, "the command %q ended with %s; its standard error is in the bridge's log", p.name, p.cmd.ProcessState)
}

// Close ends the program and returns when it is gone: by closing its input, then
// with SIGTERM, then by force. It may be called again, and from any goroutine.
func (p *Process) Close() error {
	closeAll(p.stdin)
	if !p.endsWithin(exitTime) {
		p.Terminate()
	}
	<-p.done
	closeAll(p.stdout.File)
	return nil
}

// Terminate ends a program that will not notice the end of its input: with SIGTERM, then by force.
func (p *Process) Terminate() {
	p.group.terminate()
	if !p.endsWithin(termTime) {
		_ = p.cmd.Process.Kill()
	}
}

func (p *Process) endsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}

// output is a pipe from the program.
type output struct {
	*os.File
	done <-chan struct{}
}

func (o output) hurry() { _ = o.SetReadDeadline(time.Now().Add(drainTime)) }

func (o output) Read(b []byte) (int, error) {
	select {
	case <-o.done:
		o.hurry()
	default:
	}
	n, err := o.File.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, os.ErrClosed) {
		err = io.EOF
	}
	return n, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed already
	}
}
