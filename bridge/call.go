package bridge

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// stopTime is how long a call waits for the thread's previous one to return.
const stopTime = 15 * time.Second

// A call is one invocation of an agent's Run. It spans several runs if the agent blocks
// on its asks, and a run has several calls if policy answers an agent that ends its reply to ask.
// Its thread's lock guards it.
type call struct {
	thread   *thread
	turn     *turn
	request  *Request
	answers  []model.Answer // that the agent was called with
	previous *call          // until this one has been started
	mailbox  mailbox
	surfaces *canvas
	standIn  atomic.Pointer[model.StandIn] // see model.Call.DeferFiles
	// given is what the agent is called with. Nothing else of the core holds it, so that a call that waits can let it go.
	given atomic.Pointer[model.Call]
	// carried and posted are the audit entries of the answers that came with the call and through its
	// mailbox, until the reply shows whether the agent got them.
	carried, posted []audit.Entry
	// underWay says that the agent has had the run's request before this call, or while inside it.
	// No failure can then count as undelivered.
	underWay bool
	// overtaken is [model.Call.Overtaken], until that is closed.
	overtaken chan struct{}
	// hungUp says that the bridge ended the call, so the agent's own ending may still come.
	hungUp bool

	ctx      context.Context
	cancel   context.CancelCauseFunc
	returned chan struct{}

	phase phase
	since time.Time // when the phase began
	heard time.Time // when the agent last yielded, or since
	timer *time.Timer

	batching bool              // see model.Call.Batch
	batched  bool              // events have come in this batch
	backlog  []model.ChatEvent // came while it was blocked, and belongs to the next run
}

type reply = iter.Seq2[model.ChatEvent, error]

// A method is the way to begin one of an agent's replies.
type method func(model.Agent, context.Context, model.Call) reply

// launch calls the agent with the outbox, once the run's start is stored.
func (t *thread) launch(u *turn, req *Request, start model.RunStart) {
	c := t.newCall(u, req)
	c.carryAnswers()
	if t.head.Checkpoint == nil { // the agent begins a session
		t.head.SessionCost = 0
	}
	in := c.input(start)
	if c.withActions(&in) {
		c.start(model.Agent.Run, in)
	} else {
		c.start(finishAtOnce, in)
	}
}

// recall calls the agent again within a run, with the answers that policy gave.
func (c *call) recall() {
	t, req := c.thread, *c.request
	req.replies = nil
	next := t.newCall(c.turn, &req)
	next.underWay = true
	next.carryAnswers()
	next.start(model.Agent.Run, next.input(model.RunStart{RunID: uuid.NewString(), State: model.State(c.turn.events), Spoken: true}))
}

// reattach goes on reading the work of a detachable agent.
func (t *thread) reattach(u *turn, req *Request) {
	c := t.newCall(u, req)
	c.underWay = u.underWay()
	earlier := slices.Clip(u.events)
	c.start(func(agent model.Agent, ctx context.Context, in model.Call) reply {
		return agent.(model.Detachable).Reattach(ctx, in, earlier)
	}, c.input(model.RunStart{}))
}

func (t *thread) newCall(u *turn, req *Request) *call {
	c := &call{thread: t, turn: u, request: req, previous: t.call, returned: make(chan struct{})}
	ctx := context.Background()
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Began(t.key, u.lastRun().ID, u.head.Client, req.asSent()) // another process may have begun it
		ctx = witness.Calling(ctx, t.key, u.lastRun().ID)
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	t.call = c
	return c
}

