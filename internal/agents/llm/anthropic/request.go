package anthropic

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const betaHeader = "Anthropic-Beta"

// Gateways and compatible servers lag behind the API.
var (
	noCaching   = llm.NewQuirk(`cache_control|prompt caching`)
	noBinding   = llm.NewQuirk(`block_binding.{0,4}(extra inputs|unknown|not )|(unknown|unexpected|invalid beta).{0,40}(block_binding|thinking-binding)`)
	shortOutput = llm.NewQuirk(`max_(completion_)?tokens.{0,20}(\d+ (>|\\u003e) \d+, which|too large|must be less|valid range)|invalid max_tokens`)
)

// claude finds the version in a model's name, as in claude-3-5-haiku and claude-opus-4-5-20251101.
var claude = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d)\b)?`)

// version is 45 for Claude 4.5, and 0 for a name that does not tell.
func version(name string) int {
	match := claude.FindStringSubmatch(name)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // 0 if there is none
	return major*10 + minor
}

// request returns the body, and the beta features that it needs.
func request(req llm.Request) (model.JSON, []string) {
	messages := messagesOf(req.Messages)
	body := llm.Object{"model": req.Model, "messages": messages}
	var tools, system []llm.Object
	for _, tool := range req.Tools {
		tools = append(tools, llm.Object{"name": tool.Name, "description": tool.Description, "input_schema": tool.Parameters})
		body["tools"] = tools
	}
	if req.System != "" {
		system = []llm.Object{{"type": "text", "text": req.System}}
		body["system"] = system
	}
	if req.Options["cache_control"] == nil && !req.Has(noCaching) {
		markForCache(tools, system, messages)
	}
	thinking := llm.Members(req.Options["thinking"])
	budget, _ := thinking["budget_tokens"].(float64)
	body["max_tokens"] = maxTokens(req, int(budget))
	maps.Copy(body, req.Options)

	// From Claude 5.1 on, a thinking block is bound to all that came before it. The API is
	// asked to pass over one that no longer fits, where it would otherwise refuse the request.
	if version(req.Model) >= 51 && !req.Has(noBinding) && slices.ContainsFunc(messages, message.thinks) && thinking["type"] != "disabled" {
		bound := llm.Object{"type": "adaptive", "block_binding": llm.Object{"prefix_mismatch_behavior": "drop_block"}}
		maps.Copy(bound, thinking)
		body["thinking"], thinking = bound, bound
	}
	betas := req.Header.Values(betaHeader)
	const beta = sdk.AnthropicBetaThinkingBindingControls2026_08_01
	if thinking["block_binding"] != nil && !strings.Contains(strings.Join(betas, ","), beta) {
		betas = append(slices.Clip(betas), beta)
	}
	return jsonx.Marshal(body), betas
}

// maxTokens is there because the API has no default. It counts thinking too, so it must be above a budget for that.
func maxTokens(req llm.Request, budget int) int {
	limit := req.MaxTokens
	switch v := version(req.Model); {
	case limit > 0:
	case v == 30:
		limit = 4096
	case v == 35 || req.Has(shortOutput):
		limit = 8192
	case v >= 45:
		limit = 64000
	default:
		limit = 32000
	}
	if limit <= budget {
		limit += budget
	}
	return limit
}

// markForCache sets the four breakpoints that a request may have. The tools outlast a change of the
// system prompt. The last but one of the user's messages is where the previous request ended.
func markForCache(tools, system []llm.Object, messages []message) {
	lists := [][]llm.Object{tools, system}
	for _, m := range slices.Backward(messages) {
		if m.Role == model.User && len(lists) < 4 {
			lists = append(lists, m.Content)
		}
	}
	for _, list := range lists {
		if len(list) > 0 {
			list[len(list)-1]["cache_control"] = llm.Object{"type": "ephemeral"}
		}
	}
}

type message struct {
	Role    model.Role   `json:"role"`
	Content []llm.Object `json:"content"`
}

func (m message) thinks() bool {
	return slices.ContainsFunc(m.Content, func(block llm.Object) bool {
		return block["type"] == "thinking" || block["type"] == "redacted_thinking"
	})
}

func messagesOf(given []model.Message) (all []message) {
	for _, m := range given {
		var content, results []llm.Object
		for _, part := range m.Parts {
			if block := block(part); block != nil {
				content = append(content, block)
			}
			if use, ok := part.(model.ToolUse); ok {
				results = append(results, result(use))
			}
		}
		if n := len(all); n > 0 && all[n-1].Role == m.Role { // the files of the results
			all[n-1].Content = append(all[n-1].Content, content...)
		} else {
			all = append(all, message{m.Role, content})
		}
		if results != nil {
			all = append(all, message{model.User, results})
		}
	}
	return all
}

func result(use model.ToolUse) llm.Object {
	block := llm.Object{"type": "tool_result", "tool_use_id": llm.SafeName(use.Call.ID), "content": llm.Output(use)}
	if use.Result.Error != "" {
		block["is_error"] = true
	}
	return block
}

// block leaves out blank text, and reasoning that Anthropic has not signed. It would refuse both.
func block(part model.Part) llm.Object {
	switch p := part.(type) {
	case model.Text:
		switch kept := jsonx.Parse(p.Extra.For(kind)); {
		case !p.Reasoning && !llm.IsBlank(p.Text):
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
