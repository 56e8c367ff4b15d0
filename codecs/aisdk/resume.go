package aisdk

import (
	"net/http"
	"sync"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// resume sends the current message from its start, or 204 if the client has missed nothing.
func (in inbound) resume(w http.ResponseWriter, r *http.Request, chat string) {
	if _, err := in.Agent(r); err != nil {
		codec.Refuse(w, err)
		return
	}
	key := codec.Key(r, chat)
	run, err := in.Bridge.Latest(r.Context(), key)
	if err != nil && model.AsError(err, model.Internal).Kind != model.NotFound {
		codec.Refuse(w, err)
		return
	}
	if err != nil || !in.worthResuming(key, run) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	log, start := run.Log()
	in.stream(w, r, run, codec.Stream{
		Replay: true,
		// The run's losses were counted when it was first sent.
		NewEncoder: func(func(model.Report)) codec.Encoder { return newReplay(in.encoder(r), log[:start+1]) },
	})
}

// worthResuming is false for a reply that was delivered. An app that resumes does so
// on every page load, and v4 and the first patches would show the reply twice.
func (in inbound) worthResuming(key bridge.ThreadKey, run *bridge.Run) bool {
	log, _ := run.Log()
	end, over := log[len(log)-1].(model.End)
	switch {
	case !over:
		return true
	case end.Outcome == model.Cancelled:
		return false
	case end.Outcome == model.Paused && in.version != v4, end.Err != nil && end.Err.Kind == model.Interrupted:
		return true
	default:
		return in.missed.has(key)
	}
}

// A replay encodes a turn's log as one stream, which holds the last message whole.
type replay struct {
	*encoder
	// first is the run that began the message, and last the run to follow.
	first, last int
}

// newReplay takes the log up to the start of the run to follow.
func newReplay(e *encoder, log []model.ChatEvent) *replay {
	r := &replay{encoder: e}
	for _, event := range log {
		if start, ok := event.(model.RunStart); ok {
			if r.last++; len(start.Input) > 0 {
				r.first = r.last
			}
		}
	}
	return r
}

func (r *replay) Encode(dst []byte, event model.ChatEvent) []byte {
	encoded := r.encoder.Encode(dst, event)
	if r.past = r.runs < r.last; r.runs < r.first {
		return dst
	}
	return encoded
}

// missedEndings holds the threads whose client left before the end of its reply.
type missedEndings struct {
	mu      sync.Mutex
	threads map[bridge.ThreadKey]bool
}

const maxMissed = 1 << 14

func (m *missedEndings) set(key bridge.ThreadKey, missed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.threads, key); !missed {
		return
	}
	for other := range m.threads {
		if len(m.threads) < maxMissed {
			break
		}
		delete(m.threads, other)
	}
	put(&m.threads, key, true)
}

func (m *missedEndings) has(key bridge.ThreadKey) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.threads[key]
}
