package bridge

import (
	"context"
	"slices"
	"time"

	"agentbridge/model"
)

// resume starts another run of the current turn, with answers, a message or both.
func (t *thread) resume(ctx context.Context, u *turn, req *Request, start model.RunStart) (*turn, int, error) {
	if req.home != (home{}) && !t.calling() {
		return nil, 0, errMoved // the agent is to be called, with what only the sender has
	}
	if err := u.open(ctx); err != nil {
		return nil, 0, err
	}
	if err := u.count(true); err != nil {
		return nil, 0, err
	}
	open := u.normalizer.Asks()
	moved := len(start.Input) > 0 && !start.Spoken
	// An app need never run a tool that it is shown, so those alone do not hold up a fresh run.
	if moved || len(start.Answers) == 0 && !slices.ContainsFunc(open, isQuestion) {
		start.Answers = dismissRest(u, open, start.Answers)
	}
	if start.State = req.State; start.State == nil {
		start.State = model.State(u.events)
	}
	u.begin(req, start)
	run := len(u.head.Runs) - 1
	t.head.Owed = append(t.head.Owed, start.Answers...)

	_, detachable := t.agent.Agent.(model.Detachable)
	switch blocked := slices.ContainsFunc(t.head.Owed, isBlocking); {
	case len(u.normalizer.Asks()) > 0:
		// The agent gets its answers all at once.
		u.normalizer.Push(model.End{Outcome: model.Paused})
	case moved:
		t.hangUp(nil)
		t.launch(u, req, start)
	case t.calling():
		t.call.deliver()
	case blocked && detachable:
		t.head.Owed = nil
		t.reattach(u, req)
	case blocked:
		t.head.Owed = nil
		u.normalizer.Close(model.Errorf(model.Interrupted, "it stopped while it was waiting, so the answer was not delivered; send a new message to go on"))
	default:
		t.launch(u, req, start)
	}
	return u, run, nil
}

func isQuestion(ask model.Ask) bool { return ask.Kind != model.ClientTool }

func isBlocking(answer model.Answer) bool { return answer.Ask.Blocking }

// dismissRest adds a denial for each open ask that has no answer. An approval that
// was held for its siblings is then taken back too, since the user has moved on.
func dismissRest(u *turn, open []model.Ask, answers []model.Answer) []model.Answer {
	if head := &u.thread.head; len(answers) < len(open) {
		head.Owed = slices.DeleteFunc(head.Owed, func(held model.Answer) bool {
			if held.Ask.Kind != model.Approval || held.Verdict != model.Granted {
				return false
			}
			open = append(open, held.Ask)
			return true
		})
	}
	for _, ask := range open {
		if slices.ContainsFunc(answers, func(a model.Answer) bool { return a.Ask.ID == ask.ID }) {
			continue
		}
		answers = append(answers, ask.Settle(model.Answer{Verdict: model.Dismissed}))
		if isQuestion(ask) {
			u.reporter.report(model.Report{Kind: model.Loss, Code: model.AskDismissed, Detail: "nobody answered " + ask.ID})
		}
	}
	return answers
}

// closeAsks ends a waiting turn with a run that the agent takes no part in. The
// answers reach the agent with the next message. With abandon, there may be no
// such message, so work that the agent keeps waiting is cancelled now.
func (t *thread) closeAsks(u *turn, answers []model.Answer, abandon bool, end model.End) {
	answers = dismissRest(u, u.normalizer.Asks(), answers)
	if !abandon && !slices.ContainsFunc(answers, func(a model.Answer) bool { return a.Verdict != model.Granted }) {
		end = model.End{Outcome: model.Finished}
	}
	u.begin(&Request{}, model.RunStart{Answers: answers})
	u.normalizer.Push(end)
	t.head.Owed = append(t.head.Owed, answers...)
	if agent, ok := t.agent.Agent.(model.Detachable); ok && abandon && !t.calling() {
		t.abandon(agent)
	}
	t.hangUp(nil)
}

const abandonTime = 30 * time.Second

func (t *thread) abandon(agent model.Detachable) {
	b := t.bridge
	call := model.Call{Request: model.Request{ThreadID: t.agentThreadID()}, Checkpoint: t.head.Checkpoint}
	t.onCommit = append(t.onCommit, func() {
		b.workers.Go(func() {
			ctx, cancel := context.WithTimeout(b.life, abandonTime)
			defer cancel()
			if err := agent.Abandon(ctx, call); err != nil {
				b.log.Warn().Str("agent", t.key.Agent).Str("thread", t.key.ID).
					Str("detail", model.AsError(err, model.AgentFailed).Detail).Msg("the agent's waiting work could not be cancelled")
			}
		})
	})
}

// expireAsks denies the open asks if their time is up.
func (t *thread) expireAsks(ctx context.Context) error {
	u := t.current()
	if u == nil || !u.asking() || time.Now().Before(u.head.Expires) {
		return nil
	}
	if err := u.open(ctx); err != nil {
		return err
	}
	t.closeAsks(u, nil, true, model.End{Outcome: model.Failed, Err: model.Errorf(model.Timeout, "its question expired, and counts as refused")})
	return nil
}

// decide lets the policy answer an approval that the agent has just asked for.
func (c *call) decide(key string) {
	t, u := c.thread, c.turn
	for _, ask := range u.normalizer.Asks() {
		if ask.Key != key || ask.Kind != model.Approval || t.agent.Policy == nil {
			continue
		}
		verdict := t.agent.Policy(ask.Call)
		if verdict == "" {
			continue
		}
		answer := model.Answer{Verdict: verdict}
		if verdict != model.Granted {
			answer.Reason = "The bridge's policy does not allow this call."
		}
		answer = ask.Settle(answer)
		u.normalizer.Push(model.Answered{Answer: answer})
		t.bridge.log.Info().Str("agent", t.key.Agent).Str("thread", t.key.ID).Str("run", u.lastRun().ID).
			Str("tool", ask.Call.Name).Str("kind", ask.Call.Kind).Str("verdict", string(answer.Verdict)).Msg("policy")
		if ask.Blocking {
			t.onCommit = append(t.onCommit, func() { c.mailbox.put(answer) })
		} else {
			t.head.Owed = append(t.head.Owed, answer)
		}
	}
}
