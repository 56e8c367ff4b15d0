package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// openCall follows a tool call until its turn ends.
type openCall struct {
	ToolCallContext
	streamed strings.Builder
	complete bool    // its ToolInput has been emitted
	resent   bool    // the agent is streaming it a second time
	settled  bool    // its ToolResult has been emitted
	asked    bool    // the agent has asked about it, so it is not left for the client to run
	waited   bool    // it was there when an ask was answered
	answer   *Answer // to its approval, or with the client's result
}

// closed reports whether the client needs to hear no more of the call.
func (c *openCall) closed() bool {
	return c.settled || c.answer != nil && c.answer.Ask.Kind == ClientTool
}

func (c *openCall) denied() bool {
	return c.answer != nil && c.answer.Ask.Kind == Approval && c.answer.Verdict != Granted
}

func (n *Normalizer) addCall(context ToolCallContext) *openCall {
	call := &openCall{ToolCallContext: context}
	if n.calls == nil {
		n.calls, n.callsByID = map[string]*openCall{}, map[string]*openCall{}
	}
	n.calls[call.Key], n.callsByID[call.ID], n.callOrder = call, call, append(n.callOrder, call)
	return call
}

// callByID finds a call by the id that the client knows. One that this turn does
// not have gets a stand-in, so that a damaged log cannot stop the bridge.
func (n *Normalizer) callByID(id string) *openCall {
	if call := n.callsByID[id]; call != nil {
		return call
	}
	return &openCall{}
}

func (n *Normalizer) announce(context ToolCallContext) *openCall {
	n.closeLooseTexts()
	context.Key, context.Input = context.ID, nil
	context.ID = n.uniqueID(callIDs, cmp.Or(context.ID, "call"))
	if context.Executor == "" && slices.Contains(n.run.ClientTools, context.Name) {
		context.Executor = ByClient
	}
	n.emit(ToolStart{Call: context})
	return n.addCall(context)
}

func (n *Normalizer) toolStart(context ToolCallContext) {
	switch call := n.calls[context.ID]; {
	case call == nil:
		n.announce(context)
	case call.settled && !call.denied():
		n.repair(ReusedID, "tool call "+context.ID+" has the id of a finished call")
		n.announce(context)
	default:
		// Many agents repeat a call after its answer, which is no fault.
		if call.answer == nil {
			n.repair(DuplicateEvent, "tool call "+context.ID+" was sent again")
		}
		call.resent = call.complete
	}
}

func (n *Normalizer) toolInputDelta(delta ToolInputDelta) {
	call := n.calls[delta.ID]
	if call == nil {
		n.repair(MissingStart, "tool call "+delta.ID+" had input before its start")
		call = n.announce(ToolCallContext{ID: delta.ID})
	}
	switch {
	case delta.Text == "" || call.resent:
	case call.complete:
		n.repair(DuplicateEvent, "tool call "+delta.ID+" had input after its end")
	default:
		call.streamed.WriteString(delta.Text)
		n.emit(ToolInputDelta{ID: call.ID, Text: delta.Text})
	}
}

func (n *Normalizer) toolInput(update ToolCallContext) *openCall {
	call := n.calls[update.ID]
	switch {
	case call == nil && update.Name == "" && update.Input == nil && update.Title == "":
		n.repair(MissingStart, "tool call "+update.ID+" ended without a start")
		return nil
	case call == nil:
		call = n.announce(update)
	case call.settled && update.Input != nil && !sameJSON(update.Input, call.Input):
		n.repair(ReusedID, "tool call "+update.ID+" has the id of a finished call")
		call = n.announce(update)
	}
	call.resent = false
	before := call.ToolCallContext
	call.Name, call.Title = cmp.Or(update.Name, call.Name), cmp.Or(update.Title, call.Title)
	call.Kind, call.Executor = cmp.Or(update.Kind, call.Kind), cmp.Or(update.Executor, call.Executor)
	call.Subagent = cmp.Or(call.Subagent, update.Subagent)
	call.Extra = call.Extra.merge(update.Extra)
	if update.Input != nil {
		call.Input = update.Input
	}
	if !call.complete {
		n.completeInput(call, true)
		return call
	}
	changed := before.Name != call.Name || before.Title != call.Title || before.Kind != call.Kind || !sameJSON(before.Input, call.Input)
	if changed && !call.closed() {
		n.emit(ToolInput{Call: call.ToolCallContext, Revised: true})
	}
	return call
}

