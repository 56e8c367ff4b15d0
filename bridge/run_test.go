package bridge_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// leave starts a slow run for a client whose leaving means stop, and has it leave.
func (r rig) leave() *bridge.Run {
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	req := chat("1:slow")
	req.Tied = true
	run, err := r.Start(ctx, req)
	if err != nil {
		r.Fatal(err)
	}
	r.firstText(run)
	return run
}

func outlive(o *bridge.Options) { o.Agents[0].Outlive = true }

func TestLeavingCancelsATiedRun(t *testing.T) {
	r := newRig(t)
	r.expect(r.follow(r.leave()), model.Cancelled, "first ")
	if cause := r.agentStopped(); !errors.Is(cause, context.Canceled) {
		t.Errorf("the cause is %v", cause)
	}
}

func TestARunCanOutliveItsClient(t *testing.T) {
	r := newRig(t, outlive)
	r.leave()
	run, err := r.Latest(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	close(r.agent.proceed)
	r.expect(r.follow(run), model.Finished, "first second")
}

func TestANewMessageCancelsARunThatWasLeft(t *testing.T) {
	r := newRig(t, outlive)
	left := r.leave()
	r.expect(r.send(chat("2:b")), model.Finished, "re: b")
	r.expect(r.follow(left), model.Cancelled, "first ")
}

func TestMessagesQueueInOrder(t *testing.T) {
	r := newRig(t, func(o *bridge.Options) { o.Limits.Queue = 3 })
	running := r.start(chat("1:slow"))
	r.start(chat("1:slow", "2:b"))
	withdrawn, last := r.start(chat("1:slow", "3:c")), r.start(chat("4:d"))
	r.refused(chat("5:e"), model.RateLimited)
	r.expectKind(r.Withdraw(t.Context(), key, running.TurnID), model.Conflict)
	if err := r.Withdraw(t.Context(), key, withdrawn.TurnID); err != nil {
		t.Fatal(err)
	}
	r.expect(r.follow(withdrawn), model.Cancelled, "")
	close(r.agent.proceed)
	r.expect(r.follow(last), model.Finished, "re: d")
	if got, want := r.lastCall().history, "slow|first second|b|re: b|d"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCancelAndDelete(t *testing.T) {
	r := newRig(t)
	r.expectKind(r.Cancel(t.Context(), key, ""), model.NotFound)
	run := r.start(chat("1:slow"))
	r.firstText(run)
	if err := r.Cancel(t.Context(), key, ""); err != nil {
		t.Fatal(err)
	}
	r.expect(r.follow(run), model.Cancelled, "first ")
	_ = r.agentStopped()
	r.expectKind(r.Cancel(t.Context(), key, run.TurnID), model.Conflict)

	run = r.start(chat("2:slow"))
	r.firstText(run)
	if err := r.Delete(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	r.expect(r.follow(run), model.Cancelled, "first ")
	_, err := r.History(t.Context(), key)
	r.expectKind(err, model.NotFound)
}

func TestAFollowerThatStopsReadingDelaysNobody(t *testing.T) {
	r := newRig(t)
	run, stuck := r.start(chat("1:slow")), make(chan struct{})
	go func() {
		_ = run.Follow(t.Context(), 0, bridge.Sink{Write: func([]model.ChatEvent) error {
			close(stuck)
			<-t.Context().Done()
			return t.Context().Err()
		}})
	}()
	<-stuck
	close(r.agent.proceed)
	r.expect(r.follow(run), model.Finished, "first second")
}

// slowEndings is a store that takes the end of a turn only once it is told to.
type slowEndings struct {
	store.Store
	proceed chan struct{}
}

func (s slowEndings) Write(change store.Change, done func(error)) {
	if len(change.Turns) > 0 && change.Turns[0].Status == string(bridge.Finished) {
		<-s.proceed
	}
	s.Store.Write(change, done)
}

func TestTheLastTokenDoesNotWaitForTheStore(t *testing.T) {
	disk, speak := slowEndings{proceed: make(chan struct{})}, make(chan struct{})
	r := newRig(t, onDisk(t, t.TempDir()), func(o *bridge.Options) {
		disk.Store, o.Store = o.Store, &disk
		o.Agents[0].Agent = codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
			<-speak
			call.Batch(true)
			emit(say("last"), finish)
			return nil
		})
	})
	run := r.start(chat("1:hi"))
	close(speak)
	func() {
		defer close(disk.proceed)
		r.firstText(run)
	}()
	r.expect(r.follow(run), model.Finished, "last")
}

func TestLimitsOnRuns(t *testing.T) {
	r := newRig(t, func(o *bridge.Options) { o.Limits = bridge.Limits{Runs: 2, RunsPerPrincipal: 1} })
	as := func(principal, thread string) bridge.Request {
		req := chat("1:slow")
		req.Principal, req.ThreadID = principal, thread
		return req
	}
	first := r.start(as("one", "1"))
	r.refused(as("one", "2"), model.RateLimited)
	r.start(as("two", "1"))
	r.refused(as("three", "1"), model.Overloaded)
	close(r.agent.proceed)
	r.follow(first)
	r.expect(r.send(as("one", "2")), model.Finished, "first second")
}

func TestAgentsThatMisbehave(t *testing.T) {
	for name, tc := range map[string]struct {
		limits bridge.Limits
		then   func(ctx context.Context, emit func(...model.ChatEvent))
		want   string
	}{
		"no first byte": {bridge.Limits{FirstByte: time.Millisecond}, func(ctx context.Context, _ func(...model.ChatEvent)) { <-ctx.Done() }, "sent nothing for 1ms"},
		"silence": {bridge.Limits{Silence: time.Millisecond}, func(ctx context.Context, emit func(...model.ChatEvent)) {
			emit(say("a"))
			<-ctx.Done()
		}, "sent nothing for 1ms"},
		"no end to it": {bridge.Limits{RunSize: 1 << 16}, func(ctx context.Context, emit func(...model.ChatEvent)) {
			for ctx.Err() == nil {
				emit(say("more"))
			}
		}, "larger than the limit of 65536 bytes"},
		"cut off": {then: func(_ context.Context, emit func(...model.ChatEvent)) { emit(say("a")) }, want: "cut off"},
		"panic":   {then: func(context.Context, func(...model.ChatEvent)) { panic("oops") }, want: "the bridge failed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(o *bridge.Options) { o.Limits = tc.limits }, withScript(func(ctx context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
				tc.then(ctx, emit)
				return nil
			}))
			if got := r.send(chat("1:a")); got.Outcome != model.Failed || !strings.Contains(got.Err.Error(), tc.want) || !strings.Contains(got.Err.Error(), `agent "a"`) {
				t.Errorf("got %s: %v", got.Outcome, got.Err)
			}
		})
	}
}

func TestExpiredThreadsAreRemoved(t *testing.T) {
	r := newRig(t, func(o *bridge.Options) { o.Retention = time.Millisecond })
	r.send(chat("1:a"))
	wait.Until(t, "the thread is removed", func() bool {
		threads, err := r.Threads(t.Context(), bridge.Query{})
		return err == nil && len(threads) == 0
	})
}
