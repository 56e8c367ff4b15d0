package bridge_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// forBothAgents runs a test with an agent that ends its run to ask, and with one
// that blocks. calls is how many calls a question and its answer take.
func forBothAgents(t *testing.T, test func(t *testing.T, word string, calls int)) {
	t.Run("ending", func(t *testing.T) { test(t, "ask", 2) })
	t.Run("blocking", func(t *testing.T) { test(t, "block", 1) })
}

func TestAnAnswerCountsOnce(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, calls int) {
		r := newRig(t)
		question := chat("1:" + word + " x y")
		if got := r.send(question); got.Outcome != model.Paused || len(got.Asks) != 2 {
			t.Fatalf("got %s", codectest.Show(got.End))
		}
		r.refused(answering(question, "made-up"), model.Conflict)
		var together sync.WaitGroup
		for range 4 {
			together.Go(func() { r.expect(r.send(answering(question, "x", "x", "!y")), model.Finished, "done") })
		}
		together.Wait()
		r.expect(r.send(answering(question, "y")), model.Finished, "done")
		r.expectAgent(calls, "x")
		r.expectStored(word + " x y|done[x granted][y declined] (finished)")
	})
}

func TestAnswersWaitForTheirSiblings(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, calls int) {
		r := newRig(t)
		question := chat("1:" + word + " x y")
		r.send(question)
		if got := r.send(answering(question, "x")); len(got.Asks) != 1 || got.Asks[0].ID != "y" {
			t.Fatalf("got %s", codectest.Show(got.End))
		}
		r.expectAgent(1, "")
		r.expect(r.send(answering(question, "x", "y")), model.Finished, "done")
		r.expectAgent(calls, "x y")
	})
}

func TestAnswersInWords(t *testing.T) {
	for words, actions := range map[string]string{"yes": "x", " Yes! ": "x", "no": "", "yes, but not that file": "", "always": ""} {
		t.Run(words, func(t *testing.T) {
			forBothAgents(t, func(t *testing.T, word string, _ int) {
				r := newRig(t)
				r.send(chat("1:" + word + " x"))
				reply := chat("1:"+word+" x", "=May I?", "2:"+words)
				r.send(reply)
				r.send(reply)
				if _, done := r.agent.seen(); done != actions {
					t.Errorf("the agent did %q", done)
				}
			})
		})
	}
}

func TestTheAgentNeverHearsTheWords(t *testing.T) {
	r := newRig(t)
	r.send(chat("1:ask x"))
	r.send(chat("1:ask x", "=May I?", "2:yes"))
	next := chat("1:ask x", "=May I?", "2:yes", "=done", "3:thanks")
	next.Native = &model.Extra{Protocol: "p", Value: model.JSON(`{}`)}
	r.send(next)
	if call := r.lastCall(); call.history != "ask x|done[x granted]|thanks" || call.Native != nil {
		t.Errorf("got %q, native: %v", call.history, call.Native)
	}
}

func TestANewMessageDeniesOpenAsks(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, _ int) {
		r := newRig(t)
		question := chat("1:" + word + " x y")
		r.send(question)
		r.send(answering(question, "x"))
		r.expect(r.send(chat("2:never mind")), model.Finished, "re: never mind")
		for _, answer := range r.lastCall().Answers {
			if answer.Verdict != model.Dismissed {
				t.Errorf("the agent got %s", codectest.Show(answer))
			}
		}
		r.refused(answering(chat(), "y"), model.Conflict)
		r.expectAgent(2, "")
		r.expectStored(word + " x y|[x dismissed][y dismissed] (cancelled); never mind|re: never mind (finished)")
	})
}

func TestAnOldAnswerDoesNotFitANewAsk(t *testing.T) {
	r := newRig(t)
	r.send(chat("1:ask x"))
	r.send(answering(chat("1:ask x"), "x"))
	again := r.send(chat("2:ask x")).Asks[0]
	r.refused(answering(chat("2:ask x"), "x"), model.Conflict)
	r.expectAgent(3, "x")
	r.send(answering(chat("2:ask x"), again.ID))
	r.expectAgent(4, "x x")
}

