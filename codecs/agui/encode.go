package agui

import (
	"cmp"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type encoder struct {
	report func(model.Report)
	// old is for a 0.x client, and words for one that shows no interrupts.
	old, words bool
	// runID, if set, is the client's own, which a run that it joined may not have.
	runID string
	// preface is written after RUN_STARTED.
	preface []byte
	// held is what a client that has joined a run has of it already.
	held *held

	start model.RunStart
	names ids
	texts map[string]openText
	calls map[string]*openCall
	// parent is the assistant message that further calls join, and parentOf its sub-agent.
	parent, parentOf string
	out              []byte
}

type openText struct{ id, subagent string }

type openCall struct {
	name, subagent string
	args           []byte // so far
	input          model.JSON
	// revised says that the call is no longer as it was written, and silent that the client has it.
	revised, silent bool
}

func (e *encoder) Encode(dst []byte, event model.ChatEvent) []byte {
	e.out = dst
	e.encode(event)
	dst, e.out = e.out, nil
	return dst
}

func (e *encoder) open(kind string) jsonx.Builder {
	return jsonx.Open(append(e.out, "data: "...)).String("type", kind)
}

func (e *encoder) send(b jsonx.Builder, subagent string, extra *model.Extra) {
	e.out = append(b.Optional("subagentRunId", subagent).Merge(extra.For(protocol)).Close(), "\n\n"...)
}

func (e *encoder) encode(event model.ChatEvent) {
	switch ev := event.(type) {
	case model.TextDelta:
		e.textDelta(ev)
	case model.TextStart:
		e.textStart(ev)
	case model.TextEnd:
		e.textEnd(ev)
	case model.RunStart:
		e.start, e.names, e.parent = ev, ids{turn: ev.TurnID, own: ev.Source == protocol}, ""
		e.start.RunID = cmp.Or(e.runID, ev.RunID)
	case model.Accepted:
		e.runStarted(ev)
	case model.ToolStart:
		e.toolStart(ev.Call)
	case model.ToolInputDelta:
		e.toolArgs(ev.ID, ev.Text)
	case model.ToolInput:
		e.toolInput(ev)
	case model.ToolProgress:
		e.custom(progressEvent, jsonx.Open(nil).String("toolCallId", ev.ID).Raw("output", orNull(ev.Output)).Close(), e.calls[ev.ID].subagent)
	case model.ToolResult:
		e.toolResult(ev)
	case model.StateSnapshot:
		e.send(e.open("STATE_SNAPSHOT").Raw("snapshot", orNull(ev.Value)), "", ev.Extra)
	case model.StateDelta:
		e.send(e.open("STATE_DELTA").Raw("delta", ev.Patch), "", ev.Extra)
	case model.Activity:
		b := e.open("ACTIVITY_SNAPSHOT").String("messageId", e.names.message(ev.ID)).String("activityType", ev.Type)
		e.send(b.Raw("content", ev.Content), ev.Subagent, ev.Extra)
	case model.Surface:
		if activity, drawn := surfaceOf(ev, e.names.own); drawn {
			e.snapshot(activity)
		}
	case model.ActivityDelta:
		b := e.open("ACTIVITY_DELTA").String("messageId", e.names.message(ev.ID)).String("activityType", ev.Type)
		e.send(b.Raw("patch", ev.Patch), ev.Subagent, ev.Extra)
	case model.StepStart:
		e.step("STEP_STARTED", ev)
	case model.StepEnd:
		e.step("STEP_FINISHED", model.StepStart(ev))
	case model.SubagentStart:
		e.subagentStart(ev)
	case model.SubagentEnd:
		e.subagentEnd(ev)
	case model.File:
		e.custom(fileEvent, fileValue(ev, ""), ev.Subagent)
	case model.Source:
		e.custom(sourceEvent, sourceValue(ev), "")
	case model.Data:
		b := e.open("CUSTOM").String("name", ev.Name).Raw("value", orNull(ev.Value))
		e.send(b.Raw("metadata", notes{ID: ev.ID, Transient: ev.Transient}.metadata()), ev.Subagent, ev.Extra)
	case model.Metadata:
		if !e.names.own { // an AG-UI agent's is on its message
			e.custom(metadataEvent, ev.Value, "")
		}
	case model.Raw:
		e.raw(ev)
	case model.End:
		e.end(ev)
	}
}

func (e *encoder) runStarted(accepted model.Accepted) {
	b := e.open("RUN_STARTED").String("threadId", e.start.ThreadID).String("runId", e.start.RunID).String("protocolVersion", version)
	e.send(b, "", accepted.Extra)
	e.out = append(e.out, e.preface...)
	// The deltas to come apply to the state that the run began with, not to the client's.
	if e.held != nil && e.start.State != nil {
		e.encode(model.StateSnapshot{Value: e.start.State})
	}
}

func (e *encoder) textStart(start model.TextStart) {
	text := openText{e.names.message(start.ID), start.Subagent}
	// An AG-UI agent may go on with a closed message, so its id is kept; THINKING events have none.
	if e.names.own && start.Key == thinkingID {
		text.id = e.start.TurnID + "-" + start.ID
	} else if e.names.own && !start.Replaces {
		text.id = e.names.message(start.Key)
	}
	e.texts = put(e.texts, start.ID, text)
	if start.Replaces {
		e.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "text " + start.Key + " was rewritten, and is shown in both forms"})
	}
	if start.Reasoning {
		e.send(e.open("REASONING_START").String("messageId", text.id), text.subagent, nil)
		e.send(e.open("REASONING_MESSAGE_START").String("messageId", text.id).String("role", "reasoning"), text.subagent, start.Extra)
		return
	}
	e.parent, e.parentOf = text.id, text.subagent
	e.send(e.open("TEXT_MESSAGE_START").String("messageId", text.id).String("role", "assistant"), text.subagent, start.Extra)
}

