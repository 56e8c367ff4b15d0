package daemon_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/authtest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const public = "https://bridge.example"

func tokenFile(t *testing.T, text string) config.Path {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Path(path)
}

func as(token string) []string { return []string{"Authorization", "Bearer " + token} }

var (
	sessionMCP   = []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	statelessMCP = append([]string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "delegate_task"}, sessionMCP...)
)

// delegate calls the agent "own" over stateless MCP. more are further members of params.
func delegate(arguments string, more ...string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + strings.Join(append(more, `"name":"delegate_task"`), ",") +
		`,"arguments":{"agent_name":"own",` + arguments + `},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientInfo":{"name":"test","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}}}`
}

// closedRoutes has every route, and some that do not exist, which must look no different.
var closedRoutes = []string{
	"POST /agents/own/agui", "DELETE /agents/own/agui/t",
	"POST /agents/own/aisdk", "GET /agents/own/aisdk/t/stream", "DELETE /agents/own/aisdk/t/stream",
	"POST /agents/own/aisdk/v5", "GET /agents/own/aisdk/v5/t/stream", "DELETE /agents/own/aisdk/v5/t/stream",
	"POST /agents/own/aisdk/v4", "GET /agents/own/aisdk/v4?chatId=t", "DELETE /agents/own/aisdk/v4?chatId=t",
	"POST /agents/own/a2a", "GET /agents/own/acp",
	"POST /agents/own/mcp", "GET /agents/own/mcp", "DELETE /agents/own/mcp", "POST /mcp", "GET /mcp", "DELETE /mcp",
	"POST /v1/chat/completions", "GET /v1/models", "GET /v1/models/own", "GET /metrics",
	"GET /admin/agents", "GET /admin/threads", "GET /admin/agents/own/threads", "GET /admin/agents/own/threads/t",
	"PATCH /admin/agents/own/threads/t", "GET /agents/own/aisdk/t/messages", "POST /agents/own/agui/connect", "GET /agents/own/a2a/rest/tasks",
	"GET /admin/agents/own/threads/t/runs", "DELETE /admin/agents/own/threads/t", "DELETE /admin/agents/own/threads/t/queue/u",
	"POST /", "POST /console/x", "GET /console%2Fx", "GET /later", "POST /agents/other/agui", "OPTIONS /agents/own/agui",
	"POST /agents/own", "GET /admin/agents/own/threads/.well-known/agent-card.json",
}

func TestEveryRouteNeedsAGoodToken(t *testing.T) {
	issuer, stranger := authtest.NewIssuer(t), authtest.NewIssuer(t)
	s := start(t, echo, func(c *config.Config) {
		c.PublicURL, c.Issuer, c.TokenFile = public, config.URL(issuer.URL), tokenFile(t, "carol carols-token")
		c.AllowOrigins = []config.Origin{"https://app.example"}
	})
	with := func(claim string, value any) string {
		return issuer.Sign(map[string]any{"aud": public, "scope": "x", claim: value})
	}
	good := with("sub", "alice")
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
	bad := []struct{ token, why string }{
		{"", "sign in first"},
		{with("exp", time.Now().Add(-time.Second).Unix()), "expired"},
		{with("exp", nil), "no expiry"},
		{with("nbf", time.Now().Add(time.Hour).Unix()), "not valid yet"},
		{with("aud", public+".other.example"), "another audience"},
		{with("aud", s.url), "another audience"},
		{with("iss", stranger.URL), "another issuer"},
		{with("sub", nil), "no subject"},
		{with("cnf", map[string]string{"jkt": "x"}), "bound to a key"},
		{unsigned, "not one that the bridge accepts"},
		{"carols-toke", "not one that the bridge accepts"},
	}
	for _, route := range closedRoutes {
		method, path, _ := strings.Cut(route, " ")
		for _, c := range bad {
			header, _ := s.expect(401, c.why, method, path, "{}", as(c.token)...)
			challenge := header.Get("WWW-Authenticate")
			if !strings.Contains(challenge, `resource_metadata="`+public+`/.well-known/oauth-protected-resource"`) ||
				strings.Contains(challenge, "invalid_token") != (c.token != "") {
				t.Errorf("%s, %s: the challenge is %s", route, c.why, challenge)
			}
		}
		for _, token := range []string{good, "carols-token"} {
			if status, _, _ := s.open(method, path, "{}", as(token)...); status == 401 || status == 403 {
				t.Errorf("%s: a good token got %d", route, status)
			}
		}
		s.expect(204, "", "OPTIONS", path, "", "Origin", "https://app.example", "Access-Control-Request-Method", method)
	}
	for _, c := range agentbridge.Codecs() {
		if c.Mount != nil && !c.Shared && !strings.Contains(strings.Join(closedRoutes, "\n")+"\n", "/own/"+c.Kind+"\n") {
			t.Errorf("the table has no route of %s", c.Kind)
		}
	}
	s.expect(401, "not signed by the issuer", "GET", "/admin/agents", "", as(stranger.Sign(map[string]any{"aud": public, "iss": issuer.URL}))...)
	s.expect(401, "sign in first", "GET", "/admin/agents?access_token="+good, "")
	s.expect(401, "sign in first", "GET", "/console/../admin/agents", "")

	s.expect(200, "ok", "GET", "/healthz", "")
	s.expect(200, `"resource":"`+public+`","authorization_servers":["`+issuer.URL+`"]`, "GET", "/.well-known/oauth-protected-resource", "")
	for _, path := range []string{"/agents/own", "/agents/own/.well-known/agent-card.json", "/.well-known/agent-card.json"} {
		s.expect(200, "/.well-known/oauth-authorization-server/realm", "GET", path, "")
	}
	for _, path := range []string{"/", "/console/main.js"} {
		s.expect(200, "", "GET", path, "")
	}
}

