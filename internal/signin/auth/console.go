package auth

import (
	"cmp"
	"net/http"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// consoleSignIn is what the console needs for the authorization code flow with PKCE.
type consoleSignIn struct {
	Issuer                string   `json:"issuer"`
	ClientID              string   `json:"client_id"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	Scopes                []string `json:"scopes"`
	// Parameters are added to the authorization request and to the token request.
	Parameters map[string]string `json:"parameters"`
}

func (g *Gate) serveConsoleSignIn(w http.ResponseWriter, r *http.Request) {
	cfg := g.server.Config()
	if cfg.ConsoleClientID == "" {
		codec.Refuse(w, model.Errorf(model.NotFound, "the config has no console_client_id"))
		return
	}
	metadata, err := g.issuer.metadata(r.Context())
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	parameters := map[string]string{}
	if name := cfg.ResourceParameter.Name(); name != "" {
		parameters[name] = cmp.Or(cfg.Audience, g.server.BaseURL(r))
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(jsonx.Marshal(consoleSignIn{
		Issuer: metadata.Issuer, ClientID: cfg.ConsoleClientID, Scopes: g.scopes(""), Parameters: parameters,
		AuthorizationEndpoint: metadata.AuthorizationEndpoint, TokenEndpoint: metadata.TokenEndpoint,
	}))
}
