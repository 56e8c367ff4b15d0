// Package anthropic calls models through Anthropic's Messages API, on the official SDK.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"maps"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/anthropics/anthropic-sdk-go/packages/param"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	kind = "anthropic"
	// defaultTokens is there because the API has no default.
	defaultTokens = 8192
)

// Provider is the Messages API.
var Provider = llm.Provider{
	Kind: kind, URL: "https://api.anthropic.com", URLVariable: "ANTHROPIC_BASE_URL", KeyVariables: []string{"ANTHROPIC_API_KEY"},
	Takes:  func(file model.File) bool { return llm.IsImage(file) || llm.IsPDF(file) },
	Stream: stream,
}

func stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	service := sdk.NewMessageService(option.WithBaseURL(req.URL), option.WithHTTPClient(req.Client), option.WithAPIKey(req.Key), option.WithoutOpenTelemetry())
	events := service.NewStreaming(ctx, param.Override[sdk.MessageNewParams](body(req)))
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

func body(req llm.Request) model.JSON {
	var messages, tools []llm.Object
	for _, message := range req.Messages {
		var content, results []llm.Object
		for _, part := range message.Parts {
			if block := block(part); block != nil {
				content = append(content, block)
			}
			if use, ok := part.(model.ToolUse); ok {
				results = append(results, llm.Object{"type": "tool_result", "tool_use_id": llm.SafeName(use.Call.ID), "content": llm.Output(use), "is_error": use.Result.Error != ""})
			}
		}
		// The API joins messages of one role that follow each other.
		if messages = append(messages, llm.Object{"role": message.Role, "content": content}); results != nil {
			messages = append(messages, llm.Object{"role": "user", "content": results})
		}
	}
	body := llm.Object{"model": req.Model, "messages": messages, "max_tokens": cmp.Or(req.MaxTokens, defaultTokens)}
	for _, tool := range req.Tools {
		tools = append(tools, llm.Object{"name": tool.Name, "description": tool.Description, "input_schema": tool.Parameters})
		body["tools"] = tools
	}
	if req.System != "" {
		body["system"] = req.System
	}
	maps.Copy(body, req.Options)
	return jsonx.Marshal(body)
}

// block leaves out reasoning that Anthropic has not signed, which it would refuse.
func block(part model.Part) llm.Object {
	switch p := part.(type) {
	case model.Text:
		switch kept := jsonx.Parse(p.Extra.For(kind)); {
		case !p.Reasoning && p.Text != "":
			return llm.Object{"type": "text", "text": p.Text}
		case kept.String("signature") != "":
			return llm.Object{"type": "thinking", "thinking": p.Text, "signature": kept.String("signature")}
		case kept.String("data") != "":
			return llm.Object{"type": "redacted_thinking", "data": kept.String("data")}
		}
	case model.File:
		source := llm.Object{"type": "base64", "media_type": p.MediaType, "data": p.Base64}
		if p.URL != "" {
			source = llm.Object{"type": "url", "url": p.URL}
		}
		if llm.IsPDF(p) {
			return llm.Object{"type": "document", "source": source}
		}
		return llm.Object{"type": "image", "source": source}
	case model.ToolUse:
		return llm.Object{"type": "tool_use", "id": llm.SafeName(p.Call.ID), "name": p.Call.Name, "input": p.Call.Input}
	}
	return nil
}
