package bridge

import "agentbridge/model"

// Unreached returns the failure of this process's latest call to an agent, if that
// call found nobody to take it. It is nil once the agent has replied again.
func (b *Bridge) Unreached(agent string) *model.Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unreached[agent]
}

// noteHealth records a sign of life if failure is nil, and otherwise a failure that shows the agent to be away.
func (b *Bridge) noteHealth(agent string, failure *model.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case failure == nil:
		delete(b.unreached, agent)
	case failure.Kind == model.Unreachable:
		// What the agent said may quote one user's conversation, and anyone may ask for its health.
		b.unreached[agent] = &model.Error{Kind: failure.Kind, Detail: failure.Detail, Phase: failure.Phase}
	}
}
