package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// callOnce makes one stateless call as a host that reads only JSON, and returns its result.
func callOnce(t *testing.T, url string, params object) *jsonx.Object {
	t.Helper()
	params["name"], params["_meta"] = toolName, object{
		"progressToken": 1, "io.modelcontextprotocol/protocolVersion": "2026-07-28",
		"io.modelcontextprotocol/clientInfo":         object{"name": "host", "version": "1"},
		"io.modelcontextprotocol/clientCapabilities": object{"elicitation": object{}},
	}
	body := jsonx.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(string(body)))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = http.Header{
		"Accept": {"application/json"}, "Content-Type": {"application/json"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {toolName},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.Header.Get("Content-Type") != "application/json" || jsonx.Parse(reply).Peek("result") == nil {
		t.Fatalf("got %s as %s (%v)", reply, resp.Header.Get("Content-Type"), err)
	}
	return jsonx.Parse(reply).Object("result")
}

func TestARepeatedCallJoinsTheTurnThatWaits(t *testing.T) {
	for _, thread := range []string{"", "named"} {
		var begun atomic.Int32
		url := serve(t, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
			switch {
			case len(call.New) > 0:
				begun.Add(1)
				emit(model.Asked{Ask: model.Ask{ID: "first", Kind: model.Approval}}, finished)
			case call.Answers[0].Ask.Key == "first":
				emit(model.Asked{Ask: model.Ask{ID: "second", Kind: model.Approval}}, finished)
			default:
				emit(model.TextDelta{Text: string(call.Answers[0].Verdict)}, finished)
			}
			return nil
		})
		// attempt calls from the start, and gives the answers that it has so far.
		attempt := func(actions ...string) string {
			arguments := object{"task": "tidy", "thread": thread}
			result := callOnce(t, url, object{"arguments": arguments})
			for i, action := range actions {
				key := []string{"01-first", "01-second"}[i]
				if result.Object("inputRequests").Peek(key) == nil {
					t.Fatalf("round %d has no %s, but %s", i, key, result.Peek("inputRequests"))
				}
				result = callOnce(t, url, object{"arguments": arguments, "requestState": result.String("requestState"), "inputResponses": object{key: object{"action": action}}})
			}
			return string(result.Peek("content"))
		}
		attempt()
		attempt(accept)
		changed, last := attempt(decline), attempt(accept, decline)
		if got := fmt.Sprint(begun.Load(), changed, last); begun.Load() != 1 || !strings.Contains(changed, "has acted") || !strings.Contains(last, "declined") {
			t.Errorf("thread %q: %s", thread, got)
		}
		attempt()
		if begun.Load() != 2 {
			t.Errorf("thread %q: a call after the turn's end has joined it", thread)
		}
	}
}
