package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/model"
)

const (
	// The default bounds on the sessions of one server. When all processes are busy, further calls wait their turn.
	maxProcesses    = 16
	maxHTTPSessions = 256
	// cancelTime is how long a session is kept for the notice of a cancel to arrive.
	cancelTime = time.Second
	// pingTime is how long a server may take to show that a cancelled call has not left it stuck.
	pingTime = 5 * time.Second
)

type thread struct{ principal, id string }

// A claim says which session will do for a request.
type claim struct {
	thread thread
	// owner is the thread, or the zero value if all share a session.
	owner thread
	// caller is the forwarded headers. Callers whom the server can tell apart never share a session.
	caller string
	header http.Header
	// reads says that the request leaves no state behind.
	reads bool
	// anyThread says that the latest of the principal's sessions will do.
	anyThread bool
}

func (s *Server) claimOf(call model.Call) claim {
	var caller strings.Builder
	for _, name := range s.target.Settings.ForwardHeaders {
		caller.WriteString(strings.Join(call.Header.Values(name), ",") + "\n")
	}
	want := claim{thread: thread{call.Principal, call.ThreadID}, caller: caller.String(), header: call.Header}
	if !s.target.Settings.ShareSession {
		want.owner = want.thread
	}
	return want
}

// claimOfView is for a view, whose requests name no thread.
func (s *Server) claimOfView(call model.Call) claim {
	want := s.claimOf(call)
	want.anyThread = true
	return want
}

// acquire returns the session that the thread owns, or else a free one or a new one, which a call of a tool makes the thread's.
func (s *Server) acquire(ctx context.Context, want claim) (in *session, fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if s.life.Err() != nil {
			return nil, false, model.Errorf(model.Interrupted, "the bridge is stopping")
		}
		in := cmp.Or(s.owned(want), s.free(want))
		if in != nil && in.ready {
			in.users++
			if in.stateful && in.owner == nil && !want.reads {
				in.owner = &want.owner
			}
			return in, false, nil
		}
		if in == nil && !s.mayServeSoon(want) && s.makeRoom() {
			in, err = s.open(ctx, want)
			return in, true, err
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if ctx.Err() != nil {
			return nil, false, model.AsError(context.Cause(ctx), model.Timeout)
		}
	}
}

// owned may return a session that is still connecting.
func (s *Server) owned(want claim) (found *session) {
	for _, in := range s.sessions {
		if in.owner == nil || in.caller != want.caller || in.ready && !in.alive() {
			continue
		}
		fits := *in.owner == want.owner || want.anyThread && in.owner.principal == want.owner.principal
		if fits && (found == nil || in.used.After(found.used)) {
			found = in
		}
	}
	return found
}

func (s *Server) free(want claim) *session {
	for _, in := range s.sessions {
		if in.ready && in.owner == nil && in.caller == want.caller && (in.users == 0 || in.shared || in.stateful && want.reads) && in.alive() {
			return in
		}
	}
	return nil
}

// mayServeSoon reports whether a process is starting that may turn out to serve this request too.
func (s *Server) mayServeSoon(want claim) bool {
	return s.endpoint.URL == nil && slices.ContainsFunc(s.sessions, func(in *session) bool {
		return !in.ready && in.caller == want.caller && (!s.exclusive || in.owner == nil)
	})
}

func (s *Server) limit() int {
	switch configured := s.target.Settings.MaxSessions; {
	case configured > 0:
		return configured
	case s.endpoint.URL != nil:
		return maxHTTPSessions
	default:
		return maxProcesses
	}
}

// makeRoom ends the sessions that have been idle longest, and reports whether another may be opened.
// A call over HTTP never waits, since the runs in progress are bounded already.
func (s *Server) makeRoom() bool {
	for len(s.sessions) >= s.limit() {
		var oldest *session
		for _, in := range s.sessions {
			if in.ready && in.users == 0 && (oldest == nil || in.used.Before(oldest.used)) {
				oldest = in
			}
		}
		if oldest == nil {
			return s.endpoint.URL != nil
		}
		if oldest.owner != nil {
			s.target.Log.Info().Int("max_sessions", s.limit()).Msg("ended the MCP session of an idle thread to make room")
		}
		s.retire(oldest, 0)
	}
	return true
}

// listingIfFull spares a thread its session where another only wants to know the tools.
func (s *Server) listingIfFull(want claim) *Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) < s.limit() || s.listedFor != want.caller || s.owned(want) != nil || s.free(want) != nil {
		return nil
	}
	return s.listed
}

func (s *Server) keepListing(in *session, listing Listing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.stateful && in.owner == nil {
		s.listed, s.listedFor = &listing, in.caller
	}
}

// open adds a session. It lets go of the lock while it connects.
func (s *Server) open(ctx context.Context, want claim) (*session, error) {
	in := &session{server: s, caller: want.caller, users: 1, used: time.Now()}
	if !want.reads {
		in.owner = &want.owner
	}
	s.sessions = append(s.sessions, in)
	s.closing.Add(1)
	defer s.closing.Done()
	s.mu.Unlock()
	err := in.connect(ctx)
	s.mu.Lock()
	if err == nil && s.life.Err() != nil {
		s.closing.Go(contain.Func(in.close))
		err = model.Errorf(model.Interrupted, "the bridge is stopping")
	}
	if err != nil {
		s.retire(in, 0)
		return nil, err
	}
	if !in.stateful {
		in.owner = nil
	}
	in.ready, s.exclusive = true, !in.shared
	in.idle = time.AfterFunc(s.target.Settings.Idle(), contain.Func(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if in.users == 0 {
			s.retire(in, 0)
		}
	}))
	contain.Go(func() {
		_ = in.client.Wait() // the calls in progress report why
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retire(in, 0)
	})
	s.announce()
	return in, nil
}

func (s *Server) release(in *session, spent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.users--
	in.used = time.Now()
	in.idle.Reset(s.target.Settings.Idle())
	if spent {
		s.retire(in, cancelTime)
	}
	s.announce()
}

// checkOn ends a thread's session if the server no longer answers in it. Otherwise the thread keeps its state.
func (s *Server) checkOn(in *session) {
	if !in.stateful {
		return
	}
	contain.Go(func() {
		ctx, cancel := context.WithTimeout(in.life, pingTime)
		defer cancel()
		if err := in.client.Ping(ctx, nil); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.retire(in, 0)
		}
	})
}

// retire takes a session out of use, and closes it after a delay.
func (s *Server) retire(in *session, delay time.Duration) {
	i := slices.Index(s.sessions, in)
	if i < 0 {
		return
	}
	s.sessions = slices.Delete(s.sessions, i, i+1)
	s.announce()
	if in.ready {
		in.idle.Stop()
		s.closing.Go(contain.Func(func() {
			time.Sleep(delay)
			in.close()
		}))
	}
}

func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
