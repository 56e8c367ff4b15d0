package codex

import (
	"cmp"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A decoder reads the first turn that starts. Output of an earlier turn's command can come in between.
type decoder struct {
	// ask, if set, is told of each question once that has been emitted.
	ask func(question)

	turn  string
	ended bool
	items map[string]*item
	usage model.Usage
}

// An item is a text or a call that has begun.
type item struct {
	call model.ToolCallContext
	// section is the part of a reasoning summary that is being written.
	section int64
	text    strings.Builder
}

func (d *decoder) Decode(line []byte, emit func(model.ChatEvent)) error {
	var m rpc.Message
	if m.Parse(line, true) == nil && !d.ended {
		d.take(message{method: m.Method, id: m.ID, params: jsonx.Parse(m.Params)}, emit)
	}
	return nil
}

func (d *decoder) Finish(func(model.ChatEvent)) {}

// take reports whether a message was a question that will be answered.
func (d *decoder) take(m message, emit func(model.ChatEvent)) bool {
	p := m.params
	turn := cmp.Or(p.String("turnId"), p.Object("turn").String("id"))
	if m.method == "turn/started" && d.turn == "" {
		d.turn, d.items = turn, map[string]*item{}
		emit(model.Accepted{})
	}
	if d.turn == "" || turn != "" && turn != d.turn {
		return false
	}
	if m.id != nil {
		return d.request(m, emit)
	}
	id := p.String("itemId")
	switch m.method {
	case "item/started", "item/completed":
		d.item(p.Object("item"), m.method == "item/completed", emit)
	case "item/agentMessage/delta", "item/plan/delta":
		d.write(id, p.String("delta"), false, emit)
	case "item/reasoning/summaryTextDelta", "item/reasoning/textDelta":
		if it, section := d.items[id], p.Int("summaryIndex"); it != nil && section > it.section {
			it.section = section
			d.write(id, "\n\n", true, emit)
		}
		d.write(id, p.String("delta"), true, emit)
	case "item/commandExecution/outputDelta":
		if it := d.items[id]; it != nil {
			it.text.WriteString(p.String("delta"))
			emit(coding.Progress(id, it.text.String()))
		}
	case "turn/plan/updated":
		emit(coding.Plan(p.Objects("plan"), "step"))
	case "thread/tokenUsage/updated":
		last, u := p.Object("tokenUsage").Object("last"), &d.usage
		u.Input, u.Output, u.Total = u.Input+last.Int("inputTokens"), u.Output+last.Int("outputTokens"), u.Total+last.Int("totalTokens")
		u.Reasoning, u.CacheRead = u.Reasoning+last.Int("reasoningOutputTokens"), u.CacheRead+last.Int("cachedInputTokens")
		u.CacheWrite += last.Int("cacheWriteInputTokens")
	case "serverRequest/resolved":
		emit(model.Withdrawn{ID: askID(p.Peek("requestId"))})
	case "turn/completed":
		d.ended = true
		emit(d.end(p.Object("turn")))
	}
	return false
}

func (d *decoder) write(id, text string, reasoning bool, emit func(model.ChatEvent)) {
	if text == "" {
		return
	}
	if d.items[id] == nil {
		d.items[id] = new(item)
		emit(model.TextStart{ID: id, Reasoning: reasoning})
	}
	emit(model.TextDelta{ID: id, Text: text, Reasoning: reasoning})
}

func (d *decoder) item(o *jsonx.Object, completed bool, emit func(model.ChatEvent)) {
	id, kind := o.String("id"), o.String("type")
	switch kind {
	case "userMessage", "hookPrompt", "contextCompaction":
		return
	case "agentMessage", "plan", "reasoning":
		if !completed {
			return
		}
		if d.items[id] == nil { // nothing of it was streamed
			var sections []string
			_ = jsonx.Unmarshal(o.Peek("summary"), &sections) // only reasoning has any
			d.write(id, o.String("text")+strings.Join(sections, "\n\n"), kind == "reasoning", emit)
		}
		if d.items[id] != nil {
			emit(model.TextEnd{ID: id, Reasoning: kind == "reasoning"})
		}
		return
	}
	call := readCall(o)
	if call.Name == "" {
		if completed {
			emit(codec.Lost("an item of the type " + kind))
		}
		return
	}
	if d.items[id] == nil || kind == "webSearch" { // a search has its query only at the end
		d.items[id] = &item{call: call}
		emit(model.ToolInput{Call: call})
	}
	if completed {
		emit(readResult(o))
		delete(d.items, id)
	}
}

// readCall returns a call with no name for an item that is none.
func readCall(o *jsonx.Object) model.ToolCallContext {
	call, input := model.ToolCallContext{ID: o.String("id"), Executor: model.ByAgent}, jsonx.Open(nil)
	pick := func(name, kind string, members ...string) {
		for _, member := range members {
			input = input.Raw(member, o.Value(member))
		}
		call.Name, call.Kind, call.Input = name, kind, input.Close()
	}
	switch o.String("type") {
	case "commandExecution":
		pick("shell", "execute", "command", "cwd")
		call.Title = o.String("command")
	case "fileChange":
		pick("apply_patch", "edit", "changes")
	case "webSearch":
		pick("web_search", "fetch", "query", "action")
	case "imageView":
		pick("view_image", "read", "path")
	case "collabAgentToolCall":
		pick(o.String("tool"), "other", "prompt", "model")
	case "mcpToolCall":
		call.Name, call.Input = "mcp__"+o.String("server")+"__"+o.String("tool"), o.Value("arguments")
	}
	return call
}

func readResult(o *jsonx.Object) model.ToolResult {
	result := model.ToolResult{ID: o.String("id"), Output: o.Value("result")}
	output, exit := o.String("aggregatedOutput"), o.Value("exitCode") // the deltas may lack the first line
	switch status := o.String("status"); {
	case status == "declined":
		result.Denied, result.Error = true, "The user did not approve this call."
	case status == "failed" && exit != nil:
		result.Error = strings.TrimSpace(strings.TrimRight(output, "\n") + "\n(exit code " + string(exit) + ")")
	case status == "failed":
		result.Error = cmp.Or(o.Object("error").String("message"), output, "The tool failed.")
	case o.String("type") == "commandExecution":
		result.Output = jsonx.Open(nil).String("output", output).Raw("exitCode", exit).Close()
	}
	return result
}

func (d *decoder) end(turn *jsonx.Object) (end model.End) {
	if d.usage != (model.Usage{}) {
		end.Usage = []model.Usage{d.usage}
	}
	switch turn.String("status") {
	case "completed":
		end.Outcome = model.Finished
	case "interrupted":
		end.Outcome = model.Cancelled
	default:
		failure := turn.Object("error")
		end.Outcome, end.Err = model.Failed, &model.Error{Kind: model.AgentFailed, Said: failure.String("message"), Code: failure.String("codexErrorInfo")}
	}
	return end
}
