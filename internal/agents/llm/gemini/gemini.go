// Package gemini calls models through the Gemini API or Vertex AI, on the official SDK.
package gemini

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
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
	Takes: takes, TakesOwn: true,
	Stream: func(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (model.Usage, error) {
		config := clientConfig(req)
		config.Backend = genai.BackendGeminiAPI
		config.APIKey = cmp.Or(req.Key, "none") // the SDK insists on one, though a gateway may not
		return stream(ctx, config, req, emit)
	},
}

func takes(file model.File) bool {
	class, subtype, _ := strings.Cut(file.MediaType, "/")
	return llm.IsPDF(file) || subtype != "*" && subtype != "svg+xml" && slices.Contains([]string{"image", "audio", "video"}, class)
}

// kept is what Gemini needs back with a part.
type kept struct {
	Signature []byte `json:"signature,omitempty"`
	ID        string `json:"id,omitempty"`
	// Draft marks an image that the model made while it thought.
	Draft bool `json:"draft,omitzero"`
}

func (k kept) extra() *model.Extra { return codec.Extra(kind, jsonx.Marshal(k)) }

func recall(extra *model.Extra) (k kept, ours bool) {
	ours = jsonx.Unmarshal(extra.For(kind), &k) == nil
	return k, ours
}

func clientConfig(req llm.Request) *genai.ClientConfig {
	base, version := strings.TrimRight(req.URL, "/"), "" // the SDK's own, unless the URL ends with one
	if last := path.Base(base); last == "v1" || last == "v1beta" || last == "v1beta1" || last == "v1alpha" {
		base, version = strings.TrimSuffix(base, last), last
	}
	return &genai.ClientConfig{
		HTTPClient:  req.Client,
		HTTPOptions: genai.HTTPOptions{BaseURL: base, APIVersion: version, RetryOptions: &genai.HTTPRetryOptions{Attempts: new(int32(3))}},
	}
}

func stream(ctx context.Context, config *genai.ClientConfig, req llm.Request, emit func(model.ChatEvent)) (usage model.Usage, err error) {
	req.Client.Transport = withoutComments{req.Client.Transport}
	client, err := genai.NewClient(ctx, config)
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
			return usage, llm.Failed(string(jsonx.Marshal(said)))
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
		emit(model.ToolStart{Call: model.ToolCallContext{ID: call.ID, Name: call.Name, Extra: kept{Signature: part.ThoughtSignature, ID: call.ID}.extra()}})
		if call.Args != nil {
			emit(model.ToolInputDelta{ID: call.ID, Text: string(jsonx.Marshal(call.Args))})
		}
	case part.InlineData != nil:
		emit(model.File{
			MediaType: part.InlineData.MIMEType, Base64: base64.StdEncoding.EncodeToString(part.InlineData.Data),
			Extra: kept{Signature: part.ThoughtSignature, Draft: part.Thought}.extra(),
		})
	default:
		emit(model.TextDelta{Text: part.Text, Reasoning: part.Thought})
		if part.ThoughtSignature != nil {
			emit(model.TextEnd{Reasoning: part.Thought, Extra: kept{Signature: part.ThoughtSignature}.extra()})
		}
	}
}
