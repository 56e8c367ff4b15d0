package login

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/rs/zerolog"

	"agentbridge/internal/config"
	"agentbridge/model"
)

// An Account is the bridge's sign-in at one server. The nil value never signs in.
type Account struct {
	url *url.URL
	// plain is the URL without what may be secret.
	plain    string
	hasCard  bool
	header   http.Header
	forwards bool
	// configured says that the config has settings, and so that a sign-in is needed.
	configured bool
	settings   config.OAuth
	vault      vault
	key        string
	command    string
	log        zerolog.Logger

	state atomic.Pointer[state]
	// turn is held while the state is being replaced.
	turn chan struct{}
	// refused is the access token, empty for none, that the server has last turned away.
	refused atomic.Pointer[string]
	probed  atomic.Pointer[time.Time]
}

// A state is a grant as it was when the vault's file looked like this.
type state struct {
	grant
	file os.FileInfo
	// failure stands in for another attempt until retry.
	failure error
	retry   time.Time
}

// RoundTrip sends a request with the account's token, if it has one. If that is
// refused, it gets a new one and tries once more. The caller has checked the origin.
func (a *Account) RoundTrip(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	if a == nil || req.Header.Get("Authorization") != "" {
		return next.RoundTrip(req)
	}
	token, err := a.token(req.Context(), "")
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	resp, err := next.RoundTrip(withToken(req, token))
	if err == nil && resp.StatusCode == http.StatusUnauthorized && token != "" && (req.Body == nil || req.GetBody != nil) {
		var fresh string
		if fresh, err = a.token(req.Context(), token); err != nil {
			_ = resp.Body.Close()
			return nil, err
		}
		if fresh != token && fresh != "" {
			_ = resp.Body.Close()
			again := withToken(req, fresh)
			if req.Body != nil {
				if again.Body, err = req.GetBody(); err != nil {
					return nil, err
				}
			}
			resp, err = next.RoundTrip(again)
		}
		token = fresh
	}
	switch {
	case err != nil:
	case resp.StatusCode == http.StatusUnauthorized && (token != "" || bearer(resp) != nil && !a.forwards):
		a.refused.Store(new(token))
	case resp.StatusCode/100 == 2 && req.Method == http.MethodPost: // a card may be open to all
		a.refused.Store(nil)
	}
	return resp, err
}

func withToken(req *http.Request, token string) *http.Request {
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return req
}

// bearer returns the parameters of a reply's Bearer challenge, or nil if it has none.
func bearer(resp *http.Response) map[string]string {
	challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // a broken one says nothing
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			if challenge.Params == nil {
				return map[string]string{}
			}
			return challenge.Params
		}
	}
	return nil
}

// Advice continues the description of a refusal with what to do about it. req is
// the request that was given to [Account.RoundTrip].
func (a *Account) Advice(req *http.Request, resp *http.Response) string {
	if a == nil || req.Header.Get("Authorization") != "" || a.settings.Grant == config.ClientCredentials {
		return ""
	}
	switch challenge := bearer(resp); {
	case resp.StatusCode == http.StatusForbidden && challenge["error"] == "insufficient_scope" && challenge["scope"] != "":
		return "; it needs more scopes: run `" + a.command + " --scope " + quote(challenge["scope"]) + "`"
	case resp.StatusCode != http.StatusUnauthorized:
		return ""
	case challenge != nil || a.configured:
		return "; " + a.advice()
	case resp.Header.Get("WWW-Authenticate") == "" && len(a.header) == 0:
		return "; if it uses OAuth, run `" + a.command + "`"
	}
	return ""
}

func (a *Account) advice() string { return "it needs sign-in: run `" + a.command + "`" }

// probeLife is how long the answer to a look at a server counts.
const probeLife = time.Minute

// Check returns an error if the server needs a sign-in that the account lacks. If
// no call has told yet, it looks with requests that start no work.
func (a *Account) Check(ctx context.Context) error {
	if a == nil || a.header.Get("Authorization") != "" {
		return nil
	}
	token, err := a.token(ctx, "")
	if err != nil {
		return err
	}
	if last := a.probed.Load(); token == "" && !a.configured && !a.forwards && (last == nil || time.Since(*last) > probeLife) {
		a.probed.Store(new(time.Now()))
		if a.protected(ctx) {
			a.refused.Store(new(""))
		}
	}
	switch refused := a.refused.Load(); {
	case (refused == nil || *refused != token) && (token != "" || !a.configured):
		return nil
	case a.settings.Grant == config.ClientCredentials:
		return model.Errorf(model.Unauthenticated, "it refuses the token for the client %q", a.settings.ClientID)
	default:
		return model.Errorf(model.Unauthenticated, "%s", a.advice())
	}
}

// withoutSecrets removes what an issuer may have quoted from a request.
func withoutSecrets(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}
