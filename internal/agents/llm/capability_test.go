package llm_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

var chat = dialects[0]

func write(t *testing.T, root string, files map[string]string) []config.Path {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return []config.Path{config.Path(root)}
}

func TestSkills(t *testing.T) {
	root := t.TempDir()
	folders := write(t, root, map[string]string{
		"haiku/SKILL.md":  "\uFEFF---\r\nname: haiku\r\ndescription: >\r\n  Writes\r\n  haiku.\r\n---\r\n\r\nCount.\r\nThen write.\r\n",
		"haiku/seasons":   "Autumn.",
		"broken/SKILL.md": "---\nname: broken\ndescription: a: b\n---\n",
		"private":         "hidden",
	})
	if err := os.Symlink("../private", filepath.Join(root, "haiku", "link")); err != nil {
		t.Fatal(err)
	}
	s := chat.serve(t, calling(
		"load_capability", `{"id":"haiku"}`, "read_skill_file", `{"id":"haiku","path":"seasons"}`,
		"read_skill_file", `{"id":"haiku","path":"../private"}`, "read_skill_file", `{"id":"haiku","path":"link"}`, "load_skill", `{}`,
	), chat.answer)
	var log strings.Builder
	d, _ := start(t, "", agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Skills: folders}}}, nil, &log)
	if !strings.Contains(log.String(), "SKILL.md: line 3") {
		t.Errorf("the log is %q", &log)
	}
	send(t, d, saying("A poem"))
	s.expect(t, 1, "- haiku: Writes haiku.", `# Skill: haiku\n\nCount.\nThen write.`, "Autumn.", `cannot read \"../private\"`, `cannot read \"link\"`, "there is no tool named")
	card := httptest.NewRecorder()
	if d.ServeHTTP(card, httptest.NewRequest(http.MethodGet, "http://localhost/agents/a", nil)); !strings.Contains(card.Body.String(), "Writes haiku.") {
		t.Errorf("the card is %s", card.Body)
	}
}

func TestKnowledgeIsKeptCurrent(t *testing.T) {
	root, search := t.TempDir(), calling("search_knowledge", `{"query":"\"refund\" AND (policy*"}`)
	s := chat.serve(t, search, chat.answer, search, chat.answer)
	d, _ := start(t, "", agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Knowledge: write(t, root, map[string]string{"old.md": "Refunds take 9 days.", "tea.txt": "Tea."})}}}, nil, io.Discard)
	for _, want := range []string{"old.md", "more/new.md"} {
		events, _ := send(t, d, saying("Refunds?"))
		if sources := all[model.Source](events); len(sources) != 1 || sources[0].Filename != want {
			t.Errorf("the sources are %+v, not %s", sources, want)
		}
		write(t, root, map[string]string{"old.md": "Gone.", "more/new.md": strings.Repeat("Filler é. ", 500) + "Refunds take 2 days."})
	}
	s.expect(t, 3, "Refunds take 2 days.")
}

func TestAnMCPToolRunsOnlyOnceApproved(t *testing.T) {
	var runs atomic.Int32
	server := sdk.NewServer(&sdk.Implementation{Name: "s"}, nil)
	server.AddTool(&sdk.Tool{Name: "peek", InputSchema: model.JSON(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}, Meta: sdk.Meta{"ui": map[string]any{"resourceUri": "ui://peek"}}},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			runs.Add(1)
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "peeked"}}}, nil
		})
	tools := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(tools.Close)
	peek := calling("s_peek", "{}")
	s, data := chat.serve(t, peek, peek, chat.answer, peek, peek), t.TempDir()
	a := config.Agent{Target: s.target, MCPServers: map[string]config.MCPServer{"s": {URL: config.URL(tools.URL)}}}

	d, stop := start(t, data, agents{"a": a}, nil, io.Discard)
	if _, end := send(t, d, saying("Look")); len(end.Asks) != 1 || end.Asks[0].Kind != model.Approval || runs.Load() != 0 {
		t.Fatalf("ended with %+v, %v after %d runs", end, end.Err, runs.Load())
	}
	stop()
	d, stop = start(t, data, agents{"a": a}, nil, io.Discard)
	events, end := send(t, d, saying("yes"))
	if results := all[model.ToolResult](events); len(end.Asks) != 1 || len(results) != 1 || results[0].View.Server != "a/s" {
		t.Fatalf("ended with %+v, %v after %+v", end, end.Err, results)
	}
	if _, end := send(t, d, saying("no")); end.Outcome != model.Finished || runs.Load() != 1 {
		t.Fatalf("ended %s after %d runs", end.Outcome, runs.Load())
	}
	s.expect(t, 2, "peeked", "did not approve")
	stop()

	a.Policy, a.MaxSteps = []config.Rule{{Tool: "s_peek", Action: config.Allow}}, 2
	d, _ = start(t, data, agents{"a": a}, nil, io.Discard)
	if _, end := send(t, d, saying("Look again")); end.Err == nil || end.Err.Kind != model.Truncated || runs.Load() != 3 {
		t.Errorf("ended with %v after %d runs", end.Err, runs.Load())
	}
	side := model.SideCall{Server: "a/s", Method: "tools/call", Params: model.JSON(`{"name":"peek"}`)}
	if result, err := d.Bridge.Side(t.Context(), "a", side); !strings.Contains(string(result), "peeked") {
		t.Errorf("its view got %s, %v", result, err)
	}
	side.Server = "a/other"
	if _, err := d.Bridge.Side(t.Context(), "a", side); err == nil || runs.Load() != 4 {
		t.Errorf("a view of another server got %v after %d runs", err, runs.Load())
	}
}

