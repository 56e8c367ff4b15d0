// Package authtest has an OAuth issuer that tests can bend. The live tests use a real one.
package authtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

// Marker is in every secret that the issuer makes, except for signed tokens.
const Marker = "PLANTED"

// An Issuer approves every sign-in at once, as alice. It rotates refresh tokens,
// and describes itself by RFC 8414 alone, below a path.
type Issuer struct {
	URL string
	t   testing.TB

	mu       sync.Mutex
	settings Settings
	key      jose.JSONWebKey
	// grants has the authorization request behind each code and refresh token that is still good.
	grants map[string]url.Values
	calls  map[string]int
}

// Settings are what a test can change.
type Settings struct {
	// Metadata is laid over the issuer's own, and Reply over the query that a browser returns with.
	Metadata map[string]any
	Reply    url.Values
	// Down makes every request fail.
	Down bool
	// Life is that of an access token, in seconds.
	Life int
}

// NewIssuer serves until the test ends.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{t: t, settings: Settings{Life: 3600}, grants: map[string]url.Values{}, calls: map[string]int{}}
	i.Rotate()
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	i.URL = server.URL + "/realm"
	return i
}

// Change edits the settings.
func (i *Issuer) Change(edit func(*Settings)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	edit(&i.settings)
}

// Rotate replaces the signing key.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	_, private, _ := ed25519.GenerateKey(nil)
	i.key = jose.JSONWebKey{Key: private, KeyID: rand.Text()}
}

// EndSessions makes every refresh token invalid.
func (i *Issuer) EndSessions() {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.grants)
}

// Calls counts the requests to a path such as /realm/keys, or for a grant type.
func (i *Issuer) Calls(what string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.calls[what]
}

// Sign returns a good token for alice, with these claims laid over its own.
func (i *Issuer) Sign(claims map[string]any) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.sign(claims)
}

func (i *Issuer) sign(claims map[string]any) string {
	all := map[string]any{"iss": i.URL, "sub": "alice", "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: i.key}, nil)
	if err != nil {
		i.t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	if err != nil {
		i.t.Fatal(err)
	}
	return token
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	_ = r.ParseForm()
	if i.settings.Down {
		http.Error(w, "down; you sent "+r.Form.Encode(), http.StatusBadGateway)
		return
	}
	i.calls[r.URL.Path]++
	w.Header().Set("Content-Type", "application/json")
	var reply any
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server/realm":
		metadata := map[string]any{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token",
			"registration_endpoint": i.URL + "/register", "revocation_endpoint": i.URL + "/revoke",
			"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
		}
		maps.Copy(metadata, i.settings.Metadata)
		reply = metadata
	case "/realm/keys":
		reply = map[string]any{"keys": []any{map[string]string{"kty": "unheard-of"}, i.key.Public()}}
	case "/realm/register":
		reply = map[string]string{"client_id": "registered", "client_secret": Marker + "-client"}
	case "/realm/authorize":
		query := url.Values{"code": {i.remember(r.Form)}, "state": r.Form["state"], "iss": {i.URL}}
		maps.Copy(query, i.settings.Reply)
		http.Redirect(w, r, r.Form.Get("redirect_uri")+"?"+query.Encode(), http.StatusFound)
	case "/realm/token":
		reply = i.exchange(w, r)
	case "/realm/revoke":
		delete(i.grants, r.Form.Get("token"))
	default:
		http.NotFound(w, r)
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (i *Issuer) remember(request url.Values) string {
	secret := Marker + "-" + rand.Text()
	i.grants[secret] = request
	return secret
}

// exchange quotes what it refuses, as a careless issuer would.
func (i *Issuer) exchange(w http.ResponseWriter, r *http.Request) any {
	kind, shown := r.Form.Get("grant_type"), r.Form.Get("code")+r.Form.Get("refresh_token")
	i.calls[kind]++
	request := i.grants[shown]
	delete(i.grants, shown)
	refuse := func(code, quoted string) any {
		w.WriteHeader(http.StatusBadRequest)
		return map[string]string{"error": code, "error_description": "not " + quoted}
	}
	reply := map[string]any{"token_type": "Bearer", "expires_in": i.settings.Life}
	switch _, secret, _ := r.BasicAuth(); {
	case secret != Marker+"-client" && !strings.HasPrefix(r.Form.Get("client_id"), "https://"): // a metadata document's client is public
		return refuse("invalid_client", secret)
	case kind == "client_credentials":
		request = r.Form
	case request == nil, kind == "authorization_code" && oauth2.S256ChallengeFromVerifier(r.Form.Get("code_verifier")) != request.Get("code_challenge"):
		return refuse("invalid_grant", shown)
	case r.Form.Get("resource") != request.Get("resource"):
		return refuse("invalid_target", r.Form.Get("resource"))
	default:
		reply["refresh_token"] = i.remember(request)
	}
	reply["access_token"] = i.sign(map[string]any{"aud": request.Get("resource"), "scope": request.Get("scope")})
	return reply
}