// completeInput emits the call with input that is valid JSON. If whole is false
// the stream was cut, and nobody is to blame for what it holds.
func (n *Normalizer) completeInput(call *openCall, whole bool) {
	if call.complete {
		return
	}
	streamed := call.streamed.String()
	switch {
	case call.Input != nil:
		if rest, ok := strings.CutPrefix(string(call.Input), streamed); ok && streamed != "" && rest != "" {
			n.emit(ToolInputDelta{ID: call.ID, Text: rest})
		}
	case strings.TrimSpace(streamed) == "":
		call.Input = JSON(`{}`)
	case json.Valid([]byte(streamed)):
		call.Input = JSON(streamed)
	default:
		if whole {
			n.repair(MalformedEvent, "the input of tool call "+call.ID+" is not JSON")
		}
		call.Input = encode(streamed)
	}
	call.complete = true
	call.streamed.Reset()
	n.emit(ToolInput{Call: call.ToolCallContext})
}

// running returns the call that output belongs to, or nil if it is to be dropped.
func (n *Normalizer) running(id string) *openCall {
	call := n.calls[id]
	switch {
	case n.late(id):
		return nil
	case call == nil:
		n.repair(MissingStart, "tool call "+id+" had output but no start")
		call = n.announce(ToolCallContext{ID: id, Executor: ByAgent})
	case call.settled && !call.denied():
		n.repair(DuplicateEvent, "tool call "+id+" had output after its result")
		return nil
	case call.closed():
		return nil // an echo of the client's own result, or of its denial
	}
	n.closeLooseTexts()
	n.completeInput(call, true)
	return call
}

func (n *Normalizer) toolProgress(progress ToolProgress) {
	if call := n.running(progress.ID); call != nil {
		progress.ID = call.ID
		n.emit(progress)
	}
}

// late reports whether id is that of a call in an earlier turn.
func (n *Normalizer) late(id string) bool {
	return n.calls[id] == nil && n.taken != nil && n.taken(id)
}

func (n *Normalizer) toolResult(result ToolResult) {
	if result.Late = n.late(result.ID); result.Late {
		n.emit(result)
	} else if call := n.running(result.ID); call != nil {
		n.closeCall(call, result)
	}
}

func (n *Normalizer) closeCall(call *openCall, result ToolResult) {
	result.ID = call.ID
	result.Denied = result.Denied || call.denied()
	call.settled = true
	n.asks = slices.DeleteFunc(n.asks, func(a Ask) bool { return a.Call.ID == call.ID && a.Kind == ClientTool })
	for i, ask := range n.asks {
		if ask.Call.ID == call.ID { // the question outlives its call, and stands by itself
			n.asks[i].Call = ToolCallContext{}
		}
	}
	n.emit(result)
}

