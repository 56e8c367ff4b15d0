package acp

import (
	"context"
	"iter"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file listens to a session between its prompts.

// receive takes a message from the goroutine that reads the agent.
func (s *session) receive(m *message) {
	if !s.observe(m) {
		return
	}
	switch s.inbox.offer(m) {
	case taken:
	case first:
		contain.Go(s.wake)
	case unwanted:
		s.passOn(*m)
	case overflowed:
		s.link.agent.target.Log.Warn().Msg("output of the agent's was dropped, since no turn could begin for it")
		s.link.pass(nil, *m)
	}
}

// observe keeps what a message says of the session, and leaves in it what is for a run.
func (s *session) observe(m *message) (wanted bool) {
	changed, history, gone := s.keep(m)
	if gone {
		s.link.pass(nil, *m)
		return false
	}
	if changed {
		s.publish()
	}
	if m.kind == kindSettings && s.needsCorrection() {
		contain.Go(s.correctNow)
	}
	return !history
}

// keep is the part of observe that needs the session's lock.
func (s *session) keep(m *message) (changed, history, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = m.method == methodUpdate && s.state.take(m, s.link.isGemini())
	if m.kind == kindSettings {
		s.noteLateSettings()
	}
	s.watchWork(m)
	history = s.replaying && m.method == methodUpdate && m.kind != kindSettings
	if history {
		s.replayed = time.Now()
	}
	return changed, history, s.abandoned
}

// passOn gives the session's client a message that needs no turn. It shows that the agent is not idle.
func (s *session) passOn(m message) {
	if m.method == "" {
		return
	}
	s.mu.Lock()
	peer := s.peer
	s.used = time.Now()
	s.mu.Unlock()
	s.link.agent.Hold()
	defer s.link.agent.Release()
	s.link.pass(peer, m)
}

// stopReading ends a run's use of the inbox.
func (s *session) stopReading() {
	loose, waiting := s.inbox.stopReading()
	for _, m := range loose {
		s.passOn(m)
	}
	if waiting {
		contain.Go(s.wake)
	}
}

// wake begins a turn for the output that waits. A prompt that gets there first takes that for its own.
func (s *session) wake() {
	for pause := settleTime; s.inbox.isWaiting() && s.link.Life.Err() == nil; pause = min(2*pause, lastLook) {
		s.mu.Lock()
		thread := s.host
		s.mu.Unlock()
		var err error = model.Errorf(model.NotFound, "the session has no thread")
		if thread != nil {
			s.link.agent.Hold()
			err = thread.Begin(s.carryOn)
			s.link.agent.Release()
		}
		if err != nil && model.AsError(err, model.Internal).Kind == model.NotFound {
			for _, m := range s.inbox.takeWaiting() {
				s.passOn(m)
			}
			return
		}
		time.Sleep(pause)
	}
}

// carryOn is the reply of a turn that the agent has begun.
func (s *session) carryOn(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return s.link.agent.reply(ctx, call, func(ctx context.Context, r *run) error {
		s.link.agent.Hold()
		defer s.link.agent.Release()
		s.turn.Lock()
		defer s.release()
		r.link, r.session = s.link, s
		s.inbox.startReading()
		r.decoder.emit(model.Accepted{})
		return r.follow(ctx, nil)
	})
}

// workTime bounds how long work in the background keeps an agent from being idle, since its end may go unseen.
const workTime = 6 * time.Hour

// work is what a session does in the background, as far as the agent tells.
type work struct {
	// tasks counts Claude's, and calls are those that were still running when their turn ended.
	tasks int
	calls map[string]bool
	// limit is set while the work holds the link.
	limit *time.Timer
}

// watchWork needs the session's lock.
func (s *session) watchWork(m *message) {
	switch {
	case m.kind == "tool_call_update":
		u := jsonx.Parse(m.update)
		if startsTask(u) {
			s.work.tasks++
		}
		if isOver(u.String("status")) {
			delete(s.work.calls, u.String("toolCallId"))
		}
	case m.kind == "usage_update" && s.work.tasks > 0 && originOf(m) == "task-notification":
		s.work.tasks--
	default:
		return
	}
	s.holdForWork()
}

// holdForWork needs the session's lock.
func (s *session) holdForWork() {
	w, keeper := &s.work, s.link.agent
	switch working := w.tasks > 0 || len(w.calls) > 0; {
	case working && w.limit == nil:
		keeper.Hold()
		w.limit = time.AfterFunc(workTime, contain.Func(s.dropWork))
	case !working && w.limit != nil:
		w.limit.Stop()
		w.limit = nil
		keeper.Release()
	}
}

func (s *session) dropWork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.tasks, s.work.calls = 0, nil
	s.holdForWork()
}

// leaveRunning notes the calls that a turn has left without a result. Unless it was stopped, those that run count as work.
func (s *session) leaveRunning(calls []*call, stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range calls {
		s.stale[c.id] = true
		if c.isRunning() && !stopped {
			put(&s.work.calls, c.id, true)
		}
	}
	s.holdForWork()
}
