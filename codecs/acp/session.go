package acp

import (
	"context"
	"errors"
	"sync"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A checkpoint finds a thread's session again.
type checkpoint struct {
	Session string `json:"session"`
	Cwd     string `json:"cwd"`
	// Mark differs for each prompt. A session that lacks it has missed a turn that
	// another process of the bridge ran, and is loaded again.
	Mark string `json:"mark"`
	// Told is the hash of the instructions that the session has had.
	Told uint64 `json:"told,omitzero"`
	// Unseeded says that the session lacks the transcript still, since it has had only commands.
	Unseeded bool  `json:"unseeded,omitzero"`
	Picks    picks `json:"picks,omitzero"`
}

func readCheckpoint(stored model.JSON) (at checkpoint) {
	_ = jsonx.Unmarshal(stored, &at) // a new thread has none
	return at
}

// A session is one thread's session on a link.
type session struct {
	link    *link
	id, cwd string
	made    time.Time
	inbox   *inbox
	// thread is empty in a spare session. The link's lock guards it.
	thread string

	// These locks are taken in this order, after the thread's own at the link.
	turn       sync.Mutex // held by a run; it guards stale and shown
	changing   sync.Mutex
	publishing sync.Mutex
	// stale are the calls that earlier turns left open, and shown is what runs last told of the session.
	stale map[string]bool
	shown model.Session

	mu   sync.Mutex // guards all below
	open bool
	// mark is empty until the first prompt.
	mark string
	// abandoned says that the session must not be used again, and that nothing it sends counts.
	abandoned bool
	used      time.Time
	// host, peer and local are from the latest call.
	host  model.Thread
	peer  *model.Peer
	local bool
	// replaying says that updates are history, and replayed when the last of those came.
	replaying bool
	replayed  time.Time

	state state
	picks picks
	// aliases has, by the agent's name for a value, the name that it was set by.
	aliases     map[string]string
	doubt       bool
	corrections []string
	work        work
}

func (l *link) newSession(id, thread, cwd string) *session {
	now := time.Now()
	return &session{link: l, id: id, thread: thread, cwd: cwd, made: now, used: now, inbox: newInbox(), stale: map[string]bool{}}
}

// attach makes a call's client the session's.
func (s *session) attach(call model.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host, s.local, s.used = call.Thread, codec.IsLocal(call), time.Now()
	if call.Peer != nil && call.Peer.Protocol == protocol {
		s.peer = call.Peer
	}
}

// status returns whether the session can be used, and its mark.
func (s *session) status() (usable bool, mark string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open && !s.abandoned, s.mark
}

func (s *session) abandon() {
	s.mu.Lock()
	s.abandoned = true
	s.mu.Unlock()
	s.dropWork()
}

// An origin says where the session that find returned is from.
type origin int

const (
	wasOpen origin = iota
	reopened
	created
)

// lockThread keeps others from opening or closing a thread's session until unlock is called.
func (l *link) lockThread(ctx context.Context, thread string) (unlock func(), err error) {
	for {
		l.mu.Lock()
		held, busy := l.locked[thread]
		if !busy {
			held = make(chan struct{})
			l.locked[thread] = held
		}
		l.mu.Unlock()
		if !busy {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.locked, thread)
				close(held)
			}, nil
		}
		select {
		case <-held:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *link) sessionOf(thread string) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.threads[thread]
}

// find returns the session of a call's thread, which the caller has locked. It has had no prompt if its mark is empty.
func (l *link) find(ctx context.Context, call model.Call, cwd string, at checkpoint) (*session, origin, error) {
	known := l.sessionOf(call.ThreadID)
	if known != nil && known.cwd == cwd {
		if usable, mark := known.status(); usable && (mark == "" || known.id == at.Session && mark == at.Mark) {
			known.attach(call)
			return known, wasOpen, nil
		}
	}
	if at.Session != "" && at.Cwd == cwd {
		if s, err := l.restore(ctx, call, at); s != nil || err != nil {
			return s, reopened, err
		}
	}
	if known != nil { // after a rewind, or in another folder
		known.abandon()
		contain.Go(func() { known.close() })
	}
	s, err := l.create(ctx, call, cwd)
	return s, created, err
}

