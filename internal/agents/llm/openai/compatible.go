package openai

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"slices"
	"strings"

	chat "agentbridge/codecs/openai"
	"agentbridge/internal/agents/llm"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// How the servers that speak Chat Completions differ.
var (
	// wantsReasoning is DeepSeek from V4 on, and Kimi: every message of the assistant's needs reasoning_content.
	wantsReasoning = llm.NewQuirk(`reasoning_content.{0,60}(must be passed|is missing)|missing.{0,3}reasoning_content`)
	// refusesReasoning is DeepSeek R1, Groq and Cerebras.
	refusesReasoning = llm.NewQuirk(`reasoning(_content)?\b.{0,60}(unsupported|not (allowed|permitted|supported))|does not support.{0,20}reasoning_content|extra_forbidden.{0,80}"reasoning(_content)?"`)
	oldTokenLimit    = llm.NewQuirk(`(extra_forbidden|extra inputs|unrecognized|unknown).{0,80}max_completion_tokens|max_completion_tokens.{0,40}(not permitted|not supported|unsupported)`)
	noStreamOptions  = llm.NewQuirk(`stream_options`)
	// shortIDs is Mistral, whose calls have ids of nine letters and digits. OpenAI takes up to 40 characters.
	shortIDs = llm.NewQuirk(`tool call id was|(call_id|tool_calls\[\d+\]\.id).{0,20}string too long`)
	// answersTools is Mistral, and some chat templates: only the assistant may follow a tool.
	answersTools = llm.NewQuirk(`role 'user' after role 'tool'|roles must alternate`)
)

var (
	azure   = regexp.MustCompile(`\.azure(-api)?\.(com|us|cn|net)(/|$)|/openai(/|$)`)
	mistral = regexp.MustCompile(`(mi[sx]|magis|minis|codes|devs|pix|vox)tral`)
)

// withKnownQuirks spares a refusal where the names tell. DeepSeek would not even refuse max_completion_tokens, but ignore it.
func withKnownQuirks(req llm.Request) llm.Request {
	name := strings.ToLower(req.Model)
	req.Quirks = slices.Clip(req.Quirks)
	if strings.Contains(name, "deepseek") {
		req.Quirks = append(req.Quirks, wantsReasoning, oldTokenLimit)
	}
	if mistral.MatchString(name) {
		req.Quirks = append(req.Quirks, oldTokenLimit, shortIDs, answersTools)
	}
	return req
}

// withCallIDs returns the messages with ids of calls that the server takes.
func withCallIDs(req llm.Request) []model.Message {
	if !req.Has(shortIDs) {
		return req.Messages
	}
	const length = 9
	messages := slices.Clone(req.Messages)
	for i := range messages {
		parts := slices.Clone(messages[i].Parts)
		for j, part := range parts {
			use, ok := part.(model.ToolUse)
			if ok && (len(use.Call.ID) != length || strings.ContainsAny(llm.SafeName(use.Call.ID), "_-")) {
				digest := sha256.Sum256([]byte(use.Call.ID))
				use.Call.ID = base32.StdEncoding.EncodeToString(digest[:])[:length]
				parts[j] = use
			}
		}
		messages[i].Parts = parts
	}
	return messages
}

func chatMessages(req llm.Request) []llm.Object {
	list := chat.WriteMessages(req.System, nil, nil)
	everywhere := req.Has(wantsReasoning)
	for _, message := range withCallIDs(req) {
		written := chat.WriteMessages("", []model.Message{message}, llm.Output)
		switch n := len(list); {
		case message.Role == model.Assistant && !req.Has(refusesReasoning):
			everywhere = addReasoning(written[0], message) || everywhere
		case n > 0 && list[n-1]["role"] == "tool" && message.Role == model.User && req.Has(answersTools):
			list = append(list, llm.Object{"role": "assistant", "content": "I will look at the files."})
		}
		list = append(list, written...)
	}
	for _, message := range list {
		if message["role"] != "assistant" {
			continue
		}
		// A gateway makes a blank block of an empty text, which Anthropic refuses. DeepSeek and Mistral take no null.
		if message["content"] == "" && !everywhere && !req.Has(answersTools) {
			message["content"] = nil
		}
		switch {
		case req.Has(refusesReasoning):
			delete(message, "reasoning")
			delete(message, "reasoning_content")
		case everywhere && message["reasoning_content"] == nil:
			message["reasoning_content"] = ""
		}
	}
	return list
}

// addReasoning gives a step's reasoning back in the form that it came in. It reports whether that was reasoning_content.
func addReasoning(written llm.Object, step model.Message) bool {
	texts := map[string]string{}
	for _, part := range step.Parts {
		if text, ok := part.(model.Text); ok && text.Reasoning {
			kept := jsonx.Parse(text.Extra.For(chatKind))
			texts[kept.String("field")] += text.Text
			if details := kept.Value("details"); details != nil {
				written["reasoning_details"] = model.JSON(details)
			}
		}
	}
	if text := texts["thinking"]; text != "" { // Mistral
		content := []llm.Object{{"type": "thinking", "thinking": []llm.Object{{"type": "text", "text": text}}, "closed": true}}
		if said := step.Text(); said != "" {
			content = append(content, llm.Object{"type": "text", "text": said})
		}
		written["content"] = content
	}
	text := texts["reasoning_content"]
	if text != "" {
		written["reasoning_content"] = text
	}
	return text != ""
}