func TestAudiences(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	to := func(audience any) []string { return as(issuer.Sign(map[string]any{"aud": audience})) }
	serve := func(publicURL config.URL, audience string) server {
		return start(t, echo, func(c *config.Config) {
			c.Issuer, c.PublicURL, c.Audience = config.URL(issuer.URL+"/"), publicURL, audience
		})
	}
	s := serve("", "")
	s.expect(200, "", "GET", "/admin/threads", "", to([]string{"other", "http://localhost:8787/"})...)
	s.expect(401, "audience", "GET", "/admin/threads", "", append(to("http://other.example"), "X-Forwarded-Host", "other.example")...)

	s = serve(public, "my-app")
	s.expect(200, "", "GET", "/admin/threads", "", to("my-app")...)
	s.expect(401, "audience", "GET", "/admin/threads", "", to(public)...)

	s = serve(public+"/base", "")
	s.expect(200, "", "GET", "/admin/threads", "", to(public+"/base")...)
	s.expect(200, "", "GET", "/admin/threads", "", to(public+"/base/admin/threads")...)
	header, _ := s.expect(401, "audience", "GET", "/admin/agents", "", to(public+"/base/admin/threads")...)
	path := regexp.MustCompile(`resource_metadata="` + public + `/base([^"]*)`).FindStringSubmatch(header.Get("WWW-Authenticate"))
	s.expect(200, `"resource":"`+public+`/base/admin/agents"`, "GET", path[1], "")
}

func TestKeysRotateAndAnIssuerMayStartLate(t *testing.T) {
	t.Parallel()
	issuer := authtest.NewIssuer(t)
	issuer.Change(func(s *authtest.Settings) { s.Down = true })
	s := start(t, echo, func(c *config.Config) { c.Issuer, c.PublicURL = config.URL(issuer.URL), public })
	old := as(issuer.Sign(map[string]any{"aud": public}))
	s.expect(503, "issuer's keys", "GET", "/admin/threads", "", old...)
	issuer.Change(func(s *authtest.Settings) { s.Down = false })
	s.expect(200, "", "GET", "/admin/threads", "", old...)
	issuer.Rotate()
	current := as(issuer.Sign(map[string]any{"aud": public}))
	s.expect(200, "", "GET", "/admin/threads", "", current...)
	issuer.Change(func(s *authtest.Settings) { s.Down = true })
	s.expect(401, "not signed", "GET", "/admin/threads", "", old...)
	s.expect(200, "", "GET", "/admin/threads", "", current...)
}

