package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/audit"
	"agentbridge/internal/codec"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/contain"
	"agentbridge/model"
)

// sessionLife is how long a session of a 2025 revision is kept with no request. It is
// long because many hosts do not open another when theirs is gone.
const sessionLife = 24 * time.Hour

// inbound serves hosts. One server of the SDK answers them all, and finds in each
// request's context which host it comes from.
type inbound struct {
	*codec.Server
	// start sets the three fields below, when the first host comes.
	start               sync.Once
	server              *sdk.Server
	stateless, stateful http.Handler

	mu       sync.Mutex
	sessions map[string]*host
	about    map[string]described // by agent
}

// A host is a session, a pipe, or one stateless request.
type host struct {
	principal string
	// agents are those that it is offered.
	agents []string
	// onlyJSON says that it reads no stream, and so no request in the course of a call.
	onlyJSON bool
	// request is the context of the one that it began with.
	request context.Context
	// life is done when the host has left.
	life  context.Context
	leave context.CancelCauseFunc
	// These two are guarded by inbound.mu. unwatch lets go of the token of the session's last request.
	used    time.Time
	unwatch func()

	questions sync.Map // of *question, by turn id
}

// signedOut reports whether the host is gone only because its token no longer holds.
func (h *host) signedOut() bool {
	return errors.Is(context.Cause(h.life), audit.ErrSignedOut) || errors.Is(context.Cause(h.request), audit.ErrSignedOut)
}

type hostKey struct{}

func hostOf(ctx context.Context) *host { return ctx.Value(hostKey{}).(*host) }

func mount(server *codec.Server) {
	in := &inbound{Server: server}
	for _, route := range []string{"/mcp", "/mcp/{$}", "/agents/{agent}/mcp", "/agents/{agent}/mcp/{$}"} {
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			server.Mux.Handle(method+" "+route, in)
		}
	}
}

func (in *inbound) setUp() {
	in.sessions, in.about = map[string]*host{}, map[string]described{}
	in.server = sdk.NewServer(mcpclient.Self(), &sdk.ServerOptions{
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		// The roster depends on who asks.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	})
	in.server.AddTool(delegateTool(nil, ""), in.delegate)
	in.server.AddReceivingMiddleware(mcpclient.Contained, in.serveViews, in.tailor)

	// The daemon has checked Host and Origin, and ServeHTTP the body's size.
	options := sdk.StreamableHTTPOptions{
		DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		StreamKeepAlive: in.Config().KeepAlive.Std(), SessionTimeout: sessionLife,
	}
	server := func(*http.Request) *sdk.Server { return in.server }
	in.stateful = sdk.NewStreamableHTTPHandler(server, &options)
	options.Stateless, options.PropagateRequestCancellation = true, true
	in.stateless = sdk.NewStreamableHTTPHandler(server, &options)
}

// newHost offers the agents that the caller may use, or the only one if it is named.
func (in *inbound) newHost(ctx context.Context, only string) *host {
	h := &host{principal: codec.Principal(ctx), life: in.Life, request: ctx}
	for _, agent := range in.Bridge.Agents() {
		if (only == "" || only == agent.Name) && codec.MayUse(ctx, agent.Name) {
			h.agents = append(h.agents, agent.Name)
		}
	}
	return h
}

func (in *inbound) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.start.Do(in.setUp)
	only := r.PathValue("agent")
	if _, err := in.Agent(r); only != "" && err != nil {
		codec.Refuse(w, err)
		return
	}
	if r.Method == http.MethodPost {
		body, err := in.Body(w, r)
		if err != nil {
			codec.Refuse(w, err)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	h := in.newHost(r.Context(), only)
	r = r.WithContext(context.WithValue(r.Context(), hostKey{}, h))
	w.Header().Set("X-Accel-Buffering", "no")
	if h.onlyJSON = acceptsOnlyJSON(r); h.onlyJSON {
		plain := &jsonReply{ResponseWriter: w}
		defer plain.finish()
		w = plain
	}
	if r.Method == http.MethodPost {
		r.Header = r.Header.Clone()
		r.Header.Set("Accept", "application/json, text/event-stream") // the SDK serves no other host
	}
	if r.Header.Get("Mcp-Protocol-Version") >= mcpclient.Stateless {
		in.stateless.ServeHTTP(w, r)
		return
	}
	if id := r.Header.Get("Mcp-Session-Id"); id != "" {
		session := in.session(r.Context(), id, h)
		if session == nil {
			codec.Refuse(w, model.Errorf(model.NotFound, "there is no such MCP session; start a new one with initialize"))
			return
		}
		if r.Method == http.MethodDelete {
			session.leave(nil) // the SDK waits for the session's calls
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	in.stateful.ServeHTTP(w, r)
}

// session returns the host with this id, if it is the caller's and has no agent that the caller lacks.
func (in *inbound) session(ctx context.Context, id string, caller *host) *host {
	in.mu.Lock()
	defer in.mu.Unlock()
	h := in.sessions[id]
	if h == nil || h.life.Err() != nil || h.principal != caller.principal ||
		slices.ContainsFunc(h.agents, func(agent string) bool { return !slices.Contains(caller.agents, agent) }) {
		return nil
	}
	h.unwatch()
	h.use(ctx)
	return h
}

// use notes a request. The session lasts only as long as that one's token holds.
func (h *host) use(ctx context.Context) {
	h.used, h.unwatch = time.Now(), codec.OnSignOut(ctx, func() { h.leave(audit.ErrSignedOut) })
}

// keep records a new session. A principal that has too many loses the one used longest ago.
func (in *inbound) keep(ctx context.Context, h *host, session *sdk.ServerSession) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var oldest *host
	count := 0
	for _, other := range in.sessions {
		if other.principal == h.principal && other.life.Err() == nil {
			if count++; oldest == nil || other.used.Before(oldest.used) {
				oldest = other
			}
		}
	}
	if count >= in.Config().Limits.RequestsPerPrincipal && oldest != nil {
		oldest.leave(nil)
	}
	h.life, h.leave = context.WithCancelCause(in.Life)
	in.sessions[session.ID()] = h
	h.use(ctx)
	context.AfterFunc(h.life, contain.Func(func() { _ = session.Close() }))
	contain.Go(func() {
		_ = session.Wait() // however it ends, it is gone
		h.leave(nil)
		in.mu.Lock()
		defer in.mu.Unlock()
		h.unwatch()
		delete(in.sessions, session.ID())
	})
}

// tailor is the SDK's middleware that fits its replies to the host.
func (in *inbound) tailor(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		session, h := req.GetSession().(*sdk.ServerSession), hostOf(ctx)
		if feature, _, _ := strings.Cut(method, "/"); feature == "prompts" || feature == "resources" && !in.viewable(h) {
			// Hosts of the 2025 revisions ask for these unoffered, and take an empty list better.
			if params := session.InitializeParams(); params != nil && params.ProtocolVersion >= mcpclient.Stateless {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the bridge offers no " + feature}
			}
		}
		result, err := next(ctx, method, req)
		if err != nil {
			return result, err
		}
		switch r := result.(type) {
		case *sdk.InitializeResult:
			if r.Instructions = instructions(in.roster(ctx, h.agents)); session.ID() != "" {
				in.keep(ctx, h, session)
			}
		case *sdk.DiscoverResult:
			r.Instructions = instructions(in.roster(ctx, h.agents))
		case *sdk.ListToolsResult:
			r.Tools = []*sdk.Tool{delegateTool(h.agents, in.roster(ctx, h.agents))}
		}
		return result, nil
	}
}
