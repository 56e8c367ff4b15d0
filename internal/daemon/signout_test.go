package daemon_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/authtest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

const initializeMCP = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

func TestATokenThatNoLongerHoldsEndsItsConnectionsAndNotItsRuns(t *testing.T) {
	for _, how := range []string{"removed", "expired"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			issuer, file, finish := authtest.NewIssuer(t), tokenFile(t, "carol old\ncarol fresh\n"), make(chan struct{})
			s := start(t, func(ctx context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
				emit(model.TextDelta{Text: "Begun. "})
				select {
				case <-finish:
					emit(model.TextDelta{Text: "Done."}, model.End{})
				case <-ctx.Done():
				}
				return nil
			}, func(c *config.Config) {
				c.TokenFile, c.Issuer, c.Audience, c.CloseOnExpiry = file, config.URL(issuer.URL), "api", true
			})
			old, fresh := as("old"), as("fresh")
			if how == "expired" {
				old, fresh = as(issuer.Sign(map[string]any{"aud": "api", "exp": time.Now().Unix() + 4})), as(issuer.Sign(map[string]any{"aud": "api"}))
			}
			dial := func(token []string) *websocket.Conn {
				socket, _, err := websocket.Dial(t.Context(), s.url+"/agents/own/acp", &websocket.DialOptions{HTTPHeader: http.Header{token[0]: token[1:]}}) //nolint:bodyclose // the library does
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = socket.CloseNow() })
				return socket
			}
			socket, kept := dial(old), dial(fresh)
			_, _, stream := s.open("POST", "/agents/own/agui", message("1", "hi"), old...)
			header, _ := s.expect(200, "", "POST", "/mcp", initializeMCP, slices.Concat(old, sessionMCP)...)
			session := slices.Concat(sessionMCP, []string{"Mcp-Session-Id", header.Get("Mcp-Session-Id")})
			call := func(thread string) string { return `"task":"hi","thread":"` + thread + `"` }
			_, _, inSession := s.open("POST", "/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"delegate_task","_meta":{"progressToken":1},`+
				`"arguments":{"agent_name":"own",`+call("m")+`}}}`, slices.Concat(old, session)...)
			stateless := make(chan struct{})
			go func() {
				defer close(stateless)
				_, _, body := s.open("POST", "/mcp", delegate(call("n")), slices.Concat(old, statelessMCP)...)
				_, _ = io.ReadAll(body)
			}()
			wait.Until(t, "all are running", func() bool {
				_, list := s.expect(200, "", "GET", "/admin/threads", "", fresh...)
				return strings.Count(list, "running") == 3
			})

			if err := os.WriteFile(string(file), []byte("carol fresh\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
			defer cancel()
			if _, _, err := socket.Read(ctx); err == nil || ctx.Err() != nil {
				t.Fatalf("the socket is still open: %v", err)
			}
			if said, _ := io.ReadAll(stream); strings.Contains(string(said), "RUN_FINISHED") {
				t.Errorf("the stream seems whole: %s", said)
			}
			_, _ = io.ReadAll(inSession)
			<-stateless
			s.expect(404, "no such MCP session", "POST", "/mcp", `{"jsonrpc":"2.0","id":3,"method":"ping"}`, slices.Concat(fresh, session)...)

			if err := kept.Write(ctx, websocket.MessageText, []byte(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}`)); err != nil {
				t.Fatal(err)
			}
			if _, _, err := kept.Read(ctx); err != nil {
				t.Errorf("the other token's socket has closed: %v", err)
			}
			_, _, resumed := s.open("POST", "/agents/own/agui", message("1", "hi"), fresh...)
			close(finish)
			if said, _ := io.ReadAll(resumed); !strings.Contains(string(said), "Done.") {
				t.Errorf("the run did not go on: %s", said)
			}
			for _, thread := range []string{"m", "n"} {
				s.eventually("Done.", "/admin/agents/own/threads/"+thread, fresh...)
			}
		})
	}
}
