package a2a

import (
	"context"
	"errors"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

const (
	// The pause between looks at a task grows from firstPause to longestPause.
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// attempts is how many looks in a row may fail, which takes about three seconds.
	attempts = 6
	// signInGrace is how long an agent has to go on by itself once the user has signed in.
	signInGrace = time.Second
)

// broken describes a reply that could not be read to its end.
func broken(err error) error {
	if _, known := errors.AsType[*model.Error](err); known || errors.Is(err, frame.ErrTooLong) {
		return err
	}
	return model.Errorf(model.Unreachable, "its reply broke off: %v", err)
}

// mendable reports whether the task may be well although its stream ended with err.
// A cut can leave half an event, so a reply that makes no sense counts.
func mendable(err error) bool {
	failure := asFailure(err)
	return failure == nil || !errors.Is(err, frame.ErrTooLong) && (failure.Kind == model.Unreachable || failure.Kind == model.BadReply)
}

// follow keeps up with a task whose reply has stopped, with cause if it broke.
func (r *run) follow(ctx context.Context, cause error) error {
	d := r.decoder
	if d.at.Task == "" || !d.accepted && !d.resumed || !mendable(cause) {
		return cause
	}
	subscribes := r.client.card.Capabilities.Streaming
	d.resumed = d.resumed || subscribes
	pause, failures := firstPause, 0
	for !r.done(ctx) {
		r.afterSignIn(ctx)
		if subscribes && !r.done(ctx) {
			// A task that has ended refuses this, and an agent may not know it; getting the task settles both.
			err := r.exchange(ctx, methodSubscribe, r.client.about(d.at.Task))
			subscribes = !hasCode(err, codeNoMethod, codeUnsupported)
		}
		if r.done(ctx) {
			break
		}
		switch err := r.poll(ctx); {
		case err == nil:
			failures, pause = 0, pause*5/4
		case hasCode(err, codeNoTask, codeNoMethod, codeUnsupported), failures+1 == attempts:
			return lostTask(cause, err)
		default:
			failures++
			pause = firstPause << failures
		}
		if pause = min(pause, longestPause); !r.done(ctx) {
			sleep(ctx, pause)
		}
	}
	return nil
}

func (r *run) poll(ctx context.Context) error {
	task, err := r.client.task(ctx, methodGet, r.decoder.at.Task, r.agent.target.EventSize)
	if err != nil {
		return err
	}
	r.decoder.emit = r.emit
	r.decoder.take(task)
	r.decoder.Finish(r.emit)
	r.watchSignIn(ctx, func() {})
	return nil
}

func lostTask(cause, err error) error {
	why := "its reply was cut off before the end"
	if cause != nil {
		why = asFailure(cause).Detail
	}
	failure := asFailure(err)
	return &model.Error{Kind: model.BadReply, Detail: why + ", and its task could not be fetched: " + failure.Detail, Said: failure.Said}
}

// signIn is the wait for the user's answer to the decoder's blocking ask.
type signIn struct {
	id     string
	stop   context.CancelFunc
	answer chan model.Answer
}

// watchSignIn starts or stops that wait. hangUp ends the current exchange: an agent
// that expects a message may leave its stream open for ever.
func (r *run) watchSignIn(ctx context.Context, hangUp func()) {
	id := r.decoder.signIn
	if id != "" {
		r.hangUp.Store(&hangUp)
	}
	if id == r.signIn.id {
		return
	}
	if r.signIn.stop != nil {
		r.signIn.stop()
	}
	if r.signIn = (signIn{id: id}); id == "" {
		return
	}
	answered := make(chan model.Answer, 1)
	ctx, r.signIn.stop = context.WithCancel(ctx)
	r.signIn.answer = answered
	contain.Go(func() {
		answer, err := r.call.Wait(ctx, id)
		if err != nil || answer.Verdict == model.Granted && !sleep(ctx, signInGrace) {
			return
		}
		answered <- answer
		(*r.hangUp.Load())()
	})
}

// afterSignIn acts on an answer that the agent has not overtaken.
func (r *run) afterSignIn(ctx context.Context) {
	var answer model.Answer
	select {
	case answer = <-r.signIn.answer:
	default:
		return
	}
	d := r.decoder
	if answer.Verdict != model.Granted {
		_ = r.cancelTask(ctx, d.at.Task) // the run is over whatever the agent says
		d.end(model.End{Outcome: model.Cancelled}, nil)
		return
	}
	// If the agent asks again, that is a new ask. One that is still at work on the
	// task refuses this message, and is followed as before.
	asked := d.signIn
	d.signIn, d.at.Status, d.continued, d.state = "", d.messageID, true, a2a.TaskStateUnspecified
	r.watchSignIn(ctx, nil)
	message := a2a.NewMessageForTask(a2a.MessageRoleUser, a2a.TaskInfo{TaskID: d.at.Task, ContextID: d.at.Context}, a2a.NewTextPart("I have signed in."))
	if r.sendMessage(ctx, &a2a.SendMessageRequest{Message: message, Config: &a2a.SendMessageConfig{}}) != nil && d.state == a2a.TaskStateUnspecified {
		d.signIn, r.signIn = asked, signIn{id: asked}
	}
}
