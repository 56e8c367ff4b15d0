package login

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/zalando/go-keyring"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/authtest"
)

// A world has an issuer, and an agent that takes any token but the one that it has banned.
type world struct {
	*testing.T
	issuer *authtest.Issuer
	agent  *url.URL
	dir    string
	// documents are what the agent serves to anyone. AGENT and ISSUER stand for the addresses.
	documents map[string]string
	banned    atomic.Value
	asked     url.Values
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, issuer: authtest.NewIssuer(t), dir: t.TempDir()}
	w.documents = map[string]string{"/about": `{"resource":"AGENT","authorization_servers":["ISSUER"]}`}
	agent := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		fill := strings.NewReplacer("AGENT", "http://"+r.Host, "ISSUER", w.issuer.URL, "HOST", strings.TrimSuffix(w.issuer.URL, "/realm"))
		body, _ := io.ReadAll(r.Body)
		switch token := r.Header.Get("Authorization"); {
		case w.documents[r.URL.Path] != "":
			_, _ = fill.WriteString(rw, w.documents[r.URL.Path])
		case r.Method != http.MethodPost:
			rw.WriteHeader(http.StatusMethodNotAllowed)
		case token == "" || token == w.banned.Load():
			rw.Header().Set("WWW-Authenticate", fill.Replace(`Basic realm="x", Bearer resource_metadata="AGENT/about"`))
			rw.WriteHeader(http.StatusUnauthorized)
		case string(body) == "hello":
			_, _ = io.WriteString(rw, token)
		}
	}))
	t.Cleanup(agent.Close)
	w.agent, _ = url.Parse(agent.URL + "/run")
	return w
}

// process returns an account that shares only the vault with any others.
func (w *world) process(oauth *config.OAuth) *Account {
	accounts := NewAccounts(config.Config{Logins: config.Path(w.dir)}, zerolog.Nop())
	return accounts.Add("a", w.agent, config.Agent{Target: "a2a:", OAuth: oauth})
}

func (w *world) login(a *Account, scopes ...string) error {
	var browser sync.WaitGroup
	defer browser.Wait()
	_, err := a.Login(w.Context(), Options{Scopes: scopes, Visit: func(address, _ string) {
		at, _ := url.Parse(address)
		w.asked = at.Query()
		browser.Go(func() {
			if resp, err := http.Get(address); err == nil {
				_ = resp.Body.Close()
			}
		})
	}})
	return err
}

func (w *world) signedIn() *Account {
	w.Helper()
	a := w.process(nil)
	if err := w.login(a); err != nil {
		w.Fatal(err)
	}
	return a
}

// call returns the header that the agent accepted, or else what went wrong.
func (w *world) call(a *Account) string {
	req, _ := http.NewRequestWithContext(w.Context(), http.MethodPost, w.agent.String(), strings.NewReader("hello"))
	resp, err := a.RoundTrip(http.DefaultTransport, req)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(resp.Body)
	return string(body) + a.Advice(req, resp)
}

func (w *world) expect(got any, want string) string {
	w.Helper()
	text := fmt.Sprint(got)
	if !strings.Contains(text, want) || strings.Contains(text, authtest.Marker) {
		w.Errorf("got %q, want %q and no secret", text, want)
	}
	return text
}

func TestARunningProcessSeesLoginAndLogout(t *testing.T) {
	w := newWorld(t)
	daemon := w.process(nil)
	w.expect(w.call(daemon), "run `agentbridge login a --logins ")
	w.expect(daemon.Check(t.Context()), "needs sign-in")
	a := w.signedIn()
	w.expect(daemon.Check(t.Context()), "<nil>")
	w.expect(w.call(daemon), "Bearer ey")
	if mode := a.vault.stat(a.key).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the file's mode is %v", mode)
	}

	elsewhere := NewAccounts(config.Config{Logins: config.Path(w.dir)}, zerolog.Nop())
	w.expect(w.call(elsewhere.Add("a", w.agent.JoinPath("other"), config.Agent{})), "needs sign-in")

	found, err := NewAccounts(config.Config{Logins: config.Path(w.dir)}, zerolog.Nop()).Logout(t.Context(), "a")
	if !found || err != nil || w.issuer.Calls("/realm/revoke") != 1 {
		t.Errorf("logout: %v, %v", found, err)
	}
	w.expect(w.call(daemon), "needs sign-in")
}

func TestProcessesRefreshOnceAndSurviveRotation(t *testing.T) {
	w := newWorld(t)
	one := w.signedIn()
	other := w.process(nil)
	for round := 1; round <= 3; round++ {
		w.banned.Store(w.call(one))
		var calls sync.WaitGroup
		for i := range 20 {
			calls.Go(func() { w.expect(w.call([]*Account{one, other}[i%2]), "Bearer ey") })
		}
		if calls.Wait(); w.issuer.Calls("refresh_token") != round {
			t.Fatalf("%d refreshes in %d rounds", w.issuer.Calls("refresh_token"), round)
		}
	}
	w.banned.Store(w.call(one))
	w.issuer.EndSessions()
	w.expect(w.call(one), "needs sign-in")
	w.expect(w.call(other), "needs sign-in")
}

