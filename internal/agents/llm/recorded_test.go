package llm_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// Each scenario has the reply to its first request, and may have that to a second. The golden
// file has the bridge's requests, and what became of the replies.
func TestRepliesOfLlamaCpp(t *testing.T) {
	limits, suffixes := map[string]int{"truncated": 5}, map[string]string{"overflow": ".error.json"}
	for _, kind := range []string{"openai", "openai-responses", "anthropic"} {
		for _, scenario := range []string{"text", "client-tool", "truncated", "failure", "overflow"} {
			t.Run(kind+"/"+scenario, func(t *testing.T) {
				paths := codectest.Fixtures(t, kind, "llama.cpp-*/"+scenario+cmp.Or(suffixes[scenario], ".sse"))
				if scenario == "text" || scenario == "client-tool" {
					paths = append(paths, codectest.Fixtures(t, kind, "llama.cpp-*/"+scenario+"-2.sse")...)
				}
				replies, requests := make(chan string, 1), make(chan []byte, 1)
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					requests <- body
					path := <-replies
					if w.Header().Set("Content-Type", "text/event-stream"); filepath.Ext(path) == ".json" {
						w.Header().Set("Content-Type", "application/json")
						w.WriteHeader(http.StatusBadRequest)
					}
					_, _ = w.Write(codectest.Load(t, path))
				}))
				defer server.Close()
				d, _ := start(t, "", agents{"a": {Target: kind + ":" + server.URL + "#tiny", ModelBacked: config.ModelBacked{MaxTokens: limits[scenario]}}}, nil, io.Discard)

				var got strings.Builder
				req := saying("Hi")
				if scenario == "client-tool" {
					req.Tools = weather
				}
				for _, path := range paths {
					replies <- path
					events, end := send(t, d, req)
					fmt.Fprintf(&got, "> %s\n%s\n", <-requests, outline(events, end))
					if req = saying("More"); len(end.Asks) > 0 {
						req = answering(end.Asks)
					}
				}
				codectest.Golden(t, paths[0], got.String())
			})
		}
	}
}

// outline leaves out the ids that the bridge makes up.
func outline(events []model.ChatEvent, end model.End) (text string) {
	for _, delta := range all[model.TextDelta](events) {
		text += codectest.Show(model.TextDelta{Text: delta.Text, Reasoning: delta.Reasoning}) + "\n"
	}
	for _, input := range all[model.ToolInput](events) {
		text += codectest.Show(input) + "\n"
	}
	if end.Err != nil {
		text += fmt.Sprintf("%s: %s: %q\n", end.Err.Kind, end.Err.Detail, end.Err.Said)
	}
	return text + codectest.Show(model.End{Outcome: end.Outcome, Usage: end.Usage}) + "\n"
}
