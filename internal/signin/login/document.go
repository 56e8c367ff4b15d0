package login

import (
	"net/http"
	"slices"
	"strings"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
)

// ClientDocumentPath is where a bridge with a public https URL describes itself as an OAuth client.
const ClientDocumentPath = "/oauth/client.json"

// ServeClientDocument serves a client ID metadata document, for the setting oauth.client_metadata_url to name.
func ServeClientDocument(current func() *config.Config) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		cfg := current()
		base := strings.TrimRight(string(cfg.PublicURL), "/")
		if !strings.HasPrefix(base, "https://") {
			http.Error(w, "a client ID metadata document needs a public_url with https", http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=300")
		_, _ = w.Write(jsonx.Marshal(map[string]any{
			"client_id": base + ClientDocumentPath, "client_name": "agentbridge", "application_type": "native", "redirect_uris": redirects(cfg),
			"grant_types": []string{"authorization_code", "refresh_token", deviceGrant}, "response_types": []string{"code"}, "token_endpoint_auth_method": "none",
		}))
	}
}

// redirects returns every address that a login may return to. An issuer takes any port on loopback (RFC 8252).
func redirects(cfg *config.Config) []string {
	all := []string{defaultRedirect}
	add := func(settings *config.OAuth) {
		if settings != nil && settings.RedirectURL != "" {
			all = append(all, string(settings.RedirectURL))
		}
	}
	for _, agent := range cfg.Agents {
		add(agent.OAuth)
		for _, server := range agent.MCPServers {
			add(server.OAuth)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
