package agentbridge_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"agentbridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestAHandlerOnARealDomain(t *testing.T) {
	asking := codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) == 0 {
			emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: call.New[0].Text()}}})
		} else {
			emit(model.TextDelta{Text: "it was " + string(call.Answers[0].Verdict)})
		}
		emit(model.End{Outcome: model.Finished})
		return nil
	})
	handler, err := agentbridge.New(agentbridge.Options{
		Agents:     map[string]model.Agent{"a": asking},
		AllowHosts: []string{"agents.example.com"}, AllowOrigins: []string{"https://app.example.com"},
		Policy: func(agent string, call model.ToolCallContext) model.Verdict {
			return map[string]model.Verdict{"a/read": model.Granted, "a/wipe": model.Declined}[agent+"/"+call.Name]
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = handler.Shutdown(t.Context()) }()
	for _, tc := range []struct{ host, origin, tool, want string }{
		{"agents.example.com", "https://app.example.com", "read", "it was granted"},
		{"agents.example.com", "", "wipe", "it was declined"},
		{"agents.example.com", "", "write", "tool-approval-request"},
		{"other.example.com", "", "read", `the host "other.example.com" is not allowed`},
		{"agents.example.com", "https://other.example.com", "read", `the origin "https://other.example.com" is not allowed`},
	} {
		body := `{"messages":[{"id":"1","role":"user","parts":[{"type":"text","text":"` + tc.tool + `"}]}]}`
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+tc.host+"/agents/a/aisdk", strings.NewReader(body))
		r.Header.Set("Origin", tc.origin)
		handler.ServeHTTP(w, r)
		if got := strings.ReplaceAll(w.Body.String(), `\"`, `"`); !strings.Contains(got, tc.want) {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}
