package agentbridge_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/codecs/a2a"
	"agentbridge/codecs/acp"
	"agentbridge/codecs/agui"
	"agentbridge/codecs/aisdk"
	"agentbridge/codecs/mcp"
	"agentbridge/internal/codec"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func postJSON(t *testing.T, address, body string) string {
	t.Helper()
	resp, err := http.Post(address, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	reply, _ := io.ReadAll(resp.Body)
	return string(reply)
}

// A surface and its action cross both halves of each codec, between an agent on 0.9 and a client on 1.0.
func TestEveryProtocolCarriesASurfaceAndItsAction(t *testing.T) {
	drawing, _, _ := strings.Cut(string(codectest.Load(t, codectest.Fixtures(t, "a2ui", "booking/0.9.jsonl")[0])), "\n")
	for _, c := range []codec.Codec{a2a.Codec, acp.Codec, agui.Codec, aisdk.Codec, mcp.Codec} {
		t.Run(c.Kind, func(t *testing.T) {
			t.Parallel()
			heard := make(chan string, 3)
			address := codectest.Serve(t, c, bridge.Agent{Agent: codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
				heard <- string(call.New[len(call.New)-1].UI())
				emit(model.Data{Name: model.UIData, Value: model.JSON(drawing)}, model.End{})
				return nil
			}), UI: model.UI10}) + c.Route
			switch c.Kind {
			case "acp":
				address = "ws" + strings.TrimPrefix(address, "http")
			case "mcp":
				address += "#delegate_task"
			}
			agent := codectest.Dial(t, c, address)
			front := codectest.Serve(t, aisdk.Codec, agent) + "/aisdk"
			if closer, ok := agent.Agent.(io.Closer); ok {
				defer func() { _ = closer.Close() }()
			}
			const request = `{"id":"t","a2uiRendererCapabilities":{"1.0":{"supportedCatalogIds":[]}},"messages":[{"id":%q,"role":"user","parts":[%s]}]}`
			reply := postJSON(t, front, fmt.Sprintf(request, "1", `{"type":"text","text":"Hi"}`))
			if !strings.Contains(reply, `"type":"data-a2ui"`) || !strings.Contains(reply, `{"@path":"/form/guest"}`) || strings.Contains(reply, "text-delta") {
				t.Fatalf("the client got %s", reply)
			}
			reply = postJSON(t, front, fmt.Sprintf(request, "2", `{"type":"data-a2ui","data":[{"version":"1.0","action":{"name":"book"}}]}`))
			if !strings.Contains(reply, "does not fit its schema") {
				t.Errorf("a bad action got %s", reply)
			}
			reply = postJSON(t, front, fmt.Sprintf(request, "3", `{"type":"data-a2ui","data":[{"version":"1.0","action":{"name":"book","surfaceId":"booking",`+
				`"sourceComponentId":"book_x2d_button","timestamp":"2026-01-01T00:00:00Z","context":{"guest":"Room 7"}}}]}`))
			if len(heard) != 2 {
				t.Fatalf("the agent was called %d times: %s", len(heard), reply)
			}
			<-heard
			if action := <-heard; !strings.Contains(action, `"context":{"guest":"Room 7"}`) {
				t.Errorf("the agent got %q", action)
			}
		})
	}
}

func TestAProxiedRequestReachesAnAGUIAgentAlone(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "data: {\"type\":\"RUN_STARTED\"}\n\ndata: {\"type\":\"RUN_FINISHED\",\"result\":%s}\n\n", body)
	}))
	defer agent.Close()
	const proxied = `"__proxiedMCPRequest":{"serverHash":"h","method":"tools/call","params":{"name":"add"}}`
	reply := postJSON(t, codectest.Serve(t, agui.Codec, codectest.Dial(t, agui.Codec, agent.URL))+"/agui",
		`{"threadId":"t","runId":"r","messages":[{"id":"1","role":"user","content":"unrecorded"}],"forwardedProps":{`+proxied+`}}`)
	if !strings.Contains(reply, proxied) || strings.Contains(reply, "unrecorded") {
		t.Errorf("got %s", reply)
	}
}

func TestAViewThatAClientCannotHostIsReported(t *testing.T) {
	log := codectest.Log(
		model.ToolInput{Call: model.ToolCallContext{ID: "c", Name: "show", Input: model.JSON(`{}`), Executor: model.ByAgent}},
		model.ToolResult{ID: "c", Output: model.JSON(`1`), View: &model.View{URI: "ui://page", Server: "s", Result: model.JSON(`{"content":[]}`)}},
		model.End{},
	)
	for _, c := range []codec.Codec{a2a.Codec, acp.Codec, agui.Codec, aisdk.Codec, mcp.Codec} {
		for writer := range c.Writers {
			written, losses := codectest.Write(c, writer, log)
			if shown := strings.Contains(string(written), "ui://page"); shown == (len(losses) > 0) {
				t.Errorf("%s: shown is %t, and the losses are %v", writer, shown, losses)
			}
		}
	}
}
