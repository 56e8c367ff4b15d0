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
	"golang.org/x/oauth2"

	"agentbridge/internal/config"
	"agentbridge/internal/signin/discovery"
)

// Options say how a person signs in.
type Options struct {
	// Device lets them use a browser on another machine (RFC 8628).
	Device bool
	// Scopes are asked for beside those that the config or the server names.
	Scopes []string
	// Visit sends them to a page. code is what the device flow wants typed there.
	Visit func(address, code string)
}

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

// Login signs in, and returns where the tokens are kept.
func (a *Account) Login(ctx context.Context, options Options) (where string, err error) {
	if a.header.Get("Authorization") != "" {
		return "", errors.New("the config gives it an Authorization header, which would be sent in place of a login")
	}
	if a.settings.Grant == config.ClientCredentials {
		return "memory only, since each bridge gets its own with the client's credentials", a.useClientCredentials(ctx, new(grant))
	}
	found, err := a.discover(ctx, true)
	if err != nil {
		return "", err
	}
	found.scopes = append(found.scopes, options.Scopes...)
	// A step-up keeps the scopes of the login that it replaces, unless the config lists all that are wanted.
	earlier, _ := a.vault.read(a.key) // one that cannot be read has none
	if sameURL(earlier.Issuer, found.Issuer.Issuer) && (len(options.Scopes) > 0 || len(a.settings.Scopes) == 0) {
		found.scopes = append(found.scopes, earlier.Scopes...)
	}
	if slices.Contains(found.ScopesSupported, "offline_access") {
		found.scopes = append(found.scopes, "offline_access")
	}
	slices.Sort(found.scopes)
	found.scopes = slices.Compact(found.scopes)

	f := flow{requirement: found, settings: a.settings, visit: options.Visit, result: found.grant(a.settings.ClientID)}
	run := f.byCode
	if options.Device {
		run = f.byDevice
	}
	token, err := run(withClient(ctx))
	if err != nil {
		return "", explain(err, f.result.secret(a.settings))
	}
	f.result.take(token)
	unlock, err := a.vault.lock(ctx, a.key)
	if err != nil {
		return "", err
	}
	defer unlock()
	return a.vault.write(a.key, f.result)
}

// A flow is one attempt to sign in.
type flow struct {
	requirement
	settings config.OAuth
	visit    func(address, code string)
	result   grant
}

// client returns the config's client, or else the one of its metadata document, or else registers one (RFC 7591).
func (f *flow) client(ctx context.Context, redirect string, grants ...string) (*oauth2.Config, error) {
	g := &f.result
	if g.ClientID == "" && f.ClientIDMetadataDocumentSupported {
		g.ClientID = string(f.settings.ClientMetadataURL)
	}
	if g.ClientID == "" {
		if f.RegistrationEndpoint == "" && f.ClientIDMetadataDocumentSupported {
			return nil, fmt.Errorf("the issuer %s lets no client register; set oauth.client_metadata_url or oauth.client_id in the config", g.Issuer)
		}
		if f.RegistrationEndpoint == "" {
			return nil, fmt.Errorf("the issuer %s lets no client register; create one there, and set oauth.client_id in the config", g.Issuer)
		}
		metadata := &oauthex.ClientRegistrationMetadata{
			ClientName: "agentbridge", ApplicationType: "native", RedirectURIs: []string{redirect},
			GrantTypes: append(grants, "authorization_code"), ResponseTypes: []string{"code"}, TokenEndpointAuthMethod: "none",
		}
		if f.GrantTypesSupported == nil || slices.Contains(f.GrantTypesSupported, "refresh_token") {
			metadata.GrantTypes = append(metadata.GrantTypes, "refresh_token")
		}
		if methods := f.TokenEndpointAuthMethodsSupported; methods != nil && !slices.Contains(methods, "none") {
			metadata.TokenEndpointAuthMethod = map[bool]string{false: "client_secret_basic", true: "client_secret_post"}[g.SecretInBody]
		}
		registered, err := oauthex.RegisterClient(ctx, f.RegistrationEndpoint, metadata, discovery.Client)
		if err != nil {
			reason, _, _ := strings.Cut(err.Error(), "{") // the library quotes a reply that it cannot read, secret and all
			return nil, fmt.Errorf("cannot register with the issuer %s: %s; create a client there, and set oauth.client_id in the config", g.Issuer, reason)
		}
		g.ClientID = registered.ClientID
		if method := registered.TokenEndpointAuthMethod; method != "none" {
			g.ClientSecret, g.SecretInBody = registered.ClientSecret, method == "client_secret_post" || method == "" && g.SecretInBody
		}
	}
	secret := g.secret(f.settings)
	return &oauth2.Config{
		ClientID: g.ClientID, ClientSecret: secret, RedirectURL: redirect, Scopes: f.scopes,
		Endpoint: oauth2.Endpoint{AuthURL: f.AuthorizationEndpoint, DeviceAuthURL: f.DeviceEndpoint, TokenURL: f.TokenEndpoint, AuthStyle: g.style(secret)},
	}, nil
}

