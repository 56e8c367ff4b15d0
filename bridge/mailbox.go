package bridge

import (
	"context"
	"sync"

	"agentbridge/model"
)

// A mailbox hands answers to an agent that waits inside its call. Either side may come first.
type mailbox struct {
	mu        sync.Mutex
	slots     map[string]chan model.Answer
	collected map[string]bool // by the ids of their asks
}

func (m *mailbox) slot(key string) chan model.Answer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.slots[key] == nil {
		if m.slots == nil {
			m.slots, m.collected = map[string]chan model.Answer{}, map[string]bool{}
		}
		m.slots[key] = make(chan model.Answer, 1)
	}
	return m.slots[key]
}

func (m *mailbox) put(answer model.Answer) {
	slot := m.slot(answer.Ask.Key)
	select {
	case slot <- answer:
	default:
	}
}

// clear forgets an answer that was never collected, before its key is used again.
func (m *mailbox) clear(key string) {
	select {
	case <-m.slot(key):
	default:
	}
}

// wait prefers an answer to the end of ctx, since a denial comes together with a cancel.
func (m *mailbox) wait(ctx context.Context, key string) (model.Answer, error) {
	slot := m.slot(key)
	select {
	case answer := <-slot:
		return m.collect(answer), nil
	case <-ctx.Done():
	}
	select {
	case answer := <-slot:
		return m.collect(answer), nil
	default:
		return model.Answer{}, context.Cause(ctx)
	}
}

func (m *mailbox) collect(answer model.Answer) model.Answer {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collected[answer.Ask.ID] = true
	return answer
}

// wasCollected reports whether wait has handed out the answer to the ask with this id.
func (m *mailbox) wasCollected(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.collected[id]
}