func TestAnAnswerThatNeverArrivedCanBeGivenAgain(t *testing.T) {
	for name, reply := range map[string]bridge.Request{"by id": answering(chat("1:ask x"), "x"), "in words": chat("2:yes")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send(chat("1:ask x"))
			r.agent.setDown(true)
			r.expect(r.send(reply), model.Failed, "")
			r.agent.setDown(false)
			r.expect(r.send(reply), model.Finished, "done")
			r.expectAgent(2, "x")
		})
	}
}

func TestAnExpiredAskIsDenied(t *testing.T) {
	forBothAgents(t, func(t *testing.T, word string, _ int) {
		r := newRig(t, func(o *bridge.Options) { o.Limits.AskLife = time.Millisecond })
		r.send(chat("1:" + word + " x"))
		wait.Until(t, "the ask expires", func() bool { return r.stored() == word+" x|[x dismissed] (failed)" })
		r.expectKind(r.send(answering(chat(), "x")).Err, model.Timeout)
		r.expectAgent(1, "")
		if r.Reports("a")[model.AskDismissed] != 1 {
			t.Errorf("reports: %v", r.Reports("a"))
		}
	})
}

func TestPolicy(t *testing.T) {
	policy := func(o *bridge.Options) {
		o.Agents[0].Policy = func(call model.ToolCallContext) model.Verdict {
			return map[string]model.Verdict{"good": model.Granted, "bad": model.Declined}[call.Name]
		}
	}
	forBothAgents(t, func(t *testing.T, word string, calls int) {
		r := newRig(t, policy)
		r.expect(r.send(chat("1:"+word+" good bad")), model.Finished, "done")
		r.expectAgent(calls, "good")
		mixed := r.send(chat("2:" + word + " good other"))
		if len(mixed.Asks) != 1 || mixed.Asks[0].Key != "other" {
			t.Fatalf("got %s", codectest.Show(mixed.End))
		}
		r.expect(r.send(answering(chat(), "other")), model.Finished, "done")
		r.expectAgent(2*calls, "good good other")
	})
}

func withScript(script codectest.Script) func(*bridge.Options) {
	return func(o *bridge.Options) { o.Agents[0].Agent = script }
}

func TestABlockedAgentIsStillRead(t *testing.T) {
	paused := make(chan struct{})
	r := newRig(t, withScript(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(approval("x", true), model.ToolInput{Call: model.ToolCallContext{ID: "call-x", Input: model.JSON(`{"late":true}`)}})
		<-paused
		emit(say("never mind"), model.Withdrawn{ID: "x"}, finish)
		return nil
	}))
	if ask := r.send(chat("1:go")).Asks[0]; string(ask.Call.Input) != `{"late":true}` {
		t.Errorf("the user was shown %s", ask.Call.Input)
	}
	close(paused)
	wait.Until(t, "the turn goes on", func() bool { return r.stored() == "go|never mind[x closed] (finished)" })
	r.expect(r.send(answering(chat(), "x")), model.Finished, "never mind")
}

func TestAClientToolAndItsResult(t *testing.T) {
	r := newRig(t, withScript(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) == 0 {
			emit(model.ToolInput{Call: model.ToolCallContext{ID: "c", Name: "locate"}}, finish)
		} else {
			emit(say(string(call.Answers[0].Verdict)+string(call.Answers[0].Value)), finish)
		}
		return nil
	}))
	if ask := r.send(chat("1:where")).Asks[0]; ask.Kind != model.ClientTool || ask.ID != "c" {
		t.Fatalf("got %s", codectest.Show(ask))
	}
	output := chat()
	output.Answers = []model.Answer{{Ask: model.Ask{ID: "c", Kind: model.ClientTool}, Value: model.JSON(`"here"`)}}
	r.expect(r.send(output), model.Finished, `granted"here"`)
	r.send(chat("2:again"))
	r.expect(r.send(chat("3:forget it")), model.Finished, "dismissed")
}