func (n *Normalizer) ask(ask Ask) {
	// Clients make a link of it, and one with another scheme may run a script or a program.
	if scheme, _, _ := strings.Cut(strings.ToLower(ask.URL), "://"); ask.URL != "" && scheme != "https" && scheme != "http" {
		n.repair(MalformedEvent, "the link of an ask is not an http or https URL")
		ask.URL = ""
	}
	if ask.Call.ID != "" {
		if ask.Kind == ClientTool {
			ask.Call.Executor = ByClient
		}
		call := n.toolInput(ask.Call)
		ask.Call = ToolCallContext{}
		// The call may be unknown, or over: then the question stands by itself.
		if call != nil && !call.closed() {
			ask.Call, call.asked, call.answer = call.ToolCallContext, true, nil
		}
	}
	if ask.Kind == ClientTool {
		ask.ID = cmp.Or(ask.ID, ask.Call.Key)
	}
	if ask.Kind == Approval && ask.Prompt == "" && ask.Call.Name == "" && ask.Call.Title == "" && ask.Call.Kind == "" {
		ask.Prompt = "The agent asks for your approval, but did not say what for."
	}
	ask.Key = ask.ID
	switch {
	case ask.Key != "" && slices.ContainsFunc(n.asks, func(a Ask) bool { return a.Key == ask.Key }):
		n.repair(DuplicateEvent, "ask "+ask.Key+" was sent twice")
		return
	case ask.Kind != ClientTool:
		ask.ID = n.uniqueID(askIDs, cmp.Or(ask.ID, "ask"))
	case ask.Call.ID == "":
		return
	default:
		ask.ID = ask.Call.ID
	}
	n.asks = append(n.asks, ask)
}

func (n *Normalizer) settle(answer Answer) {
	n.asks = slices.DeleteFunc(n.asks, func(a Ask) bool { return a.ID == answer.Ask.ID })
	n.ids[usedID{askIDs, answer.Ask.ID}]++
	n.spoke = false
	for _, call := range n.callOrder {
		call.waited = true
	}
	if answer.Ask.Call.ID != "" {
		n.callByID(answer.Ask.Call.ID).answer = &answer
	}
}

// reopen takes back answers that never reached the agent.
func (n *Normalizer) reopen(answers []Answer) {
	for _, answer := range answers {
		n.asks = append(n.asks, answer.Ask)
		n.callByID(answer.Ask.Call.ID).answer = nil
	}
}

// finishCalls deals with the calls that have no result when a run stops by itself.
func (n *Normalizer) finishCalls(faulty bool) {
	// Beside a call of a tool that the client declared, the others are the agent's own, and wait for it.
	forClient := slices.ContainsFunc(n.callOrder, func(c *openCall) bool {
		return !c.closed() && slices.Contains(n.run.ClientTools, c.Name) && c.Executor == ByClient
	})
	paused := len(n.asks) > 0 || n.owed || forClient
	asking := map[string]bool{}
	for _, ask := range n.asks {
		asking[ask.Call.ID] = true
	}
	for _, call := range n.callOrder {
		if call.closed() {
			continue
		}
		// An agent that has gone on talking since a pause does not wait for a call from before it.
		call.asked = call.asked || forClient || call.waited && n.spoke
		if !call.complete && faulty {
			n.repair(MissingEnd, "tool call "+call.ID+" was left open")
		}
		if !call.complete {
			n.completeInput(call, faulty)
		}
		switch {
		case asking[call.ID]:
		case call.denied():
			n.closeCall(call, *call.answer.Result())
		case call.Executor == ByClient, call.Executor == "" && !call.asked && call.answer == nil && !paused:
			call.Executor = ByClient
			n.asks = append(n.asks, Ask{ID: call.ID, Key: call.Key, Kind: ClientTool, Call: call.ToolCallContext, Subagent: call.Subagent})
		case !paused:
			if call.answer == nil {
				n.repair(MissingResult, "tool call "+call.ID+" never had a result")
			}
			n.closeCall(call, ToolResult{Error: "The agent gave no result for this call, so it may not have run."})
		}
	}
}

// abortCalls gives every open call an error, so that no client waits for it or runs it.
func (n *Normalizer) abortCalls(outcome Outcome) {
	for _, call := range n.callOrder {
		if call.closed() {
			continue
		}
		if !call.complete {
			call.Executor = ByAgent
			n.completeInput(call, false)
		}
		result := ToolResult{Error: stoppedBy(outcome)}
		if call.denied() {
			result = *call.answer.Result()
		}
		n.closeCall(call, result)
	}
}
