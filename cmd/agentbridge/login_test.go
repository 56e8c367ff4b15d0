package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/authtest"
	"agentbridge/model"
)

// A browser opens the address that a command prints.
type browser struct{ visits sync.WaitGroup }

func (b *browser) Write(printed []byte) (int, error) {
	if address := regexp.MustCompile(`http://\S+`).Find(printed); address != nil {
		address := string(address)
		b.visits.Go(func() {
			if resp, err := http.Get(address); err == nil {
				_ = resp.Body.Close()
			}
		})
	}
	return len(printed), nil
}

func protectedServer(t *testing.T) string {
	issuer, server := authtest.NewIssuer(t), sdk.NewServer(&sdk.Implementation{Name: "crm"}, nil)
	server.AddTool(&sdk.Tool{Name: "find", InputSchema: model.JSON(`{"type":"object"}`)}, nil)
	tools := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/about":
			_, _ = fmt.Fprintf(w, `{"resource":"http://%s/mcp","authorization_servers":[%q]}`, r.Host, issuer.URL)
		case !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ey"):
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			tools.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listener.Close)
	return listener.URL + "/mcp"
}

func TestLoginToAServerOfAnAgent(t *testing.T) {
	address, cfg, file := protectedServer(t), config.Default(), filepath.Join(t.TempDir(), "agentbridge.yaml")
	target := "openai:" + address + "#never-called"
	cfg.Logins = config.Path(t.TempDir())
	cfg.Agents = map[string]config.Agent{"clerk": {Target: target, MCPServers: map[string]config.MCPServer{"crm": {URL: config.URL(address)}}}}
	text := fmt.Sprintf("logins: %q\nagents:\n  clerk:\n    target: %q\n    mcp_servers: {crm: {url: %q}, files: {command: mcp-files}}\n", cfg.Logins, target, address)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	expectTools := func(want string) {
		t.Helper()
		agent, err := daemon.Dial(cfg, agentbridge.Codecs(), zerolog.Nop(), "clerk")
		if err != nil {
			t.Fatal(err)
		}
		description, err := agent.Describe(t.Context())
		if got := fmt.Sprint(description.Tools, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expectTools("agentbridge login clerk/crm")

	root, opener := newRoot(), new(browser)
	root.SetArgs([]string{"login", "clerk/crm", "--config", file, "--no-browser"})
	root.SetOut(opener)
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	opener.visits.Wait()
	expectTools("crm_find")

	if out, _, err := run("", "logout", "clerk/crm", "--config", file); out != "Signed out of clerk/crm\n" {
		t.Errorf("logout said %q, %v", out, err)
	}
	expectTools("agentbridge login clerk/crm")

	for name, want := range map[string]string{"clerk/cmr": `has no MCP server named "cmr"`, "clerk/files": "not called over HTTP", "clark/crm": `no agent named "clark"`} {
		if _, _, err := run("", "login", name, "--config", file, "--no-browser"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
