package bridge

import (
	"cmp"
	"context"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/google/uuid"

	"agentbridge/model"
)

const (
	// A blocked agent's run pauses once it has been quiet for settleTime, so that
	// sibling asks and late input are in; a chatty one's after settleLimit.
	settleTime  = 150 * time.Millisecond
	settleLimit = time.Second
	// lingerTime lets an agent close its stream after its ending, which keeps the connection usable.
	lingerTime = time.Second
	// stopTime is how long a call waits for the thread's previous one to return.
	stopTime = 15 * time.Second
)

// A call is one stay inside an agent's Run. For an agent that blocks on its asks
// it spans several runs. Its thread's lock guards it.
type call struct {
	thread   *thread
	turn     *turn
	request  *Request
	answers  []model.Answer // that the agent was called with
	mailbox  mailbox
	surfaces *canvas

	ctx      context.Context
	cancel   context.CancelCauseFunc
	returned chan struct{}
	timer    *time.Timer

	over    bool              // nothing more that the agent yields counts
	again   bool              // it has ended its run to get answers that policy gave
	batch   bool              // see model.Call.Batch
	held    []model.ChatEvent // came while the turn was paused
	heard   time.Time         // last, or when the wait began
	begun   bool
	askedAt time.Time // of the first blocking ask that no client has seen
}

type reply = iter.Seq2[model.ChatEvent, error]

// launch calls the agent once the run's start is stored. Taking the owed answers
// in the same commit is what delivers them at most once.
func (t *thread) launch(u *turn, req *Request, start model.RunStart) {
	c := t.newCall(u, req)
	c.answers, t.head.Owed = t.head.Owed, nil
	c.start(c.run(c.input(start)))
}

// reattach goes on reading the work of a detachable agent.
func (t *thread) reattach(u *turn, req *Request) {
	c := t.newCall(u, req)
	earlier := slices.Clip(u.events)
	c.start(c.invocation(c.input(model.RunStart{}), func(agent model.Agent, ctx context.Context, in model.Call) reply {
		return agent.(model.Detachable).Reattach(ctx, in, earlier)
	}))
}

// invocation returns the way to call one of the agent's methods, inside the hook if there is one.
func (c *call) invocation(in model.Call, method func(model.Agent, context.Context, model.Call) reply) func(Agent) reply {
	return func(agent Agent) reply {
		if around := c.thread.bridge.hooks.Call; around != nil {
			return around(c.ctx, agent, in, func(ctx context.Context) reply { return method(agent.Agent, ctx, in) })
		}
		return method(agent.Agent, c.ctx, in)
	}
}

func (t *thread) newCall(u *turn, req *Request) *call {
	c := &call{thread: t, turn: u, request: req, returned: make(chan struct{}), heard: time.Now()}
	ctx := context.Background()
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Began(t.key, u.lastRun().ID, u.head.Client, req.Request) // another process may have begun it
		ctx = witness.Calling(ctx, t.key, u.lastRun().ID)
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

func (c *call) start(begin func(Agent) reply) {
	t := c.thread
	previous, agent := t.call, t.agent
	t.call = c
	t.onCommit = append(t.onCommit, func() {
		c.timer = time.AfterFunc(time.Until(c.deadline()), func() { t.locked(c.wake) })
		t.bridge.retain(t)
		t.bridge.workers.Go(func() {
			defer t.bridge.release(t)
			defer close(c.returned)
			defer c.timer.Stop()
			defer c.cancel(nil)
			previous.await()
			for previous = nil; begin != nil; {
				begin = c.finish(c.read(agent, begin))
			}
		})
	})
}

func (c *call) await() {
	if c == nil {
		return
	}
	c.cancel(nil)
	select {
	case <-c.returned:
	case <-time.After(stopTime):
	}
}

// input is what the agent is called with.
func (c *call) input(start model.RunStart) model.Call {
	t, req := c.thread, c.request
	in := model.Call{
		Request: req.Request, Principal: t.key.Principal, Answers: c.answers, Checkpoint: t.head.Checkpoint,
		History: c.history(), Wait: c.mailbox.wait, Batch: c.setBatch,
	}
	in.ThreadID, in.RunID, in.State = t.agentThreadID(), cmp.Or(start.RunID, c.turn.lastRun().ID), start.State
	if !start.Spoken {
		in.New = start.Input
	}
	for i, message := range systemMessages(req.Messages) {
		if i > 0 {
			in.System += "\n\n"
		}
		in.System += message.Text()
	}
	// Once a question was asked and answered in words, the client's history is not the agent's.
	if start.Spoken || req.Whole && slices.ContainsFunc(t.turns, (*turn).spoken) {
		in.Native = nil
	}
	return in
}

// agentThreadID keeps two principals who pick the same id apart at the agent too.
func (t *thread) agentThreadID() string {
	if t.key.Principal == "" {
		return t.key.ID
	}
	return uuid.NewSHA1(uuid.NewSHA1(uuid.NameSpaceOID, []byte(t.key.Principal)), []byte(t.key.ID)).String()
}

func (c *call) read(agent Agent, begin func(Agent) reply) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			c.thread.bridge.log.Error().Str("agent", c.thread.key.Agent).Bytes("stack", debug.Stack()).Msgf("panic: %v", fault)
			err = model.Errorf(model.Internal, "the bridge failed while reading its reply")
		}
	}()
	if c.ctx.Err() != nil {
		return nil
	}
	for event, err := range begin(agent) {
		if err != nil {
			return err
		}
		if !c.handle(event) {
			break
		}
	}
	return nil
}

