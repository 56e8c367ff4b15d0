package daemon_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/codecs/agui"
	"agentbridge/internal/cli/check"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/signin/login"
	"agentbridge/internal/testkit/authtest"
	"agentbridge/internal/wire/capture"
)

const marker = authtest.Marker

// signIn logs in to an agent as the command does, with a browser that only follows redirects.
func signIn(t *testing.T, cfg config.Config, name string) {
	t.Helper()
	accounts, err := daemon.Accounts(cfg, agentbridge.Codecs(), zerolog.Nop(), name)
	if err != nil {
		t.Fatal(err)
	}
	var browser sync.WaitGroup
	defer browser.Wait()
	_, err = accounts.Get(name).Login(t.Context(), login.Options{Visit: func(address, _ string) {
		browser.Go(func() {
			if resp, err := http.Get(address); err == nil {
				_ = resp.Body.Close()
			}
		})
	}})
	if err != nil {
		t.Fatal(err)
	}
}

// Each kind of secret has the marker, or is a JWT, and the agent and the issuer quote what they refuse.
func TestNoSecretIsLoggedShownOrStored(t *testing.T) {
	issuer, traces := authtest.NewIssuer(t), collect(t)
	var heard sync.Map
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		said := fmt.Sprint(r.URL.RawQuery, " ", r.Header)
		heard.Store(strings.Split(r.URL.Path, "/")[1], said)
		http.Error(w, said, map[bool]int{false: http.StatusUnauthorized, true: http.StatusInternalServerError}[r.URL.Path == "/failing"])
	}))
	defer agent.Close()
	closed := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer closed.Close()
	withPassword := func(address string) string { return strings.Replace(address, "//", "//user:"+marker+"-password@", 1) }
	machine := func(secret string) *config.OAuth {
		return &config.OAuth{Grant: config.ClientCredentials, Issuer: config.URL(issuer.URL), ClientID: "c", ClientSecret: secret}
	}
	data, agents := t.TempDir(), map[string]config.Agent{
		"header":    {Target: "agui:" + agent.URL + "/header?key=" + marker + "-query", Headers: map[string]string{"X-Key": marker + "-header"}},
		"failing":   {Target: "aisdk:" + agent.URL + "/failing", Headers: map[string]string{"Authorization": "Bearer " + marker + "-fixed"}},
		"forwarded": {Target: "agui:" + agent.URL + "/forwarded", ForwardHeaders: []string{"Authorization", "Cookie"}},
		"plain":     {Target: "agui:" + agent.URL + "/plain?key=" + marker + "-query", Where: "--agent plain"},
		"password":  {Target: "a2a:" + withPassword(agent.URL) + "/password"},
		"broken":    {Target: "a2a:" + withPassword(closed.URL) + "/?key=" + marker + "-query"},
		"person":    {Target: "agui:" + agent.URL + "/person", OAuth: &config.OAuth{Issuer: config.URL(issuer.URL)}},
		"machine":   {Target: "agui:" + agent.URL + "/machine", OAuth: machine(marker + "-client")},
		"mistyped":  {Target: "agui:" + agent.URL + "/mistyped", OAuth: machine(marker + "-mistyped")},
	}
	providers := map[string]string{
		"openai": "OPENAI_API_KEY", "openai-responses": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "gemini": "GEMINI_API_KEY", "ollama": "OLLAMA_API_KEY",
	}
	for kind, variable := range providers {
		t.Setenv(variable, marker+"-provider")
		agents[kind] = config.Agent{Target: kind + ":" + agent.URL + "/" + kind + "#m"}
	}
	s := start(t, echo, func(c *config.Config) {
		c.Store, c.Data, c.Logins, c.Agents = "", config.Path(data), config.Path(t.TempDir()), agents
		c.PublicURL, c.Issuer, c.TokenFile = public, config.URL(issuer.URL), tokenFile(t, "carol "+marker+"-static")
		c.Capture = true
		signIn(t, *c, "person")
	})

	var shown strings.Builder
	tokens := []string{marker + "-static", issuer.Sign(map[string]any{"aud": public}), marker + "-unknown", issuer.Sign(map[string]any{"aud": marker})}
	for i, token := range tokens {
		show := func(method, path, body string) {
			_, header, reader := s.open(method, path, body, append(as(token), "Cookie", "session="+marker+"-cookie")...)
			reply, _ := io.ReadAll(reader)
			fmt.Fprintln(&shown, path, header, string(reply))
		}
		for name := range agents {
			show("POST", "/agents/"+name+"/agui", message(fmt.Sprint(i), "hello"))
			show("GET", "/admin/agents/"+name+"/threads/t", "")
			show("GET", "/admin/agents/"+name+"/threads/t/runs", "")
			show("GET", "/agents/"+name, "")
		}
		show("POST", "/v1/chat/completions", `{"model":"anthropic","messages":[{"role":"user","content":"hello"}]}`)
		show("GET", "/admin/agents", "")
		show("GET", "/metrics", "")
		issuer.EndSessions()
	}
	s.stop()

	for name, want := range map[string]string{"header": "-header", "failing": "-fixed", "forwarded": "-cookie", "machine": "Bearer ey", "password": "Basic "} {
		if said, _ := heard.Load(name); !strings.Contains(fmt.Sprint(said), want) {
			t.Errorf("%s never got its secret: %v", name, said)
		}
	}
	for kind := range providers {
		if said, _ := heard.Load(kind); !strings.Contains(fmt.Sprint(said), "-provider") {
			t.Errorf("%s never got its key: %v", kind, said)
		}
	}
	if said, _ := heard.Load("plain"); strings.Contains(fmt.Sprint(said), "Authorization") || issuer.Calls("refresh_token") != 2 {
		t.Errorf("an agent that is forwarded nothing got %v; there were %d refreshes", said, issuer.Calls("refresh_token"))
	}
	places := map[string]string{"a reply": shown.String(), "the log": s.log.String()}
	files, _ := filepath.Glob(filepath.Join(data, "*"))
	for _, file := range files {
		stored, _ := os.ReadFile(file)
		places["the store"] += string(stored)
	}
	places["a trace"] = fmt.Sprint(traces())
	for place, text := range places {
		if !strings.Contains(text, "agentbridge login person") && !strings.Contains(text, "invoke_agent person") {
			t.Errorf("%s has none of the errors", place)
		}
		for _, secret := range []string{marker, "eyJhbGci", "dXNlcjp"} { // a JWT, and Basic's "user:"
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s has a secret: %q", place, text[max(0, at-200):min(len(text), at+40)])
			}
		}
	}
}

