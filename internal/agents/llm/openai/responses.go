package openai

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"strings"

	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const responsesKind = "openai-responses"

// Responses is the Responses API. Nothing is stored at OpenAI: reasoning comes
// encrypted, and is kept with the transcript.
var Responses = llm.Provider{
	Kind: responsesKind, URL: hosted, URLVariable: Chat.URLVariable, KeyVariables: Chat.KeyVariables,
	Takes:  func(file model.File) bool { return llm.IsImage(file) || llm.IsPDF(file) },
	Quirks: []*llm.Quirk{noEncryption, shortIDs},
	Stream: streamResponses,
}

// Models that do not reason refuse to be asked for encrypted reasoning. An Azure deployment's name does not tell.
var (
	doesNotReason = regexp.MustCompile(`(^|[/:])(gpt-[34]|chatgpt-|gpt-5-chat)`)
	noEncryption  = llm.NewQuirk(`encrypted.content.{0,40}not supported|"param": ?"include`)
)

func streamResponses(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	service := responses.NewResponseService(options(req)...)
	body := responsesBody(req)
	limit := jsonx.Parse(body).Int("max_output_tokens")
	stream := service.NewStreaming(ctx, param.Override[responses.ResponseNewParams](body))
	defer func() { _ = stream.Close() }()
	var refusal strings.Builder
	for stream.Next() {
		event := jsonx.Parse([]byte(stream.Current().RawJSON()))
		switch eventType := event.String("type"); eventType {
		case "response.output_text.delta":
			emit(model.TextDelta{Text: event.String("delta")})
		case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
			emit(model.TextDelta{Text: event.String("delta"), Reasoning: true})
		case "response.reasoning_summary_part.added":
			if event.Int("summary_index") > 0 {
				emit(model.TextDelta{Text: "\n\n", Reasoning: true})
			}
		case "response.refusal.delta":
			refusal.WriteString(event.String("delta"))
		case "response.output_item.done":
			finishItem(event.Object("item"), event.Value("item"), emit)
		case "error":
			return usage, llm.Failed(stream.Current().RawJSON())
		case "response.completed", "response.incomplete", "response.failed":
			response := event.Object("response")
			used, reason := response.Object("usage"), response.Object("incomplete_details").String("reason")
			usage = model.Usage{
				Input: used.Int("input_tokens"), Output: used.Int("output_tokens"), Total: used.Int("total_tokens"),
				Reasoning: used.Object("output_tokens_details").Int("reasoning_tokens"), CacheRead: used.Object("input_tokens_details").Int("cached_tokens"),
			}
			switch {
			case eventType == "response.failed":
				err = llm.Failed(string(response.Value("error")))
			case reason == "max_output_tokens":
				err = llm.Truncated(reason)
			case reason == "" && limit > 0 && usage.Output >= limit: // llama.cpp calls such a reply completed
				err = llm.Truncated("max_output_tokens")
			case reason == "content_filter" || refusal.Len() > 0:
				err = llm.Refused(cmp.Or(refusal.String(), reason))
			case eventType == "response.incomplete":
				err = llm.Stopped(reason)
			}
			return usage, err
		}
	}
	return usage, cmp.Or(explain(stream.Err()), llm.Stopped(""))
}

// finishItem passes a call on only when it is whole, since not every server streams arguments.
func finishItem(item *jsonx.Object, whole []byte, emit func(model.ChatEvent)) {
	switch item.String("type") {
	case "function_call":
		id := item.String("call_id")
		emit(model.ToolStart{Call: model.ToolCallContext{ID: id, Name: item.String("name")}})
		emit(model.ToolInputDelta{ID: id, Text: item.String("arguments")})
	case "reasoning":
		if item.String("encrypted_content") != "" {
			emit(model.TextEnd{Reasoning: true, Extra: codec.Extra(responsesKind, whole)})
		}
	case "message":
		end := model.TextEnd{}
		if phase := item.String("phase"); phase != "" {
			end.Extra = codec.Extra(responsesKind, jsonx.Open(nil).String("phase", phase).Close())
		}
		emit(end)
	}
}

func responsesBody(req llm.Request) model.JSON {
	reasons := !req.Has(noEncryption) && !doesNotReason.MatchString(req.Model)
	input := []any{}
	for _, message := range withCallIDs(req) {
		if message.Role == model.User {
			input = append(input, llm.Object{"role": "user", "content": userContent(message)})
			continue
		}
		var outputs []any
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				if kept := p.Extra.For(responsesKind); p.Reasoning && kept != nil && reasons {
					input = append(input, kept)
				} else if !p.Reasoning && p.Text != "" {
					// OpenAI does without the type, and llama.cpp does not.
					item := jsonx.Open(nil).String("type", "message").String("role", "assistant").String("content", p.Text).Optional("phase", jsonx.Parse(kept).String("phase"))
					input = append(input, model.JSON(item.Close()))
				}
			case model.ToolUse:
				input = append(input, llm.Object{"type": "function_call", "call_id": p.Call.ID, "name": p.Call.Name, "arguments": string(p.Call.Input)})
				outputs = append(outputs, llm.Object{"type": "function_call_output", "call_id": p.Call.ID, "output": llm.Output(p)})
			}
		}
		input = append(input, outputs...)
	}
	body := llm.Object{"model": req.Model, "input": input, "store": false}
	if reasons {
		body["include"] = []string{"reasoning.encrypted_content"}
	}
	var tools []llm.Object
	for _, tool := range req.Tools {
		tools = append(tools, llm.Object{"type": "function", "name": tool.Name, "description": tool.Description, "parameters": tool.Parameters, "strict": false})
		body["tools"] = tools
	}
	if req.System != "" {
		body["instructions"] = req.System
	}
	if req.MaxTokens > 0 {
		body["max_output_tokens"] = req.MaxTokens
	}
	maps.Copy(body, req.Options)
	return jsonx.Marshal(body)
}

func userContent(message model.Message) (content []llm.Object) {
	for _, part := range message.Parts {
		switch p := part.(type) {
		case model.Text:
			content = append(content, llm.Object{"type": "input_text", "text": p.Text})
		case model.File:
			switch {
			case llm.IsImage(p):
				content = append(content, llm.Object{"type": "input_image", "image_url": codec.FileURL(p), "detail": "auto"})
			case p.URL != "":
				content = append(content, llm.Object{"type": "input_file", "file_url": p.URL})
			default:
				content = append(content, llm.Object{"type": "input_file", "filename": cmp.Or(p.Name, "file.pdf"), "file_data": codec.FileURL(p)})
			}
		}
	}
	return content
}
