package llm_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// toolUser starts an agent that calls s_tool with each word of a message, and says the results.
func toolUser(t *testing.T, server config.MCPServer) *daemon.Daemon {
	j := chat.judge(t, "m", func(request string) string {
		if role, text := lastMessage(request); role == "user" {
			var pairs []string
			for word := range strings.FieldsSeq(text) {
				pairs = append(pairs, "s_tool", fmt.Sprintf(`{"text":%q}`, word))
			}
			return calling(pairs...)
		}
		var results []string
		for _, message := range jsonx.Parse([]byte(request)).Objects("messages") {
			results = append(results, message.String("content"))
			if message.String("role") != "tool" {
				results = nil
			}
		}
		return says(strings.Join(results, " "))
	})
	return startOne(t, config.Agent{Target: j.target, MCPServers: map[string]config.MCPServer{"s": server}, Policy: []config.Rule{{Tool: "*", Action: config.Allow}}})
}

// browser serves a tool that opens the page which it is given, or reads the session's page for "?".
func browser(t *testing.T) config.URL {
	var pages sync.Map
	tool := &sdk.Tool{Name: "tool", Meta: sdk.Meta{"ui": map[string]any{"resourceUri": "ui://page"}}}
	return config.URL(serveTool(t, false, tool, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if text := jsonx.Parse(req.Params.Arguments).String("text"); text != "?" {
			pages.Store(req.Session.ID(), text)
		}
		time.Sleep(10 * time.Millisecond) // so that parallel calls overlap
		page, _ := pages.LoadOrStore(req.Session.ID(), "blank")
		return textOnly(page.(string)), nil
	}))
}

// browse plays steps of the form "PRINCIPAL/THREAD: MESSAGE = REPLY".
func browse(t *testing.T, d *daemon.Daemon, steps ...string) {
	t.Helper()
	for _, step := range steps {
		who, rest, _ := strings.Cut(step, ": ")
		text, want, _ := strings.Cut(rest, " = ")
		req := saying(text)
		req.Principal, req.ThreadID, _ = strings.Cut(who, "/")
		if events, end := send(t, d, req); textOf(events) != want {
			t.Errorf("%s: got %q, %v", step, textOf(events), end.Err)
		}
	}
}

func TestAThreadKeepsItsOwnSession(t *testing.T) {
	d := toolUser(t, config.MCPServer{URL: browser(t)})
	browse(t, d, "one/t: inbox inbox inbox = inbox inbox inbox", "two/t: ? = blank", "one/u: news = news", "one/t: ? ? ? = inbox inbox inbox")

	side := model.SideCall{Method: "tools/call", Params: model.JSON(`{"name":"tool","arguments":{"text":"?"}}`)}
	for principal, want := range map[string]string{"one": "inbox", "three": "blank"} {
		result, err := d.Bridge.Side(codec.WithPrincipal(t.Context(), principal), "a", side)
		if !strings.Contains(string(result), want) {
			t.Errorf("a view of %s got %s, %v", principal, result, err)
		}
	}
}

func TestSessionsAreBoundedOrShared(t *testing.T) {
	d := toolUser(t, config.MCPServer{URL: browser(t), MCPSessions: config.MCPSessions{MaxSessions: 2}})
	browse(t, d, "/a: a = a", "/b: b = b", "/a: ? = a", "/c: c = c", "/a: ? = a", "/b: ? = blank")

	d = toolUser(t, config.MCPServer{URL: browser(t), MCPSessions: config.MCPSessions{ShareSession: true}})
	browse(t, d, "one/t: inbox = inbox", "two/t: ? ? = inbox inbox")
}

func TestTheModelReadsStructuredContentOnce(t *testing.T) {
	for _, c := range []struct{ text, structured, want string }{
		{"One row.", `{"rows":[1]}`, `{"text":"One row.","structuredContent":{"rows":[1]}}`},
		{`{ "a": 1 }`, `{"a":1}`, `{"a":1}`},
		{`{ "a": 1 }`, `{"content":"{ \"a\": 1 }"}`, `{ "a": 1 }`},
		{"7", `{"result":7}`, "7"},
	} {
		address := serveTool(t, true, &sdk.Tool{Name: "tool"}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			result := textOnly(c.text)
			result.StructuredContent = model.JSON(c.structured)
			return result, nil
		})
		if got := succeed(t, toolUser(t, config.MCPServer{URL: config.URL(address)}), "go"); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestASignInLinkReachesTheUserAndStopsTheClock(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	var signedIn sync.Map
	address := serveTool(t, false, &sdk.Tool{Name: "tool"}, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		text := jsonx.Parse(req.Params.Arguments).String("text")
		if text == "hang" {
			<-ctx.Done()
		}
		if _, again := signedIn.LoadOrStore(text, true); !again {
			return nil, sdk.URLElicitationRequiredError([]*sdk.ElicitParams{{Mode: "url", URL: "https://example.com/in", ElicitationID: "e", Message: "Sign in."}})
		}
		return textOnly("mail"), nil
	})
	d := toolUser(t, config.MCPServer{URL: config.URL(address), MCPTools: config.MCPTools{Timeout: config.Duration(timeout)}})
	for verdict, want := range map[model.Verdict]string{model.Granted: "mail", model.Declined: "the user did not"} {
		_, end := send(t, d, saying(string(verdict)))
		if len(end.Asks) != 1 || end.Asks[0].Kind != model.SignIn || end.Asks[0].URL != "https://example.com/in" {
			t.Fatalf("ended with %+v, %v", end, end.Err)
		}
		time.Sleep(timeout)
		events, _ := send(t, d, bridge.Request{Answers: []model.Answer{{Ask: end.Asks[0], Verdict: verdict}}})
		holds(t, textOf(events), want)
	}
	holds(t, succeed(t, d, "hang"), "timed out after 1s")
}

// The Go SDK serves no tasks, so this server writes its replies itself. Each task is named for how it ends.
func TestTasks(t *testing.T) {
	t.Parallel()
	cancelled := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := jsonx.Parse(body)
		params := request.Object("params")
		id, reply := params.String("taskId"), `"error":{"code":-32601,"message":"No."}`
		switch method := request.String("method"); {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		case request.Value("id") == nil:
			w.WriteHeader(http.StatusAccepted)
			return
		case method == "initialize":
			reply = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`
		case method == "tools/list":
			reply = `"result":{"tools":[{"name":"tool","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`
		case method == "tools/call" && params.Value("task") != nil:
			reply = fmt.Sprintf(`"result":{"task":{"taskId":%q,"status":"working","pollInterval":1}}`, params.Object("arguments").String("text"))
		case method == "tasks/get":
			reply = fmt.Sprintf(`"result":{"taskId":%q,"status":%[1]q,"statusMessage":"Out of ink.","pollInterval":1}`, id)
		case method == "tasks/result" && id == "completed":
			reply = `"result":{"content":[{"type":"text","text":"Printed."}]}`
		case method == "tasks/cancel":
			cancelled <- id
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.Value("id"), reply)
	}))
	t.Cleanup(server.Close)
	d := toolUser(t, config.MCPServer{URL: config.URL(server.URL), MCPTools: config.MCPTools{ToolTimeouts: map[string]config.Duration{"tool": config.Duration(2 * time.Second)}}})
	holds(t, succeed(t, d, "completed failed cancelled working"), "Printed. Error: the task failed: Out of ink.", "cancelled the task", "timed out")
	if id := <-cancelled; id != "working" {
		t.Errorf("the task %q was cancelled", id)
	}
}
