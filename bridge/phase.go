package bridge

import (
	"cmp"
	"slices"
	"time"

	"agentbridge/model"
)

// A phase is what a call waits for.
type phase int

const (
	starting  phase = iota // the agent's first event
	streaming              // its next event
	settling               // quiet after a blocking ask, so that sibling asks and late input are in
	blocked                // the user's answers
	lingering              // the agent's return; its reply is over, and nothing that it yields counts
)

const (
	// A run with a blocking ask pauses after settleTime of quiet, or after settleLimit if the agent is chatty.
	settleTime  = 150 * time.Millisecond
	settleLimit = time.Second
	// lingerTime lets an agent close its stream after its ending, which keeps the connection usable.
	lingerTime = time.Second
	forever    = 100 * 365 * 24 * time.Hour
)

// patience says until when the call waits in its phase, and what happens then.
func (c *call) patience() (until time.Time, then func(*call)) {
	limits := c.thread.bridge.limits
	switch c.phase {
	case starting:
		return c.since.Add(cmp.Or(limits.FirstByte, forever)), (*call).timeOut
	case streaming:
		return c.heard.Add(cmp.Or(limits.Silence, forever)), (*call).timeOut
	case settling:
		return c.since.Add(min(c.heard.Sub(c.since)+settleTime, settleLimit)), (*call).pause
	case blocked:
		return c.turn.head.Expires, (*call).expire
	default:
		return c.since.Add(lingerTime), (*call).cutOff
	}
}

// enterPhase is the only place that sets a live call's phase.
func (c *call) enterPhase(next phase) {
	c.phase, c.since = next, time.Now()
	c.heard = c.since
	c.setTimer()
}

// setTimer sets the call's one timer. Events do not reset it: it looks at the clock when it fires.
func (c *call) setTimer() {
	until, _ := c.patience()
	if c.timer == nil {
		c.timer = time.AfterFunc(time.Until(until), c.onTimer)
	} else {
		c.timer.Reset(time.Until(until))
	}
}

func (c *call) onTimer() {
	if !c.thread.update(c.wake) {
		c.cancel(nil) // the thread is closed, so nobody else will
	}
}

func (c *call) wake() {
	if until, then := c.patience(); time.Now().Before(until) {
		c.setTimer()
	} else {
		then(c)
	}
}

func (c *call) timeOut() {
	until, _ := c.patience()
	c.fail(model.Errorf(model.Timeout, "it sent nothing for %s", until.Sub(c.heard)))
}

// pause ends the run with the open asks, unless policy or the agent has dealt with those that block.
func (c *call) pause() {
	n := c.turn.normalizer
	if !slices.ContainsFunc(n.Asks(), func(ask model.Ask) bool { return ask.Blocking }) {
		c.enterPhase(streaming)
		return
	}
	c.describeSurfaces(false)
	n.Push(model.End{Outcome: model.Paused})
	c.enterPhase(blocked)
	c.keepWaiting()
	c.thread.advance(c.ctx)
}

func (c *call) expire() {
	_ = c.thread.expireAsks(c.ctx) // the log is loaded, so this cannot fail
}

func (c *call) cutOff() { c.cancel(nil) }
