package auth

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"agentbridge/internal/signin/discovery"
	"agentbridge/internal/wire/jsonx"
)

// The whole bridge is one resource, so that an issuer needs to know only one. But
// a strict client accepts only an origin, or the very URL that it called. Below a
// path, each route is therefore a resource of its own.

func (g *Gate) base(r *http.Request) (base, path string) {
	base = g.server.BaseURL(r)
	if u, err := url.Parse(base); err == nil {
		path = u.EscapedPath()
	}
	return base, path
}

func (g *Gate) metadataURL(r *http.Request) string {
	base, path := g.base(r)
	if path == "" {
		return base + discovery.ResourcePath
	}
	return base + discovery.ResourcePath + path + r.URL.EscapedPath()
}

func (g *Gate) serveMetadata(w http.ResponseWriter, r *http.Request) {
	base, path := g.base(r)
	route := strings.TrimPrefix(strings.TrimPrefix(r.URL.EscapedPath(), discovery.ResourcePath), path)
	if path == "" && len(route) > 1 {
		http.NotFound(w, r) // clients go on to the root
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "private, max-age=60") // its address may come from the request's headers
	_, _ = w.Write(jsonx.Marshal(oauthex.ProtectedResourceMetadata{
		Resource: base + route, ResourceName: "agentbridge", AuthorizationServers: []string{g.issuer.name()},
		ScopesSupported: g.scopes(""), BearerMethodsSupported: []string{"header"},
	}))
}
