package ollama

import (
	"maps"
	"slices"
	"strings"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/agents/llm/schema"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// requestMembers are the options that belong to the request itself. Ollama reads all others,
// such as temperature and num_ctx, only inside its own "options".
var requestMembers = []string{"format", "keep_alive", "think", "truncate", "shift", "logprobs", "top_logprobs", "runner"}

func requestBody(req llm.Request) []byte {
	options := llm.Object{}
	// Unless it is told not to, Ollama silently drops the messages that do not fit.
	body := llm.Object{"model": req.Model, "messages": messages(req), "stream": true, "truncate": false, "options": options}
	if req.MaxTokens > 0 {
		options["num_predict"] = req.MaxTokens
	}
	for name, value := range req.Options {
		if slices.Contains(requestMembers, name) {
			body[name] = value
		} else if name != "options" {
			options[name] = value
		}
	}
	maps.Copy(options, llm.Members(req.Options["options"]))

	var tools []llm.Object
	for _, tool := range req.Tools {
		function := llm.Object{"name": tool.Name, "description": tool.Description, "parameters": schema.Plain(tool.Parameters)}
		tools = append(tools, llm.Object{"type": "function", "function": function})
	}
	if tools != nil {
		body["tools"] = tools
	}
	return jsonx.Marshal(body)
}

type message struct {
	Role       string       `json:"role"`
	Content    string       `json:"content"`
	Thinking   string       `json:"thinking,omitzero"`
	Images     []string     `json:"images,omitzero"`
	ToolCalls  []llm.Object `json:"tool_calls,omitzero"`
	ToolName   string       `json:"tool_name,omitzero"`
	ToolCallID string       `json:"tool_call_id,omitzero"`
}

func messages(req llm.Request) (all []message) {
	if req.System != "" {
		all = append(all, message{Role: "system", Content: req.System})
	}
	for _, given := range req.Messages {
		var (
			texts   []string
			results []message
		)
		out := message{Role: string(given.Role)}
		for _, part := range given.Parts {
			switch p := part.(type) {
			case model.Text:
				if p.Reasoning {
					out.Thinking += p.Text
				} else {
					texts = append(texts, p.Text)
				}
			case model.File:
				out.Images = append(out.Images, p.Base64)
			case model.ToolUse:
				function := llm.Object{"index": len(results), "name": p.Call.Name, "arguments": p.Call.Input}
				out.ToolCalls = append(out.ToolCalls, llm.Object{"id": p.Call.ID, "function": function})
				results = append(results, message{Role: "tool", Content: llm.Output(p), ToolName: p.Call.Name, ToolCallID: p.Call.ID})
			}
		}
		out.Content = strings.Join(texts, "\n\n")
		all = append(append(all, out), results...)
	}
	return all
}