// forResource returns these options, and the one that says what the token is for.
func (f *flow) forResource(options ...oauth2.AuthCodeOption) []oauth2.AuthCodeOption {
	if name := f.settings.ResourceParameter.Name(); name != "" {
		return append(options, oauth2.SetAuthURLParam(name, f.resource))
	}
	return options
}

func (f *flow) byDevice(ctx context.Context) (*oauth2.Token, error) {
	if f.DeviceEndpoint == "" {
		return nil, fmt.Errorf("the issuer %s has no device flow; sign in without --device", f.result.Issuer)
	}
	client, err := f.client(ctx, defaultRedirect, deviceGrant) // issuers want a redirect of every client that registers
	if err != nil {
		return nil, err
	}
	options := f.forResource()
	if client.ClientSecret != "" {
		options = append(options, oauth2.SetAuthURLParam("client_secret", client.ClientSecret))
	}
	device, err := client.DeviceAuth(ctx, options...)
	if err != nil {
		return nil, err
	}
	f.visit(cmp.Or(device.VerificationURIComplete, device.VerificationURI), device.UserCode)
	token, err := client.DeviceAccessToken(ctx, device, f.forResource()...)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the code expired before the sign-in was finished")
	}
	return token, explain(err, client.ClientSecret, device.DeviceCode)
}

// Logout forgets the login under a name, or all of them if no account of that name
// was added, and asks each issuer to revoke its token. It reports whether there was any.
func (s *Accounts) Logout(ctx context.Context, name string) (found bool, err error) {
	account := s.Get(name)
	for _, key := range s.vault.keys(name) {
		var settings config.OAuth
		if account != nil {
			if settings = account.settings; key != account.key {
				continue
			}
		}
		unlock, err := s.vault.lock(ctx, key)
		if err != nil {
			return true, err
		}
		g, _ := s.vault.read(key) // a login that cannot be read is still removed
		err = s.vault.remove(key)
		if unlock(); err != nil {
			return true, err
		}
		if found = true; g.RevocationURL != "" && g.AccessToken+g.RefreshToken != "" {
			if err := revoke(ctx, g, g.secret(settings)); err != nil {
				s.log.Warn().Err(err).Msg("the token is forgotten here, but the issuer has not revoked it")
			}
		}
	}
	return found, nil
}

// revoke follows RFC 7009.
func revoke(ctx context.Context, g grant, secret string) error {
	form := url.Values{"token": {cmp.Or(g.RefreshToken, g.AccessToken)}, "client_id": {g.ClientID}}
	if secret != "" && g.SecretInBody {
		form.Set("client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if g.style(secret) == oauth2.AuthStyleInHeader {
		req.SetBasicAuth(url.QueryEscape(g.ClientID), url.QueryEscape(secret))
	}
	resp, err := discovery.Client.Do(req)
	if err != nil {
		return err
	}
	if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered HTTP %d", resp.StatusCode)
	}
	return nil
}
