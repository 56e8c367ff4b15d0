package bridge

import (
	"context"
	"sync"

	"agentbridge/model"
)

// A mailbox hands answers to an agent that waits inside its call. Either side may come first.
type mailbox struct {
	mu    sync.Mutex
	slots map[string]chan model.Answer
}

func (m *mailbox) slot(key string) chan model.Answer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.slots[key] == nil {
		if m.slots == nil {
			m.slots = map[string]chan model.Answer{}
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
		return answer, nil
	case <-ctx.Done():
	}
	select {
	case answer := <-slot:
		return answer, nil
	default:
		return model.Answer{}, context.Cause(ctx)
	}
}
