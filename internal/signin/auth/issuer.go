package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/rs/zerolog"

	"agentbridge/internal/config"
)

// An issuer checks the JWT access tokens of one authorization server.
type issuer struct {
	*keyCache
	// audiences never come from a request, whose Host a caller chooses.
	audiences []string
	// byRoute also accepts a token that is for the called URL alone.
	byRoute bool
}

func newIssuer(life context.Context, cfg *config.Config, log zerolog.Logger) (*issuer, error) {
	i := &issuer{byRoute: cfg.Audience == ""}
	switch _, port, _ := net.SplitHostPort(string(cfg.Listen)); {
	case cfg.Audience != "" || cfg.PublicURL != "":
		i.audiences = []string{cmp.Or(cfg.Audience, string(cfg.PublicURL))}
	case config.IsLoopback(string(cfg.Listen)):
		for _, host := range []string{string(cfg.Listen), "localhost:" + port, "127.0.0.1:" + port} {
			i.audiences = append(i.audiences, cfg.Scheme()+"://"+host)
		}
	default:
		return nil, errors.New("--issuer needs --public-url or --audience, to know which tokens are meant for this bridge")
	}
	if u, _ := url.Parse(string(cfg.Issuer)); u.Scheme != "https" && !config.IsLoopback(u.Host) { // the config has checked it
		log.Warn().Msg("the issuer's keys are read without TLS, so whoever is on the way there can sign in as anyone")
	}
	i.keyCache = newKeyCache(life, string(cfg.Issuer), log)
	return i, nil
}

// algorithms have public keys. With a shared secret, or none, anyone could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// skew is how far the issuer's clock may be ahead.
const skew = time.Minute

// Errors are sent in a header and logged, so none quotes the token.
var (
	errUnknownToken = errors.New("the token is not one that the bridge accepts")
	errSignature    = errors.New("the token is not signed by the issuer")
)

func (i *issuer) verify(ctx context.Context, token, route string) (caller, error) {
	c, err := i.read(ctx, token)
	if err != nil {
		return caller{}, err
	}
	now, principal, audiences := time.Now(), cmp.Or(c.Subject, c.ClientID), c.audiences()
	switch {
	case !c.isFrom(i.name()):
		err = errors.New("the token is from another issuer")
	case c.TokenUse == "id":
		err = errors.New("the token is an ID token; send the access token")
	case !slices.ContainsFunc(i.audiences, func(own string) bool {
		return oauthex.MatchesResource(audiences, own) || i.byRoute && oauthex.MatchesResource(audiences, strings.TrimRight(own, "/")+route)
	}):
		err = fmt.Errorf("the token is for another audience than %s", i.audiences[0])
	case c.Expiry == nil:
		err = errors.New("the token has no expiry")
	case !now.Before(c.Expiry.Time()):
		err = errors.New("the token has expired")
	case now.Add(skew).Before(c.NotBefore.Time()):
		err = errors.New("the token is not valid yet")
	case c.Confirmation != nil:
		err = errors.New("the token is bound to a key, and the bridge takes only bearer tokens")
	case principal == "":
		err = errors.New("the token has no subject")
	default:
		return caller{principal: principal, scopes: c.scopes(), roles: slices.Concat(c.Roles, c.Permissions), expires: c.Expiry.Time()}, nil
	}
	return caller{}, err
}

// read returns the claims of a token whose signature is good.
func (i *issuer) read(ctx context.Context, token string) (c claims, err error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return c, errUnknownToken
	}
	header := parsed.Headers[0]
	signed, err := i.any(ctx, func(key jose.JSONWebKey) bool {
		fits := (header.KeyID == "" || header.KeyID == key.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm)
		return fits && parsed.Claims(key, &c) == nil
	})
	if err == nil && !signed {
		err = errSignature
	}
	return c, err
}
