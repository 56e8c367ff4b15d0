package bridge_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

func yielding(events ...model.ChatEvent) func(*bridge.Options) {
	return withScript(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(events...)
		return nil
	})
}

func TestAnyExpiryCanBeStored(t *testing.T) {
	for name, expires := range map[string]time.Time{
		"an odd zone":  time.Date(2999, 1, 1, 0, 0, 0, 0, time.FixedZone("", 24*60*60)),
		"a far year":   time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC),
		"a year BCE":   time.Date(-5, 1, 1, 0, 0, 0, 0, time.UTC),
		"past the end": time.Unix(1<<62, 0),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, yielding(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Expires: expires}}, finish))
			r.expect(r.send(chat("1:go")), model.Paused, "")
			r.stored()
		})
	}
}

func TestEventsOfOtherGoTypes(t *testing.T) {
	type wrapped struct{ model.TextDelta }
	r := newRig(t, yielding(&model.TextDelta{Text: "a"}, wrapped{}, (*model.End)(nil), nil, &finish))
	r.expect(r.send(chat("1:go")), model.Finished, "a")
	r.expectStored("go|a (finished)")
	if r.Reports("a")[model.MalformedEvent] != 1 {
		t.Errorf("reports: %v", r.Reports("a"))
	}
}

func TestAPanicInTheCoreFailsOnlyItsRun(t *testing.T) {
	r := newRig(t, func(o *bridge.Options) {
		o.Agents[0].Policy = func(model.ToolCallContext) model.Verdict { panic("oops") }
	})
	r.expectKind(r.send(chat("1:ask x")).Err, model.Internal)
	r.expect(r.send(chat("2:b")), model.Finished, "re: b")
	r.expectAgent(2, "")
}

func TestAPanicInOneClientsEncoderSparesTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, newScripted())
		run, result := r.start(chat("1:slow")), make(chan error)
		r.firstText(run)
		go func() {
			result <- run.Follow(t.Context(), 0, bridge.Sink{
				Write:    func([]model.ChatEvent) error { return nil },
				TryWrite: func([]model.ChatEvent) bool { panic("oops") },
			})
		}()
		synctest.Wait()
		close(r.agent.proceed)
		r.expectKind(<-result, model.Internal)
		r.expect(r.follow(run), model.Finished, "first second")
	})
}

func TestPolicyDoesNotWaitForAnOpenResponse(t *testing.T) {
	allow := func(o *bridge.Options) {
		o.Agents[0].Policy = func(model.ToolCallContext) model.Verdict { return model.Granted }
	}
	r := newRig(t, allow, withScript(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) > 0 {
			emit(say("saved"), finish)
			return nil
		}
		emit(approval("x", false), finish)
		<-ctx.Done()
		return nil
	}))
	r.expect(r.send(chat("1:go")), model.Finished, "saved")
}

func TestAnAnswerForTheNextCallSettlesNoBlockingAskOfTheSameId(t *testing.T) {
	allow := func(o *bridge.Options) {
		o.Agents[0].Policy = func(call model.ToolCallContext) model.Verdict {
			return map[string]model.Verdict{"read": model.Granted}[call.Name]
		}
	}
	r := newRig(t, allow, withScript(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		for _, tool := range []string{"read", "wipe"} {
			emit(model.Asked{Ask: model.Ask{ID: "x", Kind: model.Approval, Blocking: tool == "wipe", Call: model.ToolCallContext{ID: tool, Name: tool}}})
		}
		answer, err := call.Wait(ctx, "x")
		emit(say(string(answer.Verdict)), model.End{Outcome: model.Cancelled})
		return err
	}))
	refusal := answering(chat(), r.send(chat("1:go")).Asks[0].ID)
	refusal.Answers[0].Verdict = model.Declined
	r.expect(r.send(refusal), model.Cancelled, "declined")
}

func TestAThreadExpiresWithoutItsAgent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	before, disk := startFailing(t, dir, newScripted())
	before.send(chat("1:block x"))
	crash(before, disk)
	after := startRig(t, nil, onDisk(t, dir), func(o *bridge.Options) { o.Agents, o.Retention = nil, time.Millisecond })
	wait.Until(t, "the thread is removed", func() bool {
		threads, err := after.Threads(t.Context(), bridge.Query{})
		return err == nil && len(threads) == 0
	})
}

// releasedThreadID is the agent's id for a thread that 0.1.0 began.
func releasedThreadID(key bridge.ThreadKey) string {
	return uuid.NewSHA1(uuid.NewSHA1(uuid.NameSpaceOID, []byte(key.Principal)), []byte(key.ID)).String()
}

func TestAnAgentsThreadIDNeedsTheStoresSecret(t *testing.T) {
	t.Parallel()
	idIn := func(dir string) string {
		r, req := startRig(t, newScripted(), onDisk(t, dir)), chat("1:a")
		defer r.stop()
		req.Principal = "p"
		r.send(req)
		if err := r.Delete(t.Context(), bridge.ThreadKey{Principal: "p", Agent: "a", ID: "t"}); err != nil {
			t.Fatal(err)
		}
		return r.lastCall().ThreadID
	}
	dir := t.TempDir()
	first, again, elsewhere := idIn(dir), idIn(dir), idIn(t.TempDir())
	if uuid.Validate(first) != nil || again != first || elsewhere == first || first == releasedThreadID(bridge.ThreadKey{Principal: "p", ID: "t"}) {
		t.Errorf("got %s, then %s, and %s in another store", first, again, elsewhere)
	}
}

func TestAnAgentIsUnreachedUntilItReplies(t *testing.T) {
	up := make(chan bool, 1)
	r := newRig(t, withScript(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		if !<-up {
			return &model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect, Detail: "cannot connect", Said: "private"}
		}
		emit(finish)
		return nil
	}))
	up <- false
	r.send(chat("1:a"))
	if failure := r.Unreached("a"); failure == nil || failure.Error() != "cannot connect" {
		t.Errorf("got %v", failure)
	}
	up <- true
	r.send(chat("2:b"))
	if failure := r.Unreached("a"); failure != nil {
		t.Errorf("got %v", failure)
	}
}
