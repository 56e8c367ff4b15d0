// Package anthropic calls models through Anthropic's Messages API, on the official SDK.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/anthropics/anthropic-sdk-go/packages/param"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const kind = "anthropic"

// Provider is the Messages API.
var Provider = llm.Provider{
	Kind: kind, URL: "https://api.anthropic.com", URLVariable: "ANTHROPIC_BASE_URL", KeyVariables: []string{"ANTHROPIC_API_KEY"},
	Takes:       func(file model.File) bool { return llm.IsImage(file) || llm.IsPDF(file) },
	ListHeaders: []string{betaHeader}, Quirks: []*llm.Quirk{noCaching, noBinding, shortOutput},
	Stream: stream,
}

func stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	options := []option.RequestOption{option.WithBaseURL(req.URL), option.WithHTTPClient(req.Client), option.WithAPIKey(req.Key), option.WithoutOpenTelemetry()}
	body, betas := request(req)
	if len(betas) > 0 {
		options = append(options, option.WithHeader(betaHeader, strings.Join(betas, ",")))
	}
	service := sdk.NewMessageService(options...)
	events := service.NewStreaming(ctx, param.Override[sdk.MessageNewParams](body))
	defer func() { _ = events.Close() }()
	var (
		reason, signature string
		fresh             int64 // input tokens that no cache had a part in
		calls             = map[int64]string{}
	)
	for events.Next() {
		switch event := events.Current(); event.Type {
		case "message_start":
			used := event.Message.Usage
			fresh, usage.CacheRead, usage.CacheWrite = used.InputTokens, used.CacheReadInputTokens, used.CacheCreationInputTokens
		case "content_block_start":
			switch block := event.ContentBlock; block.Type {
			case "tool_use":
				calls[event.Index] = block.ID
				emit(model.ToolStart{Call: model.ToolCallContext{ID: block.ID, Name: block.Name}})
			case "redacted_thinking":
				emit(model.TextEnd{Reasoning: true, Extra: keep("data", block.Data)})
			}
		case "content_block_delta":
			switch delta := event.Delta; delta.Type {
			case "text_delta":
				emit(model.TextDelta{Text: delta.Text})
			case "thinking_delta":
				emit(model.TextDelta{Text: delta.Thinking, Reasoning: true})
			case "signature_delta":
				signature += delta.Signature
			case "input_json_delta":
				emit(model.ToolInputDelta{ID: calls[event.Index], Text: delta.PartialJSON})
			}
		case "content_block_stop":
			if signature != "" {
				emit(model.TextEnd{Reasoning: true, Extra: keep("signature", signature)})
			}
			signature = ""
		case "message_delta":
			reason = cmp.Or(string(event.Delta.StopReason), reason)
			fresh, usage.Output = max(fresh, event.Usage.InputTokens), event.Usage.OutputTokens
		case "message_stop":
			usage.Input = fresh + usage.CacheRead + usage.CacheWrite
			return usage, outcome(reason)
		}
	}
	if said, ok := errors.AsType[*sdk.Error](events.Err()); ok {
		return usage, llm.Failed(said.RawJSON())
	}
	return usage, cmp.Or(events.Err(), llm.Stopped(""))
}

func keep(name, value string) *model.Extra {
	return codec.Extra(kind, jsonx.Open(nil).String(name, value).Close())
}

func outcome(reason string) error {
	switch reason {
	case "end_turn", "tool_use", "stop_sequence":
		return nil
	case "max_tokens", "model_context_window_exceeded":
		return llm.Truncated(reason)
	case "refusal":
		return llm.Refused(reason)
	default:
		return llm.Stopped(reason)
	}
}
