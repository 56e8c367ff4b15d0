package agui

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestAViewOfTheAgentsMiddlewareReachesOnlyServersThatWereShown(t *testing.T) {
	first := codectest.Load(t, codectest.Fixtures(t, protocol, "mcp-apps-middleware-*/view.sse")[0])
	replies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if proxied := jsonx.Parse(body).Object("forwardedProps").Value(proxiedKey); proxied != nil {
			_, _ = fmt.Fprintf(w, "data: {\"type\":\"RUN_STARTED\"}\n\ndata: {\"type\":\"RUN_FINISHED\",\"result\":%s}\n\n", proxied)
		} else {
			_, _ = w.Write(<-replies)
		}
	}))
	defer server.Close()
	agent := codectest.Dial(t, Codec, server.URL).Agent.(model.Viewable)
	show := func(reply []byte) (view *model.View) {
		replies <- reply
		for event := range agent.Run(t.Context(), model.Call{History: func() ([]model.Message, error) { return nil, nil }}) {
			if result, ok := event.(model.ToolResult); ok {
				view = result.View
			}
		}
		return view
	}
	expect := func(server, method, params, want string) {
		t.Helper()
		result, err := agent.Side(t.Context(), model.SideCall{Server: server, Method: method, Params: model.JSON(params), Permit: func(string) error { return nil }})
		if got := fmt.Sprint(string(result), err); !strings.Contains(got, want) {
			t.Errorf("%s of %q got %s, want %s", method, server, got, want)
		}
	}
	const add = `{"name":"add"}`
	expect("", "tools/call", add, "has shown no view")
	if view := show(first); view == nil || view.URI != "ui://counter/view.html" || view.Server != "a/counter" {
		t.Fatalf("the view is %+v", view)
	}
	expect("", "tools/call", add, `"serverId":"counter"`)
	expect("", "tools/list", "{}", `have no "tools/list"`)
	expect("a/clock", "tools/call", add, "has shown no view")

	show(bytes.ReplaceAll(first, []byte("counter"), []byte("clock")))
	expect("", "tools/call", add, "must name one")
	expect("a/clock", "tools/call", add, `"serverId":"clock"`)
	expect("", "resources/read", `{"uri":"ui://counter/view.html"}`, `"serverId":"counter"`)
}