// The agent repeats all that it gets, in a reply that is a success and so reaches the client as it is.
func TestCapturedFramesHoldNoSecrets(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: {\"type\":\"RUN_STARTED\",\"input\":%s}\n\n", request)
		_, _ = fmt.Fprintf(w, "data: {\"type\":\"TEXT_MESSAGE_CHUNK\",\"messageId\":\"m\",\"delta\":%q}\n\n", fmt.Sprint("I heard ", r.URL.RawQuery, r.Header))
	}))
	defer agent.Close()
	s := start(t, echo, func(c *config.Config) {
		c.Capture, c.Logins, c.TokenFile = true, config.Path(t.TempDir()), tokenFile(t, "carol "+marker+"-static")
		c.Agents = map[string]config.Agent{
			"fixed":     {Target: "agui:" + agent.URL + "/?k=" + marker + "-query", Headers: map[string]string{"X-Odd": marker + "-header"}},
			"forwarded": {Target: "agui:" + agent.URL, ForwardHeaders: []string{"Authorization", "Cookie", "X-Tenant"}},
			"machine": {Target: "agui:" + agent.URL, OAuth: &config.OAuth{
				Grant: config.ClientCredentials, Issuer: config.URL(issuer.URL), ClientID: "c", ClientSecret: marker + "-client",
			}},
		}
	})
	headers := append(as(marker+"-static"), "Cookie", "a=1; session="+marker+"-cookie", "X-Tenant", marker+"-tenant")
	request := `{"forwardedProps":{"user":{"note":"` + marker + `<\"x\">","pin":70701}},` + message("r", "hello")[1:]
	for name, secret := range map[string]string{"fixed": "-header", "forwarded": "-cookie", "machine": "Bearer eyJhbGci"} {
		s.expect(200, secret, "POST", "/agents/"+name+"/agui", request, headers...)
		_, runs := s.expect(200, `\"pin\":\"[redacted]`, "GET", "/admin/agents/"+name+"/threads/t/runs", "", headers...)
		if strings.Count(runs, "I heard") != 2 || strings.Contains(runs, marker) || strings.Contains(runs, "eyJhbGci") || strings.Contains(runs, ":70701") {
			t.Errorf("%s: %s", name, runs)
		}
	}
}

