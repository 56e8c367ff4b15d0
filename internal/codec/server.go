package codec

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// A Server is what the inbound half of a codec is mounted on. Host, origin and
// sign-in have been checked by the time that a request reaches a route.
type Server struct {
	Bridge *bridge.Bridge
	// Store is the bridge's, for what a protocol keeps beside threads.
	Store store.Webhooks
	// PushKey returns the secret that such things are encrypted with. It is called once.
	PushKey func() (string, error)
	// Mux takes the routes. Those of one agent begin with /agents/{agent}.
	Mux *http.ServeMux
	Log zerolog.Logger
	// Life is done when the bridge has stopped.
	Life context.Context
	// IssuerMetadata returns where the issuer describes itself. It is nil without an issuer.
	IssuerMetadata func() string
	// TokenEndpoint returns the issuer's, or nothing while that cannot be read. It is nil without an issuer.
	TokenEndpoint func(context.Context) string

	// OperatorRoutes are the patterns on which an operator may act for any principal, whatever the agent allows.
	OperatorRoutes []string

	public []string
	config atomic.Pointer[config.Config]
}

// Config returns the current settings, which must not be changed.
func (s *Server) Config() *config.Config { return s.config.Load() }

// SetConfig replaces the settings.
func (s *Server) SetConfig(cfg config.Config) { s.config.Store(&cfg) }

// A Delegator is an agent that calls other agents of its bridge.
type Delegator interface {
	// Join is called at start, and after each reload.
	Join(*Server)
}

// Public adds a route that needs no sign-in. Every other route does.
func (s *Server) Public(pattern string, handler http.HandlerFunc) {
	s.public = append(s.public, pattern)
	s.Mux.Handle(pattern, handler)
}

// IsPublic reports whether a pattern was given to [Server.Public].
func (s *Server) IsPublic(pattern string) bool { return slices.Contains(s.public, pattern) }

// Agent returns the agent that a request's route names, or model.NotFound.
func (s *Server) Agent(r *http.Request) (bridge.Agent, error) {
	return s.Bridge.Agent(r.PathValue("agent"))
}

// Settings returns those of the agent that a request's route names.
func (s *Server) Settings(r *http.Request) config.Agent {
	return s.Config().Agents[r.PathValue("agent")]
}

// Describe returns what an agent says of itself, with the config's word over its own.
func (s *Server) Describe(ctx context.Context, agent bridge.Agent) (model.Description, error) {
	description, err := agent.Describe(ctx)
	description.Name = cmp.Or(description.Name, agent.Name)
	description.Description = cmp.Or(s.Config().Agents[agent.Name].Description, description.Description)
	return description, err
}

type principalKey struct{}

// WithPrincipal says who has signed in.
func WithPrincipal(ctx context.Context, principal string) context.Context {
	return context.WithValue(ctx, principalKey{}, principal)
}

// Principal returns who has signed in. It is empty where nobody does.
func Principal(ctx context.Context) string {
	principal, _ := ctx.Value(principalKey{}).(string)
	return principal
}

type accessKey struct{}

// WithAccess says which agents the caller may use.
func WithAccess(ctx context.Context, mayUse func(agent string) bool) context.Context {
	return context.WithValue(ctx, accessKey{}, mayUse)
}

// MayUse reports whether the caller may use an agent, as anyone may where nobody
// signs in. A route with {agent} in its pattern has been checked already; one that
// spans agents must ask, with a context that comes from the request's.
func MayUse(ctx context.Context, agent string) bool {
	mayUse, limited := ctx.Value(accessKey{}).(func(string) bool)
	return !limited || mayUse(agent)
}

// MayList returns an error if callers may not list threads: on a network with no
// sign-in, strangers are all one principal, and only unguessable ids keep them apart.
func (s *Server) MayList() error {
	if s.Config().NoAuth {
		return model.Errorf(model.Forbidden, "nothing can be listed under --no-auth, since all callers are one principal")
	}
	return nil
}

// NewRequest begins a request to the agent that r's route names.
func NewRequest(r *http.Request, protocol string) bridge.Request {
	return bridge.Request{
		Principal: Principal(r.Context()), Agent: r.PathValue("agent"), Protocol: protocol,
		Request: model.Request{Header: r.Header},
	}
}

// Key names a thread of the caller with the agent that r's route names.
func Key(r *http.Request, threadID string) bridge.ThreadKey {
	return bridge.ThreadKey{Principal: Principal(r.Context()), Agent: r.PathValue("agent"), ID: threadID}
}

// BaseURL is the bridge's address as this client knows it, with no slash at the end.
// A proxy's headers are believed, since they change only the reply to whoever sent them.
func (s *Server) BaseURL(r *http.Request) string {
	if s.Config().PublicURL != "" {
		return strings.TrimRight(string(s.Config().PublicURL), "/")
	}
	forwarded := func(parameter, header string) string {
		first, _, _ := strings.Cut(r.Header.Get("Forwarded"), ",")
		for pair := range strings.SplitSeq(first, ";") {
			if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name != "" && strings.EqualFold(name, parameter) {
				return strings.Trim(value, `"`)
			}
		}
		first, _, _ = strings.Cut(r.Header.Get(header), ",")
		return strings.TrimSpace(first)
	}
	scheme := "http"
	if r.TLS != nil || forwarded("proto", "X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + cmp.Or(forwarded("host", "X-Forwarded-Host"), r.Host) + strings.TrimRight(forwarded("", "X-Forwarded-Prefix"), "/")
}

// Cancel is the route behind a stop button. A thread with nothing to stop is no
// error, since the button may be pressed just as the run ends.
func (s *Server) Cancel(w http.ResponseWriter, r *http.Request, threadID string) {
	err := s.Bridge.Cancel(r.Context(), Key(r, threadID), "")
	if err != nil && model.AsError(err, model.Internal).Kind != model.Conflict {
		Refuse(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// Refuse answers with an error's status and its sentence as plain text, which is
// what clients show of a reply that is not a stream.
func Refuse(w http.ResponseWriter, err error) {
	failure := model.AsError(err, model.Invalid)
	if failure.RetryAfter != "" {
		w.Header().Set("Retry-After", failure.RetryAfter)
	}
	http.Error(w, failure.Error(), failure.HTTPStatus())
}
