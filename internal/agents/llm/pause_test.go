package llm_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// serveTool serves one tool, in the stateless generation or else with sessions.
func serveTool(t *testing.T, stateless bool, tool *sdk.Tool, run sdk.ToolHandler) string {
	server := sdk.NewServer(&sdk.Implementation{Name: "s"}, nil)
	tool.InputSchema = model.JSON(`{"type":"object","properties":{"text":{"type":"string"}}}`)
	server.AddTool(tool, run)
	listener := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(func() {
		for session := range server.Sessions() {
			go func() { _ = session.Close() }()
		}
		listener.CloseClientConnections()
		listener.Close()
	})
	return listener.URL
}

func textOnly(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

// booker returns an agent whose tool asks for a name twice, and counts the rounds.
func booker(t *testing.T, s *script, stateless bool, rounds *atomic.Int32) agents {
	question := sdk.InputRequestMap{"who": &sdk.ElicitParams{Message: "Who?", RequestedSchema: model.JSON(`{"type":"object","properties":{"name":{"type":"string"}}}`)}}
	address := serveTool(t, stateless, &sdk.Tool{Name: "book"}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		rounds.Add(1)
		state := req.Params.RequestState + "+"
		if answer, ok := req.Params.InputResponses["who"].(*sdk.ElicitResult); ok {
			name, _ := answer.Content["name"].(string)
			state += name
		}
		if strings.Count(state, "+") < 3 {
			return &sdk.CallToolResult{InputRequests: question, RequestState: state}, nil
		}
		return textOnly("booked " + state), nil
	})
	return agents{"a": {Target: s.target, MCPServers: map[string]config.MCPServer{"s": {URL: config.URL(address)}}}}
}

func naming(t *testing.T, end model.End, name string) bridge.Request {
	t.Helper()
	if len(end.Asks) != 1 || end.Asks[0].Prompt != "Who?" {
		t.Fatalf("ended with %+v, %v", end, end.Err)
	}
	return bridge.Request{Answers: []model.Answer{{Ask: end.Asks[0], Value: jsonx.Open(nil).String("name", name).Close()}}}
}

func TestAStatelessServersQuestionSurvivesARestart(t *testing.T) {
	var rounds atomic.Int32
	book := calling("s_book", "{}")
	s, data := chat.serve(t, book, chat.answer, book, chat.answer), t.TempDir()
	configured := booker(t, s, true, &rounds)
	d, stop := start(t, data, configured, nil, io.Discard)
	send(t, d, saying("Book"))
	_, end := send(t, d, saying("yes"))
	for _, name := range []string{"Oslo", "Rome"} {
		stop()
		d, stop = start(t, data, configured, nil, io.Discard)
		_, end = send(t, d, naming(t, end, name))
	}
	if repairs := d.Bridge.Reports("a"); end.Outcome != model.Finished || rounds.Load() != 3 || len(repairs) > 0 {
		t.Fatalf("ended with %+v, %v after %d rounds; repairs %v", end, end.Err, rounds.Load(), repairs)
	}
	s.expect(t, 1, "booked ++Oslo+Rome")

	send(t, d, saying("Book again"))
	send(t, d, saying("yes"))
	if _, end = send(t, d, saying("Never mind", model.File{MediaType: "text/plain", Base64: "bm90ZXM="})); end.Outcome != model.Finished || rounds.Load() != 4 {
		t.Fatalf("ended with %+v, %v after %d rounds", end, end.Err, rounds.Load())
	}
	s.expect(t, 3, "The run was cancelled.", "Never mind")
}

func TestAQuestionInASessionFailsAfterARestartAndTheThreadGoesOn(t *testing.T) {
	var rounds atomic.Int32
	s, data := chat.serve(t, calling("s_book", "{}"), chat.answer), t.TempDir()
	configured := booker(t, s, false, &rounds)
	d, stop := start(t, data, configured, nil, io.Discard)
	send(t, d, saying("Book"))
	_, end := send(t, d, saying("yes"))
	stop()
	d, _ = start(t, data, configured, nil, io.Discard)
	if _, end = send(t, d, naming(t, end, "Oslo")); end.Err == nil || !strings.Contains(end.Err.Error(), "the answer was not delivered; send a new message") {
		t.Fatalf("ended with %+v, %v", end, end.Err)
	}
	if events, end := send(t, d, saying("And now?")); end.Outcome != model.Finished || textOf(events) != "Cold." {
		t.Errorf("ended with %+v, %v", end, end.Err)
	}
}