func TestALoginOutlastsAnIssuerThatIsDown(t *testing.T) {
	w := newWorld(t)
	a := w.signedIn()
	age := func(expiry time.Duration) {
		g, _ := a.vault.read(a.key)
		g.Renew, g.Expiry = time.Now().Add(-time.Hour), time.Now().Add(expiry)
		if _, err := a.vault.write(a.key, g); err != nil {
			t.Fatal(err)
		}
	}
	w.issuer.Change(func(s *authtest.Settings) { s.Down = true })
	age(time.Hour)
	old := w.expect(w.call(a), "Bearer ey")
	a = w.process(nil)
	age(-time.Minute)
	w.expect(w.call(a), "the issuer answered Bad Gateway")
	w.issuer.Change(func(s *authtest.Settings) { s.Down = false })
	if a = w.process(nil); w.expect(w.call(a), "Bearer ey") == old {
		t.Error("the expired token was sent")
	}
}

func TestWhatALoginRefuses(t *testing.T) {
	for want, bend := range map[string]authtest.Settings{
		"PKCE with S256":     {Metadata: map[string]any{"code_challenge_methods_supported": []string{"plain"}}},
		"for another issuer": {Metadata: map[string]any{"issuer": "https://other.invalid"}},
		"has no TLS":         {Metadata: map[string]any{"jwks_uri": "", "revocation_endpoint": "http://other.invalid/revoke"}},
		"not an http":        {Metadata: map[string]any{"authorization_endpoint": "file:///x"}},
		"oauth.client_id":    {Metadata: map[string]any{"registration_endpoint": ""}},
		"wrong state":        {Reply: url.Values{"state": {"other"}}},
		"from the issuer":    {Reply: url.Values{"iss": {"https://other.invalid"}}},
		"(iss)":              {Reply: url.Values{"iss": nil}},
		"access_denied":      {Reply: url.Values{"error": {"access_denied"}}},
	} {
		w := newWorld(t)
		w.issuer.Change(func(s *authtest.Settings) { *s = bend })
		a := w.process(nil)
		if w.expect(w.login(a), want); w.issuer.Calls("/realm/token") != 0 || a.vault.stat(a.key) != nil {
			t.Errorf("%s: it went on", want)
		}
	}
	w := newWorld(t)
	w.documents["/about"] = `{"resource":"https://other.invalid","authorization_servers":["ISSUER"]}`
	a := w.process(nil)
	w.expect(w.login(a), "names no OAuth issuer")
	a.url = &url.URL{Scheme: "https", Host: "agent.invalid"}
	w.expect(a.mayVisit(w.issuer.URL), "on this machine")
}

func TestALoginStartsFromACard(t *testing.T) {
	const metadata = `"HOST/.well-known/oauth-authorization-server/realm"`
	const flows = `"flows":{"clientCredentials":{"tokenUrl":"ISSUER/token"},"authorizationCode":{"authorizationUrl":"ISSUER/authorize","tokenUrl":"ISSUER/token"}}`
	const old, current = `{"url":"AGENT/run","security":[{"s":["work"]}],"securitySchemes":{"a":{"type":"http"},"s":`,
		`{"supportedInterfaces":[{"url":"AGENT/run"}],"securityRequirements":[{"schemes":{"s":{"list":["work"]}}}],"securitySchemes":{"s":`
	for _, card := range []string{
		old + `{"type":"openIdConnect","openIdConnectUrl":` + metadata + `}}}`,
		old + `{"type":"oauth2",` + flows + `}}}`,
		current + `{"oauth2SecurityScheme":{"oauth2MetadataUrl":` + metadata + `}}}}`,
		current + `{"oauth2SecurityScheme":{` + flows + `}}}}`,
	} {
		w := newWorld(t)
		w.documents = map[string]string{"/run" + cardPath: card}
		a := w.process(nil)
		w.expect(a.Check(t.Context()), "needs sign-in")
		w.expect(w.login(a), "<nil>")
		w.expect(w.asked.Get("scope")+" at "+w.asked.Get("resource"), "work at "+w.agent.String())
		w.expect(w.call(a), "Bearer ey")
	}
}

func TestClientCredentials(t *testing.T) {
	w := newWorld(t)
	settings := config.OAuth{Grant: config.ClientCredentials, Issuer: config.URL(w.issuer.URL), ClientID: "daemon", ClientSecret: authtest.Marker + "-client"}
	a := w.process(&settings)
	w.expect(w.call(a), "Bearer ey")
	w.banned.Store(w.call(a))
	w.expect(w.call(a), "Bearer ey")
	if files, _ := os.ReadDir(w.dir); w.issuer.Calls("client_credentials") != 2 || len(files) > 0 {
		t.Errorf("%d tokens, and the files %v", w.issuer.Calls("client_credentials"), files)
	}
	settings.ClientSecret = authtest.Marker + "-wrong"
	a = w.process(&settings)
	w.expect(a.Check(context.Background()), "invalid_client")
}

func TestTheKeyringIsUsedWhereItWorks(t *testing.T) {
	v, long := vault{dir: t.TempDir(), keyring: true}, grant{AccessToken: strings.Repeat("SECRET", 1000)}
	for _, works := range []bool{false, true} {
		if keyring.MockInit(); !works {
			keyring.MockInitWithError(errors.New("locked"))
		}
		where, err := v.write("k", long)
		read, _ := v.read("k")
		file, _ := os.ReadFile(v.path("k"))
		if err != nil || read.AccessToken != long.AccessToken || strings.Contains(string(file), "SECRET") == works || (where == "the system keyring") != works {
			t.Errorf("with a keyring that works: %v: kept in %s (%v)", works, where, err)
		}
	}
	if err := v.remove("k"); err != nil {
		t.Fatal(err)
	}
	if _, err := keyring.Get(service, piece("k", 1)); !errors.Is(err, keyring.ErrNotFound) {
		t.Errorf("a piece is left: %v", err)
	}
}