// restore returns nil if the agent no longer has the session.
func (l *link) restore(ctx context.Context, call model.Call, at checkpoint) (*session, error) {
	method := methodLoad
	if has(l.greeting.Can.Session.Resume) {
		method = methodResume
	} else if !l.greeting.Can.Load {
		return nil, nil
	}
	l.mu.Lock()
	s := l.sessions[at.Session]
	if s == nil {
		s = l.newSession(at.Session, call.ThreadID, at.Cwd)
		l.sessions[s.id] = s
	}
	taken := s.thread != call.ThreadID // an agent that counts its sessions gives the same ids after a restart
	l.mu.Unlock()
	s.mu.Lock()
	abandoned := s.abandoned
	s.mu.Unlock()
	if taken || abandoned {
		return nil, nil
	}
	s.close()
	s.attach(call)
	s.mu.Lock()
	s.open, s.mark, s.picks, s.replaying, s.replayed = false, at.Mark, at.Picks.clone(), true, time.Time{}
	s.mu.Unlock()

	var result model.JSON
	err := l.signedIn(ctx, method, l.where(about(s.id), at.Cwd, call), &result)
	if err == nil && method == methodLoad {
		err = s.awaitReplay(ctx)
	}
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Kind == model.AgentFailed { // agents agree on no code for "not found"
		l.drop(s)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.replaying = false
	s.state.opened(jsonx.Parse(result))
	s.mu.Unlock()
	return s, s.prepare(ctx)
}

// A replay that follows the answer to session/load is over after replayQuiet. Gemini CLI's always follows, and gets replayDelay to begin.
const (
	replayQuiet = 300 * time.Millisecond
	replayDelay = 2 * time.Second
)

func (s *session) awaitReplay(ctx context.Context) error {
	for answered := time.Now(); ; {
		s.mu.Lock()
		last := s.replayed
		s.mu.Unlock()
		until := answered.Add(replayQuiet)
		switch {
		case last.IsZero() && s.link.isGemini():
			until = answered.Add(replayDelay)
		case last.After(answered):
			until = last.Add(replayQuiet)
		}
		if !time.Now().Before(until) {
			return nil
		}
		select {
		case <-time.After(min(time.Until(until), replayQuiet)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// create makes a session for a call's thread, or a spare one if it has none.
func (l *link) create(ctx context.Context, call model.Call, cwd string) (*session, error) {
	if s := l.takeSpare(call, cwd); s != nil {
		s.attach(call)
		return s, nil
	}
	return l.make(ctx, call, cwd, methodNew, jsonx.Open(nil))
}

// make sends a request whose result is a new session.
func (l *link) make(ctx context.Context, call model.Call, cwd, method string, params jsonx.Builder) (*session, error) {
	l.countMaking(1)
	defer l.countMaking(-1)
	var data model.JSON
	if err := l.signedIn(ctx, method, l.where(params, cwd, call), &data); err != nil {
		return nil, err
	}
	result := jsonx.Parse(data)
	s := l.newSession(result.String("sessionId"), call.ThreadID, cwd)
	if s.id == "" {
		return nil, &model.Error{Kind: model.BadReply, Phase: model.PhaseConnect, Detail: "its answer to " + method + " has no sessionId"}
	}
	s.state.opened(result)
	s.attach(call)
	l.register(s)
	if err := s.prepare(ctx); err != nil {
		l.drop(s)
		return nil, err
	}
	if method == methodNew {
		l.agent.remember(s)
	}
	return s, nil
}

func (l *link) countMaking(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.making += change; l.making == 0 {
		clear(l.early)
	}
}

// register has a session get its messages, those that came early first.
func (l *link) register(s *session) {
	for {
		l.mu.Lock()
		early := l.early[s.id]
		delete(l.early, s.id)
		if early == nil {
			l.sessions[s.id] = s
		}
		l.mu.Unlock()
		if early == nil {
			return
		}
		for _, m := range early {
			s.receive(&m)
		}
	}
}

// takeSpare returns a session that no thread has. A local client gets none, since it brings servers of its own.
func (l *link) takeSpare(call model.Call, cwd string) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.threads[""]
	if s == nil || s.cwd != cwd || codec.IsLocal(call) {
		return nil
	}
	if usable, _ := s.status(); !usable {
		return nil
	}
	delete(l.threads, "")
	s.thread, l.threads[call.ThreadID] = call.ThreadID, s
	return s
}

// prepare takes up a session that the agent has opened.
func (s *session) prepare(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.configure(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	s.open = true
	s.noteLateSettings()
	s.mu.Unlock()
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	l.threads[s.thread] = s
	return nil
}

// drop forgets a session.
func (l *link) drop(s *session) {
	s.dropWork()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sessions[s.id] == s {
		delete(l.sessions, s.id)
	}
	if l.threads[s.thread] == s {
		delete(l.threads, s.thread)
	}
}

// close frees the session at the agent if that does no harm, and reports whether it is closed.
func (s *session) close() bool {
	l := s.link
	s.mu.Lock()
	closes := s.open && (l.greeting.reopens() || (s.abandoned || s.mark == "") && has(l.greeting.Can.Session.Close))
	s.open = s.open && !closes
	closed := !s.open
	s.mu.Unlock()
	if closes {
		s.dropWork()
		ctx, cancel := context.WithTimeout(l.Life, cancelTime)
		defer cancel()
		_ = l.call(ctx, methodClose, about(s.id).Close(), nil) // it is opened again either way
	}
	return closed
}

// release ends a run's use of the session.
func (s *session) release() {
	s.stopReading()
	s.mu.Lock()
	s.used = time.Now()
	s.mu.Unlock()
	s.turn.Unlock()
	s.link.sweep()
}

// sweep now and then closes the sessions that have long been idle, since an agent that is never idle as a whole would keep them all.
func (l *link) sweep() {
	idle := l.agent.target.Settings.Idle()
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.swept) < idle {
		return
	}
	l.swept = time.Now()
	for thread, s := range l.threads {
		if s.isIdle(idle) {
			contain.Go(func() { l.closeIf(thread, func(s *session) bool { return s.isIdle(idle) }) })
		}
	}
}

func (s *session) isIdle(idle time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.used) >= idle && s.work.limit == nil
}

// closeIf closes a thread's session if it fits, and no run has it.
func (l *link) closeIf(thread string, fits func(*session) bool) {
	unlock, err := l.lockThread(l.Life, thread)
	if err != nil {
		return // the link is ending, and all its sessions with it
	}
	defer unlock()
	s := l.sessionOf(thread)
	if s == nil || !s.turn.TryLock() {
		return
	}
	defer s.turn.Unlock()
	if fits(s) && s.close() {
		l.drop(s)
	}
}
