package bridge_test

import (
	"sync"
	"testing"

	"agentbridge/bridge"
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
