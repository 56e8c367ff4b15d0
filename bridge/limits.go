package bridge

import (
	"context"

	"agentbridge/internal/memory"
	"agentbridge/model"
)

// count makes the turn's next run count against the limits.
func (u *turn) count(limited bool) error {
	if u.counted {
		return nil
	}
	err := u.thread.bridge.reserveRun(u.thread.key.Principal, limited)
	u.counted = err == nil
	return err
}

func (u *turn) uncount() {
	if u.counted {
		u.counted = false
		u.thread.bridge.releaseRun(u.thread.key.Principal)
	}
}

// reserveRun counts one more run, if the limits leave room or do not apply.
func (b *Bridge) reserveRun(principal string, limited bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !limited:
	case b.draining:
		return errDraining()
	case reached(b.runs, b.limits.Runs):
		return busy(model.Overloaded, "the bridge is at its limit of %d runs", b.limits.Runs)
	case principal != "" && reached(b.runsOf[principal], b.limits.RunsPerPrincipal):
		return busy(model.RateLimited, "you are at your limit of %d runs", b.limits.RunsPerPrincipal)
	}
	b.runs++
	b.runsOf[principal]++
	return nil
}

func (b *Bridge) releaseRun(principal string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.runs--
	b.runsOf[principal]--
	if b.runsOf[principal] == 0 {
		delete(b.runsOf, principal)
	}
}

// A replyRoom has an agent wait while its reply does not fit the budget of memory.
type replyRoom struct {
	covered int
	granted func()
}

// reach asks for the next stretch of a reply that has come to this size. A longer reply asks for more, and so fails sooner.
func (r *replyRoom) reach(ctx context.Context, size int) (err error) {
	if size < memory.Small || size <= r.covered {
		return nil
	}
	r.release()
	stretch := max(memory.Small, size/16)
	r.covered = size + stretch
	r.granted, err = memory.Process.Admit(ctx, 2*stretch)
	return err
}

func (r *replyRoom) release() {
	if r.granted != nil {
		r.granted()
	}
}

// keepWaiting follows the pause of a call whose agent waits inside it. That may last for
// days, so it counts as a run, and keeps of its request only what the rest of the reply needs.
func (c *call) keepWaiting() {
	_ = c.turn.count(false) // with no limit it cannot fail
	req := *c.request
	req.Messages = systemMessages(req.Messages)
	if c.request.acts() {
		req.Messages = append(req.Messages, c.request.Messages[len(c.request.Messages)-1])
	}
	req.Context, req.State, req.Native, req.Answers, req.replies, req.sent = nil, nil, nil, nil, nil, nil
	if len(req.Properties) > largeJSON {
		req.Properties = nil
	}
	c.request = &req
	given := *c.given.Load()
	given.Context, given.State, given.Native, given.Properties, given.New = nil, nil, nil, req.Properties, nil
	c.given.Store(&given)
}

// givesWay reports whether a new message would end a call that counts as a run, and so take its place.
func (t *thread) givesWay() bool {
	current := t.current()
	return current != nil && current.counted && current.asking() && !t.bridge.isDraining()
}

func reached(count, limit int) bool { return limit > 0 && count >= limit }

const eventOverhead = 64

// weight is roughly what an event of the agent's costs in memory.
func weight(event model.ChatEvent) int {
	switch e := event.(type) {
	case model.TextDelta:
		return eventOverhead + len(e.Text) + extraWeight(e.Extra)
	case model.TextStart:
		return eventOverhead + len(e.ID) + extraWeight(e.Extra)
	case model.TextEnd:
		return eventOverhead + extraWeight(e.Extra)
	case model.ToolInputDelta:
		return eventOverhead + len(e.Text)
	case model.File:
		return eventOverhead + len(e.Base64) + len(e.URL) + extraWeight(e.Extra)
	case model.ToolProgress:
		return eventOverhead + len(e.Output) + extraWeight(e.Extra)
	case model.Surface:
		return eventOverhead + len(e.Whole) + len(e.Change) + extraWeight(e.Extra)
	case model.StateSnapshot:
		return eventOverhead + len(e.Value) + extraWeight(e.Extra)
	case model.RunStart, model.Accepted, model.End, nil: // once in a run
		return 0
	default:
		return eventOverhead + len(encode(event))
	}
}

func extraWeight(extra *model.Extra) int {
	if extra == nil {
		return 0
	}
	return len(extra.Value)
}
