package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/oauth2"

	"agentbridge/internal/contain"
)

const (
	defaultRedirect = "http://127.0.0.1/callback"
	// signInTime is how long a person has.
	signInTime = 10 * time.Minute
)

// byCode is the authorization code flow, with a loopback redirect (RFC 8252) and PKCE.
func (f *flow) byCode(ctx context.Context) (*oauth2.Token, error) {
	switch {
	case f.AuthorizationEndpoint == "":
		return nil, fmt.Errorf("the issuer %s has no sign-in by browser; try --device, or oauth.grant in the config", f.result.Issuer)
	case len(f.CodeChallengeMethodsSupported) == 0 && !f.settings.AssumePKCE:
		return nil, fmt.Errorf("the issuer %s does not offer PKCE with S256, without which a stolen code could be used; "+
			"if it has that and does not say so, as with Entra and Cognito, set oauth.assume_pkce in the config", f.result.Issuer)
	case len(f.CodeChallengeMethodsSupported) > 0 && !slices.Contains(f.CodeChallengeMethodsSupported, "S256"):
		return nil, fmt.Errorf("the issuer %s does not offer PKCE with S256, without which a stolen code could be used", f.result.Issuer)
	}
	redirect, _ := url.Parse(cmp.Or(string(f.settings.RedirectURL), defaultRedirect)) // the config has checked it
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(redirect.Hostname(), cmp.Or(redirect.Port(), "0")))
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the browser's return: %w", err)
	}
	defer func() { _ = listener.Close() }()
	redirect.Host = net.JoinHostPort(redirect.Hostname(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	client, err := f.client(ctx, redirect.String())
	if err != nil {
		return nil, err
	}

	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	options := f.forResource(oauth2.S256ChallengeOption(verifier))
	if slices.Contains(f.scopes, "offline_access") {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent")) // OpenID ignores that scope otherwise
	}
	page := servePage(listener, cmp.Or(redirect.Path, "/"))
	f.visit(client.AuthCodeURL(state, options...), "")

	var token *oauth2.Token
	select {
	case reply := <-page.replies:
		if err = f.checkReply(reply, state); err == nil {
			token, err = client.Exchange(ctx, reply.Get("code"), f.forResource(oauth2.VerifierOption(verifier))...)
			err = explain(err, client.ClientSecret, reply.Get("code"), verifier)
		}
	case <-time.After(signInTime):
		err = errors.New("the browser did not come back; if it is on another machine, use --device")
	case <-ctx.Done():
		err = ctx.Err()
	}
	page.finish(ctx, err)
	return token, err
}

// checkReply makes sure that the browser returns from this sign-in, at this issuer (RFC 9207).
func (f *flow) checkReply(reply url.Values, state string) error {
	switch {
	case subtle.ConstantTimeCompare([]byte(reply.Get("state")), []byte(state)) != 1:
		return errors.New("the browser came back with the wrong state, so from another sign-in than this")
	case reply.Has("iss") && reply.Get("iss") != f.result.Issuer:
		return fmt.Errorf("the browser came back from the issuer %q, not %s", reply.Get("iss"), f.result.Issuer)
	case reply.Has("error"):
		return explain(&oauth2.RetrieveError{Response: new(http.Response), ErrorCode: reply.Get("error"), ErrorDescription: reply.Get("error_description")})
	case !reply.Has("iss") && f.AuthorizationResponseIssParameterSupported:
		return errors.New("the browser came back without the name of the issuer, which promises to send it (iss)")
	case reply.Get("code") == "":
		return errors.New("the browser came back without a code")
	}
	return nil
}

// A page is where the browser returns to. It shows how the sign-in has ended.
type page struct {
	server  http.Server
	replies chan url.Values
	done    chan struct{}
	outcome error
}

func servePage(listener net.Listener, path string) *page {
	p := &page{replies: make(chan url.Values), done: make(chan struct{})}
	p.server.ReadHeaderTimeout = 10 * time.Second
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path || r.URL.RawQuery == "" {
			http.NotFound(w, r)
			return
		}
		select {
		case p.replies <- r.URL.Query():
		case <-p.done:
		}
		if <-p.done; p.outcome != nil {
			http.Error(w, "The sign-in failed: "+p.outcome.Error(), http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintln(w, "agentbridge is signed in. You can close this tab.")
	})
	contain.Go(func() { _ = p.server.Serve(listener) }) // until finish
	return p
}

func (p *page) finish(ctx context.Context, outcome error) {
	p.outcome = outcome
	close(p.done)
	ctx, cancel := context.WithTimeout(ctx, time.Second) // browsers hold spare connections open
	defer cancel()
	if p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
}
