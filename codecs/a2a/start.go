package a2a

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// start decides which task the call belongs to, and sends it there.
func (r *run) start(ctx context.Context) error {
	at, afresh := readCheckpoint(r.call.Checkpoint), r.call.Checkpoint == nil
	answers := slices.DeleteFunc(slices.Clone(r.call.Answers), func(a model.Answer) bool { return a.Ask.Blocking })
	hasMessage := len(r.call.New) > 0
	movedOn := hasMessage && !slices.ContainsFunc(answers, func(a model.Answer) bool { return a.Verdict != model.Dismissed })
	if at.Paused && !hasMessage && len(answers) > 0 && !canResume(at, answers) {
		return r.leave(ctx, at)
	}
	// A framework takes a message on a waiting task for the answer, or drops it.
	if at.Paused && hasMessage && len(answers) > 0 && (movedOn || at.Dialect != "") {
		var err error
		if at, err = r.passOver(ctx, at, answers); err != nil || ctx.Err() != nil {
			return err
		}
		answers = nil
	}
	if at.Lost && hasMessage {
		at, afresh = checkpoint{Dialect: at.Dialect}, true
	}
	if !at.Paused {
		at = at.nextTask()
		if movedOn || afresh {
			answers = nil
		}
	}
	err := r.send(ctx, r.call, at, answers, afresh)

	ended := at.Paused && hasCode(err, codeUnsupported, codeInvalidRequest, codeInvalidParams)
	lost := !afresh && isLost(err)
	if r.decoder.accepted || !ended && !lost {
		if at.Paused && hasMessage && !r.decoder.accepted {
			r.holdAgainstTask(at, asFailure(err))
		}
		return r.follow(ctx, err)
	}
	if !hasMessage {
		failure := asFailure(err)
		failure.Kind = model.Interrupted
		failure.Detail, failure.Phase = "its task no longer waits, so the answer was not delivered; send a new message to go on", model.PhaseStream
		return failure
	}
	// The task has ended in the meantime. If the agent has lost it, it has lost the context too.
	at = at.nextTask()
	if lost {
		at = checkpoint{Dialect: at.Dialect}
	}
	return r.follow(ctx, r.send(ctx, r.call, at, nil, lost))
}

// holdAgainstTask gives up a task at its second error in a row, whatever the words. The
// message is not sent again, since the agent may have acted on it, but the next starts another task.
func (r *run) holdAgainstTask(at checkpoint, failure *model.Error) {
	if failure == nil || failure.Kind != model.AgentFailed || failure.AgentStatus > http.StatusInternalServerError {
		return // the agent is not there, or will not serve this caller
	}
	if at.Failed {
		at = at.nextTask()
	} else {
		at.Failed = true
	}
	r.emit(at.event())
}

// canResume reports whether the agent has a safe form for the answers.
func canResume(at checkpoint, answers []model.Answer) bool {
	own := dialectNamed(at.Dialect).answer
	return own == nil || len(own(answers)) > 0
}

// leave ends the turn, and the task that waits, without resuming the agent.
func (r *run) leave(ctx context.Context, at checkpoint) error {
	_ = r.cancelTask(ctx, at.Task) // the next message starts another task, whatever the agent says
	r.emit(at.nextTask().event())
	r.emit(model.End{Outcome: model.Cancelled})
	return nil
}

// lostWords is how servers that do not use A2A's code for it say that they have lost something.
var lostWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b(task|context|session)\b.{0,80}\b(not found|does not exist|expired)|\b(unknown|no such) (task|context|session)\b`)
})

// isLost reports whether the agent says that it does not know the task or the context.
func isLost(err error) bool {
	failure := asFailure(err)
	return hasCode(err, codeNoTask) || failure != nil && failure.Kind == model.AgentFailed && lostWords().MatchString(failure.Said)
}

// send sends a call's message, and reads the reply.
func (r *run) send(ctx context.Context, call model.Call, at checkpoint, answers []model.Answer, afresh bool) error {
	r.due = nil
	send, at, err := r.compose(call, at, answers, afresh)
	if err != nil {
		return err
	}
	r.decoder = r.newDecoder(at)
	for _, answer := range answers {
		if answer.Ask.Kind == model.Approval && answer.Verdict == model.Granted && !answer.Edited() && answer.Ask.Call.Key != "" {
			r.decoder.approved = append(r.decoder.approved, answer.Ask.Call.Key)
		}
	}
	r.named.Store(at.Task != "")
	return r.sendMessage(ctx, send)
}

func (r *run) newDecoder(at checkpoint) *decoder {
	d := newDecoder(at)
	d.setting = r.agent.dialect
	if d.setting != "" {
		d.at.Dialect = dialectNamed(d.setting).name
	}
	return d
}

// passOver ends the task that waits, so that the user's message can start another. Where
// a cancel does not do that, the answers go first, in runs of their own that are not shown.
func (r *run) passOver(ctx context.Context, at checkpoint, answers []model.Answer) (checkpoint, error) {
	if !dialectNamed(at.Dialect).outlastsCancel && !slices.ContainsFunc(answers, isGranted) && r.cancelTask(ctx, at.Task) == nil {
		return at.nextTask(), nil
	}
	if !canResume(at, answers) {
		return at.nextTask(), nil
	}
	defer func() { r.hidden = nil }()
	call := model.Call{Request: model.Request{ThreadID: r.call.ThreadID}}
	for round := range codec.MostRefusals {
		r.hidden = &hiddenRun{answers: answers}
		err := r.send(ctx, call, at, answers, false)
		if !r.decoder.accepted && hasCode(err, codeUnsupported, codeInvalidRequest, codeInvalidParams) {
			if !dialectNamed(at.Dialect).outlastsCancel {
				return at.nextTask(), nil
			}
			err = r.send(ctx, call, at.nextTask(), answers, false) // the task was cancelled, and its session still waits
		}
		err = r.follow(ctx, err)
		if failure := asFailure(err); round == 0 && failure.Undelivered() && failure.Code == "" {
			return at, err
		}
		if err != nil || r.hidden.outcome != model.Finished || r.decoder.at.Lost {
			break
		}
		if len(r.hidden.asks) == 0 {
			return r.decoder.at.nextTask(), nil
		}
		at, answers = readCheckpoint(r.hidden.checkpoint), codec.Dismissals(r.hidden.asks)
	}
	return checkpoint{Dialect: at.Dialect, Lost: true}, nil
}

func isGranted(answer model.Answer) bool { return answer.Verdict == model.Granted }

// A hiddenRun keeps what matters of a run that only settles asks.
type hiddenRun struct {
	answers    []model.Answer
	asks       []model.Ask
	checkpoint model.JSON
	outcome    model.Outcome
}

// passes takes an event, and reports whether the user must see it: only the result of a call that they allowed.
func (h *hiddenRun) passes(event model.ChatEvent) bool {
	switch e := event.(type) {
	case model.Asked:
		h.asks = append(h.asks, e.Ask)
	case model.Checkpoint:
		h.checkpoint = e.Value
	case model.End:
		h.outcome = e.Outcome
	case model.ToolResult:
		return slices.ContainsFunc(h.answers, func(a model.Answer) bool { return isGranted(a) && a.Ask.Call.Key == e.ID })
	}
	return false
}