func TestWhoMayUseWhichAgent(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	tokens := tokenFile(t, "app apps-token\ncarol carols-token\ndave daves-token")
	s := start(t, echo, func(c *config.Config) {
		c.PublicURL, c.Issuer, c.TokenFile, c.PrincipalHeader, c.Proxies = public, config.URL(issuer.URL), tokens, "X-User", []string{"app"}
		c.Agents = map[string]config.Agent{"closed": {Target: "demo:", Allow: &config.Access{Principals: []string{"carol"}, Scopes: []config.Scope{"ops"}}}}
	})
	signed := func(claim string, value any) []string {
		return as(issuer.Sign(map[string]any{"aud": public, claim: value}))
	}
	for i, c := range []struct {
		may     bool
		headers []string
	}{
		{true, as("carols-token")}, {true, signed("scope", "read ops")}, {true, signed("scp", []string{"ops"})},
		{true, append(as("apps-token"), "X-User", "carol")},
		{false, as("daves-token")}, {false, as("apps-token")}, {false, signed("scope", "operations")},
		{false, append(as("daves-token"), "X-User", "carol")}, {false, append(as("apps-token"), "X-User", "dave")},
		{false, signed("sub", "carol")}, {false, append(signed("sub", "app"), "X-User", "carol")},
	} {
		if _, list := s.expect(200, `"own"`, "GET", "/admin/agents", "", c.headers...); strings.Contains(list, `"closed"`) != c.may {
			t.Errorf("case %d lists %s", i, list)
		}
		request := strings.Replace(delegate(`"task":"x","resume":"some-turn.0.0.0"`), `"own"`, `"closed"`, 1)
		if _, reply := s.expect(200, "", "POST", "/mcp", request, slices.Concat(c.headers, statelessMCP)...); strings.Contains(reply, "some-turn") != c.may {
			t.Errorf("case %d got %s", i, reply)
		}
		if c.may {
			s.expect(200, "", "GET", "/admin/agents/closed/threads", "", c.headers...)
			continue
		}
		for _, route := range closedRoutes {
			if method, path, _ := strings.Cut(route, " "); strings.Contains(path, "/own/") && !strings.Contains(path, "well-known") && method != "OPTIONS" {
				header, _ := s.expect(403, "may not use", method, strings.Replace(path, "/own/", "/%63losed/", 1), "{}", c.headers...)
				if challenge := header.Get("WWW-Authenticate"); !strings.Contains(challenge, "insufficient_scope") || !strings.Contains(challenge, `scope="ops"`) {
					t.Errorf("case %d: the challenge is %s", i, challenge)
				}
			}
		}
	}
	s.expect(400, "one user", "GET", "/admin/threads", "", append(as("apps-token"), "X-User", "")...)

	if err := os.WriteFile(string(tokens), []byte("dave daves-new-token"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect(401, "", "GET", "/admin/threads", "", as("daves-token")...)
	s.expect(200, "", "GET", "/admin/threads", "", as("daves-new-token")...)
}

func TestAnothersIDsAreLikeIDsThatDoNotExist(t *testing.T) {
	var answered atomic.Int32
	atAgent := make(chan string, 100)
	s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		atAgent <- call.ThreadID
		switch {
		case len(call.Answers) > 0:
			answered.Add(1)
		case len(call.New) > 0 && call.New[0].Text() == "PRIVATE ask":
			emit(model.Asked{Ask: model.Ask{ID: "the-ask", Kind: model.Approval}})
		case len(call.New) > 0 && call.New[0].Text() == "PRIVATE wait":
			emit(model.TextDelta{Text: "PRIVATE"})
			<-ctx.Done()
		}
		emit(model.End{})
		return nil
	}, func(c *config.Config) { c.TokenFile, c.Capture = tokenFile(t, "alice alices\nbob bobs"), true })
	const threads = "/admin/agents/own/threads/"
	send := func(thread, text string) string {
		return strings.Replace(message("run", text), `"t"`, `"`+thread+`"`, 1)
	}
	s.open("POST", "/agents/own/agui", send("running", "PRIVATE wait"), as("alices")...)
	s.expect(200, "the-ask", "POST", "/agents/own/agui", send("paused", "PRIVATE ask"), as("alices")...)
	alicesAtAgent := <-atAgent

	rpc := func(method, params string) string {
		return `POST /agents/own/a2a {"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
	}
	requests := []string{
		"GET /agents/own/aisdk/THREAD/stream", "GET /agents/own/aisdk/v5/THREAD/stream", "GET /agents/own/aisdk/v4?chatId=THREAD",
		"DELETE /agents/own/aisdk/THREAD/stream", "DELETE /agents/own/agui/THREAD",
		"GET " + threads + "THREAD/runs",
		"GET " + threads + "THREAD", "DELETE " + threads + "THREAD/queue/TURN", "DELETE " + threads + "THREAD", "GET /admin/threads",
		rpc("GetTask", `{"id":"TURN"}`), rpc("tasks/get", `{"id":"TURN"}`), rpc("CancelTask", `{"id":"TURN"}`), rpc("SubscribeToTask", `{"id":"TURN"}`),
		rpc("ListTasks", `{"contextId":"THREAD"}`), rpc("ListTasks", `{}`), rpc("ListTaskPushNotificationConfigs", `{"taskId":"TURN"}`),
		rpc("SendMessage", `{"message":{"messageId":"m","role":"ROLE_USER","taskId":"TURN","parts":[{"text":"yes"}]}}`),
		"POST /mcp " + delegate(`"task":"x","resume":"TURN.0.0.0"`),
		"POST /agents/own/mcp " + delegate(`"task":"x"`, `"requestState":"TURN.0.0.1"`, `"inputResponses":{"the-ask":{"action":"accept"}}`),
		`POST /agents/own/agui {"threadId":"THREAD","runId":"r","messages":[],"resume":[{"interruptId":"the-ask","status":"resolved","payload":true}]}`,
	}
	varying := regexp.MustCompile(`"timestamp":"[^"]*"|[0-9a-f-]{36}|"id":"r\d+"`)
	bobTries := func(request, thread, turn string) string {
		words := strings.SplitN(strings.NewReplacer("THREAD", thread, "TURN", turn).Replace(request)+" ", " ", 3)
		status, _, body := s.open(words[0], words[1], words[2], append(as("bobs"), statelessMCP...)...)
		reply, _ := io.ReadAll(body)
		if strings.HasSuffix(words[1], "mcp") && !strings.Contains(string(reply), turn) {
			t.Errorf("%s was not looked up: %s", turn, reply)
		}
		return fmt.Sprint(status, varying.ReplaceAllString(strings.NewReplacer(turn, "TURN", thread, "THREAD").Replace(string(reply)), ""))
	}
	for _, thread := range []string{"running", "paused"} {
		_, before := s.expect(200, `"status":"`+thread+`"`, "GET", threads+thread, "", as("alices")...)
		turn := jsonx.Parse([]byte(before)).Objects("turns")[0].String("id")
		for _, request := range requests {
			got, want := bobTries(request, thread, turn), bobTries(request, "no-"+thread, "no-such-turn")
			if got != want || strings.Contains(got, "PRIVATE") {
				t.Errorf("%s:\nfor alice's: %s\nfor nobody's: %s", request, got, want)
			}
		}
		editor, _ := s.editor(`{}`, as("bobs")...)
		for _, method := range []string{"load", "resume", "prompt", "cancel", "close", "delete", "list"} {
			try := func(session string) string {
				reply := editor.Call("session/"+method, `{"sessionId":"`+session+`","cwd":"/","prompt":[{"type":"text","text":"yes"}]}`)
				return varying.ReplaceAllString(strings.ReplaceAll(reply, session, "THREAD"), "")
			}
			if got, want := try(thread), try("no-"+thread); got != want || strings.Contains(got, "PRIVATE") {
				t.Errorf("session/%s:\nfor alice's: %s\nfor nobody's: %s", method, got, want)
			}
		}
		s.expect(200, before, "GET", threads+thread, "", as("alices")...)
		s.expect(200, "RUN_STARTED", "GET", threads+thread+"/runs", "", as("alices")...)
	}

	header, _ := s.expect(200, "", "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
		`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`, append(as("alices"), sessionMCP...)...)
	const ping = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
	in := func(token, session string) []string {
		return slices.Concat(as(token), sessionMCP, []string{"Mcp-Session-Id", session})
	}
	for _, method := range []string{"POST", "GET", "DELETE"} {
		_, want := s.expect(404, "", method, "/mcp", ping, in("bobs", "no-such-session")...)
		s.expect(404, want, method, "/mcp", ping, in("bobs", header.Get("Mcp-Session-Id"))...)
	}
	s.expect(200, `"result"`, "POST", "/mcp", ping, in("alices", header.Get("Mcp-Session-Id"))...)

	for len(atAgent) > 0 {
		<-atAgent
	}
	s.expect(200, "RUN_FINISHED", "POST", "/agents/own/agui", send("running", "hello"), as("bobs")...)
	if bobs := <-atAgent; bobs == alicesAtAgent || answered.Load() != 0 {
		t.Errorf("the agent knows both threads as %q and %q, and got %d answers", alicesAtAgent, bobs, answered.Load())
	}
}

