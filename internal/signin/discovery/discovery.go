// Package discovery reads the metadata of OAuth servers. The MCP SDK's own reader
// refuses issuers at private addresses, and drops the device endpoint.
package discovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// ResourcePath is where a protected resource has its metadata (RFC 9728).
const ResourcePath = "/.well-known/oauth-protected-resource"

// Client talks to issuers.
var Client = &http.Client{Timeout: 15 * time.Second, CheckRedirect: WithinOrigin}

// WithinOrigin is a redirect policy that stays at the origin of the first request.
func WithinOrigin(req *http.Request, via []*http.Request) error {
	switch {
	case Origin(req.URL) != Origin(via[0].URL):
		return fmt.Errorf("it redirects to %s, and redirects to another origin are not followed", Origin(req.URL))
	case len(via) >= 10:
		return errors.New("it redirects too many times")
	}
	return nil
}

// Origin returns a URL's scheme, host and port, in a form that can be compared.
func Origin(u *url.URL) string {
	usual := map[bool]string{false: ":80", true: ":443"}[u.Scheme == "https"]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usual)
}

// Issuer is an authorization server's account of itself.
type Issuer struct {
	oauthex.AuthServerMeta
	DeviceEndpoint string `json:"device_authorization_endpoint"`
	// At is where it was read.
	At string `json:"-"`
}

// Find reads an issuer's metadata, by OpenID discovery or RFC 8414.
func Find(ctx context.Context, issuer string) (*Issuer, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return nil, errors.New("the issuer is not a URL")
	}
	origin, path := u.Scheme+"://"+u.Host, strings.TrimRight(u.EscapedPath(), "/")
	var first error
	for _, place := range []string{
		origin + path + "/.well-known/openid-configuration",
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
	} {
		found := &Issuer{At: place}
		err := Get(ctx, place, found)
		if err == nil && !oauthex.MatchesResource([]string{found.Issuer}, issuer) {
			first = fmt.Errorf("%s is for another issuer, %q", place, found.Issuer)
		} else if err == nil {
			return found, nil
		}
		first = cmp.Or(first, err)
		if _, unreached := errors.AsType[*url.Error](err); unreached {
			break
		}
	}
	return nil, fmt.Errorf("cannot read the metadata of the issuer %s: %w", issuer, first)
}

const documentSize = 1 << 20

// Get reads a public JSON document.
func Get(ctx context.Context, address string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := Client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered HTTP %d", address, resp.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, documentSize)).Decode(into); err != nil {
		return fmt.Errorf("%s is not the JSON that was expected: %w", address, err)
	}
	return nil
}
