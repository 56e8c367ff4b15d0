package daemon_test

import (
	"bytes"
	"context"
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
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/nonblock"
	"agentbridge/model"
)

type server struct {
	*testing.T
	url    string
	log    *bytes.Buffer // read it after stop
	stop   func()
	daemon *daemon.Daemon
}

// start serves an agent named "own", and those that configure adds.
func start(t *testing.T, script codectest.Script, configure func(*config.Config)) server {
	t.Helper()
	cfg := config.Default()
	cfg.Store = config.InMemory
	configure(&cfg)
	log := new(bytes.Buffer)
	d, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.New(zerolog.SyncWriter(log)), map[string]model.Agent{"own": script})
	if err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewUnstartedServer(d)
	listening.Listener, listening.Config.ConnContext = nonblock.Listen(listening.Listener), nonblock.ConnContext
	listening.Start()
	stop := sync.OnceFunc(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		if err := d.Shutdown(ctx); err != nil {
			t.Error(err)
		}
		listening.CloseClientConnections()
		listening.Close()
	})
	t.Cleanup(stop)
	return server{t, listening.URL, log, stop, d}
}

// open makes a request; headers are names and values in turn.
func (s server) open(method, path, body string, headers ...string) (int, http.Header, io.Reader) {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = resp.Body.Close() })
	return resp.StatusCode, resp.Header, resp.Body
}

func (s server) expect(wantStatus int, want, method, path, body string, headers ...string) (http.Header, string) {
	s.Helper()
	status, header, reader := s.open(method, path, body, headers...)
	reply, err := io.ReadAll(reader)
	if err != nil || status != wantStatus || !strings.Contains(string(reply), want) {
		s.Errorf("%s %s %q: got %d %.600s (%v), want %d with %q", method, path, headers, status, reply, err, wantStatus, want)
	}
	return header, string(reply)
}

func message(run, text string) string {
	return `{"threadId":"t","runId":"` + run + `","messages":[{"id":"` + run + `","role":"user","content":"` + text + `"}]}`
}

func echo(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	emit(model.TextDelta{Text: call.New[0].Text()})
	if call.New[0].Text() == "wait" {
		<-ctx.Done()
	}
	emit(model.End{})
	return nil
}

func TestHostsAndOrigins(t *testing.T) {
	s := start(t, echo, func(c *config.Config) {
		c.PublicURL, c.AllowHosts, c.AllowOrigins = "https://public.example/base", []string{"Inside.example"}, []config.Origin{"http://localhost:3000/"}
	})
	const path = "/admin/threads"
	for _, host := range []string{"localhost:1", "[::1]:1", "public.example", "inside.example:8787"} {
		s.expect(200, "", "GET", path, "", "Host", host)
	}
	for _, host := range []string{"evil.example", "localhost.evil.example", "127.0.0.1.evil.example"} {
		s.expect(403, "--allow-host", "GET", path, "", "Host", host)
		s.expect(200, "ok", "GET", "/healthz", "", "Host", host)
	}
	for _, origin := range []string{"http://evil.example", "http://localhost:3001", "null"} {
		s.expect(403, "--allow-origin", "POST", "/agents/own/agui", message("1", "hi"), "Origin", origin)
	}
	s.expect(200, "", "GET", path, "", "Origin", s.url)
	header, _ := s.expect(204, "", "OPTIONS", "/agents/own/agui", "", "Origin", "http://localhost:3000",
		"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "content-type,x-user")
	if header.Get("Access-Control-Allow-Origin") != "http://localhost:3000" || header.Get("Access-Control-Allow-Headers") != "content-type,x-user" {
		t.Errorf("the preflight got %v", header)
	}
}

func TestLimitsOnRequests(t *testing.T) {
	s := start(t, echo, func(c *config.Config) { c.Limits.RequestSize, c.Limits.JSONDepth, c.Limits.Requests = 300, 5, 2 })
	s.expect(413, "limits.request_size", "POST", "/agents/own/agui", message("1", strings.Repeat("x", 300)))
	s.expect(400, "limits.json_depth", "POST", "/agents/own/agui", `{"state":[[[[[[]]]]]]}`)
	s.expect(200, "[[[[[[", "POST", "/agents/own/agui", message("1", "[[[[[["))
	s.expect(404, `no agent named "other"`, "POST", "/agents/other/agui", message("1", "hi"))
	s.open("POST", "/agents/own/agui", message("2", "wait"))
	s.open("POST", "/agents/own/agui", message("2", "wait"))
	if header, _ := s.expect(503, "limit of 2 requests", "GET", "/admin/threads", ""); header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	s.expect(200, "ok", "GET", "/healthz", "")
}

func TestQuietStreamsGetKeepAlives(t *testing.T) {
	s := start(t, echo, func(c *config.Config) { c.KeepAlive = config.Duration(10 * time.Millisecond) })
	_, _, reply := s.open("POST", "/agents/own/agui", message("1", "wait"))
	if got, _ := io.ReadAll(io.LimitReader(reply, 600)); !strings.Contains(string(got), "\n\n: keep-alive\n\n") {
		t.Errorf("got %s", got)
	}
}

func TestAClientThatStopsReadingLosesNothingAndDelaysNobody(t *testing.T) {
	const chunks = 3000
	chunk, listening := strings.Repeat("x", 4000), make(chan struct{})
	s := start(t, func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.Accepted{})
		<-listening
		for range chunks {
			emit(model.TextDelta{Text: chunk})
		}
		emit(model.End{})
		return nil
	}, func(*config.Config) {})
	_, _, stalled := s.open("POST", "/agents/own/agui", message("1", "go"))
	close(listening)
	_, other := s.expect(200, "RUN_FINISHED", "POST", "/agents/own/agui", message("1", "go"))
	late, err := io.ReadAll(stalled)
	for _, reply := range []string{other, string(late)} {
		if n := strings.Count(reply, chunk); n != chunks || err != nil {
			t.Errorf("got %d chunks, %v", n, err)
		}
	}
}

