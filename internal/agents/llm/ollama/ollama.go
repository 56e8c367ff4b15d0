// Package ollama calls models through Ollama's own API, on its official client.
package ollama

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ollama/ollama/api"
	"github.com/ollama/ollama/envconfig"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Provider is Ollama's chat API. Its URL is what OLLAMA_HOST means to Ollama's own tools.
var Provider = llm.Provider{
	Kind: "ollama", URL: envconfig.Host().String(), KeyVariables: []string{"OLLAMA_API_KEY"}, Keyless: true,
	Takes:  func(file model.File) bool { return llm.IsImage(file) && file.Base64 != "" },
	Stream: stream,
}

// Ollama answers 503 when its queue is full, and 429 at a rate limit. Its client does not retry.
const (
	retries   = 2
	firstWait = 500 * time.Millisecond
)

func stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (model.Usage, error) {
	base, err := url.Parse(req.URL)
	if err != nil {
		return model.Usage{}, err
	}
	chat, err := request(req)
	if err != nil {
		return model.Usage{}, &model.Error{Kind: model.Invalid, Detail: "the request has no form in Ollama's API", Said: err.Error()}
	}
	if req.Key != "" {
		req.Client.Transport = bearer{req.Client.Transport, req.Key}
	}
	for try := 0; ; try++ {
		usage, err := attempt(ctx, api.NewClient(base, req.Client), chat, emit)
		refusal, _ := errors.AsType[api.StatusError](err)
		if try == retries || refusal.StatusCode != http.StatusServiceUnavailable && refusal.StatusCode != http.StatusTooManyRequests {
			return usage, err
		}
		select {
		case <-time.After(firstWait << try):
		case <-ctx.Done():
			return usage, context.Cause(ctx)
		}
	}
}

type bearer struct {
	next http.RoundTripper
	key  string
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+b.key)
	return b.next.RoundTrip(req)
}

func attempt(ctx context.Context, client *api.Client, chat *api.ChatRequest, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	short := llm.Stopped("")
	err = client.Chat(ctx, chat, func(chunk api.ChatResponse) error {
		emit(model.TextDelta{Text: chunk.Message.Thinking, Reasoning: true})
		emit(model.TextDelta{Text: chunk.Message.Content})
		for _, call := range chunk.Message.ToolCalls {
			emit(model.ToolStart{Call: model.ToolCallContext{ID: call.ID, Name: call.Function.Name}})
			emit(model.ToolInputDelta{ID: call.ID, Text: call.Function.Arguments.String()})
		}
		if !chunk.Done {
			return nil
		}
		usage = model.Usage{Input: int64(chunk.PromptEvalCount), Output: int64(chunk.EvalCount)}
		switch chunk.DoneReason {
		case "stop", "":
			short = nil
		case "length":
			short = llm.Truncated(chunk.DoneReason)
		default:
			short = llm.Stopped(chunk.DoneReason)
		}
		return nil
	})
	return usage, cmp.Or(err, short)
}

func request(req llm.Request) (*api.ChatRequest, error) {
	chat := &api.ChatRequest{Model: req.Model, Options: llm.Object{}}
	if req.MaxTokens > 0 {
		chat.Options["num_predict"] = req.MaxTokens
	}
	var faults []error
	if req.Options != nil {
		faults = append(faults, json.Unmarshal(jsonx.Marshal(req.Options), chat))
	}
	for _, tool := range req.Tools {
		function := api.ToolFunction{Name: tool.Name, Description: tool.Description}
		faults = append(faults, json.Unmarshal(tool.Parameters, &function.Parameters))
		chat.Tools = append(chat.Tools, api.Tool{Type: "function", Function: function})
	}
	if req.System != "" {
		chat.Messages = append(chat.Messages, api.Message{Role: "system", Content: req.System})
	}
	for _, message := range req.Messages {
		var (
			texts   []string
			results []api.Message
		)
		out := api.Message{Role: string(message.Role)}
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				if p.Reasoning {
					out.Thinking += p.Text
				} else {
					texts = append(texts, p.Text)
				}
			case model.File:
				image, err := base64.StdEncoding.DecodeString(p.Base64)
				out.Images, faults = append(out.Images, image), append(faults, err)
			case model.ToolUse:
				function := api.ToolCallFunction{Index: len(results), Name: p.Call.Name}
				faults = append(faults, json.Unmarshal(p.Call.Input, &function.Arguments))
				out.ToolCalls = append(out.ToolCalls, api.ToolCall{ID: p.Call.ID, Function: function})
				results = append(results, api.Message{Role: "tool", Content: llm.Output(p), ToolName: p.Call.Name, ToolCallID: p.Call.ID})
			}
		}
		out.Content = strings.Join(texts, "\n\n")
		chat.Messages = append(append(chat.Messages, out), results...)
	}
	return chat, errors.Join(faults...)
}
