package bridge

import (
	"context"
	"slices"
	"time"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// resume starts another run of the current turn, with answers, a message or both, and returns its number.
func (t *thread) resume(ctx context.Context, req *Request, d decision) (int, error) {
	u, start := d.turn, d.start
	if req.home != (home{}) && !t.calling() {
		return 0, errMoved // the agent is to be called, with what only the sender has
	}
	if err := u.open(ctx); err != nil {
		return 0, err
	}
	if err := u.count(true); err != nil {
		return 0, err
	}
	open := u.normalizer.Asks()
	movedOn := len(start.Input) > 0 && !start.Spoken
	// An app need never run a tool that it is shown, so those alone do not hold up a fresh run.
	if movedOn || len(start.Answers) == 0 && !slices.ContainsFunc(open, isQuestion) {
		start.Answers = t.dismissRest(u, start.Answers)
	}
	start.State = req.State
	if start.State == nil {
		start.State = model.State(u.events)
	}
	u.begin(req, start)
	run := len(u.head.Runs) - 1
	t.head.Outbox.add(start.Answers...)

	_, detachable := t.agent.Agent.(model.Detachable)
	_, hasSession := t.agent.Agent.(model.SessionAgent)
	switch {
	case len(u.normalizer.Asks()) > 0:
		u.normalizer.Push(model.End{Outcome: model.Paused}) // the agent gets its answers all at once
		if t.calling() {
			t.call.keepWaiting()
		}
	case movedOn:
		t.hangUp(nil)
		t.launch(u, req, start)
	case t.calling():
		t.call.deliver()
	case !t.head.Outbox.hasBlocking():
		t.launch(u, req, start)
	case detachable:
		t.head.Outbox.clear()
		t.reattach(u, req)
	case hasSession:
		t.launch(u, req, start)
	default:
		t.head.Outbox.clear()
		u.normalizer.Close(model.Errorf(model.Interrupted, "it stopped while it was waiting, so the answer was not delivered; send a new message to go on"))
	}
	if d.later != nil {
		t.queueBehind(ctx, u, *req, d.later)
	}
	return run, nil
}

// queueBehind adds a turn for a message that came with the answers to u's asks. The client follows u.
func (t *thread) queueBehind(ctx context.Context, u *turn, req Request, input []model.Message) {
	req.RunID, req.Tied = "", false
	// The run that has just begun is not yet counted as the client's, and must not be taken for one that it left.
	tied := u.head.Tied
	u.head.Tied = false
	_, err := t.enqueue(ctx, &req, decision{action: queue, start: model.RunStart{Input: input}})
	u.head.Tied = tied
	if err != nil {
		u.reporter.report(model.Report{Kind: model.Loss, Code: model.QueuePromotionDropped, Detail: err.Error()})
	}
}

func isQuestion(ask model.Ask) bool { return ask.Kind != model.ClientTool }

// dismissRest adds a denial for each open ask that has no answer. An approval that
// waited for its siblings is then taken back too, since the user has moved on.
func (t *thread) dismissRest(u *turn, answers []model.Answer) []model.Answer {
	open := u.normalizer.Asks()
	if len(answers) < len(open) {
		open = append(open, t.head.Outbox.revokeApprovals()...)
	}
	for _, ask := range open {
		if names(answers, ask.ID) {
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
	answers = t.dismissRest(u, answers)
	allGranted := !slices.ContainsFunc(answers, func(a model.Answer) bool { return a.Verdict != model.Granted })
	if allGranted && !abandon {
		end = model.End{Outcome: model.Finished}
	}
	u.begin(&Request{}, model.RunStart{Answers: answers})
	u.normalizer.Push(end)
	t.head.Outbox.add(answers...)
	if agent, ok := t.agent.Agent.(model.Detachable); ok && abandon && !t.calling() {
		t.abandon(agent)
	}
	t.hangUp(nil)
}

const abandonTime = 30 * time.Second

func (t *thread) abandon(agent model.Detachable) {
	b := t.bridge
	call := model.Call{Request: model.Request{ThreadID: t.agentThreadID()}, Principal: t.key.Principal, Checkpoint: t.head.Checkpoint}
	t.afterStore(func() {
		b.spawn(func() {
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
	defer t.actAs(audit.Actor{Decider: audit.Expiry})()
	t.closeAsks(u, nil, true, model.End{Outcome: model.Failed, Err: model.Errorf(model.Timeout, "its question expired, and counts as refused")})
	return nil
}