// The agent repeats all that it gets, in a stream that breaks a rule so that a finding quotes it.
func TestRecordAndCheckShowNoSecrets(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard := fmt.Sprint("I heard ", r.URL.RawQuery, " ", r.Header["Authorization"], r.Header["X-Team"])
		_, _ = fmt.Fprintf(w, "data: {\"type\":\"RUN_ERROR\",\"message\":%q,\"code\":1}\n\n", heard)
	}))
	defer agent.Close()
	cfg := config.Default()
	cfg.Logins, cfg.Agents = config.Path(t.TempDir()), map[string]config.Agent{
		"header":   {Target: "agui:" + agent.URL + "/?key=" + marker + "-query", Headers: map[string]string{"X-Team": marker + "-header"}},
		"password": {Target: "agui:" + strings.Replace(agent.URL, "//", "//user:"+marker+"-password@", 1)},
		"machine": {Target: "agui:" + agent.URL, OAuth: &config.OAuth{
			Grant: config.ClientCredentials, Issuer: config.URL(issuer.URL), ClientID: "c", ClientSecret: marker + "-client",
		}},
	}
	for name := range cfg.Agents {
		tap := func() (bridge.Agent, *capture.Wire) {
			dialled, wire, err := daemon.Tap(cfg, agentbridge.Codecs(), zerolog.Nop(), name)
			if err != nil {
				t.Fatal(err)
			}
			return dialled, wire
		}
		dialled, wire := tap()
		recording, failure := check.Record(t.Context(), dialled, wire, "hello")
		dialled, wire = tap()
		report, _ := check.Run(t.Context(), agui.Codec, dialled, wire, check.Options{Message: "hello", Timeout: time.Minute})
		for place, text := range map[string]string{"the recording": recording, "its error": fmt.Sprint(failure), "the report": report.String()} {
			if !strings.Contains(text, "[redacted]") || strings.Contains(text, marker) || strings.Contains(text, "eyJhbGci") || strings.Contains(text, "dXNlcjp") {
				t.Errorf("%s: %s is %q", name, place, text)
			}
		}
	}
}

func TestCredentialsStayAtTheTargetsOrigin(t *testing.T) {
	issuer, heard := authtest.NewIssuer(t), make(chan string, 10)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- fmt.Sprint(r.URL, r.Header)
		http.Error(w, "elsewhere", http.StatusTeapot)
	}))
	defer elsewhere.Close()
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case "/near":
			http.Redirect(w, r, "/near/", http.StatusTemporaryRedirect)
		case "/near/":
			scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			http.Error(w, "got "+scheme, http.StatusTeapot)
		default:
			_, _ = fmt.Fprintf(w, `{"name":"a","url":%q,"protocolVersion":"0.3.0"}`, elsewhere.URL)
		}
	}))
	defer agent.Close()
	s := start(t, echo, func(c *config.Config) {
		c.Logins, c.Agents = config.Path(t.TempDir()), map[string]config.Agent{}
		for name, kind := range map[string]string{"away": "agui:", "near": "agui:", "card": "a2a:"} {
			c.Agents[name] = config.Agent{
				Target: kind + agent.URL + "/" + name + "?key=" + marker, Headers: map[string]string{"X-Key": marker}, ForwardHeaders: []string{"Cookie"},
				OAuth: &config.OAuth{Grant: config.ClientCredentials, Issuer: config.URL(issuer.URL), ClientID: "c", ClientSecret: marker + "-client"},
			}
		}
	})
	s.expect(200, "got Bearer", "POST", "/agents/near/agui", message("1", "hi"), "Cookie", marker)
	s.expect(200, "another origin", "POST", "/agents/away/agui", message("1", "hi"), "Cookie", marker)
	s.expect(200, "elsewhere", "POST", "/agents/card/agui", message("1", "hi"), "Cookie", marker)
	if said := <-heard; len(heard) > 0 || strings.Contains(said, marker) || strings.Contains(said, "Authorization") {
		t.Errorf("the other origin got %s, and %d requests more", said, len(heard))
	}
}
