// Package mcpclient keeps the connection to one MCP server, over HTTP or stdio and
// in either generation of the protocol. It connects when first needed, connects
// again after a failure, hangs up when idle, and brings the progress and the
// questions of each call to whoever made it.
//
// A server of the 2025 revisions does not say which call a question belongs to, so
// each call to one has a session to itself. So does each call over HTTP, where the SDK
// ends a whole session for one bad reply. On stdio a session is a process.
package mcpclient

import (
	"context"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/child"
	"agentbridge/model"
)

// Stateless is the first revision that has no sessions. Revisions sort as strings.
const Stateless = "2026-07-28"

const (
	// maxProcesses bounds the processes of one server. Further calls wait their turn.
	maxProcesses = 16
	// cancelTime is how long a session is kept for the notice of a cancel to arrive.
	cancelTime = time.Second
)

// Self is how the bridge names itself to servers and to hosts.
func Self() *sdk.Implementation {
	self := &sdk.Implementation{Name: "agentbridge", Version: "(devel)"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		self.Version = build.Main.Version
	}
	return self
}

// A Server is safe for concurrent use. Its errors are *model.Error.
type Server struct {
	target   codec.Target
	endpoint codec.Endpoint // or else command
	command  child.Command
	// old is set once a process has failed to cope with server/discover.
	old atomic.Bool

	life    context.Context
	stop    context.CancelFunc
	closing sync.WaitGroup

	mu        sync.Mutex
	sessions  []*session
	changed   chan struct{} // closed, and replaced, when a session connects or is released
	exclusive bool          // the last session could not be shared
}

// New checks the address of a server, a URL or a command line, without contacting it.
func New(target codec.Target, address string) (s *Server, err error) {
	s = &Server{target: target, changed: make(chan struct{})}
	if first, _, _ := strings.Cut(address, " "); strings.Contains(first, "://") {
		s.endpoint, err = target.Endpoint(address)
	} else {
		s.command, err = target.Command(address)
	}
	if err != nil {
		return nil, err
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Tools lists the server's tools. Of the call, only the caller's headers are used.
func (s *Server) Tools(ctx context.Context, call model.Call) (tools []*sdk.Tool, err error) {
	err = s.use(ctx, call, func(ctx context.Context, in *session) error {
		tools = nil
		for tool, err := range in.client.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			tools = append(tools, tool)
		}
		return nil
	})
	return tools, err
}

// Call runs a tool to its end, however often it asks for input. The listener has
// heard all the progress that came before the result, and hears nothing after.
func (s *Server) Call(ctx context.Context, call model.Call, params sdk.CallToolParams, listener Listener) (*sdk.CallToolResult, error) {
	return s.call(ctx, call, params, listener, false)
}

// Round is like [Server.Call], but returns a stateless server's result that has [Questions].
// Nothing then waits at the server, so any process can send the answers in a later round.
func (s *Server) Round(ctx context.Context, call model.Call, params sdk.CallToolParams, listener Listener) (*sdk.CallToolResult, error) {
	return s.call(ctx, call, params, listener, true)
}

func (s *Server) call(ctx context.Context, call model.Call, params sdk.CallToolParams, listener Listener, pause bool) (result *sdk.CallToolResult, err error) {
	err = s.use(ctx, call, func(ctx context.Context, in *session) (err error) {
		result, err = in.call(ctx, params, listener, pause)
		return err
	})
	return result, err
}

// Close ends every session, and returns when the processes are gone.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop()
	for len(s.sessions) > 0 {
		s.retire(s.sessions[0], 0)
	}
	s.mu.Unlock()
	s.closing.Wait()
	return nil
}

// use runs do in a session, and in another if the server turns out to have lost that one.
func (s *Server) use(ctx context.Context, call model.Call, do func(context.Context, *session) error) error {
	ctx = codec.WithCaller(ctx, call)
	var caller strings.Builder
	for _, name := range s.target.Settings.ForwardHeaders {
		caller.WriteString(strings.Join(call.Header.Values(name), ",") + "\n")
	}
	for {
		in, fresh, err := s.acquire(ctx, caller.String())
		if err != nil {
			return err
		}
		try := new(attempt)
		err = do(withAttempt(ctx, try), in)
		lost := err != nil && ctx.Err() == nil && in.lost(err, try)
		if err != nil {
			err = in.explain(ctx, err, try)
		}
		// After a cancel, a question that was on its way would go to the session's next call.
		s.release(in, lost || ctx.Err() != nil && !in.shared)
		if !lost || fresh {
			return err
		}
	}
}

// acquire returns a session that was opened with the same forwarded headers, so that
// callers whom the server can tell apart never share one.
func (s *Server) acquire(ctx context.Context, caller string) (in *session, fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if s.life.Err() != nil {
			return nil, false, model.Errorf(model.Interrupted, "the bridge is stopping")
		}
		connecting := false
		for _, in := range s.sessions {
			if in.caller == caller && in.ready && (in.shared || in.users == 0) && in.alive() {
				in.users++
				return in, false, nil
			}
			connecting = connecting || in.caller == caller && !in.ready
		}
		// A session that is being opened may turn out to serve this call too.
		if s.endpoint.URL != nil || (!connecting || s.exclusive) && len(s.sessions) < maxProcesses {
			in, err = s.open(ctx, caller)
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

// open adds a session. It lets go of the lock while it connects.
func (s *Server) open(ctx context.Context, caller string) (*session, error) {
	in := &session{server: s, caller: caller, users: 1}
	s.sessions = append(s.sessions, in)
	s.closing.Add(1)
	defer s.closing.Done()
	s.mu.Unlock()
	err := in.connect(ctx)
	s.mu.Lock()
	if err == nil && s.life.Err() != nil {
		s.closing.Go(in.close)
		err = model.Errorf(model.Interrupted, "the bridge is stopping")
	}
	if err != nil {
		s.retire(in, 0)
		return nil, err
	}
	in.ready, s.exclusive = true, !in.shared
	in.idle = time.AfterFunc(s.target.Settings.Idle(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if in.users == 0 {
			s.retire(in, 0)
		}
	})
	go func() {
		_ = in.client.Wait() // the calls in progress report why
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retire(in, 0)
	}()
	s.announce()
	return in, nil
}

func (s *Server) release(in *session, spent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.users--
	if in.idle.Reset(s.target.Settings.Idle()); spent {
		s.retire(in, cancelTime)
	}
	s.announce()
}

// retire takes a session out of use, and closes it after a delay.
func (s *Server) retire(in *session, delay time.Duration) {
	i := slices.Index(s.sessions, in)
	if i < 0 {
		return
	}
	s.sessions = slices.Delete(s.sessions, i, i+1)
	if s.announce(); in.ready {
		in.idle.Stop()
		s.closing.Go(func() {
			time.Sleep(delay)
			in.close()
		})
	}
}

func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