func TestAdmin(t *testing.T) {
	s := start(t, echo, func(*config.Config) {})
	s.expect(200, `"approvals":{"state":"unknown"}`, "GET", "/admin/agents", "")
	s.open("POST", "/agents/own/agui", message("1", "wait"))
	var queued sync.WaitGroup
	defer queued.Wait()
	queued.Go(func() { s.expect(200, "RUN_ERROR", "POST", "/agents/own/agui", message("2", "queued")) })
	const thread = "/admin/agents/own/threads/t"
	var turns []*jsonx.Object
	for len(turns) < 2 {
		_, shown := s.expect(200, `"status":"running"`, "GET", thread, "")
		turns = jsonx.Parse([]byte(shown)).Objects("turns")
	}
	s.expect(200, `"id":"t","title":"wait"`, "GET", "/admin/threads", "")
	s.expect(409, "no longer queued", "DELETE", thread+"/queue/"+turns[0].String("id"), "")
	s.expect(204, "", "DELETE", thread+"/queue/"+turns[1].String("id"), "")
	s.expect(204, "", "DELETE", thread, "")
	s.expect(404, `"kind":"not_found"`, "GET", thread, "")
	s.expect(200, `"threads":[]`, "GET", "/admin/agents/own/threads", "")

	start(t, echo, func(c *config.Config) { c.NoAuth = true }).expect(403, "--no-auth", "GET", "/admin/threads", "")
}

func TestWhatReachesTheAgentAndWhatIsKept(t *testing.T) {
	seen := make(chan string, 1)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- strings.Join([]string{r.Header.Get("Authorization"), r.Header.Get("X-User"), r.Header.Get("Cookie"), string(body)}, "|")
		http.Error(w, "bad token "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer agent.Close()
	dir := t.TempDir()
	s := start(t, echo, func(c *config.Config) {
		c.Store, c.Data = "", config.Path(dir)
		c.Agents = map[string]config.Agent{"a": {
			Target: "agui:" + agent.URL, Headers: map[string]string{"Authorization": "Bearer SECRET-config"}, ForwardHeaders: []string{"x-user"},
		}}
	})
	body := `{"threadId":"t","runId":"r","forwardedProps":{"key":"SECRET-property"},"messages":[{"id":"u","role":"user","content":"PRIVATE"}]}`
	s.expect(401, "bad token Bearer [redacted]", "POST", "/agents/a/agui", body, "X-User", "SECRET-user", "Cookie", "SECRET-cookie")
	if got, want := <-seen, "Bearer SECRET-config|SECRET-user||"+body; got != want {
		t.Errorf("the agent got %s\nwant %s", got, want)
	}
	s.stop()
	stored, err := os.ReadFile(filepath.Join(dir, "agentbridge.db"))
	if err != nil || bytes.Contains(stored, []byte("SECRET")) || !bytes.Contains(stored, []byte("PRIVATE")) {
		t.Errorf("the store must hold the message and no secret (%v)", err)
	}
	if log := s.log.String(); strings.Count(log, "\n") != 1 || strings.Contains(log, "SECRET") || strings.Contains(log, "PRIVATE") {
		t.Errorf("the log must have one line, with no secret and no message:\n%s", log)
	}
}

func TestPolicyRules(t *testing.T) {
	cfg := config.Default()
	cfg.Agents = map[string]config.Agent{"a": {Target: "demo:", Policy: []config.Rule{
		{Tool: "git.push", Action: config.Ask}, {Tool: "*", Kind: "delete", Action: config.Deny},
		{Tool: "git.*", Action: config.Allow}, {Kind: "read", Action: config.Allow}, {Tool: "*", Kind: "fetch", Action: config.Allow},
	}}}
	agent, err := daemon.Dial(cfg, agentbridge.Codecs(), zerolog.Nop(), "a")
	if err != nil {
		t.Fatal(err)
	}
	for call, want := range map[[2]string]model.Verdict{
		{"git.push", "read"}: "", {"git.log", ""}: model.Granted, {"gitXlog", ""}: "", {"git.rm", "delete"}: model.Declined,
		{"", "delete"}: model.Declined, {"", "read"}: model.Granted, {"", "fetch"}: "", {"get", "fetch"}: model.Granted,
	} {
		if got := agent.Rules("", model.ToolCallContext{Name: call[0], Kind: call[1], Title: "git.log"}).Verdict; got != want {
			t.Errorf("%q: got %q, want %q", call, got, want)
		}
	}
}