func (e *encoder) textDelta(delta model.TextDelta) {
	text, kind := e.texts[delta.ID], "TEXT_MESSAGE_CONTENT"
	if delta.Reasoning {
		kind = "REASONING_MESSAGE_CONTENT"
	}
	if fresh := e.held.skip(text.id, delta.Text); fresh != "" {
		e.send(e.open(kind).String("messageId", text.id).String("delta", fresh), text.subagent, delta.Extra)
	}
}

func (e *encoder) textEnd(end model.TextEnd) {
	text := e.texts[end.ID]
	delete(e.texts, end.ID)
	if !end.Reasoning {
		e.send(e.open("TEXT_MESSAGE_END").String("messageId", text.id), text.subagent, end.Extra)
		return
	}
	e.send(e.open("REASONING_MESSAGE_END").String("messageId", text.id), text.subagent, end.Extra)
	e.send(e.open("REASONING_END").String("messageId", text.id), text.subagent, nil)
}

func (e *encoder) toolStart(call model.ToolCallContext) {
	e.calls = put(e.calls, call.ID, &openCall{name: call.Name, subagent: call.Subagent, silent: e.held.hasCall(call.ID)})
	if e.parent == "" || e.parentOf != call.Subagent {
		e.parent, e.parentOf = e.names.parent(call), call.Subagent
	}
	if e.calls[call.ID].silent {
		return
	}
	b := e.open("TOOL_CALL_START").String("toolCallId", call.ID).String("toolCallName", call.Label())
	if !e.names.own {
		noted := notes{Title: call.Title, Kind: call.Kind, Unnamed: call.Name == "", Executor: call.Executor}
		b = b.String("parentMessageId", e.parent).Raw("metadata", noted.metadata())
	}
	e.send(b, call.Subagent, call.Extra)
}

func (e *encoder) toolArgs(id, text string) {
	call := e.calls[id]
	call.args = append(call.args, text...)
	if e.old { // a 1.x client starts a call's arguments afresh, but 0.x appends
		text = e.held.skip(id, text)
	}
	if !call.silent && text != "" {
		e.send(e.open("TOOL_CALL_ARGS").String("toolCallId", id).String("delta", text), call.subagent, nil)
	}
}

