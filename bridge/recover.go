package bridge

import (
	"context"
	"maps"
	"slices"
	"time"

	"agentbridge/model"
)

const (
	orphanPeriod = 2 * time.Second
	expiryPeriod = time.Hour
)

// recover takes over a freshly loaded thread whose owner is gone. That owner may
// be this process, which has discarded the thread or been handed it.
func (t *thread) recover(ctx context.Context) error {
	b := t.bridge
	if t.owner == "" || t.agent.Agent == nil || b.isDraining() {
		return nil
	}
	if t.foreign() != nil {
		if alive, err := b.store.Alive(ctx, t.owner); err != nil {
			return storeFailed(err)
		} else if alive {
			return nil
		}
	}
	current := t.current()
	unfinished := slices.DeleteFunc(append(t.queue(), current), func(u *turn) bool { return u == nil })
	for _, u := range unfinished {
		if err := u.open(ctx); err != nil {
			return err
		}
	}
	t.owner = ""
	t.turns[len(t.turns)-1].touch()
	for _, u := range unfinished {
		if u.active() {
			_ = u.count(false)
		}
	}
	if current != nil && current.status == Running {
		if _, ok := t.agent.Agent.(model.Detachable); ok && t.head.Checkpoint != nil && current.underWay() {
			t.reattach(current, &Request{})
		} else {
			current.reporter.report(model.Report{Kind: model.Repair, Code: model.RunMissingTerminal, Detail: "the bridge stopped during the run"})
			current.normalizer.Close(current.cutShort())
		}
	}
	t.advance(ctx)
	return nil
}

// underWay reports whether the agent is known to have taken the last run's request.
// Otherwise the checkpoint may be that of earlier work.
func (u *turn) underWay() bool {
	_, justBegun := u.events[len(u.events)-1].(model.RunStart)
	return !justBegun
}

func (u *turn) cutShort() *model.Error {
	if len(u.lastRun().Answers) > 0 && !u.underWay() {
		return model.Errorf(model.Interrupted, "the bridge stopped while it was delivering the answer; whether the agent acted on it is unknown, and it will not be sent again")
	}
	return errStopped()
}

func errStopped() *model.Error {
	return model.Errorf(model.Interrupted, "the bridge stopped before the reply was complete")
}

// maintain takes over orphaned threads and removes expired ones.
func (b *Bridge) maintain() {
	var expired time.Time
	for self := b.store.Self(); b.life.Err() == nil; sleep(b.life, orphanPeriod) {
		if now := b.store.Self(); now != self {
			self = now
			for _, t := range b.threadsInUse() {
				t.locked(t.checkLease)
			}
		}
		b.adoptOrphans()
		if b.retention == 0 || time.Since(expired) < min(b.retention/2, expiryPeriod) {
			continue
		}
		expired = time.Now()
		if removed, err := b.store.Expire(b.life, expired.Add(-b.retention)); err != nil && b.life.Err() == nil {
			b.log.Error().Msg(storeFailed(err).Detail)
		} else if removed > 0 {
			b.log.Info().Int("threads", removed).Msg("removed expired threads")
		}
	}
}

func (b *Bridge) adoptOrphans() {
	owned, err := b.store.Owned(b.life)
	if err != nil {
		return // Check reports it, and the next round tries again
	}
	for owner, keys := range owned {
		if alive, err := b.store.Alive(b.life, owner); err != nil || alive && owner != b.store.Self() {
			continue
		}
		for _, key := range keys {
			b.mu.Lock()
			wanted := b.threads[ThreadKey(key)] == nil && b.agents[key.Agent] != nil
			b.mu.Unlock()
			if wanted {
				_ = b.with(b.life, ThreadKey(key), func(*thread) error { return nil })
			}
		}
	}
}

// Shutdown refuses new runs, lets those in progress finish until ctx is done, ends
// the rest, and closes the store. Queued messages, open asks and the work of
// detachable agents stay in the store for the next bridge.
func (b *Bridge) Shutdown(ctx context.Context) error {
	b.mu.Lock()
	b.draining = true
	b.mu.Unlock()
	for ctx.Err() == nil && slices.ContainsFunc(b.threadsInUse(), (*thread).running) {
		sleep(ctx, 20*time.Millisecond)
	}
	for _, t := range b.threadsInUse() {
		t.locked(t.shutDown)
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

// agentStopTime is how long agents get to pass on the cancels of a shutdown.
const agentStopTime = 3 * time.Second

func (b *Bridge) threadsInUse() []*thread {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.threads))
}

func (t *thread) running() (running bool) {
	t.locked(func() { running = t.calling() && t.call.turn.status == Running })
	return running
}

func (t *thread) shutDown() {
	var cause error = errStopped()
	if _, ok := t.agent.Agent.(model.Detachable); ok {
		cause = model.ErrDetached
	} else if t.calling() && t.call.turn.status == Running {
		t.hangUp(cause)
		t.call.turn.normalizer.Close(cause)
	}
	if t.commit() == nil {
		t.forget(errStopped(), cause)
	}
}
