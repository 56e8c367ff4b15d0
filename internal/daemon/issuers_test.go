package daemon_test

import (
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/authtest"
)

func TestTheTokensOfCommonIssuers(t *testing.T) {
	const app = "6e74172b-be56-4843-9ff4-e66a39bb12e3"
	issuer := authtest.NewIssuer(t)
	s := start(t, echo, func(c *config.Config) {
		c.Issuer, c.Audience, c.ConsoleClientID = config.URL(issuer.URL), app, "console"
		c.Agents = map[string]config.Agent{"coder": {Target: "demo:", Allow: &config.Access{Scopes: []config.Scope{"code"}, Roles: []string{"Senior Dev"}}}}
	})
	type claims = map[string]any
	for _, tc := range []struct {
		status int
		claims claims
	}{
		{200, claims{"token_use": "access", "client_id": app, "scope": "code"}},
		{401, claims{"token_use": "access", "client_id": "another", "scope": "code"}},
		{401, claims{"token_use": "access", "client_id": app, "aud": "another", "scope": "code"}},
		{401, claims{"token_use": "id", "aud": app, "scope": "code"}},
		{401, claims{"client_id": app, "scope": "code"}},
		{200, claims{"aud": "api://" + app, "scp": "read code"}},
		{200, claims{"aud": app, "roles": []string{"Senior Dev"}}},
		{200, claims{"aud": []string{app, "userinfo"}, "permissions": []string{"code"}}},
		{403, claims{"aud": app, "roles": []string{"no code"}}},
		{403, claims{"aud": app, "scp": []string{"Senior Dev"}}},
	} {
		if status, _, _ := s.open("GET", "/admin/agents/coder/threads", "", as(issuer.Sign(tc.claims))...); status != tc.status {
			t.Errorf("%v: got %d", tc.claims, status)
		}
	}
	s.expect(200, `"client_id":"console","authorization_endpoint":"`+issuer.URL+`/authorize","token_endpoint":"`+issuer.URL+
		`/token","scopes":["code"],"parameters":{"resource":"`+app+`"}`, "GET", "/console/sign-in.json", "")
}
