package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"agentbridge/internal/config"
	"agentbridge/internal/signin/discovery"
)

// A requirement is where to sign in, and what to ask for.
type requirement struct {
	*discovery.Issuer
	resource string
	scopes   []string
}

func (r requirement) grant(clientID string) grant {
	methods := r.TokenEndpointAuthMethodsSupported
	return grant{
		Issuer: r.Issuer.Issuer, TokenURL: r.TokenEndpoint, RevocationURL: r.RevocationEndpoint, Resource: r.resource, Scopes: r.scopes,
		ClientID: clientID, SecretInBody: slices.Contains(methods, "client_secret_post") && !slices.Contains(methods, "client_secret_basic"),
	}
}

// discover starts from the server's 401, its well-known metadata or its card. With
// insist, it also tries a POST that no protocol takes for a message.
func (a *Account) discover(ctx context.Context, insist bool) (r requirement, err error) {
	challenge, err := a.challenge(ctx, http.MethodGet, a.url)
	if err != nil && a.settings.Issuer == "" {
		return r, err
	}
	card := a.readCard(ctx)
	called := cmp.Or(card.endpoint, a.url)
	metadata := a.resourceMetadata(ctx, called, challenge)
	if insist && challenge == nil && (metadata.Resource != "" || card.empty() && a.settings.Issuer == "") {
		if challenge, _ = a.challenge(ctx, http.MethodPost, called); challenge != nil {
			metadata = a.resourceMetadata(ctx, called, challenge)
		}
	}

	switch servers := metadata.AuthorizationServers; {
	case a.settings.Issuer != "":
		r.Issuer, err = discovery.Find(ctx, string(a.settings.Issuer))
	case len(servers) > 0:
		r.Issuer, err = a.find(ctx, servers[0])
	case !card.empty():
		r.Issuer, err = a.issuerOf(ctx, card)
	default: // before RFC 9728, an MCP server was its own issuer
		if r.Issuer, err = a.find(ctx, discovery.Origin(a.url)); err != nil {
			err = errors.New("it names no OAuth issuer, in a 401, in resource metadata or in an agent card; " +
				"if it has one, set oauth.issuer in the config, and if it takes a fixed token, set headers")
		}
	}
	if err != nil {
		return r, err
	}
	if r.TokenEndpoint == "" {
		return r, fmt.Errorf("the issuer %s has no token endpoint", r.Issuer.Issuer)
	}
	for _, endpoint := range []string{r.AuthorizationEndpoint, r.TokenEndpoint, r.RegistrationEndpoint, r.DeviceEndpoint, r.RevocationEndpoint} {
		if err := a.mayVisit(endpoint); endpoint != "" && err != nil {
			return r, err
		}
	}
	r.resource = cmp.Or(a.settings.Resource, metadata.Resource, strings.TrimSuffix(a.plain, cardPath))
	for _, scopes := range [][]string{config.Words(a.settings.Scopes), strings.Fields(challenge["scope"]), card.scopes, metadata.ScopesSupported} {
		if len(r.scopes) == 0 {
			r.scopes = scopes
		}
	}
	return r, nil
}

// protected reports whether the server says that it wants an OAuth token.
func (a *Account) protected(ctx context.Context) bool {
	challenge, err := a.challenge(ctx, http.MethodGet, a.url)
	return err == nil && (challenge != nil || len(a.header) == 0 && a.readCard(ctx).required)
}

// ask calls the server with the config's headers, and no token.
func (a *Account) ask(ctx context.Context, method string, at *url.URL) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, at.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header = a.header.Clone()
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := discovery.Client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("cannot reach %s: %w", a.plain, wrapped.Err) // its URL may hold a key
	}
	return resp, err
}

func (a *Account) challenge(ctx context.Context, method string, at *url.URL) (map[string]string, error) {
	resp, err := a.ask(ctx, method, at)
	if err != nil {
		return nil, err
	}
	if _ = resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
		return nil, nil
	}
	return bearer(resp), nil
}

// resourceMetadata returns the first document that is about the server. One about
// another would get this server a token for that other.
func (a *Account) resourceMetadata(ctx context.Context, called *url.URL, challenge map[string]string) oauthex.ProtectedResourceMetadata {
	origin, path := discovery.Origin(called), strings.TrimRight(called.EscapedPath(), "/")
	places := []string{origin + discovery.ResourcePath + path, origin + discovery.ResourcePath}
	if named, err := url.Parse(challenge["resource_metadata"]); err == nil && named.Scheme == called.Scheme && named.Hostname() == called.Hostname() {
		places = slices.Insert(places, 0, named.String())
	}
	for _, place := range slices.Compact(places) {
		var metadata oauthex.ProtectedResourceMetadata
		if discovery.Get(ctx, place, &metadata) == nil && (covers(metadata.Resource, called) || covers(metadata.Resource, a.url)) {
			return metadata
		}
	}
	return oauthex.ProtectedResourceMetadata{}
}

func covers(resource string, called *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && discovery.Origin(u) == discovery.Origin(called) && strings.HasPrefix(called.Path+"/", strings.TrimRight(u.Path, "/")+"/")
}

func sameURL(a, b string) bool { return oauthex.MatchesResource([]string{a}, b) }

func (a *Account) find(ctx context.Context, issuer string) (*discovery.Issuer, error) {
	if err := a.mayVisit(issuer); err != nil {
		return nil, err
	}
	return discovery.Find(ctx, issuer)
}

// mayVisit vets an address that the server or its issuer has named. It must have
// TLS, and a server elsewhere may not point at this machine. The config's issuer is the user's word.
func (a *Account) mayVisit(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return fmt.Errorf("%q is named for sign-in, and is not an http or https URL", address)
	}
	chosen, _ := url.Parse(string(a.settings.Issuer)) // the config has checked it
	switch local := config.IsLoopback(u.Host); {
	case discovery.Origin(u) == discovery.Origin(chosen):
	case local && !config.IsLoopback(a.url.Host) && !config.IsLoopback(chosen.Host):
		return fmt.Errorf("%q is named for sign-in, and is on this machine; set oauth.issuer in the config if that is right", address)
	case !local && u.Scheme != "https":
		return fmt.Errorf("%q is named for sign-in, and has no TLS; set oauth.issuer in the config if that is right", address)
	}
	return nil
}
