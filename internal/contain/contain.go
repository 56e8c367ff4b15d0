// Package contain keeps a panic on one goroutine from ending the process, and with it
// everyone's runs. Outside the core, which has its own door, every goroutine begins here.
package contain

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/rs/zerolog"
)

// ErrPanicked is what work that panicked returns. The log has the stack.
var ErrPanicked = errors.New("the bridge failed while it was at work on this")

// log is the process's own, since a panic must be seen whoever has embedded the bridge.
var log = zerolog.New(os.Stderr).With().Timestamp().Logger()

// Call runs work, and turns a panic into an error. It is for work whose result someone awaits.
func Call(work func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			log.Error().Str("panic", fmt.Sprint(fault)).Bytes("stack", debug.Stack()).Msg("a goroutine panicked")
			err = ErrPanicked
		}
	}()
	return work()
}

// Func returns work in a form that logs a panic, for a timer or a [sync.WaitGroup].
func Func(work func()) func() {
	return func() {
		_ = Call(func() error { // the log is all that there is to tell
			work()
			return nil
		})
	}
}

// Go is the go statement, with a panic logged.
func Go(work func()) { go Func(work)() }