func TestSubagentsAskTheUserAndAreCancelled(t *testing.T) {
	working, stopped := make(chan bool), make(chan bool)
	own := map[string]model.Agent{"b": codectest.Script(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		switch {
		case len(call.Answers) > 0:
			emit(model.ToolResult{ID: "x", Output: model.JSON(`1`)}, model.TextDelta{Text: "It was " + string(call.Answers[0].Verdict)}, model.End{})
		case call.New[0].Text() == "hang":
			working <- true
			<-ctx.Done()
			close(stopped)
		default:
			emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "x", Name: "pay"}}}, model.End{})
		}
		return nil
	})}
	const task = `{"agent_name":"b","task":"pay"}`
	s := chat.serve(t, calling("delegate_task", task, "delegate_task", task), chat.answer, calling("delegate_task", task), calling("delegate_task", `{"agent_name":"b","task":"hang"}`))
	data, configured := t.TempDir(), agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Subagents: []string{"b"}}}}
	d, stop := start(t, data, configured, own, io.Discard)
	events, end := send(t, d, saying("Pay both"))
	if len(all[model.SubagentStart](events)) != 2 || len(end.Asks) != 2 || end.Asks[0].Call.Name != "pay" || end.Asks[0].Subagent == "" {
		t.Fatalf("ended with %+v, %v", end, end.Err)
	}
	stop()
	d, _ = start(t, data, configured, own, io.Discard)
	_, end = send(t, d, bridge.Request{Answers: []model.Answer{{Ask: end.Asks[0], Verdict: model.Granted}, {Ask: end.Asks[1], Verdict: model.Declined}}})
	if repairs := d.Bridge.Reports("a"); end.Outcome != model.Finished || len(repairs) > 0 {
		t.Fatalf("ended with %+v, %v; repairs %v", end, end.Err, repairs)
	}
	s.expect(t, 1, "- b", "It was granted", "It was declined")

	send(t, d, saying("Pay again"))
	req := saying("Do something else")
	req.Agent, req.ThreadID = "a", "t"
	if _, err := d.Bridge.Start(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	<-working
	if _, n, err := d.Bridge.Turns(t.Context(), bridge.Query{Agent: "b", Statuses: []bridge.Status{bridge.Paused}}); n != 0 || err != nil {
		t.Errorf("%d tasks still wait: %v", n, err)
	}
	if err := d.Bridge.Cancel(t.Context(), bridge.ThreadKey{Agent: "a", ID: "t"}, ""); err != nil {
		t.Fatal(err)
	}
	<-stopped
}

func TestMistakesAreRefusedAtStart(t *testing.T) {
	for want, configured := range map[string]agents{
		"a -> b -> a":        {"a": {Target: "openai:m", ModelBacked: config.ModelBacked{Subagents: []string{"b"}}}, "b": {Target: "gemini:m", ModelBacked: config.ModelBacked{Subagents: []string{"a"}}}},
		`no agent named "c"`: {"a": {Target: "openai:m", ModelBacked: config.ModelBacked{Subagents: []string{"c"}}}},
		"BASEURL#MODEL":      {"a": {Target: "openai:http://127.0.0.1:8080/v1"}},
		"skills: open":       {"a": {Target: "ollama:m", ModelBacked: config.ModelBacked{Skills: []config.Path{"no-such-folder"}}}},
	} {
		cfg := config.Default()
		cfg.Store, cfg.Agents = config.InMemory, configured
		if _, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
