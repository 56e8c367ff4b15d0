package gemini

import (
	"encoding/base64"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/genai"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// requestMembers are the options that belong to the request itself, in lower case and
// without underscores. Gemini takes all others, such as temperature, only in generationConfig.
var requestMembers = []string{"tools", "toolconfig", "safetysettings", "systeminstruction", "cachedcontent", "labels", "modelarmorconfig", "servicetier", "store"}

func extraBody(options llm.Object) llm.Object {
	body, generation := llm.Object{}, llm.Object{}
	for name, value := range options {
		switch plain := strings.ToLower(strings.ReplaceAll(name, "_", "")); {
		case plain == "generationconfig":
			maps.Copy(generation, llm.Members(value))
		case slices.Contains(requestMembers, plain):
			body[name] = value
		default:
			generation[name] = value
		}
	}
	if len(generation) > 0 {
		body["generationConfig"] = generation
	}
	return body
}

func settings(req llm.Request) *genai.GenerateContentConfig {
	config := &genai.GenerateContentConfig{MaxOutputTokens: int32(min(req.MaxTokens, math.MaxInt32)), HTTPOptions: &genai.HTTPOptions{ExtraBody: extraBody(req.Options)}}
	if req.System != "" {
		config.SystemInstruction = genai.NewContentFromText(req.System, genai.RoleUser)
	}
	var functions []*genai.FunctionDeclaration
	for _, tool := range req.Tools {
		functions = append(functions, &genai.FunctionDeclaration{Name: tool.Name, Description: tool.Description, ParametersJsonSchema: tool.Parameters})
		config.Tools = []*genai.Tool{{FunctionDeclarations: functions}}
	}
	return config
}

// unsigned is what Google documents for a call that Gemini did not make.
var unsigned, _ = base64.URLEncoding.DecodeString("skip_thought_signature_validator")

func contents(messages []model.Message) (all []*genai.Content, err error) {
	for _, message := range messages {
		var parts, results []*genai.Part
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				if k, signed := recall(p.Extra); p.Text != "" && (signed || !p.Reasoning) {
					parts = append(parts, &genai.Part{Text: p.Text, Thought: p.Reasoning, ThoughtSignature: k.Signature})
				}
			case model.File:
				k, _ := recall(p.Extra)
				data, err := base64.StdEncoding.DecodeString(p.Base64)
				switch {
				case err != nil:
					parts = append(parts, &genai.Part{Text: "(A file was attached, but it is damaged.)"})
				case p.URL != "":
					parts = append(parts, genai.NewPartFromURI(p.URL, p.MediaType))
				default:
					parts = append(parts, &genai.Part{InlineData: &genai.Blob{Data: data, MIMEType: p.MediaType}, Thought: k.Draft, ThoughtSignature: k.Signature})
				}
			case model.ToolUse:
				k, ours := recall(p.Call.Extra)
				if !ours {
					k.Signature = unsigned
				}
				call, field := &genai.FunctionCall{ID: k.ID, Name: p.Call.Name}, "output"
				if err := jsonx.Unmarshal(p.Call.Input, &call.Args); err != nil {
					return nil, model.Errorf(model.Invalid, "the input of an earlier call cannot be read: %v", err)
				}
				if p.Result.Error != "" {
					field = "error"
				}
				parts = append(parts, &genai.Part{FunctionCall: call, ThoughtSignature: k.Signature})
				results = append(results, &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: k.ID, Name: call.Name, Response: llm.Object{field: llm.Output(p)}}})
			}
		}
		switch n := len(all); {
		case message.Role == model.Assistant:
			all = append(all, &genai.Content{Role: genai.RoleModel, Parts: parts})
		case n > 0 && all[n-1].Role == genai.RoleUser: // the files of the results
			all[n-1].Parts = append(all[n-1].Parts, parts...)
		default:
			all = append(all, &genai.Content{Role: genai.RoleUser, Parts: parts})
		}
		if results != nil {
			all = append(all, &genai.Content{Role: genai.RoleUser, Parts: results})
		}
	}
	return all, nil
}
