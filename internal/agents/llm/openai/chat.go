// Package openai calls models through OpenAI's two APIs, on the official SDK.
package openai

import (
	"cmp"
	"context"
	"errors"
	"maps"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/packages/ssestream"

	chat "agentbridge/codecs/openai"
	"agentbridge/internal/agents/llm"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	chatKind = "openai"
	hosted   = "https://api.openai.com/v1"
)

// Chat is Chat Completions, at OpenAI or at any compatible server.
var Chat = llm.Provider{
	Kind: chatKind, URL: hosted, URLVariable: "OPENAI_BASE_URL", KeyVariables: []string{"OPENAI_API_KEY"},
	Takes: func(file model.File) bool {
		return llm.IsImage(file) || file.Base64 != "" && (llm.IsPDF(file) || chat.AudioFormats[file.MediaType] != "")
	},
	Quirks: []*llm.Quirk{wantsReasoning, refusesReasoning, oldTokenLimit, noStreamOptions, shortIDs, answersTools},
	Stream: streamChat,
}

func options(req llm.Request) []option.RequestOption {
	// The user has written the address, so plain HTTP is their choice.
	all := []option.RequestOption{option.WithBaseURL(req.URL), option.WithHTTPClient(req.Client), option.WithAPIKey(req.Key), option.WithUnsafeAllowHTTP()}
	if req.Key != "" && azure.MatchString(req.URL) {
		all = append(all, option.WithHeader("Api-Key", req.Key))
	}
	return all
}

func explain(err error) error {
	if said, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return llm.Failed(string(said.Event.Data))
	}
	return err
}

func streamChat(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (model.Usage, error) {
	req = withKnownQuirks(req)
	body := llm.Object{"model": req.Model, "messages": chatMessages(req)}
	if !req.Has(noStreamOptions) {
		body["stream_options"] = llm.Object{"include_usage": true}
	}
	var tools []llm.Object
	for _, tool := range req.Tools {
		tools = append(tools, llm.Object{"type": "function", "function": llm.Object{"name": tool.Name, "description": tool.Description, "parameters": tool.Parameters}})
		body["tools"] = tools
	}
	switch {
	case req.MaxTokens <= 0:
	case req.Has(oldTokenLimit):
		body["max_tokens"] = req.MaxTokens
	default:
		body["max_completion_tokens"] = req.MaxTokens
	}
	maps.Copy(body, req.Options)

	service := sdk.NewChatCompletionService(options(req)...)
	stream := service.NewStreaming(ctx, param.Override[sdk.ChatCompletionNewParams](model.JSON(jsonx.Marshal(body))))
	defer func() { _ = stream.Close() }()
	var decoder chat.Decoder
	details := reasoningDetails{next: emit}
	for stream.Next() {
		chunk := []byte(stream.Current().RawJSON())
		details.read(chunk)
		if err := decoder.Decode(chunk, details.emit); err != nil {
			return model.Usage{}, err
		}
	}
	details.flush()
	var (
		usage model.Usage
		short error
	)
	decoder.Finish(func(event model.ChatEvent) {
		end, _ := event.(model.End)
		if len(end.Usage) > 0 {
			usage = end.Usage[0]
		}
		if end.Err != nil {
			short = end.Err
		}
	})
	return usage, cmp.Or(explain(stream.Err()), short)
}
