// Package mcpclient keeps the connection to one MCP server, over HTTP or stdio and
// in either generation of the protocol. It connects when first needed, connects
// again after a failure, hangs up when idle, and brings the progress and the
// questions of each call to whoever made it.
//
// A server of the 2025 revisions may keep state in a session, as a browser keeps its page,
// so a session belongs to the first thread that calls a tool in it. On stdio a session is
// a process. A process with no such state serves all calls side by side. Over HTTP each
// call to a stateless server has a session to itself, since the SDK ends one for a bad reply.
package mcpclient

import (
	"context"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// Stateless is the first revision that has no sessions. Revisions sort as strings.
const Stateless = "2026-07-28"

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
	// Rules may be set before the first use.
	Rules config.MCPTools

	target   codec.Target
	endpoint codec.Endpoint // or else command
	command  child.Command
	// old is set once a process has failed to cope with server/discover.
	old atomic.Bool
	// needTasks has the names of the tools that can be called only as tasks.
	needTasks sync.Map

	life    context.Context
	stop    context.CancelFunc
	closing sync.WaitGroup

	mu        sync.Mutex
	sessions  []*session
	changed   chan struct{} // closed, and replaced, when a session connects or is released
	exclusive bool          // the last session could not be shared
	// listed is the last listing of a session that no thread owned, and listedFor its caller.
	listed    *Listing
	listedFor string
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

// A Listing is what a server offers.
type Listing struct {
	Tools        []*sdk.Tool
	Instructions string
}

// Tools is the tools of [Server.List].
func (s *Server) Tools(ctx context.Context, call model.Call) ([]*sdk.Tool, error) {
	listing, err := s.List(ctx, call)
	return listing.Tools, err
}

// List asks in the thread's own session if it has one. Excluded tools are left out.
func (s *Server) List(ctx context.Context, call model.Call) (listing Listing, err error) {
	want := s.claimOf(call)
	want.reads = true
	if known := s.listingIfFull(want); known != nil {
		return *known, nil
	}
	err = s.use(capture.Without(ctx), want, func(ctx context.Context, in *session) error {
		listing = Listing{Instructions: in.client.InitializeResult().Instructions}
		for tool, err := range in.client.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			if !s.Rules.Excludes(tool.Name) {
				listing.Tools = append(listing.Tools, tool)
			}
		}
		s.keepListing(in, listing)
		return nil
	})
	return listing, err
}

// Call runs a tool to its end, however often it asks for input. The listener has
// heard all the progress that came before the result, and hears nothing after.
func (s *Server) Call(ctx context.Context, call model.Call, params sdk.CallToolParams, listener Listener) (*sdk.CallToolResult, error) {
	return s.call(ctx, s.claimOf(call), params, listener, false)
}

// Round is like [Server.Call], but returns a stateless server's result that has [Questions].
// Nothing then waits at the server, so any process can send the answers in a later round.
func (s *Server) Round(ctx context.Context, call model.Call, params sdk.CallToolParams, listener Listener) (*sdk.CallToolResult, error) {
	return s.call(ctx, s.claimOf(call), params, listener, true)
}

func (s *Server) call(ctx context.Context, want claim, params sdk.CallToolParams, listener Listener, pause bool) (result *sdk.CallToolResult, err error) {
	err = s.use(ctx, want, func(ctx context.Context, in *session) (err error) {
		ctx, stop := in.withTimeout(ctx, s.Rules.TimeoutOf(params.Name))
		defer stop()
		result, err = in.call(ctx, params, follower{listener, want.thread}, pause)
		if err != nil && ctx.Err() != nil {
			s.checkOn(in)
			return context.Cause(ctx)
		}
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
func (s *Server) use(ctx context.Context, want claim, do func(context.Context, *session) error) error {
	ctx = codec.WithCaller(ctx, model.Call{Request: model.Request{Header: want.header}})
	for {
		in, fresh, err := s.acquire(ctx, want)
		if err != nil {
			return err
		}
		try := new(attempt)
		err = do(withAttempt(ctx, try), in)
		lost := err != nil && ctx.Err() == nil && in.lost(err, try)
		if err != nil {
			err = in.explain(ctx, err, try)
		}
		// After a cancel, a question that was on its way would go to the session's next call,
		// which is harmless only if that is the same thread's.
		cancelled := ctx.Err() != nil && !in.shared && !in.stateful
		s.release(in, lost || cancelled)
		if !lost || fresh {
			return err
		}
	}
}
