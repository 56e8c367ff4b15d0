package bridge

import (
	"context"
	"slices"
	"time"

	"agentbridge/model"
)

const (
	drainPeriod = 20 * time.Millisecond
	// agentStopTime is how long agents get to pass on the cancels of a shutdown.
	agentStopTime = 3 * time.Second
)

// Shutdown refuses new runs, lets those in progress finish until ctx is done, ends
// the rest, and closes the store. Clients that follow a run of another process get the same
// time. Queued messages, open asks and the work of detachable agents stay in the store for the next bridge.
func (b *Bridge) Shutdown(ctx context.Context) error {
	b.mu.Lock()
	b.draining = true
	b.mu.Unlock()
	for ctx.Err() == nil && (slices.ContainsFunc(b.threadsInUse(), (*thread).isRunning) || b.isRelaying()) {
		sleep(ctx, drainPeriod)
	}
	for _, t := range b.threadsInUse() {
		t.update(t.shutDown)
	}
	b.stop()
	stopped := make(chan struct{})
	go func() {
		b.workers.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(agentStopTime):
	}
	if err := b.store.Close(); err != nil {
		return storeFailed(err)
	}
	return nil
}

func (t *thread) isRunning() (running bool) {
	t.update(func() { running = t.calling() && t.call.phase != blocked })
	return running
}

func (t *thread) shutDown() {
	var cause error = errStopped()
	if _, ok := t.agent.Agent.(model.Detachable); ok {
		cause = model.ErrDetached
	} else if t.calling() && t.call.phase != blocked {
		t.hangUp(cause)
		t.call.turn.normalizer.Close(cause)
	}
	if len(t.pending.turns) > 0 {
		t.mustStore()
	}
	if t.commit() == nil {
		t.close(errStopped(), cause)
	}
}
