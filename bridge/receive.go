package bridge

import (
	"reflect"
	"slices"
	"time"

	"agentbridge/model"
)

// receive takes one event from the agent, and reports whether to read on.
func (c *call) receive(event model.ChatEvent) bool {
	t, u := c.thread, c.turn
	event = plain(event)
	if c.posted != nil && showsLife(event) {
		c.confirmPosted()
	}
	switch c.phase {
	case lingering:
		if end, ok := event.(model.End); ok && c.hungUp { // a run that was stopped has used tokens too
			u.countUsage(end)
		}
		if _, isReport := event.(model.Report); !isReport && c.ctx.Err() == nil {
			u.reporter.report(model.Report{Kind: model.Repair, Code: model.EventAfterEnd, Detail: "an event came after the run's ending"})
		}
		return false
	case starting:
		if hook := t.bridge.hooks.FirstEvent; hook != nil && !c.underWay {
			hook(t.key.Agent, time.Since(c.since))
		}
		t.bridge.noteHealth(t.key.Agent, nil)
		c.enterPhase(streaming)
	case streaming, settling, blocked:
	}
	if c.batching {
		c.batched = true // the clock is read once for the batch
	} else {
		c.heard = time.Now()
	}
	if isEnd(event) && !t.pending.durable {
		u.publish() // the ending waits for the store, and the last tokens must not wait with it
	}
	c.take(event)
	if limit := t.bridge.limits.RunSize; c.phase != lingering && reached(u.size, limit) {
		c.fail(model.Errorf(model.BadReply, "its reply is larger than the limit of %d bytes", limit))
		return false
	}
	if u.unsaved > largestFlush {
		t.mustStore()
	}
	return true
}

// plain returns an event as one of the model's own values. In Go, a pointer to one
// and a struct that embeds one are events too, but no reader of the log knows those.
func plain(event model.ChatEvent) model.ChatEvent {
	if _, isToken := event.(model.TextDelta); isToken {
		return event
	}
	value := reflect.Indirect(reflect.ValueOf(event))
	if !value.IsValid() {
		return nil
	}
	if value.Type().PkgPath() != reflect.TypeFor[model.End]().PkgPath() {
		return model.Report{Kind: model.Repair, Code: model.MalformedEvent, Detail: "an event has the unknown type " + value.Type().String()}
	}
	return value.Interface().(model.ChatEvent)
}

func (c *call) setBatching(batching bool) {
	c.thread.update(func() {
		if c.batched && !batching {
			c.heard, c.batched = time.Now(), false
		}
		c.batching = batching
	})
}

// take puts an event into the run in progress, or keeps it for the next if there is none.
func (c *call) take(event model.ChatEvent) {
	if c.phase == blocked {
		c.keepForNextRun(event)
		return
	}
	if c.carried != nil {
		c.confirmCarried(event)
	}
	n := c.turn.normalizer
	switch e := event.(type) {
	case model.RunStart, model.Answered, model.Surface, nil: // only the bridge writes these
	case model.Checkpoint:
		n.Push(e)
		c.thread.flush()
	case model.Asked:
		c.asked(e.Ask)
	case model.End:
		c.ended(e)
	case model.Data:
		if e.Name == model.UIData {
			c.draw(e)
		} else {
			n.Push(event)
		}
	default:
		n.Push(event)
	}
}

func (c *call) asked(ask model.Ask) {
	ask.Expires = storableTime(ask.Expires)
	c.mailbox.clear(ask.ID)
	c.turn.normalizer.Push(model.Asked{Ask: ask})
	c.applyPolicy(ask.ID)
	if ask.Blocking && c.phase == streaming {
		c.enterPhase(settling)
	}
}

// ended takes the agent's own ending, or the failure of its stream.
func (c *call) ended(end model.End) {
	t, u := c.thread, c.turn
	if end.Outcome == model.Paused { // only the bridge pauses an agent that is still there
		end.Outcome = model.Finished
	}
	if end.Err.Undelivered() && c.underWay {
		end.Err = model.AsError(end.Err, model.AgentFailed)
		end.Err.Phase = model.PhaseStream
	}
	if end.Err != nil {
		t.bridge.noteHealth(t.key.Agent, end.Err)
	}
	c.describeSurfaces(end.Outcome == model.Finished)
	u.normalizer.Push(end)
	c.enterPhase(lingering)
	if u.status == Running { // the normalizer has passed over an ending that only asked what policy has answered
		c.recall()
		return
	}
	switch logged := u.events[len(u.events)-1].(model.End); {
	case logged.Err.Undelivered():
		t.head.Outbox.putBack(c.answers, logged.Asks)
	case logged.Outcome != model.Paused:
		t.head.Outbox.clear()
	}
	t.advance(c.ctx)
}

// keepForNextRun has an event wait for the user's answer. If the agent no longer waits
// for that, the next run starts by itself.
func (c *call) keepForNextRun(event model.ChatEvent) {
	u := c.turn
	c.backlog = append(c.backlog, event)
	u.size += weight(event)
	if _, withdrawn := event.(model.Withdrawn); isEnd(event) || withdrawn && c.hasWithdrawnAll() {
		_ = u.count(false) // with no limit it cannot fail
		u.begin(&Request{}, model.RunStart{})
		c.deliver()
	}
}

func (c *call) hasWithdrawnAll() bool {
	return !slices.ContainsFunc(c.turn.normalizer.Asks(), func(ask model.Ask) bool {
		return !slices.ContainsFunc(c.backlog, func(event model.ChatEvent) bool {
			withdrawn, ok := event.(model.Withdrawn)
			return ok && withdrawn.ID == ask.Key
		})
	})
}

// streamStopped follows the return of the agent's Run.
func (c *call) streamStopped(err error) {
	if c.hungUp {
		c.confirmPosted()
	}
	if c.phase == lingering {
		return
	}
	if err == nil {
		c.turn.reporter.report(model.Report{Kind: model.Repair, Code: model.RunMissingTerminal, Detail: "the stream stopped without an ending"})
		err = model.Errorf(model.BadReply, "its reply was cut off before the end")
	}
	c.fail(err)
}

// fail ends the call from our side.
func (c *call) fail(err error) {
	c.underWay = c.underWay || c.phase != starting
	c.thread.afterStore(func() { c.cancel(err) })
	c.take(model.End{Outcome: model.Failed, Err: model.AsError(err, model.AgentFailed)})
}