func TestCardsDeclareTheSchemeToBothVersions(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	s := start(t, echo, func(c *config.Config) { c.Issuer, c.Scopes = config.URL(issuer.URL), []config.Scope{"work"} })
	_, body := s.expect(200, `"security":[{"issuer":["work"]},{"bearer":[]}]`, "GET", "/agents/own", "")
	current := new(a2a.AgentCard)
	legacy, err := a2av0.NewAgentCardParser()([]byte(body))
	if err = errors.Join(err, json.Unmarshal([]byte(body), current)); err != nil {
		t.Fatal(err)
	}
	for _, card := range []*a2a.AgentCard{current, legacy} {
		openID, _ := card.SecuritySchemes["issuer"].(a2a.OpenIDConnectSecurityScheme)
		if openID.OpenIDConnectURL == "" || card.SecuritySchemes["bearer"] != (a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}) || len(card.SecurityRequirements) != 2 {
			t.Errorf("read %v and %v", card.SecuritySchemes, card.SecurityRequirements)
		}
	}
}

// An inner bridge asks as A2A's auth-required, and as URL elicitation.
func TestASignInReachesEveryClientAsALink(t *testing.T) {
	inner := start(t, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		emit(model.Asked{Ask: model.Ask{ID: "in", Kind: model.SignIn, Prompt: "Connect your calendar.", URL: call.New[0].Text() + "example/in"}}, model.End{})
		return nil
	}, func(*config.Config) {}).url + "/agents/own"
	agents := map[string]config.Agent{
		"a2a": {Target: "a2a:" + inner},
		"mcp": {Target: "mcp:" + inner + "/mcp#delegate_task", Argument: "task", Arguments: map[string]any{"agent_name": "own"}},
	}
	s := start(t, echo, func(c *config.Config) { c.Agents = agents })
	const ui = `{"id":"ID","messages":[{"id":"m","role":"user","content":"LINK","parts":[{"type":"text","text":"LINK"}]}]}`
	var clients sync.WaitGroup
	defer clients.Wait()
	for route, body := range map[string]string{
		"agui": strings.Replace(message("r", "LINK"), `"t"`, `"ID"`, 1), "aisdk": ui, "aisdk/v5": ui, "aisdk/v4": ui,
		"a2a": `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"ID","role":"ROLE_USER","parts":[{"text":"LINK"}]}}}`,
		"mcp": delegate(`"task":"LINK"`),
	} {
		for agent := range agents {
			for link, shown := range map[string]bool{"https://": true, "javascript://": false} {
				clients.Go(func() {
					request := strings.NewReplacer("ID", rand.Text(), "LINK", link, `"own"`, `"`+agent+`"`).Replace(body)
					var headers []string
					if route == "mcp" {
						headers = statelessMCP
					}
					_, reply := s.expect(200, "Connect your calendar.", "POST", "/agents/"+agent+"/"+route, request, headers...)
					if regexp.MustCompile(`calendar\.[^"]*`+link+"example/in").MatchString(reply) != shown || strings.Contains(reply, link+"example/in") != shown {
						t.Errorf("%s to %s got %s", agent, route, reply)
					}
				})
			}
		}
	}
}
