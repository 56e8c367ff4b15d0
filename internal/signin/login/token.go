package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/signin/discovery"
	"agentbridge/model"
)

// A grant is all that a sign-in leaves behind. The vault keeps it as JSON.
type grant struct {
	Issuer        string `json:"issuer"`
	TokenURL      string `json:"token_endpoint"`
	RevocationURL string `json:"revocation_endpoint,omitempty"`
	ClientID      string `json:"client_id"`
	// ClientSecret is one that registration gave. One from the config stays there.
	ClientSecret string   `json:"client_secret,omitempty"`
	SecretInBody bool     `json:"secret_in_body,omitempty"`
	Resource     string   `json:"resource"`
	Scopes       []string `json:"scopes,omitempty"`

	AccessToken  string `json:"access_token,omitempty"`
	RefreshToken string `json:"refresh_token,omitempty"`
	// Renew comes a little before Expiry. Both are zero if the issuer named no time.
	Renew  time.Time `json:"renew,omitzero"`
	Expiry time.Time `json:"expiry,omitzero"`
}

func passed(moment time.Time) bool { return !moment.IsZero() && time.Now().After(moment) }

func (g *grant) take(token *oauth2.Token) {
	g.AccessToken, g.RefreshToken = token.AccessToken, cmp.Or(token.RefreshToken, g.RefreshToken)
	if g.Expiry, g.Renew = token.Expiry, token.Expiry; !token.Expiry.IsZero() {
		g.Renew = token.Expiry.Add(-min(time.Until(token.Expiry)/5, time.Minute))
	}
}

// secret returns the client's. That of the config goes only to the config's issuer.
func (g *grant) secret(settings config.OAuth) string {
	if g.ClientID == settings.ClientID && sameURL(g.Issuer, string(settings.Issuer)) {
		return settings.ClientSecret
	}
	return g.ClientSecret
}

// style is never left to be detected, which would send a refresh token twice.
func (g *grant) style(secret string) oauth2.AuthStyle {
	if secret == "" || g.SecretInBody {
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

const (
	renewTime = 45 * time.Second
	// retryTime keeps the requests that waited for a renewal from each repeating its failure.
	retryTime = 2 * time.Second
)

// token returns an access token, or nothing if the account is not signed in.
// refused is one that the server has just turned away.
func (a *Account) token(ctx context.Context, refused string) (string, error) {
	s := a.state.Load()
	if !a.current(s, refused) {
		select {
		case a.turn <- struct{}{}:
		case <-ctx.Done():
			return "", ctx.Err()
		}
		// A renewal outlives its request: the issuer may have spent the old refresh token.
		renewed := make(chan *state, 1)
		contain.Go(func() {
			defer func() { <-a.turn }()
			defer close(renewed)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTime)
			defer cancel()
			if s := a.state.Load(); !a.current(s, refused) {
				a.state.Store(a.renew(ctx, s, refused))
			}
			renewed <- a.state.Load()
		})
		select {
		case s = <-renewed:
			if s == nil {
				return "", contain.ErrPanicked
			}
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	if s.AccessToken != "" && !passed(s.Expiry) && (s.failure == nil || s.AccessToken != refused) {
		return s.AccessToken, nil
	}
	return "", s.failure
}

// current reports whether a state is as good as a new one would be.
func (a *Account) current(s *state, refused string) bool {
	switch {
	case s == nil || !a.vault.unchanged(a.key, s.file):
		return false
	case s.failure != nil:
		return !passed(s.retry)
	default:
		return !a.due(s.grant, refused)
	}
}

func (a *Account) due(g grant, refused string) bool {
	renewable := g.RefreshToken != "" || a.settings.Grant == config.ClientCredentials
	return renewable && (g.AccessToken == "" || g.AccessToken == refused || passed(g.Renew))
}

func (a *Account) renew(ctx context.Context, old *state, refused string) *state {
	s := new(state)
	if old != nil {
		s.grant, s.file = old.grant, old.file
	}
	var err error
	if a.settings.Grant == config.ClientCredentials {
		s.file, err = a.vault.stat(a.key), a.useClientCredentials(ctx, &s.grant)
	} else {
		err = a.refresh(ctx, s, refused)
	}
	if err != nil {
		a.log.Warn().Err(err).Msg("cannot get a token")
		s.failure = &model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect, Detail: "cannot get a token for it: " + err.Error()}
		s.retry = time.Now().Add(retryTime)
	}
	return s
}

// refresh holds the vault's lock throughout, so that of all the processes that
// share a login, one uses the refresh token and the others read the result.
func (a *Account) refresh(ctx context.Context, s *state, refused string) error {
	if a.vault.stat(a.key) == nil {
		*s = state{}
		return nil
	}
	unlock, err := a.vault.lock(ctx, a.key)
	if err != nil {
		return err
	}
	defer unlock()
	if !a.vault.unchanged(a.key, s.file) {
		*s = state{}
		if s.grant, err = a.vault.read(a.key); err != nil {
			return fmt.Errorf("%w; run `%s`", err, a.command)
		}
		s.file = a.vault.stat(a.key)
	}
	if !a.due(s.grant, refused) {
		return nil
	}
	// The library's own refresh cannot name the resource (RFC 8707).
	err = a.exchange(ctx, &s.grant, nil, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {s.RefreshToken}})
	if refusal, ok := errors.AsType[*issuerError](err); ok && slices.Contains([]string{"invalid_grant", "invalid_client"}, refusal.code) {
		a.log.Warn().Err(err).Msg("the login has ended; " + a.advice())
		s.AccessToken, s.RefreshToken = "", ""
		if refusal.code == "invalid_client" { // a wrong secret in the config need not cost the login
			return nil
		}
	} else if err != nil {
		return err
	}
	if _, err := a.vault.write(a.key, s.grant); err != nil {
		a.log.Error().Err(err).Msg("cannot keep the new token, so the login ends with this process")
	}
	s.file = a.vault.stat(a.key)
	return nil
}

// useClientCredentials keeps its token in memory alone, since another is always to be had.
func (a *Account) useClientCredentials(ctx context.Context, g *grant) error {
	if g.TokenURL == "" {
		found, err := a.discover(ctx, false)
		if err != nil {
			return err
		}
		*g = found.grant(a.settings.ClientID)
	}
	return a.exchange(ctx, g, g.Scopes, url.Values{})
}

func (a *Account) exchange(ctx context.Context, g *grant, scopes []string, form url.Values) error {
	secret := g.secret(a.settings)
	if name := a.settings.ResourceParameter.Name(); name != "" {
		form.Set(name, g.Resource)
	}
	request := clientcredentials.Config{
		ClientID: g.ClientID, ClientSecret: secret, AuthStyle: g.style(secret), TokenURL: g.TokenURL, Scopes: scopes, EndpointParams: form,
	}
	token, err := request.Token(withClient(ctx))
	if err != nil {
		return explain(err, secret, g.RefreshToken)
	}
	g.take(token)
	return nil
}

func withClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, discovery.Client)
}

type issuerError struct{ code, text string }

func (e *issuerError) Error() string { return e.text }

// explain rewrites the library's error, which may hold the whole reply.
func explain(err error, secrets ...string) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	text := "the issuer answered " + cmp.Or(refusal.ErrorCode, http.StatusText(refusal.Response.StatusCode))
	if refusal.ErrorDescription != "" {
		text += fmt.Sprintf(" (%q)", withoutSecrets(refusal.ErrorDescription, secrets...))
	}
	return &issuerError{refusal.ErrorCode, text}
}