// handle takes one event from the agent, and reports whether to read on.
func (c *call) handle(event model.ChatEvent) bool {
	t := c.thread
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.over || c.again {
		if _, isReport := event.(model.Report); !isReport && c.ctx.Err() == nil {
			c.turn.reporter.report(model.Report{Kind: model.Repair, Code: model.EventAfterEnd, Detail: "an event came after the run's ending"})
		}
		return false
	}
	if !c.begun {
		if hook := t.bridge.hooks.FirstEvent; hook != nil {
			hook(t.key.Agent, time.Since(c.heard))
		}
		c.begun, c.heard = true, time.Now()
		c.timer.Reset(time.Until(c.deadline()))
	}
	if isEnd(event) && len(t.onCommit) == 0 && c.turn.log.behind(c.turn.events) {
		c.turn.publish() // the ending waits for the store, and the last tokens must not wait with it
	}
	if c.turn.status == Paused {
		c.hold(event)
	} else {
		c.take(event)
	}
	if limit := t.bridge.limits.RunSize; !c.over && reached(c.turn.size, limit) {
		c.fail(model.Errorf(model.BadReply, "its reply is larger than the limit of %d bytes", limit))
		return false
	}
	if !c.batch || len(t.onCommit) > 0 || c.turn.unsaved > largestFlush {
		c.send()
	}
	return true
}

func (c *call) take(event model.ChatEvent) {
	t, u := c.thread, c.turn
	switch e := event.(type) {
	case model.RunStart, model.Answered, model.Surface, nil:
	case model.Checkpoint:
		u.normalizer.Push(e)
		if len(t.onCommit) == 0 {
			t.flush()
		}
	case model.Asked:
		c.mailbox.clear(e.Ask.ID)
		u.normalizer.Push(e)
		c.decide(e.Ask.ID)
		if e.Ask.Blocking && c.askedAt.IsZero() {
			c.askedAt = time.Now()
			c.timer.Reset(settleTime)
		}
	case model.End:
		if e.Outcome == model.Paused { // only the bridge pauses an agent that is still there
			e.Outcome = model.Finished
		}
		c.describeSurfaces(e.Outcome == model.Finished)
		u.normalizer.Push(e)
		c.ended()
	case model.Data:
		if e.Name == model.UIData {
			c.draw(e)
		} else {
			u.normalizer.Push(event)
		}
	default:
		u.normalizer.Push(event)
	}
}

// ended follows the agent's own ending, or the failure of its stream.
func (c *call) ended() {
	t, u := c.thread, c.turn
	if u.status == Running {
		c.again = true
		return
	}
	if end := u.events[len(u.events)-1].(model.End); end.Err.Undelivered() {
		t.head.Owed = slices.DeleteFunc(slices.Clone(c.answers), func(a model.Answer) bool {
			return slices.ContainsFunc(end.Asks, func(ask model.Ask) bool { return ask.ID == a.Ask.ID })
		})
	} else if end.Outcome != model.Paused {
		t.head.Owed = nil
	}
	c.over = true
	c.timer.Reset(lingerTime)
	t.advance(c.ctx)
}

// send lets out what the agent has yielded. Only what must be stored first waits for the store.
func (c *call) send() {
	t := c.thread
	c.heard = time.Now()
	if len(t.onCommit) > 0 || c.turn.unsaved > largestFlush {
		_ = t.commit() // a failure has reached the followers and the log
	} else if len(t.changed) > 0 || c.turn.log.behind(c.turn.events) {
		c.turn.publish()
		t.flushLater()
	}
}

func (c *call) setBatch(hold bool) {
	c.thread.locked(func() {
		if c.batch && !hold && !c.over && c.turn.log.behind(c.turn.events) {
			c.send()
		}
		c.batch = hold
	})
}

