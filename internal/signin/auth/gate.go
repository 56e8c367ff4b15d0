// Package auth decides who calls the bridge, and which agents they may use. The
// bridge is an OAuth resource server: it checks tokens, and never issues one.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/audit"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/signin/discovery"
	"agentbridge/model"
)

// A Gate stands before every route of a server.
type Gate struct {
	server   *codec.Server
	tokens   *watched[tokenFile] // nil without a token file
	issuer   *issuer             // nil without an issuer
	signOuts signOuts
}

// New checks the server's settings, reads its token file, and adds the routes of
// its metadata. An issuer that is down is no error, since it may start later.
func New(server *codec.Server) (g *Gate, err error) {
	cfg := server.Config()
	g = &Gate{server: server}
	if err := CheckAccess(cfg); err != nil {
		return nil, err
	}
	if cfg.PrincipalHeader != "" && len(cfg.Proxies) == 0 {
		server.Log.Warn().Msg("--principal-header is believed from nobody; name the app's principal with --proxy")
	}
	if cfg.TokenFile != "" {
		if g.tokens, err = watchTokens(string(cfg.TokenFile), server.Log); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		for _, warning := range g.tokens.get().strangers(cfg) {
			server.Log.Warn().Msg(warning)
		}
	}
	if cfg.Issuer != "" {
		if g.issuer, err = newIssuer(server.Life, cfg, server.Log); err != nil {
			return nil, err
		}
		server.IssuerMetadata = g.issuer.metadataURL
		server.TokenEndpoint = func(ctx context.Context) string {
			if metadata, err := g.issuer.metadata(ctx); err == nil {
				return metadata.TokenEndpoint
			}
			return ""
		}
		server.Public("GET /console/sign-in.json", g.serveConsoleSignIn)
		server.Public("GET "+discovery.ResourcePath, g.serveMetadata)
		server.Public("GET "+discovery.ResourcePath+"/{route...}", g.serveMetadata)
	}
	if cfg.Authenticates() {
		contain.Go(func() { g.watchSignOuts(server.Life) })
	}
	return g, nil
}

// CheckAccess returns an error if an agent's allow could keep nobody out.
func CheckAccess(cfg *config.Config) error {
	for _, agent := range cfg.Agents {
		if agent.Allow != nil && !cfg.Authenticates() {
			return fmt.Errorf("%s: allow needs --token-file or --issuer, since without them nobody signs in", agent.Where)
		}
	}
	return nil
}

// A caller is whom a token stands for.
type caller struct {
	principal     string
	scopes, roles []string
	// proxy is the principal that named this one, if any did.
	proxy string
	// listed is set for a token of the file, and expires for one of the issuer.
	listed  listedToken
	expires time.Time
}

func (c caller) mayUse(agent config.Agent) bool {
	return agent.Allow == nil ||
		slices.ContainsFunc(agent.Allow.Principals, func(p string) bool { return p != "" && (p == c.principal || p == c.proxy) }) ||
		slices.ContainsFunc(agent.Allow.Scopes, func(s config.Scope) bool { return slices.Contains(c.scopes, string(s)) || c.hasRole(string(s)) }) ||
		slices.ContainsFunc(agent.Allow.Roles, c.hasRole)
}

func (c caller) hasRole(role string) bool {
	return slices.Contains(c.roles, role)
}

