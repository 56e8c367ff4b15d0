package bridge_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// pair is two processes on one store, each with its own copy of the agent.
func pair(t *testing.T) (a, b rig) {
	t.Parallel()
	dir := t.TempDir()
	return startRig(t, newScripted(), onDisk(t, dir)), startRig(t, newScripted(), onDisk(t, dir))
}

func TestFollowingAndCancellingFromAnotherProcess(t *testing.T) {
	a, b := pair(t)
	own := a.start(chat("1:slow"))
	retried := b.start(chat("1:slow"))
	b.firstText(retried)
	if err := b.Cancel(t.Context(), key, ""); err != nil {
		t.Fatal(err)
	}
	b.expect(b.follow(retried), model.Cancelled, "first ")
	a.expect(a.follow(own), model.Cancelled, "first ")
	_ = a.agentStopped()
	b.expectAgent(0, "")
}

func TestAnAnswerSentToBothProcessesCountsOnce(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, _ int) {
		a, b := pair(t)
		a.send(chat("1:" + word + " x"))
		var both sync.WaitGroup
		for _, r := range []rig{b, a, b} {
			both.Go(func() { r.expect(r.send(answering(chat(), "x")), model.Finished, "done") })
		}
		both.Wait()
		_, here := a.agent.seen()
		if _, there := b.agent.seen(); here+there != "x" {
			t.Errorf("the agents did %q and %q", here, there)
		}
	})
}

func TestAQueuedMessageRunsWhereItsPropertiesAre(t *testing.T) {
	a, b := pair(t)
	with := func(properties string, req bridge.Request) bridge.Request {
		req.Properties = model.JSON(properties)
		return req
	}
	a.start(chat("1:slow"))
	second, third := b.start(with(`{"on":"b"}`, chat("2:b"))), a.start(with(`{"on":"a"}`, chat("3:c")))
	close(a.agent.proceed)
	b.expect(b.follow(second), model.Finished, "re: b")
	a.expect(a.follow(third), model.Finished, "re: c")
	if there, here := b.lastCall(), a.lastCall(); string(there.Properties)+string(here.Properties) != `{"on":"b"}{"on":"a"}` {
		t.Errorf("the agents got %s and %s", there.Properties, here.Properties)
	}
	b.expectStored("slow|first second (finished); b|re: b (finished); c|re: c (finished)")
}

func TestAFollowerLearnsThatTheOwnerHasDied(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, disk := startFailing(t, dir, newScripted())
	b := startRig(t, newScripted(), onDisk(t, dir))
	a.start(chat("1:slow"))
	run := b.start(chat("1:slow"))
	b.firstText(run)
	crash(a, disk)
	b.expect(b.follow(run), model.Failed, "first ")
}

// lapsing is a view of a store in which every lease is lost once lapsed is set, but for the owner's.
// The process that follows then holds the lease "renewed".
type lapsing struct {
	store.Store
	lapsed   *atomic.Bool
	follower bool
}

func (s lapsing) Self() string {
	if s.follower && s.lapsed.Load() {
		return "renewed"
	}
	return s.Store.Self()
}

func (s lapsing) Alive(ctx context.Context, lease string) (bool, error) {
	if !s.follower && s.lapsed.Load() {
		return lease == "renewed" || lease == s.Self(), nil
	}
	return s.Store.Alive(ctx, lease)
}

func TestAClientCountsAgainWhenItsProcessHasANewLease(t *testing.T) {
	t.Parallel()
	dir, lapsed := t.TempDir(), new(atomic.Bool)
	var disk store.Store
	a := startRig(t, newScripted(), onDisk(t, dir), func(o *bridge.Options) { disk, o.Store = o.Store, lapsing{o.Store, lapsed, false} })
	b := startRig(t, newScripted(), onDisk(t, dir), func(o *bridge.Options) { o.Store = lapsing{o.Store, lapsed, true} })
	head := func() string {
		row, err := disk.Thread(t.Context(), store.Key(key))
		if err != nil {
			t.Fatal(err)
		}
		return string(row.Turns[0].Head)
	}
	req := chat("1:slow")
	req.Tied = true
	first, leave := context.WithCancel(t.Context())
	defer leave()
	if _, err := a.Start(first, req); err != nil {
		t.Fatal(err)
	}
	second, followed := b.start(req), make(chan result)
	go func() { followed <- b.follow(second) }()

	lapsed.Store(true)
	wait.Until(t, "the owner knows the new lease", func() bool { return strings.Contains(head(), "renewed") })
	leave()
	wait.Until(t, "the first client has left", func() bool { return strings.Count(head(), `"Lease"`) < 2 })
	close(a.agent.proceed)
	b.expect(<-followed, model.Finished, "first second")
}
