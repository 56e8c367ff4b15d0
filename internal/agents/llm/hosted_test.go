//go:build hosted

package llm_test

import (
	"io"
	"os"
	"testing"

	"agentbridge/model"
)

// These cost money, so they need the build tag as well as the provider's key.
func TestHostedModels(t *testing.T) {
	models := map[string]string{"openai": "gpt-5-mini", "openai-responses": "gpt-5-mini", "anthropic": "claude-haiku-4-5", "gemini": "gemini-flash-latest"}
	for _, p := range dialects {
		t.Run(p.kind, func(t *testing.T) {
			if models[p.kind] == "" || os.Getenv(p.variable) == "" {
				t.Skip("no hosted model, or no", p.variable)
			}
			d, _ := start(t, "", agents{"a": {Target: p.kind + ":" + models[p.kind]}}, nil, io.Discard)
			req := saying("Use the tool to find the weather in Oslo.")
			req.Tools = weather
			_, end := send(t, d, req)
			if end.Outcome != model.Paused {
				t.Fatalf("ended %s: %v", end.Outcome, end.Err)
			}
			if events, end := send(t, d, answering(end.Asks)); end.Outcome != model.Finished || textOf(events) == "" {
				t.Errorf("ended %s: %v", end.Outcome, end.Err)
			}
		})
	}
}
