package login

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"agentbridge/internal/signin/discovery"
)

const (
	cardPath = "/.well-known/agent-card.json"
	cardSize = 4 << 20
)

// cardSecurity is what an A2A agent's card says of OAuth.
type cardSecurity struct {
	// endpoint is where the agent is called, if that is at the card's origin.
	endpoint    *url.URL
	metadataURL string
	flow        cardFlow
	scopes      []string
	required    bool
}

func (c cardSecurity) empty() bool { return c.metadataURL == "" && c.flow.TokenURL == "" }

// These read both 1.0 and 0.3. The A2A SDK's types refuse a scheme with several flows.
type (
	wireCard struct {
		URL                  string
		SupportedInterfaces  []struct{ URL string }
		SecuritySchemes      map[string]cardScheme
		Security             []map[string][]string
		SecurityRequirements []struct {
			Schemes map[string]struct{ List []string }
		}
	}
	cardScheme struct {
		OpenIDConnectURL, OAuth2MetadataURL               string
		Flows                                             struct{ AuthorizationCode, DeviceCode, ClientCredentials cardFlow }
		OAuth2SecurityScheme, OpenIDConnectSecurityScheme *cardScheme
	}
	cardFlow struct {
		AuthorizationURL, DeviceAuthorizationURL, TokenURL string
		PKCERequired                                       bool
	}
)

func (a *Account) readCard(ctx context.Context) cardSecurity {
	if !a.hasCard {
		return cardSecurity{}
	}
	for _, place := range []*url.URL{a.url.JoinPath(cardPath), a.url, a.url.JoinPath("/.well-known/agent.json")} {
		resp, err := a.ask(ctx, http.MethodGet, place)
		if err != nil {
			break
		}
		var card wireCard
		_ = json.NewDecoder(io.LimitReader(resp.Body, cardSize)).Decode(&card) // a member of another type counts as absent
		_ = resp.Body.Close()
		for _, offered := range card.SupportedInterfaces {
			card.URL = cmp.Or(card.URL, offered.URL)
		}
		if resp.StatusCode == http.StatusOK && card.URL != "" {
			found := card.security()
			if at, err := a.url.Parse(card.URL); err == nil && discovery.Origin(at) == discovery.Origin(a.url) {
				found.endpoint = at
			}
			return found
		}
	}
	return cardSecurity{}
}

// security picks the first OAuth scheme that the card requires, or else one that it only lists.
func (c wireCard) security() (found cardSecurity) {
	options := c.Security
	for _, requirement := range c.SecurityRequirements {
		option := map[string][]string{}
		for name, scopes := range requirement.Schemes {
			option[name] = scopes.List
		}
		options = append(options, option)
	}
	required := len(options) > 0 && !slices.ContainsFunc(options, func(o map[string][]string) bool { return len(o) == 0 })
	for name := range c.SecuritySchemes {
		options = append(options, map[string][]string{name: nil})
	}
	for _, option := range options {
		for _, name := range slices.Sorted(maps.Keys(option)) {
			scheme := c.SecuritySchemes[name]
			scheme = *cmp.Or(scheme.OAuth2SecurityScheme, scheme.OpenIDConnectSecurityScheme, &scheme)
			found = cardSecurity{
				metadataURL: cmp.Or(scheme.OAuth2MetadataURL, scheme.OpenIDConnectURL), scopes: option[name], required: required,
				flow: cmp.Or(scheme.Flows.AuthorizationCode, scheme.Flows.DeviceCode, scheme.Flows.ClientCredentials),
			}
			if !found.empty() {
				return found
			}
		}
	}
	return cardSecurity{}
}

// issuerOf prefers the issuer's own word to the card's.
func (a *Account) issuerOf(ctx context.Context, card cardSecurity) (*discovery.Issuer, error) {
	named := cmp.Or(card.metadataURL, card.flow.TokenURL)
	if err := a.mayVisit(named); err != nil {
		return nil, err
	}
	at, _ := url.Parse(named) // it has just been parsed
	if card.metadataURL != "" {
		issuer := new(discovery.Issuer)
		if err := discovery.Get(ctx, named, issuer); err != nil {
			return nil, fmt.Errorf("cannot read the issuer's metadata: %w", err)
		}
		if claimed, err := url.Parse(issuer.Issuer); err != nil || discovery.Origin(claimed) != discovery.Origin(at) {
			return nil, fmt.Errorf("%q is for another issuer, %q", named, issuer.Issuer)
		}
		return issuer, nil
	}
	for folder := path.Clean("/" + at.EscapedPath()); folder != "/"; {
		folder = path.Dir(folder)
		if issuer, err := discovery.Find(ctx, discovery.Origin(at)+strings.TrimRight(folder, "/")); err == nil && issuer.TokenEndpoint == named {
			return issuer, nil
		}
	}
	// With no metadata, only a common origin shows that a code goes back to where it came from.
	start := cmp.Or(card.flow.AuthorizationURL, card.flow.DeviceAuthorizationURL)
	if from, err := url.Parse(start); err != nil || discovery.Origin(from) != discovery.Origin(at) {
		return nil, fmt.Errorf("its card names no issuer for the token endpoint %q; set oauth.issuer in the config", named)
	}
	issuer := &discovery.Issuer{DeviceEndpoint: card.flow.DeviceAuthorizationURL}
	issuer.Issuer, issuer.AuthorizationEndpoint, issuer.TokenEndpoint = discovery.Origin(at), card.flow.AuthorizationURL, named
	if card.flow.PKCERequired {
		issuer.CodeChallengeMethodsSupported = []string{"S256"}
	}
	return issuer, nil
}
