package daemon

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

// A guard keeps web pages away from the bridge, which may front an agent that runs
// shell commands: a foreign Origin is a page that calls it directly, and a foreign
// Host is one that has pointed its own name at this machine.
type guard struct {
	hosts, origins map[string]bool
	// anyAddress allows a Host that is an IP address, which no DNS trick can produce.
	anyAddress bool
	// log has the refusals, since a browser does not show a page why it was refused.
	log zerolog.Logger
}

func newGuard(cfg config.Config, log zerolog.Logger) *guard {
	g := &guard{hosts: map[string]bool{}, origins: map[string]bool{}, anyAddress: !config.IsLoopback(string(cfg.Listen))}
	g.log = log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Minute}) // any page can cause them
	for _, host := range cfg.AllowHosts {
		g.hosts[config.Hostname(host)] = true
	}
	for _, origin := range cfg.AllowOrigins {
		g.origins[plainOrigin(string(origin))] = true
	}
	if public, err := url.Parse(string(cfg.PublicURL)); err == nil && public.Host != "" {
		g.hosts[config.Hostname(public.Host)], g.origins[plainOrigin(public.Scheme+"://"+public.Host)] = true, true
	}
	return g
}

// plainOrigin writes an origin as browsers do.
func plainOrigin(origin string) string {
	origin = strings.ToLower(strings.TrimRight(origin, "/"))
	if strings.HasPrefix(origin, "https:") {
		return strings.TrimSuffix(origin, ":443")
	}
	return strings.TrimSuffix(origin, ":80")
}

func (g *guard) allowsHost(address string) bool {
	host := config.Hostname(address)
	return config.IsLoopback(host) || g.hosts[host] || g.hosts["*"] || g.anyAddress && net.ParseIP(host) != nil
}

// admits answers a refusal or a preflight itself, and reports whether r is neither.
func (g *guard) admits(w http.ResponseWriter, r *http.Request) bool {
	if !g.allowsHost(r.Host) {
		g.refuse(w, "host", r.Host, "--allow-host or --public-url")
		return false
	}
	origin := r.Header.Get("Origin")
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, r.Host) {
		return true
	}
	header := w.Header()
	header.Add("Vary", "Origin")
	switch {
	case g.origins[plainOrigin(origin)]:
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	case g.origins["*"]:
		header.Set("Access-Control-Allow-Origin", "*")
	default:
		g.refuse(w, "origin", origin, "--allow-origin")
		return false
	}
	if r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" {
		header.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
		return false
	}
	header.Set("Access-Control-Expose-Headers", exposedHeaders)
	return true
}

func (g *guard) refuse(w http.ResponseWriter, what, value, flag string) {
	const longest = 300
	g.log.Warn().Str(what, value[:min(len(value), longest)]).Msgf("a request's %s was refused; start the bridge with %s to allow it", what, flag)
	codec.Refuse(w, model.Errorf(model.Forbidden, "the %s %q is not allowed; start the bridge with %s to allow it", what, value, flag))
}

const exposedHeaders = "ETag, Retry-After, WWW-Authenticate, X-Vercel-AI-UI-Message-Stream, X-Vercel-AI-Data-Stream, A2A-Extensions, X-A2A-Extensions, Mcp-Session-Id"
