package openai

import (
	"cmp"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// readMessages puts each tool message's result beside its call.
func readMessages(list []*jsonx.Object) (messages []model.Message, err error) {
	for i, item := range list {
		parts, err := readContent(item)
		if err != nil {
			return nil, model.Errorf(model.Invalid, "messages[%d].content: %v", i, err)
		}
		message := model.Message{Parts: parts}
		switch role := item.String("role"); role {
		case "system", "developer":
			message.Role = model.System
		case "user":
			message.Role = model.User
		case "assistant":
			message.Role, message.Parts = model.Assistant, answerParts(parts)
			for _, call := range item.Objects("tool_calls") {
				function := call.Object("function")
				message.Parts = append(message.Parts, model.ToolUse{Call: model.ToolCallContext{
					ID: call.String("id"), Name: function.String("name"), Input: jsonx.FromText(cmp.Or(function.String("arguments"), "{}")), Executor: model.ByClient,
				}})
			}
		case "tool":
			if !settle(messages, model.ToolResult{ID: item.String("tool_call_id"), Output: jsonx.FromText(message.Text())}) {
				return nil, model.Errorf(model.Invalid, "messages[%d].tool_call_id is that of no earlier call", i)
			}
			continue
		default:
			return nil, model.Errorf(model.Invalid, "messages[%d].role must be system, developer, user, assistant or tool", i)
		}
		messages = append(messages, message)
	}
	return messages, nil
}

// answerParts takes out of a reply the reasoning that its front end has put in.
func answerParts(parts []model.Part) []model.Part {
	for i, part := range parts {
		if text, ok := part.(model.Text); ok {
			parts[i] = model.Text{Text: withoutReasoning(text.Text)}
		}
	}
	return parts
}

func settle(messages []model.Message, result model.ToolResult) bool {
	for _, message := range slices.Backward(messages) {
		for i, part := range message.Parts {
			if use, ok := part.(model.ToolUse); ok && use.Call.ID == result.ID {
				use.Result = &result
				message.Parts[i] = use
				return true
			}
		}
	}
	return false
}

func readContent(message *jsonx.Object) (parts []model.Part, err error) {
	content := message.Value("content")
	if text, ok := jsonx.Unquote(content); ok && text != "" {
		return []model.Part{model.Text{Text: text}}, nil
	} else if !ok && content != nil && content[0] != '[' {
		return nil, model.Errorf(model.Invalid, "must be a string or an array of parts")
	}
	for _, part := range message.Objects("content") {
		switch partType := part.String("type"); partType {
		case "text", "refusal":
			parts = append(parts, model.Text{Text: part.String(partType)})
		case "image_url":
			file := codec.FileAt(cmp.Or(part.Object(partType).String("url"), part.String(partType)), "")
			file.MediaType = cmp.Or(file.MediaType, "image/*")
			parts = append(parts, file)
		case "input_audio":
			audio := part.Object(partType)
			parts = append(parts, model.File{MediaType: "audio/" + strings.Replace(audio.String("format"), "mp3", "mpeg", 1), Base64: audio.String("data")})
		case "file":
			given := part.Object(partType)
			file := codec.FileAt(given.String("file_data"), "")
			if file.Base64 == "" {
				file = model.File{Base64: file.URL} // the bytes, with no data: before them
			}
			if file.Name = given.String("filename"); file.Base64 == "" {
				return nil, model.Errorf(model.Invalid, "a file needs file_data, since the bridge keeps no uploads")
			}
			parts = append(parts, file)
		default:
			return nil, model.Errorf(model.Invalid, "a part has the unknown type %q", partType)
		}
	}
	return parts, nil
}

// WriteMessages returns the messages of a request. Each of the assistant's must be
// one step, and output gives the text of a call's result.
//
// Deprecated: this is the bridge's own plumbing. It serves model-backed agents.
func WriteMessages(system string, messages []model.Message, output func(model.ToolUse) string) (list []map[string]any) {
	if system != "" {
		list = append(list, object{"role": "system", "content": system})
	}
	for _, message := range messages {
		if message.Role == model.User {
			list = append(list, object{"role": "user", "content": writeContent(message)})
			continue
		}
		var (
			calls   []model.JSON
			results []object
		)
		reasoning := map[string]string{}
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				if field := jsonx.Parse(p.Extra.For(kind)).String("field"); field == "reasoning" || field == "reasoning_content" {
					reasoning[field] += p.Text
				}
			case model.ToolUse:
				calls = append(calls, jsonx.Open(nil).Merge(writeCall(p.Call)).Raw("extra_content", jsonx.Parse(p.Call.Extra.For(kind)).Value("extra_content")).Close())
				results = append(results, object{"role": "tool", "tool_call_id": p.Call.ID, "content": output(p)})
			}
		}
		step := object{"role": "assistant", "content": message.Text()}
		if calls != nil {
			step["tool_calls"] = calls
			for field, text := range reasoning {
				step[field] = text
			}
		}
		list = append(append(list, step), results...)
	}
	return list
}

// AudioFormats are the types of audio that a request can carry, with their names there.
//
// Deprecated: this is the bridge's own plumbing. It serves model-backed agents.
var AudioFormats = map[string]string{"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}

// writeContent gives plain text as a string, which is all that some servers take.
func writeContent(message model.Message) any {
	var (
		parts []object
		texts []string
	)
	for _, part := range message.Parts {
		switch p := part.(type) {
		case model.Text:
			parts, texts = append(parts, object{"type": "text", "text": p.Text}), append(texts, p.Text)
		case model.File:
			if format := AudioFormats[p.MediaType]; format != "" {
				parts = append(parts, object{"type": "input_audio", "input_audio": object{"data": p.Base64, "format": format}})
			} else if strings.HasPrefix(p.MediaType, "image/") {
				parts = append(parts, object{"type": "image_url", "image_url": object{"url": codec.FileURL(p)}})
			} else {
				parts = append(parts, object{"type": "file", "file": object{"filename": cmp.Or(p.Name, "file.pdf"), "file_data": codec.FileURL(p)}})
			}
		}
	}
	if len(texts) == len(parts) {
		return strings.Join(texts, "\n\n")
	}
	return parts
}
