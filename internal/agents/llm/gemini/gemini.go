// Package gemini calls models through the Gemini API, on the official SDK.
package gemini

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"math"
	"path"
	"slices"
	"strings"

	"google.golang.org/genai"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const kind = "gemini"

// Provider is the Gemini API.
var Provider = llm.Provider{
	Kind: kind, URL: "https://generativelanguage.googleapis.com", URLVariable: "GOOGLE_GEMINI_BASE_URL", KeyVariables: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
	Takes: func(file model.File) bool {
		class, subtype, _ := strings.Cut(file.MediaType, "/")
		return llm.IsPDF(file) || subtype != "*" && subtype != "svg+xml" && slices.Contains([]string{"image", "audio", "video"}, class)
	},
	Stream: stream,
}

// kept is what Gemini needs back with a part.
type kept struct {
	Signature []byte `json:"signature,omitempty"`
	ID        string `json:"id,omitempty"`
}

func (k kept) extra() *model.Extra { return codec.Extra(kind, jsonx.Marshal(k)) }

func recall(extra *model.Extra) (k kept, ours bool) {
	ours = jsonx.Unmarshal(extra.For(kind), &k) == nil
	return k, ours
}

func stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	base, version := strings.TrimRight(req.URL, "/"), "" // the SDK's own, unless the URL ends with one
	if last := path.Base(base); last == "v1" || last == "v1beta" || last == "v1alpha" {
		base, version = strings.TrimSuffix(base, last), last
	}
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, HTTPClient: req.Client,
		APIKey:      cmp.Or(req.Key, "none"), // the SDK insists on one, though a gateway may not
		HTTPOptions: genai.HTTPOptions{BaseURL: base, APIVersion: version, RetryOptions: &genai.HTTPRetryOptions{Attempts: new(int32(3))}},
	})
	if err != nil {
		return usage, model.Errorf(model.Internal, "the Gemini client cannot be set up") // its error quotes the key
	}
	history, err := contents(req.Messages)
	if err != nil {
		return usage, err
	}
	short := llm.Stopped("")
	for chunk, err := range client.Models.GenerateContentStream(ctx, req.Model, history, settings(req)) {
		if said, ok := errors.AsType[genai.APIError](err); ok {
			return usage, llm.Failed(said.Message)
		} else if err != nil {
			return usage, err
		}
		if used := chunk.UsageMetadata; used != nil {
			usage = model.Usage{
				Input: int64(used.PromptTokenCount), Output: int64(used.CandidatesTokenCount) + int64(used.ThoughtsTokenCount), Total: int64(used.TotalTokenCount),
				Reasoning: int64(used.ThoughtsTokenCount), CacheRead: int64(used.CachedContentTokenCount),
			}
		}
		if feedback := chunk.PromptFeedback; feedback != nil && feedback.BlockReason != "" {
			return usage, llm.Refused(string(feedback.BlockReason))
		}
		if len(chunk.Candidates) == 0 || chunk.Candidates[0] == nil {
			continue
		}
		candidate := chunk.Candidates[0]
		for _, part := range cmp.Or(candidate.Content, &genai.Content{}).Parts {
			readPart(cmp.Or(part, &genai.Part{}), emit)
		}
		if candidate.FinishReason != "" {
			short = outcome(string(candidate.FinishReason))
		}
	}
	return usage, short
}

func outcome(reason string) error {
	switch strings.TrimPrefix(reason, "IMAGE_") {
	case "STOP":
		return nil
	case "MAX_TOKENS":
		return llm.Truncated(reason)
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII":
		return llm.Refused(reason)
	default:
		return llm.Stopped(reason)
	}
}

func readPart(part *genai.Part, emit func(model.ChatEvent)) {
	switch call := part.FunctionCall; {
	case call != nil:
		emit(model.ToolStart{Call: model.ToolCallContext{ID: call.ID, Name: call.Name, Extra: kept{part.ThoughtSignature, call.ID}.extra()}})
		if call.Args != nil {
			emit(model.ToolInputDelta{ID: call.ID, Text: string(jsonx.Marshal(call.Args))})
		}
	case part.InlineData != nil:
		emit(model.File{MediaType: part.InlineData.MIMEType, Base64: base64.StdEncoding.EncodeToString(part.InlineData.Data)})
	default:
		if emit(model.TextDelta{Text: part.Text, Reasoning: part.Thought}); part.ThoughtSignature != nil {
			emit(model.TextEnd{Reasoning: part.Thought, Extra: kept{Signature: part.ThoughtSignature}.extra()})
		}
	}
}

func settings(req llm.Request) *genai.GenerateContentConfig {
	config := &genai.GenerateContentConfig{MaxOutputTokens: int32(min(req.MaxTokens, math.MaxInt32)), HTTPOptions: &genai.HTTPOptions{ExtraBody: req.Options}}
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
				data, err := base64.StdEncoding.DecodeString(p.Base64)
				switch {
				case err != nil:
					return nil, model.Errorf(model.Invalid, "an attached file is not base64")
				case p.URL != "":
					parts = append(parts, genai.NewPartFromURI(p.URL, p.MediaType))
				default:
					parts = append(parts, genai.NewPartFromBytes(data, p.MediaType))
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
		role := genai.RoleUser
		if message.Role == model.Assistant {
			role = genai.RoleModel
		}
		if all = append(all, &genai.Content{Role: role, Parts: parts}); results != nil {
			all = append(all, &genai.Content{Role: genai.RoleUser, Parts: results})
		}
	}
	return all, nil
}
