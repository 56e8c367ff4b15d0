package bridge

import "agentbridge/model"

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

func reached(count, limit int) bool { return limit > 0 && count >= limit }

// weight is roughly what an event of the agent's costs in memory.
func weight(event model.ChatEvent) int {
	const overhead = 64
	switch e := event.(type) {
	case model.TextDelta:
		return overhead + len(e.Text) + extraWeight(e.Extra)
	case model.TextStart:
		return overhead + len(e.ID) + extraWeight(e.Extra)
	case model.TextEnd:
		return overhead + extraWeight(e.Extra)
	case model.ToolInputDelta:
		return overhead + len(e.Text)
	case model.File:
		return overhead + len(e.Base64) + len(e.URL) + extraWeight(e.Extra)
	case model.RunStart, model.Accepted, model.End, nil: // once in a run
		return 0
	default:
		return overhead + len(encode(event))
	}
}

func extraWeight(extra *model.Extra) int {
	if extra == nil {
		return 0
	}
	return len(extra.Value)
}