// input is what the agent is called with.
func (c *call) input(start model.RunStart) model.Call {
	t, req := c.thread, c.request
	in := model.Call{
		Request: req.Request, Principal: t.key.Principal, Answers: c.answers, Checkpoint: t.head.Checkpoint, Replaced: t.head.Replaced,
		History: c.history(), DeferFiles: c.deferFiles, Wait: c.mailbox.wait, Batch: c.setBatching, Thread: t.handle(),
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
	if in.Native != nil && (start.Spoken || !req.hasAgentsHistory(t.turns)) {
		in.Native = nil
	}
	return in
}

// start runs the agent on a goroutine of its own, once the reason is stored.
func (c *call) start(begin method, in model.Call) {
	t, agent := c.thread, c.thread.agent
	c.given.Store(&in)
	c.enterPhase(starting)
	t.afterStore(func() {
		previous := c.previous
		c.previous = nil
		// A reply that ended only to get its answers may close its stream by itself.
		if previous != nil && !c.underWay {
			previous.cancel(nil)
		}
		t.bridge.retainAgain(t)
		t.bridge.spawn(func() {
			defer t.bridge.release(t)
			defer close(c.returned)
			defer c.timer.Stop()
			defer c.cancel(nil)
			previous.awaitReturn()
			previous = nil // so that its turn can be collected
			err := c.read(&agent, begin)
			t.update(func() { c.streamStopped(err) })
		})
	})
}

func (c *call) awaitReturn() {
	if c == nil {
		return
	}
	select {
	case <-c.returned:
	case <-time.After(stopTime):
	}
}

// read passes on what the agent yields, and returns the error that its stream stopped with.
func (c *call) read(agent *Agent, begin method) (err error) {
	b := c.thread.bridge
	defer func() {
		if fault := recover(); fault != nil {
			failure := b.logPanic(fault)
			failure.Detail = "the bridge failed while reading its reply"
			err = failure
		}
	}()
	if c.ctx.Err() != nil {
		return nil
	}
	var room replyRoom
	defer room.release()
	for event, err := range c.reply(agent, begin) {
		if err != nil {
			return err
		}
		wanted, size := false, 0
		c.thread.update(func() { wanted, size = c.receive(event), c.turn.size })
		if !wanted {
			break
		}
		if err := room.reach(c.ctx, size); err != nil {
			return err
		}
	}
	return nil
}

// reply is apart from read, so that its copies of the call are not on the stack of every open stream.
func (c *call) reply(agent *Agent, begin method) reply {
	run := func(ctx context.Context) reply { return begin(agent.Agent, ctx, *c.given.Load()) }
	if around := c.thread.bridge.hooks.Call; around != nil {
		return around(c.ctx, *agent, *c.given.Load(), run)
	}
	return run(c.ctx)
}

// deliver goes on with a blocked agent in the run that has just begun.
func (c *call) deliver() {
	t := c.thread
	if witness := t.bridge.hooks.Witness; witness != nil {
		witness.Calling(c.ctx, t.key, c.turn.lastRun().ID)
	}
	c.post(t.head.Outbox.take()...)
	backlog := c.backlog
	c.backlog, c.underWay = nil, true
	c.enterPhase(streaming)
	c.turn.normalizer.Push(model.Accepted{})
	for _, event := range backlog {
		c.take(event)
	}
}

// post gives answers to an agent that waits for them, once they are stored. It waits only for
// those of blocking asks, and would take any other for the answer to a later ask with the same key.
func (c *call) post(answers ...model.Answer) {
	answers = slices.DeleteFunc(slices.Clone(answers), func(answer model.Answer) bool { return !isBlocking(answer) })
	c.notePosted(answers)
	c.thread.afterStore(func() {
		for _, answer := range answers {
			c.mailbox.put(answer)
		}
	})
}

// hangUp stops the call in progress, if any, once the reason is stored. A blocked agent first gets its answers.
func (t *thread) hangUp(cause error) {
	if !t.calling() {
		t.head.Outbox.dropBlocking()
		return
	}
	c := t.call
	c.logSurfaces()
	c.hungUp = true
	c.enterPhase(lingering)
	c.post(t.head.Outbox.take()...)
	t.afterStore(func() { c.cancel(cause) })
}

// removedAgent stands in for one that the config no longer has.
type removedAgent struct{}

func (removedAgent) Describe(context.Context) (model.Description, error) {
	return model.Description{}, errRemoved()
}

func (removedAgent) Run(context.Context, model.Call) reply {
	return func(yield func(model.ChatEvent, error) bool) { yield(nil, errRemoved()) }
}

func errRemoved() *model.Error {
	return &model.Error{Kind: model.NotFound, Phase: model.PhaseAdmit, Detail: "it has been removed from the bridge"}
}