// Wrap refuses every request that has no good token, unless its route is open. So
// a new route is covered without anyone's thinking of it.
func (g *Gate) Wrap(next http.Handler) http.Handler {
	if !g.server.Config().Authenticates() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := g.server.Mux.Handler(r)
		if g.server.IsPublic(pattern) || isConsoleFile(r) {
			next.ServeHTTP(w, r.WithContext(codec.WithAccess(r.Context(), func(string) bool { return false })))
			return
		}
		agent := agentIn(pattern, r)
		who, err := g.identify(r)
		if err == nil && g.server.Config().IsOperator(who.principal) && slices.Contains(g.server.OperatorRoutes, pattern) {
			agent = ""
		}
		if err == nil && !who.mayUse(g.server.Config().Agents[agent]) {
			err = model.Errorf(model.Forbidden, "%q may not use the agent %q", who.principal, agent)
		}
		if err != nil {
			g.refuse(w, r, agent, err)
			return
		}
		ctx, cancel := context.WithCancelCause(g.admit(r, who, agent))
		defer cancel(nil)
		defer codec.OnSignOut(ctx, func() { cancel(audit.ErrSignedOut) })()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// admit returns the request's context, with all that is known of its caller.
func (g *Gate) admit(r *http.Request, who caller, agent string) context.Context {
	ctx := codec.WithPrincipal(r.Context(), who.principal)
	ctx = codec.WithAccess(ctx, func(agent string) bool { return who.mayUse(g.server.Config().Agents[agent]) })
	ctx = codec.WithSignOut(ctx, func(then func()) func() { return g.signOuts.add(&watcher{who: who, agent: agent, then: then}) })
	return audit.WithActor(ctx, audit.Actor{Principal: who.principal, Proxy: who.proxy, Protocol: protocolOf(r.URL.Path)})
}

// protocolOf reads a route such as /agents/NAME/agui/…, /mcp or /admin/….
func protocolOf(path string) string {
	switch steps := strings.Split(strings.Trim(path, "/"), "/"); {
	case steps[0] == "agents" && len(steps) > 2:
		return steps[2]
	case steps[0] == "v1":
		return "openai"
	default:
		return steps[0]
	}
}

func isConsoleFile(r *http.Request) bool {
	path := r.URL.EscapedPath()
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && (path == "/" || strings.HasPrefix(path, "/console/"))
}

// agentIn returns the agent that a request is for: the one after /agents/, or else
// what the mux will give for {agent}, which it says only to the route itself.
func agentIn(pattern string, r *http.Request) string {
	at, segments := slices.Index(strings.Split(pattern, "/"), "{agent}"), strings.Split(r.URL.EscapedPath(), "/")
	if strings.HasPrefix(r.URL.Path, "/agents/") {
		at = 2
	}
	if at < 0 || at >= len(segments) {
		return ""
	}
	name, _ := url.PathUnescape(segments[at]) // an escaped path is well formed
	return name
}

var errNoToken = errors.New("sign in first: send a token in the header Authorization: Bearer")

func (g *Gate) identify(r *http.Request) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return caller{}, errNoToken
	}
	who, err := g.owner(r.Context(), token, r.URL.EscapedPath())
	cfg := g.server.Config()
	switch named := r.Header.Values(cfg.PrincipalHeader); {
	case err != nil || named == nil:
	case !slices.Contains(cfg.Proxies, who.principal):
		r.Header.Del(cfg.PrincipalHeader) // so that forward_headers cannot pass it on as true
	case len(named) > 1 || named[0] == "":
		err = model.Errorf(model.Invalid, "the header %s must name one user", cfg.PrincipalHeader)
	default:
		who.proxy, who.principal = who.principal, named[0]
	}
	return who, err
}

func (g *Gate) owner(ctx context.Context, token, route string) (caller, error) {
	var listed tokenFile
	if g.tokens != nil {
		listed = g.tokens.get()
	}
	if principal := listed.owner(token); principal != "" {
		return caller{principal: principal, listed: listedToken{principal, sha256.Sum256([]byte(token))}}, nil
	}
	if g.issuer == nil {
		return caller{}, errUnknownToken
	}
	who, err := g.issuer.verify(ctx, token, route)
	// Whoever registers at the issuer under a name from the file does not become that principal.
	if listed.names(who.principal) {
		who.principal = g.issuer.url + "#" + who.principal
	}
	return who, err
}

// refuse answers as RFC 6750 says, and points to the metadata of RFC 9728.
func (g *Gate) refuse(w http.ResponseWriter, r *http.Request, agent string, err error) {
	failure := model.AsError(err, model.Unauthenticated)
	g.server.Log.Debug().Str("client", r.RemoteAddr).Str("reason", failure.Detail).Msg("request refused")
	challenge, allow := `Bearer realm="agentbridge"`, g.server.Config().Agents[agent].Allow
	switch {
	case errors.Is(err, errNoToken):
	case failure.Kind == model.Unauthenticated:
		challenge += fmt.Sprintf(`, error="invalid_token", error_description=%q`, failure.Detail)
	case failure.Kind == model.Forbidden && g.issuer != nil && allow != nil && len(allow.Scopes) > 0:
		challenge += `, error="insufficient_scope"`
	default:
		codec.Refuse(w, failure)
		return
	}
	if g.issuer != nil {
		challenge += fmt.Sprintf(", resource_metadata=%q", g.metadataURL(r))
		if scopes := g.scopes(agent); len(scopes) > 0 {
			challenge += fmt.Sprintf(", scope=%q", strings.Join(scopes, " "))
		}
	}
	w.Header().Set("WWW-Authenticate", challenge)
	codec.Refuse(w, failure)
}

// scopes returns those that open an agent, or all agents if none is named.
func (g *Gate) scopes(agent string) []string {
	cfg := g.server.Config()
	if agent != "" {
		return cfg.ScopesFor(agent)
	}
	return cfg.ScopesFor(slices.Collect(maps.Keys(cfg.Agents))...)
}
