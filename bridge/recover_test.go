package bridge_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// failing is a store whose writes can be made to fail, as on a full disk.
type failing struct {
	store.Store
	full atomic.Bool
}

func (f *failing) Write(change store.Change, done func(error)) {
	if f.full.Load() {
		done(errors.New("database or disk is full"))
	} else {
		f.Store.Write(change, done)
	}
}

func startFailing(t *testing.T, dir string, agent *scripted, configure ...func(*bridge.Options)) (rig, *failing) {
	disk := new(failing)
	return startRig(t, agent, append(configure, onDisk(t, dir), func(o *bridge.Options) { disk.Store, o.Store = o.Store, disk })...), disk
}

// crash stops a bridge without letting it store another thing.
func crash(r rig, disk *failing) {
	disk.full.Store(true)
	r.stop()
}

// waitForStoredText waits until another process can read the start of a slow reply.
func waitForStoredText(t *testing.T, dir string) {
	reader := startRig(t, newScripted(), onDisk(t, dir))
	defer reader.stop()
	wait.Until(t, "the text is stored", func() bool { return strings.HasPrefix(reader.stored(), "slow|first ") })
}

func TestACrashFailsTheRunAndKeepsTheQueue(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	before, disk := startFailing(t, dir, newScripted())
	before.start(chat("1:slow"))
	queued := before.start(chat("2:b"))
	waitForStoredText(t, dir)
	crash(before, disk)

	after := startRig(t, newScripted(), onDisk(t, dir))
	run, err := after.Turn(t.Context(), "", "a", queued.TurnID)
	if err != nil {
		t.Fatal(err)
	}
	after.expect(after.follow(run), model.Finished, "re: b")
	after.expectStored("slow|first  (failed); b|re: b (finished)")
	after.expectKind(after.send(chat("1:slow")).Err, model.Interrupted)
	after.expectAgent(1, "")
}

func TestAnAskSurvivesACrash(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, _ int) {
		t.Parallel()
		dir, agent := t.TempDir(), newScripted()
		before, disk := startFailing(t, dir, agent)
		before.send(chat("1:" + word + " x"))
		crash(before, disk)

		after := startRig(t, agent, onDisk(t, dir))
		if got := after.send(answering(chat(), "x")); word == "ask" {
			after.expect(got, model.Finished, "done")
			after.expectAgent(2, "x")
		} else {
			after.expectKind(got.Err, model.Interrupted)
			after.expectAgent(1, "")
		}
		after.expect(after.send(chat("2:b")), model.Finished, "re: b")
	})
}

func TestAnAnswerInFlightIsNotSentAgain(t *testing.T) {
	t.Parallel()
	dir, delivered := t.TempDir(), make(chan struct{})
	before, disk := startFailing(t, dir, nil, withScript(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) > 0 {
			close(delivered)
			<-ctx.Done()
		}
		emit(approval("x", false), finish)
		return nil
	}))
	before.send(chat("1:go"))
	before.start(answering(chat(), "x"))
	<-delivered
	crash(before, disk)

	after := startRig(t, newScripted(), onDisk(t, dir))
	if got := after.send(answering(chat(), "x")); got.Err == nil || !strings.Contains(got.Err.Detail, "unknown") {
		t.Errorf("got %v", got.Err)
	}
	after.expectAgent(0, "")
}

// remoteTask is an agent whose work goes on without the bridge.
type remoteTask struct{ codectest.Script }

func (remoteTask) Abandon(context.Context, model.Call) error { return nil }

func (remoteTask) Reattach(ctx context.Context, call model.Call, _ []model.ChatEvent) iter.Seq2[model.ChatEvent, error] {
	return codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		emit(model.TextReplace{ID: "answer", Text: "first second, in " + string(call.Checkpoint)}, model.TextEnd{ID: "answer"}, finish)
		return nil
	}).Run(ctx, call)
}

func TestDetachedWorkIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	dir, causes := t.TempDir(), make(chan error, 1)
	detachable := func(o *bridge.Options) {
		o.Agents[0].Agent = remoteTask{func(ctx context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
			emit(model.Checkpoint{Value: model.JSON(`7`)}, model.TextReplace{ID: "answer", Text: "first "})
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		}}
	}
	before := startRig(t, nil, detachable, onDisk(t, dir))
	before.firstText(before.start(chat("1:slow")))
	before.stop()
	if cause := <-causes; !errors.Is(cause, model.ErrDetached) {
		t.Errorf("the agent was told %v", cause)
	}
	after := startRig(t, nil, detachable, onDisk(t, dir))
	after.expect(after.send(chat("1:slow")), model.Finished, "first second, in 7")
}

func TestAFullDiskFailsRunsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	r, disk := startFailing(t, t.TempDir(), newScripted())
	run := r.start(chat("1:slow"))
	r.firstText(run)
	disk.full.Store(true)
	close(r.agent.proceed)
	r.expectKind(r.follow(run).Err, model.StoreFailed)
	r.refused(chat("2:b"), model.StoreFailed)
	disk.full.Store(false)
	r.expect(r.send(chat("2:b")), model.Finished, "re: b")
	r.expectAgent(2, "")
}

func TestShutdownLetsRunsFinish(t *testing.T) {
	r := newRig(t)
	run, stopped := r.start(chat("1:slow")), make(chan error)
	go func() { stopped <- r.Shutdown(t.Context()) }()
	wait.Until(t, "it drains", func() bool { return r.Check(t.Context()) != nil })
	r.refused(chat("2:b"), model.Overloaded)
	close(r.agent.proceed)
	r.expect(r.follow(run), model.Finished, "first second")
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestAMessageThatIsTakenAsAShutdownBeginsIsAnswered(t *testing.T) {
	var r rig
	stopped := make(chan error)
	r = newRig(t, func(o *bridge.Options) {
		// The passing over of the question is reported after the message is admitted, and before it starts.
		o.Hooks.Reported = func(_ string, report model.Report) {
			if report.Code == model.AskDismissed {
				go func() { stopped <- r.Shutdown(t.Context()) }()
				wait.Until(t, "it drains", func() bool { return r.Check(t.Context()) != nil })
			}
		}
	})
	r.expect(r.send(chat("1:ask q")), model.Paused, "")
	r.expect(r.send(chat("1:ask q", "2:b")), model.Finished, "re: b")
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
