package aisdk

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// resume sends the current message from its start, unless the client has missed nothing.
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
		if in.version != v4 { // whose client takes a reply with no body for an error
			w.WriteHeader(http.StatusNoContent)
		}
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
		return in.missed.has(key, run) || time.Since(run.Updated) < in.Config().ReplayTime.Std()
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

// A remainder leaves out what a v4 client has of a run. When a reply breaks off
// after a tool's result, that client posts again by itself, and adds to its message.
type remainder struct {
	*encoder
	// until is the call whose result is the last that the client has, while that is yet to come.
	until string
}

func newRemainder(e *encoder, run *bridge.Run, held model.Message) *remainder {
	r := &remainder{encoder: e}
	log, start := run.Log()
	for _, event := range log[start:] {
		if result, ok := event.(model.ToolResult); ok && slices.ContainsFunc(held.Parts, func(part model.Part) bool {
			use, ok := part.(model.ToolUse)
			return ok && use.Result != nil && use.Call.ID == result.ID
		}) {
			r.until = result.ID
		}
	}
	return r
}

func (r *remainder) Encode(dst []byte, event model.ChatEvent) []byte {
	encoded := r.encoder.Encode(dst, event)
	if r.until == "" {
		return encoded
	}
	if result, ok := event.(model.ToolResult); ok && result.ID == r.until {
		r.until = ""
	}
	return dst
}

// missedEndings knows better than a run's Unheard where a client left during the
// last write, or has come back for the reply since.
type missedEndings struct {
	mu      sync.Mutex
	threads map[bridge.ThreadKey]delivery
}

type delivery struct {
	run    string
	missed bool
}

// maxMissed can be small, since a thread that is forgotten falls back on Unheard.
const maxMissed = 1 << 10

func (m *missedEndings) set(key bridge.ThreadKey, run *bridge.Run, missed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.threads, key); !missed && !run.Joined {
		return
	}
	for other := range m.threads {
		if len(m.threads) < maxMissed {
			break
		}
		delete(m.threads, other)
	}
	put(&m.threads, key, delivery{run.ID, missed})
}

func (m *missedEndings) has(key bridge.ThreadKey, run *bridge.Run) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.threads[key]; last.run == run.ID {
		return last.missed
	}
	return run.Unheard
}
