package llm_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/model"
)

func TestAnActionReachesTheSubagentThatDrewTheSurface(t *testing.T) {
	const task = `{"agent_name":"b","task":"Show a form"}`
	s := chat.serve(t, calling("delegate_task", task, "delegate_task", task), chat.answer, chat.answer)
	data, configured := t.TempDir(), agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Subagents: []string{"b"}}, A2UI: "1.0"}, "b": {Target: "demo:"}}
	d, stop := start(t, data, configured, nil, io.Discard)
	events, end := send(t, d, saying("Two forms"))
	surfaces := all[model.Surface](events)
	if len(surfaces) != 2 || surfaces[0].ID == surfaces[1].ID || strings.Contains(textOf(events), "Your name") {
		t.Fatalf("drew %d surfaces, said %q, and ended with %v", len(surfaces), textOf(events), end.Err)
	}
	s.expect(t, 1, "The user is shown this", "Your name")

	stop()
	d, _ = start(t, data, configured, nil, io.Discard)
	action := fmt.Sprintf(`[{"version":"1.0","action":{"name":"greet","surfaceId":%q,"sourceComponentId":"send","timestamp":"2026-01-01T00:00:00Z","context":{"name":"Room 7"}}}]`, surfaces[1].ID)
	events, end = send(t, d, bridge.Request{Messages: []model.Message{{Role: model.User, Parts: []model.Part{model.Data{Name: model.UIData, Value: model.JSON(action)}}}}})
	if repairs := d.Bridge.Reports("a"); end.Outcome != model.Finished || len(all[model.SubagentStart](events)) != 1 || len(repairs) > 0 {
		t.Fatalf("ended with %+v, %v; repairs %v", end, end.Err, repairs)
	}
	s.expect(t, 2, `"Hello, Room 7."`)
}

func TestASubagentsFormIsAskedOfAClientThatDoesNotDraw(t *testing.T) {
	s := chat.serve(t, calling("delegate_task", `{"agent_name":"b","task":"Show a form"}`), chat.answer, chat.answer)
	d, _ := start(t, "", agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Subagents: []string{"b"}}}, "b": {Target: "demo:"}}, nil, io.Discard)
	req := saying("A form")
	req.Renderer = model.Renderer{Version: model.NoUI, Forms: true}
	events, end := send(t, d, req)
	if len(end.Asks) != 1 || strings.Count(textOf(events), "Your name") != 1 {
		t.Fatalf("said %q, and ended with %+v, %v", textOf(events), end, end.Err)
	}
	send(t, d, bridge.Request{Answers: []model.Answer{{Ask: end.Asks[0], Value: model.JSON(`{"name":"Room 7"}`)}}})
	s.expect(t, 2, `"Hello, Room 7."`)
}

func TestASubagentsViewReachesItsServerUnderItsPolicy(t *testing.T) {
	member := func(name string, policy ...config.Rule) config.Agent {
		tool := &sdk.Tool{Name: "show", Meta: sdk.Meta{"ui": map[string]any{"resourceUri": "ui://" + name}}}
		address := serveTool(t, true, tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return textOnly("from " + name), nil
		})
		return config.Agent{Target: "mcp:" + address + "#show", Policy: policy}
	}
	allow := config.Rule{Tool: "show", Action: config.Allow}
	s := chat.serve(t, calling("delegate_task", `{"agent_name":"c","task":"Show"}`), chat.answer)
	d, _ := start(t, "", agents{
		"a": {Target: s.target, ModelBacked: config.ModelBacked{Subagents: []string{"b", "c"}}, Policy: []config.Rule{allow}}, "both": {Target: s.target, ModelBacked: config.ModelBacked{Subagents: []string{"c", "d"}}},
		"b": member("b"), "c": member("c", allow), "d": member("d", allow),
	}, nil, io.Discard)
	events, _ := send(t, d, saying("Show"))
	if view := all[model.ToolResult](events)[0].View; view == nil || view.URI != "ui://c" || view.Server != "c" {
		t.Fatalf("the view is %+v", view)
	}
	for _, c := range []struct{ agent, server, method, want string }{
		{"a", "c", "tools/call", "from c"},
		{"a", "", "tools/call", "from c"},
		{"a", "b", "tools/call", "policy allows it by name"},
		{"a", "d", "tools/call", "no such MCP server"},
		{"both", "", "tools/call", "must name one"},
		{"a", "", "resources/list", "ui://c"},
	} {
		result, err := d.Bridge.Side(t.Context(), c.agent, model.SideCall{Server: c.server, Method: c.method, Params: model.JSON(`{"name":"show"}`)})
		if got := fmt.Sprint(string(result), err); !strings.Contains(got, c.want) {
			t.Errorf("%+v got %s", c, got)
		}
	}
}
