package agui

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// passesOver reports whether a call has both a message and answers that must not travel with it.
// Frameworks drop the message of a run that resumes, or take it for the answer.
func (r *run) passesOver(call model.Call) bool {
	return len(call.New) > 0 && slices.ContainsFunc(call.Answers, func(answer model.Answer) bool {
		return isQuestion(answer) && (answer.Verdict != model.Granted || dialectNamed(r.at.Dialect).keepsHistory)
	})
}

// passOver delivers a call's answers in a run of their own, and refuses whatever the agent asks
// then. The user is shown none of that, but for the results of calls that they allowed.
// It returns the call for the message.
func (r *run) passOver(ctx context.Context, call model.Call) (model.Call, error) {
	history, err := call.History()
	if err != nil {
		return call, err
	}
	before, fresh := slices.Clip(history[:len(history)-len(call.New)]), history[len(history)-len(call.New):]
	r.at.Diverged = true

	refusal := call
	refusal.New, refusal.History = nil, func() ([]model.Message, error) { return before, nil }
	settled := false
	for round := range codec.MostRefusals {
		hidden := hiddenRun{answers: refusal.Answers}
		refusal.RunID = uuid.NewString()
		err := r.send(ctx, new(refusal), hidden.take)
		if ctx.Err() != nil || round == 0 && err != nil && mayPass(model.AsError(err, model.BadReply)) {
			return call, err
		}
		r.due = append(r.due, hidden.results...)
		if hidden.snapshot != nil {
			before = append(before, model.Message{Role: model.Assistant, Parts: []model.Part{*hidden.snapshot}})
			r.unseen = *hidden.snapshot
		}
		settled = hidden.finished && len(hidden.asks) == 0
		if settled || !hidden.finished {
			break
		}
		refusal.Answers = codec.Dismissals(hidden.asks)
	}
	if !settled && dialectNamed(r.at.Dialect).keepsHistory {
		r.newThread()
	}
	r.tear(true) // the log gets the history that the hidden run made only with the next snapshot
	call.Answers, call.History = nil, func() ([]model.Message, error) { return slices.Concat(before, fresh), nil }
	// The answers are spent, so no failure from here on may count as undelivered.
	r.stored = r.at
	r.yield(r.at.event(), nil)
	return call, nil
}

// mayPass reports whether a request was turned away for a reason that is not in the request.
func mayPass(failure *model.Error) bool {
	return failure.Undelivered() && (failure.Kind != model.AgentFailed || failure.AgentStatus >= 500)
}

// A hiddenRun keeps what matters of a run that only settles asks.
type hiddenRun struct {
	answers  []model.Answer
	asks     []model.Ask
	results  []model.ChatEvent
	snapshot *model.Raw
	finished bool
}

func (h *hiddenRun) take(event model.ChatEvent) bool {
	switch e := event.(type) {
	case model.Asked:
		h.asks = append(h.asks, e.Ask)
	case model.ToolResult:
		if slices.ContainsFunc(h.answers, func(a model.Answer) bool { return a.Verdict == model.Granted && a.Ask.Call.Key == e.ID }) {
			h.results = append(h.results, e)
		}
	case model.Raw:
		if isSnapshot(e) {
			h.snapshot = &e
		}
	case model.End:
		h.finished = e.Outcome == model.Finished
		return false
	}
	return true
}
