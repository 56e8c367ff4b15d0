package aisdk

import (
	"cmp"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func (d *decoder) tool(kind string, data []byte, emit func(model.ChatEvent)) {
	id := d.chunk.Intern("toolCallId", &d.lastID)
	if strings.HasPrefix(id, ownID) {
		return // it stands in for an ask, which has a data part too
	}
	switch kind {
	case "tool-input-start":
		d.toolStart(d.call(id), emit)
	case "tool-input-delta":
		d.inputDelta(id, &d.chunk, "inputTextDelta", emit)
	case "tool-input-available", "tool-input-error":
		d.toolInput(d.call(id), kind == "tool-input-error", emit)
	case "tool-approval-request":
		if string(d.chunk.Peek("isAutomatic")) == "true" {
			emit(rawChunk(kind, data)) // the server's own policy answers it
		} else {
			d.approval(d.call(id), emit)
		}
	case "tool-approval-response":
		for _, call := range d.order {
			if call.approval != nil && call.approval.ID == d.chunk.String("approvalId") {
				d.withdraw(call, emit)
			}
		}
		emit(rawChunk(kind, data))
	default:
		d.toolOutput(d.call(id), kind, emit)
	}
}

// context reads what a chunk says of its call. The SDK's own fields stay in Extra
// too, since an agent needs them back as it wrote them.
func (d *decoder) context(call *seenCall, emit func(model.ChatEvent)) model.ToolCallContext {
	context := model.ToolCallContext{ID: call.id, Name: d.chunk.String("toolName"), Input: d.chunk.Raw("input")}
	title, _ := jsonx.Unquote(d.chunk.Peek("title"))
	if marked := d.chunk.Peek("providerExecuted"); !jsonx.IsNull(marked) {
		call.agents = string(marked) == "true"
	}
	if call.agents {
		context.Executor = model.ByAgent
	}
	var noted notes
	noted, context.Extra = d.rest(emit)
	context.Title = title
	return noted.onCall(context)
}

func (n notes) onCall(call model.ToolCallContext) model.ToolCallContext {
	call.Title, call.Kind, call.Subagent = cmp.Or(call.Title, n.Title), n.Kind, n.Subagent
	if n.Unnamed {
		call.Name = ""
	}
	return call
}

func (d *decoder) toolStart(call *seenCall, emit func(model.ChatEvent)) {
	reopens := !call.settled && string(d.chunk.Peek("providerExecuted")) == "false" && (call.agents || call.complete)
	if call.settled {
		*call = seenCall{id: call.id}
	}
	context := d.context(call, emit)
	if call.reopened = reopens; reopens {
		// This is how our encoder readies a call for its approval.
		emit(model.ToolInput{Call: model.ToolCallContext{ID: call.id, Extra: context.Extra}})
		return
	}
	emit(model.ToolStart{Call: context})
}

func (d *decoder) toolInput(call *seenCall, invalid bool, emit func(model.ChatEvent)) {
	wasAgents, problem := call.agents, ""
	if invalid {
		problem, _ = jsonx.Unquote(d.chunk.Peek("errorText"))
	}
	context := d.context(call, emit)
	switch {
	case invalid:
		context.Executor = model.ByAgent
	case wasAgents && !call.agents:
		context.Executor = model.ByClient
	}
	call.complete = true
	emit(model.ToolInput{Call: context})
	if invalid {
		d.result(model.ToolResult{ID: call.id, Error: cmp.Or(problem, "The input is not valid.")}, emit)
		call.invalid = true
	}
}

func (d *decoder) toolOutput(call *seenCall, kind string, emit func(model.ChatEvent)) {
	result := model.ToolResult{ID: call.id}
	preliminary := d.chunk.Bool("preliminary")
	switch kind {
	case "tool-output-available":
		result.Output = d.chunk.Raw("output")
	case "tool-output-error":
		result.Error = cmp.Or(jsonx.ToText(d.chunk.Value("errorText")), failedText)
	default:
		result.Denied, result.Error = true, deniedText
	}
	d.chunk.Skip("providerExecuted", "dynamic") // they repeat the call's
	_, result.Extra = d.rest(emit)
	switch {
	case call.invalid && result.Error != "": // a stock server says it twice
	case preliminary:
		call.agents = true
		emit(model.ToolProgress{ID: call.id, Output: result.Output, Extra: result.Extra})
	default:
		d.result(result, emit)
	}
}

func (d *decoder) approval(call *seenCall, emit func(model.ChatEvent)) {
	ask := model.Ask{ID: d.chunk.String("approvalId"), Kind: model.Approval, Call: model.ToolCallContext{ID: call.id}}
	if ask.ID == "" {
		emit(codec.Malformed("tool-approval-request has no approvalId"))
	}
	if described := d.described; described.ID == ask.ID && described.Call.ID == call.id {
		ask = described
	}
	if reason, ok := jsonx.Unquote(d.chunk.Peek("reason")); ok {
		ask.Prompt = reason
	}
	_, ask.Extra = d.rest(emit)
	call.approval = &ask
	emit(model.Asked{Ask: ask})
}