func (e *encoder) toolInput(input model.ToolInput) {
	context, call := input.Call, e.calls[input.Call.ID]
	revised := input.Revised
	call.input = context.Input
	if !revised {
		if call.args == nil {
			e.toolArgs(context.ID, string(context.Input))
		}
		if !call.silent {
			e.send(e.open("TOOL_CALL_END").String("toolCallId", context.ID), call.subagent, nil)
		}
		args := string(call.args)
		asWritten := jsonx.Equal([]byte(cmp.Or(strings.TrimSpace(args), "{}")), context.Input) || args == jsonx.ToText(context.Input)
		revised, call.args = call.name != context.Name || !asWritten, nil
	}
	if revised {
		// Clients disagree on what a call that is sent again means, so it never is.
		call.revised = true
		e.custom(revisionEvent, jsonx.Open(nil).String("toolCallId", context.ID).Optional("name", context.Name).
			Optional("title", context.Title).Optional("kind", context.Kind).Raw("input", context.Input).Close(), call.subagent)
	}
}

func (e *encoder) toolResult(result model.ToolResult) {
	e.parent = ""
	if e.held.hasResult(result.ID) || result.Late && !e.names.own {
		return
	}
	var subagent string
	if call := e.calls[result.ID]; call != nil {
		subagent = call.subagent
	}
	sent := jsonx.Parse(result.Extra.For(protocol))
	content := sent.Peek("content")
	if content == nil || e.old {
		content = resultContent(result, !e.old)
	}
	b := e.open("TOOL_CALL_RESULT").String("messageId", e.names.result(result)).String("toolCallId", result.ID).String("role", "tool").Raw("content", content)
	if (result.Error != "" || result.Denied) && sent.Peek("messageId") == nil {
		failure := jsonx.Open(nil).String("error", cmp.Or(result.Error, "The user did not approve this call.")).Close()
		b = b.Raw("metadata", jsonx.Open(nil).Raw(resultKey, failure).Merge(notes{Denied: result.Denied}.metadata()).Close())
	}
	e.send(b, subagent, result.Extra)
	if call := e.calls[result.ID]; result.View != nil && call != nil {
		e.snapshot(viewOf(result.View, e.names.result(result), call.input))
	}
	for _, file := range result.Files {
		if e.old {
			e.custom(fileEvent, fileValue(file, result.ID), subagent)
		}
	}
}

// step writes only a named one. A model call has no event, and only ends its message.
func (e *encoder) step(kind string, step model.StepStart) {
	if step.Name == "" {
		e.parent = ""
		return
	}
	e.send(e.open(kind).String("stepName", step.Name), step.Subagent, step.Extra)
}

func (e *encoder) subagentStart(start model.SubagentStart) {
	e.subagent("SUBAGENT_STARTED", subagentEvent, jsonx.Open(nil).String("subagentRunId", start.ID).String("name", start.Name).
		Optional("description", start.Description).Optional("parentSubagentRunId", start.Parent).Optional("parentToolCallId", start.CallID), start.Extra)
}

func (e *encoder) subagentEnd(end model.SubagentEnd) {
	kind, b := "SUBAGENT_FINISHED", jsonx.Open(nil).String("subagentRunId", end.ID)
	switch {
	case end.Error != "":
		kind, b = "SUBAGENT_ERROR", b.String("message", end.Error)
	case end.Suspended:
		b = b.Raw("outcome", []byte(`{"type":"suspended"}`))
	case !jsonx.IsNull(end.Result):
		b = b.Raw("result", end.Result)
	}
	e.subagent(kind, subagentDoneEvent, b, end.Extra)
}

func (e *encoder) subagent(kind, fallback string, fields jsonx.Builder, extra *model.Extra) {
	if e.old {
		e.custom(fallback, fields.Close(), "")
	} else {
		e.send(e.open(kind).Merge(fields.Close()), "", extra)
	}
}