// hold keeps an event for the next run. If the agent no longer waits for the
// user, that run starts by itself.
func (c *call) hold(event model.ChatEvent) {
	c.held = append(c.held, event)
	c.turn.size += weight(event)
	switch event.(type) {
	case model.End:
	case model.Withdrawn:
		for _, ask := range c.turn.normalizer.Asks() {
			if !slices.ContainsFunc(c.held, func(e model.ChatEvent) bool { w, ok := e.(model.Withdrawn); return ok && w.ID == ask.Key }) {
				return
			}
		}
	default:
		return
	}
	_ = c.turn.count(false)
	c.turn.begin(&Request{}, model.RunStart{})
	c.deliver()
}

// deliver goes on with a blocked agent in the run that has just begun.
func (c *call) deliver() {
	t := c.thread
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Calling(c.ctx, t.key, c.turn.lastRun().ID)
	}
	answers, held := t.head.Owed, c.held
	t.head.Owed, c.held, c.heard = nil, nil, time.Now()
	t.onCommit = append(t.onCommit, func() {
		for _, answer := range answers {
			c.mailbox.put(answer)
		}
	})
	c.timer.Reset(time.Until(c.deadline()))
	c.turn.normalizer.Push(model.Accepted{})
	for _, event := range held {
		c.take(event)
	}
}

// finish follows the return of the agent's Run, and says how to call it again, if at all.
func (c *call) finish(err error) (next func(Agent) reply) {
	t := c.thread
	t.locked(func() {
		switch {
		case c.over:
		case c.again:
			c.again, c.batch, c.answers, t.head.Owed = false, false, t.head.Owed, nil
			c.request.replies = nil
			in := c.input(model.RunStart{RunID: uuid.NewString(), State: model.State(c.turn.events), Spoken: true})
			if c.turn.touch(); t.commit() == nil {
				next = c.invocation(in, model.Agent.Run)
			}
		default:
			if err == nil {
				c.turn.reporter.report(model.Report{Kind: model.Repair, Code: model.RunMissingTerminal, Detail: "the stream stopped without an ending"})
				err = model.Errorf(model.BadReply, "its reply was cut off before the end")
			}
			c.fail(err)
		}
	})
	return next
}

// fail ends the call from our side.
func (c *call) fail(err error) {
	end := model.End{Outcome: model.Failed, Err: model.AsError(err, model.AgentFailed)}
	if c.begun && end.Err.Undelivered() {
		end.Err.Phase = model.PhaseStream
	}
	if c.turn.status == Paused {
		c.hold(end)
	} else {
		c.take(end)
	}
	c.send()
	c.cancel(err)
}

// hangUp stops the call in progress, if any, once the reason is stored. A blocked
// agent first gets the answers that it is owed.
func (t *thread) hangUp(cause error) {
	owed := t.head.Owed
	t.head.Owed = slices.DeleteFunc(slices.Clone(owed), isBlocking)
	if !t.calling() {
		return
	}
	c := t.call
	c.over, t.head.Owed = true, nil
	t.onCommit = append(t.onCommit, func() {
		for _, answer := range owed {
			c.mailbox.put(answer)
		}
		c.cancel(cause)
	})
}

// deadline is when wake next has something to do.
func (c *call) deadline() time.Time {
	limits := c.thread.bridge.limits
	switch {
	case c.turn.status == Paused:
		return c.turn.head.Expires
	case !c.askedAt.IsZero():
		return c.askedAt.Add(min(c.heard.Sub(c.askedAt)+settleTime, settleLimit))
	case !c.begun:
		return c.heard.Add(cmp.Or(limits.FirstByte, forever))
	default:
		return c.heard.Add(cmp.Or(limits.Silence, forever))
	}
}

// wake is the call's one timer. Events do not reset it; it looks at the clock instead.
func (c *call) wake() {
	t, u := c.thread, c.turn
	switch {
	case c.over:
		c.cancel(nil)
		return
	case time.Now().Before(c.deadline()):
	case u.status == Paused:
		_ = t.expireAsks(c.ctx) // the log is loaded, so this cannot fail
	case !c.askedAt.IsZero():
		c.askedAt = time.Time{}
		if slices.ContainsFunc(u.normalizer.Asks(), func(a model.Ask) bool { return a.Blocking }) {
			c.describeSurfaces(false)
			u.normalizer.Push(model.End{Outcome: model.Paused})
			t.advance(c.ctx)
		}
	default:
		c.fail(model.Errorf(model.Timeout, "it sent nothing for %s", c.deadline().Sub(c.heard)))
	}
	if len(t.onCommit) > 0 {
		_ = t.commit() // as in send
	}
	if !c.over {
		c.timer.Reset(time.Until(c.deadline()))
	}
}
