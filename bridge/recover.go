package bridge

import (
	"context"
	"maps"
	"slices"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
)

const (
	roundPeriod  = 2 * time.Second
	expiryPeriod = time.Hour
)

// takeOver makes a freshly loaded thread this process's if its owner is gone. That
// owner may be this process, which has discarded the thread or been handed it.
func (t *thread) takeOver(ctx context.Context) error {
	b := t.bridge
	if t.owner == "" {
		return nil
	}
	if t.owner != t.lease {
		alive, err := b.store.Alive(ctx, t.owner)
		if err != nil {
			return storeFailed(err)
		}
		if alive {
			return nil
		}
	}
	if b.isDraining() {
		t.orphaned = true
		return nil
	}
	unfinished, err := t.unfinished(ctx)
	if err != nil {
		return err
	}
	t.owner = ""
	t.mustStore()
	for _, u := range unfinished {
		if u.active() {
			_ = u.count(false) // with no limit it cannot fail
		}
	}
	if current := t.current(); current != nil && current.status == Running {
		t.recoverRun(current)
	}
	t.advance(ctx)
	return nil
}

// recoverRun goes on with a run that its owner left, or fails it.
func (t *thread) recoverRun(u *turn) {
	if _, ok := t.agent.Agent.(model.Detachable); ok && t.head.Checkpoint != nil && u.underWay() {
		t.reattach(u, &Request{})
		return
	}
	failure := errStopped()
	if len(u.lastRun().Answers) > 0 && !u.underWay() {
		failure.Detail = "the bridge stopped while it was delivering the answer; whether the agent acted on it is unknown, and it will not be sent again"
	}
	t.head.Outbox.clear()
	u.reporter.report(model.Report{Kind: model.Repair, Code: model.RunMissingTerminal, Detail: "the bridge stopped during the run"})
	u.normalizer.Close(failure)
}

// underWay reports whether the agent is known to have taken the last run's request.
// Otherwise the checkpoint may be that of earlier work.
func (u *turn) underWay() bool {
	_, justBegun := u.events[len(u.events)-1].(model.RunStart)
	return !justBegun
}

func errStopped() *model.Error {
	return model.Errorf(model.Interrupted, "the bridge stopped before the reply was complete")
}

// maintain makes the rounds that no request asks for.
func (b *Bridge) maintain() {
	var (
		expired, pruned time.Time
		failing         bool
	)
	for ; b.life.Err() == nil; sleep(b.life, roundPeriod) {
		failing = b.watchStore(failing)
		b.protect(b.adoptOrphans)
		b.protect(b.sweepParked)
		b.protect(b.expireOverdue)
		if b.auditRetention > 0 && time.Since(pruned) >= min(b.auditRetention/2, expiryPeriod) {
			pruned = time.Now()
			b.protect(b.pruneLedgers)
		}
		if b.retention > 0 && time.Since(expired) >= min(b.retention/2, expiryPeriod) {
			expired = time.Now()
			b.protect(b.removeExpired)
		}
	}
}

// watchStore logs when the store begins to fail and when it works again, and reports whether it fails.
func (b *Bridge) watchStore(failed bool) bool {
	err := b.store.Check(b.life)
	switch {
	case b.life.Err() != nil:
	case err != nil && !failed:
		b.log.Error().Msg(storeFailed(err).Detail)
	case err == nil && failed:
		b.log.Info().Msg("the conversation store works again")
	}
	return err != nil
}

// watchLease gives up the threads of a lease that this process has lost.
func (b *Bridge) watchLease() {
	for lease := ""; b.life.Err() == nil; sleep(b.life, roundPeriod) {
		if now := b.store.Self(); now != lease {
			lease = now
			for _, t := range b.threadsInUse() {
				t.update(t.checkLease)
			}
		}
	}
}

func (b *Bridge) removeExpired() {
	removed, err := b.store.Expire(b.life, time.Now().Add(-b.retention))
	if err != nil && b.life.Err() == nil {
		b.log.Error().Msg(storeFailed(err).Detail)
	} else if removed > 0 {
		b.log.Info().Int("threads", removed).Msg("removed expired threads")
	}
}

// adoptOrphans takes over the threads whose owner is gone. Check reports a store that
// fails, and the next round tries again.
func (b *Bridge) adoptOrphans() {
	owned, err := b.store.Owned(b.life)
	if err != nil {
		return
	}
	for owner, keys := range owned {
		alive, err := b.store.Alive(b.life, owner)
		if err != nil || alive && owner != b.store.Self() {
			continue
		}
		for _, key := range keys {
			b.adopt(ThreadKey(key), owner)
		}
	}
}

func (b *Bridge) adopt(key ThreadKey, owner string) {
	b.mu.Lock()
	t, hasAgent := b.threads[key], b.agents[key.Agent] != nil
	b.mu.Unlock()
	if t != nil && t.owned.Load() {
		return
	}
	if !hasAgent {
		// Processes with other agents may share the store. Work is left for one that can do it, until retention.
		row, err := b.store.Thread(b.life, store.Key(key))
		if err != nil || row.Owner != owner {
			return
		}
		if b.retention > 0 && time.Since(row.Updated) > b.retention {
			_ = b.store.Delete(b.life, row.Ref, row.Epoch)
			return
		}
		if slices.ContainsFunc(row.Turns, func(u store.Turn) bool { return Status(u.Status).active() }) {
			return
		}
	}
	_ = b.visit(b.life, key, func(*thread) error { return nil })
}

func (b *Bridge) threadsInUse() []*thread {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.threads))
}