var ownMark = notes{Own: true}.metadata()

func (e *encoder) custom(name string, value []byte, subagent string) {
	e.send(e.open("CUSTOM").String("name", name).Raw("value", orNull(value)).Raw("metadata", ownMark), subagent, nil)
}

// knownToOld are the events that reach the encoder raw and that 0.x can read.
var knownToOld = []string{"RAW", "MESSAGES_SNAPSHOT", "REASONING_ENCRYPTED_VALUE", textChunk}

func (e *encoder) raw(raw model.Raw) {
	switch {
	case raw.Protocol != protocol:
		e.custom(rawEvent, jsonx.Open(nil).String("protocol", raw.Protocol).String("name", raw.Name).Raw("value", raw.Value).Close(), "")
	case e.old && !slices.Contains(knownToOld, raw.Name):
		e.report(codec.Lost("a 0.x client cannot read " + raw.Name))
	default:
		e.send(e.open(raw.Name).Merge(raw.Value), "", nil)
	}
}

func (e *encoder) end(end model.End) {
	if e.words {
		events := model.InWords(end)
		own := e.names.own
		e.names.own = false
		for _, event := range events[:len(events)-1] {
			e.encode(event)
		}
		e.names.own, end = own, events[len(events)-1].(model.End)
	}
	var b jsonx.Builder
	switch {
	case end.Outcome == model.Failed:
		b = e.open("RUN_ERROR").String("message", end.Err.Error()).String("code", cmp.Or(end.Err.Code, string(end.Err.Kind)))
	case end.Outcome == model.Cancelled && e.old: // for which a plain finish would be a success
		b = e.open("RUN_ERROR").String("message", "The run was cancelled.").String("code", "cancelled")
	default:
		outcome := e.outcome(end)
		b = e.open("RUN_FINISHED").String("threadId", e.start.ThreadID).String("runId", e.start.RunID).Raw("outcome", outcome)
		if !jsonx.IsNull(end.Result) {
			b = b.Raw("result", end.Result)
		}
	}
	var usage [][]byte
	for _, u := range end.Usage {
		usage = append(usage, jsonx.Open(nil).Optional("provider", u.Provider).Optional("model", u.Model).
			Int("inputTokens", u.Input).Int("outputTokens", u.Output).Int("totalTokens", u.Total).Int("reasoningTokens", u.Reasoning).
			Int("cachedInputTokens", u.CacheRead).Int("cacheWriteInputTokens", u.CacheWrite).Close())
	}
	if usage != nil {
		b = b.Raw("usage", jsonx.Array(usage))
	}
	e.send(b, "", end.Extra)
}

// outcome also writes the events by which a LangGraph agent asked.
func (e *encoder) outcome(end model.End) []byte {
	var interrupts, pending [][]byte
	for _, ask := range end.Asks {
		for _, event := range jsonx.Parse(ask.Extra.For(protocol)).Objects("custom") {
			e.send(e.open("CUSTOM").Merge(event.Rest()).Merge([]byte(`{"value":null}`)), "", nil)
		}
		switch call := e.calls[ask.Call.ID]; {
		case ask.Kind == model.ClientTool:
			pending = append(pending, jsonx.Quote(ask.Call.ID))
		// An app written for that form could not cover an interrupt, but any 1.x client can show an approval.
		case !isLegacy(ask) || ask.Kind == model.Approval && !e.old:
			interrupts = append(interrupts, writeInterrupt(ask, call != nil && call.revised))
		}
	}
	switch b := jsonx.Open(nil); {
	case end.Outcome == model.Cancelled:
		return b.String("type", "cancelled").Close()
	case interrupts != nil:
		return b.String("type", "interrupt").Raw("interrupts", jsonx.Array(interrupts)).Close()
	case pending != nil && !e.old:
		return b.String("type", "success").Raw("pendingToolCallIds", jsonx.Array(pending)).Close()
	default:
		return nil
	}
}
