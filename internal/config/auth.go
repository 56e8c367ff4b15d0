package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Access says who may use an agent: each of the principals, and whoever has one of the scopes or roles.
type Access struct {
	Principals []string `yaml:"principals"`
	Scopes     []Scope  `yaml:"scopes"`
	// Roles are read from a token's roles and permissions. Unlike scopes, clients are not told to ask for them.
	Roles []string `yaml:"roles"`
}

// Scope is one OAuth scope.
type Scope string

func (s Scope) check() error {
	if s == "" || strings.ContainsFunc(string(s), func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return fmt.Errorf("%q is not one scope; write several as a list, such as [read, write]", s)
	}
	return nil
}

// Words converts scopes for libraries.
func Words(scopes []Scope) []string {
	words := make([]string, len(scopes))
	for i, scope := range scopes {
		words[i] = string(scope)
	}
	return words
}

// OAuth says how the bridge signs in to an agent. What it leaves out is discovered.
type OAuth struct {
	// Grant is client_credentials for a sign-in with no person. Default: by `agentbridge login`.
	Grant Grant `yaml:"grant"`
	// Issuer is the authorization server. Default: the one that the agent names.
	Issuer URL `yaml:"issuer"`
	// ClientID is the bridge's id at the issuer. Default: it registers.
	ClientID string `yaml:"client_id"`
	// ClientSecret goes only to Issuer, which must be set with it.
	ClientSecret string `yaml:"client_secret"`
	// Scopes are asked for. Default: those that the agent names.
	Scopes []Scope `yaml:"scopes"`
	// Resource is what the token is for. Default: what the agent names, or else its URL.
	Resource string `yaml:"resource"`
	// ResourceParameter is how the issuer is told that: resource, audience or none. Default resource.
	ResourceParameter ResourceParameter `yaml:"resource_parameter"`
	// AssumePKCE signs in at an issuer that supports PKCE with S256 and does not say so. It is used either way. Default false.
	AssumePKCE bool `yaml:"assume_pkce"`
	// ClientMetadataURL is that of a client ID metadata document, to use in place of registering where the issuer takes one. Default: none.
	ClientMetadataURL URL `yaml:"client_metadata_url"`
	// RedirectURL is where the browser returns to. Default: http://127.0.0.1:PORT/callback, on a free port.
	RedirectURL URL `yaml:"redirect_url"`
}

func (o OAuth) check() error {
	redirect, _ := url.Parse(string(o.RedirectURL)) // the fields have been checked
	document, _ := url.Parse(string(o.ClientMetadataURL))
	switch {
	case o.ClientMetadataURL != "" && (document.Scheme != "https" || strings.Trim(document.Path, "/") == "" || document.Fragment != "" || document.User != nil):
		return errors.New("client_metadata_url must be an https URL with a path, such as https://agents.example.com/oauth/client.json")
	case o.ClientSecret != "" && (o.ClientID == "" || o.Issuer == ""):
		return errors.New("client_secret needs client_id, and issuer, so that the agent cannot choose where the secret goes")
	case o.Grant == ClientCredentials && o.ClientSecret == "":
		return errors.New("the grant client_credentials needs issuer, client_id and client_secret")
	case o.RedirectURL != "" && (redirect.Scheme != "http" || !IsLoopback(redirect.Host)):
		return errors.New("redirect_url must be on this machine, such as http://127.0.0.1:8976/callback")
	}
	return nil
}

// ResourceParameter is the parameter that tells an issuer what a token is for.
type ResourceParameter string

// Choices lists the values.
func (ResourceParameter) Choices() []string { return []string{"resource", "audience", "none"} }

// Name is empty if none is to be sent.
func (p ResourceParameter) Name() string {
	if p == "none" {
		return ""
	}
	return cmp.Or(string(p), "resource")
}

// Grant is a way to get a token.
type Grant string

// ClientCredentials needs no person.
const ClientCredentials Grant = "client_credentials"

// Choices lists the values.
func (Grant) Choices() []string { return []string{"authorization_code", string(ClientCredentials)} }

// Authenticates reports whether clients must sign in.
func (c *Config) Authenticates() bool { return c.Issuer != "" || c.TokenFile != "" }

// IsOperator reports whether a principal is among the operators.
func (c *Config) IsOperator(principal string) bool {
	return principal != "" && slices.Contains(c.Operators, principal)
}

// Scheme is that of the address which the bridge listens on.
func (c *Config) Scheme() string {
	if c.TLSCert != "" {
		return "https"
	}
	return "http"
}

// ScopesFor returns the scopes that a client should ask for to use these agents.
func (c *Config) ScopesFor(agents ...string) []string {
	scopes := Words(c.Scopes)
	for _, name := range agents {
		if allow := c.Agents[name].Allow; allow != nil {
			scopes = append(scopes, Words(allow.Scopes)...)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// checkAuth finds settings that would protect less than they seem to.
func (c *Config) checkAuth(note func(where string, err error)) {
	note("--issuer", c.Issuer.check())
	refuse := func(wrong bool, where, why string) {
		if wrong {
			note(where, errors.New(why))
		}
	}
	refuse(c.NoAuth && c.Authenticates(), "--no-auth", "cannot go with --issuer or --token-file")
	refuse(c.Audience != "" && c.Issuer == "", "--audience", "needs --issuer")
	refuse(len(c.Scopes) > 0 && c.Issuer == "", "scopes", "needs --issuer")
	refuse(c.ConsoleClientID != "" && c.Issuer == "", "console_client_id", "needs --issuer")
	refuse(len(c.Operators) > 0 && !c.Authenticates(), "operators", "needs --token-file or --issuer, since without them nobody signs in")
	refuse(c.PrincipalHeader != "" && !c.Authenticates(), "--principal-header", "needs --token-file or --issuer, for the proxy to sign in with")
	refuse(c.PrincipalHeader != "" && !httpguts.ValidHeaderFieldName(c.PrincipalHeader), "--principal-header", "must be the name of a header, such as X-User")
	refuse(len(c.Proxies) > 0 && c.PrincipalHeader == "", "--proxy", "needs --principal-header")
	refuse((c.TLSCert == "") != (c.TLSKey == ""), "--tls-cert and --tls-key", "each needs the other")
}

// Hostname returns a host without its port, as it is compared.
func Hostname(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]."))
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool {
	host := Hostname(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
