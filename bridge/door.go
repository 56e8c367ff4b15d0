package bridge

import (
	"context"
	"errors"
	"runtime/debug"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// maxTries bounds how often a request starts again because its thread changed under it.
const maxTries = 8

// enter is the only way to a thread's state. It takes the lock, runs change, and then
// stores and publishes what that did. If change panics, the thread is discarded: its
// runs fail, and the process goes on. A closed thread gives store.ErrConflict.
func (t *thread) enter(change func() error) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return store.ErrConflict
	}
	defer func() {
		if fault := recover(); fault != nil {
			failure := t.bridge.logPanic(fault)
			t.close(failure, failure)
			err = failure
		}
	}()
	err = change()
	if failure := t.settle(); failure != nil {
		return failure
	}
	return err
}

// update is enter for timers and the agent's goroutine, which have nobody to give an
// error to. A failure reaches the thread's followers and the log.
func (t *thread) update(change func()) (ok bool) {
	return t.enter(func() error {
		change()
		return nil
	}) == nil
}

// visit enters a thread by its key, after bringing it up to date. It starts again if
// another process wrote first, so change may run more than once.
func (b *Bridge) visit(ctx context.Context, key ThreadKey, change func(*thread) error) error {
	var err error
	for range maxTries {
		t := b.retain(key)
		err = t.enter(func() error {
			if err := t.refresh(ctx); err != nil {
				return err
			}
			return change(t)
		})
		b.release(t)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return busy(model.Conflict, "%v", err)
}

// visitNew is visit for a thread that is probably not in the store. It saves the
// read: if the thread is there after all, the write conflicts.
func (b *Bridge) visitNew(ctx context.Context, key ThreadKey, change func(*thread) error) error {
	t := b.retain(key)
	wrote := false
	err := t.enter(func() error {
		if t.loaded {
			return nil
		}
		t.findAgent()
		t.reset(store.Thread{})
		err := change(t)
		wrote = t.pending.durable
		return err
	})
	b.release(t)
	if err == nil && wrote {
		return nil
	}
	return b.visit(ctx, key, change)
}

// retain returns the one value that stands for a thread, and keeps it until release.
func (b *Bridge) retain(key ThreadKey) *thread {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.threads[key]
	if t == nil {
		t = &thread{bridge: b, key: key}
		b.threads[key] = t
	}
	t.users++
	return t
}

func (b *Bridge) retainAgain(t *thread) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.users++
}

func (b *Bridge) release(t *thread) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.users--
	if t.users == 0 && b.threads[t.key] == t {
		delete(b.threads, t.key)
	}
}

// spawn runs work on a goroutine that Shutdown waits for.
func (b *Bridge) spawn(work func()) {
	b.workers.Go(func() { b.protect(work) })
}

// protect keeps a panic in work from ending the process.
func (b *Bridge) protect(work func()) {
	defer func() {
		if fault := recover(); fault != nil {
			_ = b.logPanic(fault) // the log is all that there is to tell
		}
	}()
	work()
}

// logPanic logs a recovered panic with its stack, and returns the error for clients.
func (b *Bridge) logPanic(fault any) *model.Error {
	failure := model.Errorf(model.Internal, "the bridge failed while it was at work on this thread")
	failure.ID = newErrorID()
	b.log.Error().Str("error_id", failure.ID).Bytes("stack", debug.Stack()).Msgf("panic: %v", fault)
	return failure
}
