package acp

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// An encoder writes the updates of one turn. How a run ends is for its caller to
// write, since that takes requests and responses.
type encoder struct {
	report func(model.Report)
	// notices says that the client takes updates of that kind.
	notices bool
	// replay writes what the user said too.
	replay bool

	session, turn string
	texts         map[string]openPart
	calls         map[string]*shownCall
	ids           map[string]string // of calls, by the agent's own
	plans         map[string]model.JSON
	wording       wording
}

// openPart is what each chunk of a text repeats.
type openPart struct {
	message, key string
	meta         []byte
}

type shownCall struct{ progressed bool }

// open begins an update, which shut ends.
func (e *encoder) open(dst []byte, kind string) jsonx.Builder {
	dst = append(dst, `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":`...)
	dst = append(jsonx.AppendQuote(dst, e.session), `,"update":`...)
	return jsonx.Open(dst).Optional("sessionUpdate", kind)
}

func shut(update jsonx.Builder) []byte { return append(update.Close(), "}}\n"...) }

func chunkKind(reasoning bool) string {
	if reasoning {
		return "agent_thought_chunk"
	}
	return "agent_message_chunk"
}

func (e *encoder) Encode(dst []byte, event model.ChatEvent) []byte {
	dst = e.word(dst, event)
	switch ev := event.(type) {
	case model.TextDelta:
		if ev.Text == "" {
			return dst
		}
		part := e.texts[ev.ID]
		b := e.open(dst, chunkKind(ev.Reasoning)).Object("content", func(b jsonx.Builder) jsonx.Builder {
			if b = b.String("type", "text").String("text", ev.Text); ev.Extra != nil {
				return b.Merge(jsonx.Parse(ev.Extra.For(protocol)).Peek("content"))
			}
			return b
		})
		return shut(b.Optional("messageId", part.message).Raw("_meta", e.chunkMeta(part, ev.Extra)))
	case model.RunStart:
		return e.runStart(dst, ev)
	case model.TextStart:
		if ev.Replaces {
			e.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "text " + ev.Key})
		}
		put(&e.texts, ev.ID, openPart{e.turn + "-" + ev.ID, ev.Key, notes{By: ev.Subagent}.meta()})
	case model.TextEnd:
		delete(e.texts, ev.ID)
	case model.ToolInput:
		return e.toolInput(dst, ev.Call)
	case model.ToolProgress:
		if c := e.calls[ev.ID]; c != nil && ev.Extra.For(protocol) == nil {
			c.progressed = true
			return shut(e.patch(dst, ev.ID, "in_progress").Array("content", outputContent(ev.Output)).Raw("rawOutput", ev.Output))
		}
	case model.ToolResult:
		return e.toolResult(dst, ev)
	case model.File:
		if own := ev.Extra.For(protocol); own != nil {
			return shut(e.open(dst, "").Merge(own))
		}
		return e.block(dst, chunkKind(false), "", allMedia.fileBlock(ev))
	case model.Source:
		if own := ev.Extra.For(protocol); own != nil {
			return shut(e.open(dst, "").Merge(own))
		}
		if !onTheWeb(ev.URL) {
			return e.note(dst, noteOf(ev))
		}
		link := jsonx.Open(nil).String("type", "resource_link").String("uri", ev.URL).String("name", cmp.Or(ev.Title, ev.URL))
		return e.block(dst, chunkKind(false), "", link.Close())
	case model.Surface:
		if messages := a2ui.Messages(ev, false); messages != nil {
			return e.block(dst, chunkKind(false), "", uiBlock(messages))
		}
	case model.Activity:
		return e.activity(dst, ev)
	case model.ActivityDelta:
		if plan, isPlan := e.plans[ev.ID]; isPlan {
			if patched, err := model.Patch(plan, ev.Patch); err == nil {
				return e.activity(dst, model.Activity{ID: ev.ID, Type: model.PlanActivity, Content: patched})
			}
			return dst
		}
		return e.note(dst, noteOf(ev))
	case model.Data:
		if ev.Name != model.SessionData { // a client of ours has that in ACP's own forms
			return e.note(dst, noteOf(ev))
		}
	case model.Raw:
		if id := e.ids[jsonx.Parse(ev.Value).String("toolCallId")]; id != "" && ev.Protocol == protocol {
			return shut(e.open(dst, ev.Name).String("toolCallId", id).Merge(ev.Value))
		}
		if ev.Protocol == protocol && jsonx.IsObject(ev.Value) && (ev.Name != "notice" || e.notices) {
			return shut(e.open(dst, ev.Name).Merge(ev.Value))
		}
		if !ev.Redundant {
			return e.note(dst, noteOf(ev))
		}
	case model.Accepted, model.ToolStart, model.ToolInputDelta, model.Answered, model.End:
	default:
		return e.note(dst, noteOf(event))
	}
	return dst
}

func (e *encoder) chunkMeta(part openPart, extra *model.Extra) []byte {
	if extra == nil {
		return part.meta
	}
	return mergeMeta(part.meta, jsonx.Parse(extra.For(protocol)).Peek("_meta"))
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (e *encoder) note(dst []byte, n notes) []byte {
	meta := n.meta()
	if meta == nil {
		return dst
	}
	return shut(e.open(dst, "session_info_update").Raw("_meta", meta))
}

func (e *encoder) block(dst []byte, kind, message string, block []byte) []byte {
	return shut(e.open(dst, kind).Raw("content", block).Optional("messageId", message))
}

func (e *encoder) runStart(dst []byte, start model.RunStart) []byte {
	e.session, e.turn = start.ThreadID, start.TurnID
	if e.replay {
		for i, message := range slices.Concat(start.Adopted, start.Input) {
			dst = e.message(dst, start.RunID+"-"+strconv.Itoa(i), message)
		}
	}
	for _, answer := range start.Answers {
		if answer.Ask.Kind == model.ClientTool {
			if result := answer.Result(); result != nil {
				dst = e.toolResult(dst, *result)
			}
		}
	}
	return dst
}

// message writes a message of the history that no run of the bridge produced.
func (e *encoder) message(dst []byte, id string, message model.Message) []byte {
	if message.Role == model.System {
		return dst
	}
	kind := func(reasoning bool) string {
		if message.Role == model.User {
			return "user_message_chunk"
		}
		return chunkKind(reasoning)
	}
	for _, part := range message.Parts {
		switch p := part.(type) {
		case model.Text:
			dst = e.block(dst, kind(p.Reasoning), id, textBlock(p.Text))
		case model.File:
			dst = e.block(dst, kind(false), id, allMedia.fileBlock(p))
		case model.ToolUse:
			if dst = e.toolInput(dst, p.Call); p.Result != nil {
				result := *p.Result
				result.ID = p.Call.ID
				dst = e.toolResult(dst, result)
			}
		case model.ChatEvent:
			dst = e.Encode(dst, p)
		}
	}
	return dst
}

// activity writes a plan as one if its entries are what ACP requires.
func (e *encoder) activity(dst []byte, activity model.Activity) []byte {
	content := jsonx.Parse(activity.Content)
	if activity.Type != model.PlanActivity || content.Peek("entries") == nil {
		delete(e.plans, activity.ID)
		return e.note(dst, noteOf(activity))
	}
	put(&e.plans, activity.ID, activity.Content)
	var entries [][]byte
	for _, entry := range content.Objects("entries") {
		entries = append(entries, jsonx.Open(nil).String("content", entry.String("content")).
			String("priority", oneOf(entry.String("priority"), "medium", "high", "low")).
			String("status", oneOf(entry.String("status"), "pending", "in_progress", "completed")).Raw("_meta", entry.Value("_meta")).Close())
	}
	return shut(e.open(dst, "plan").Array("entries", entries).Merge(activity.Extra.For(protocol)))
}

// oneOf returns value if it is among the choices, and otherwise the first of them.
func oneOf(value string, choices ...string) string {
	if slices.Contains(choices, value) {
		return value
	}
	return choices[0]
}

// describe adds what is known of a call.
func describe(b jsonx.Builder, call model.ToolCallContext) jsonx.Builder {
	b = b.String("toolCallId", call.ID).String("title", cmp.Or(call.Title, call.Name, "Tool call")).Optional("name", call.Name)
	if slices.Contains(config.ToolKind("").Choices(), call.Kind) {
		b = b.String("kind", call.Kind)
	}
	return b.Raw("rawInput", call.Input)
}

// toolInput shows a call once its input is whole, since ACP cannot stream that.
func (e *encoder) toolInput(dst []byte, call model.ToolCallContext) []byte {
	if e.calls[call.ID] != nil {
		return shut(describe(e.open(dst, "tool_call_update"), call).Raw("_meta", notes{Revised: true}.meta()).Members(lasting(call)))
	}
	put(&e.calls, call.ID, new(shownCall))
	if call.Key != call.ID {
		put(&e.ids, call.Key, call.ID)
	}
	own := jsonx.Parse(call.Extra.For(protocol))
	b := describe(e.open(dst, "tool_call"), call).String("status", cmp.Or(own.String("status"), "pending"))
	return shut(b.Raw("_meta", notes{By: call.Subagent}.onto(call.Extra)).Members(own))
}

// lasting returns a call's own members, without those that were true only when it was first shown.
func lasting(call model.ToolCallContext) *jsonx.Object {
	own := jsonx.Parse(call.Extra.For(protocol))
	own.Skip("status", "_meta")
	return own
}

func (e *encoder) patch(dst []byte, id, status string) jsonx.Builder {
	return e.open(dst, "tool_call_update").String("toolCallId", id).String("status", status)
}

func contentItem(block []byte) []byte {
	return jsonx.Open(nil).String("type", "content").Raw("content", block).Close()
}

func outputContent(output model.JSON) [][]byte {
	if jsonx.IsNull(output) {
		return nil
	}
	return [][]byte{contentItem(textBlock(jsonx.ToText(output)))}
}

func (e *encoder) toolResult(dst []byte, result model.ToolResult) []byte {
	c := e.calls[result.ID]
	if c == nil {
		return dst // it belongs to an earlier turn
	}
	if result.View != nil {
		e.report(codec.LostView)
	}
	if bytes.Equal(result.Extra.For(protocol), stillRunning) {
		if !e.replay {
			return dst
		}
		result.Extra = nil // its end is not in the history, where it would run for ever
	}
	status, content := "completed", outputContent(result.Output)
	if result.Denied || result.Error != "" {
		status, content = "failed", outputContent(jsonx.Quote(cmp.Or(result.Error, "The user did not approve this call.")))
	}
	b := e.patch(dst, result.ID, status).Raw("_meta", notes{Denied: result.Denied}.onto(result.Extra))
	if own := result.Extra.For(protocol); own != nil {
		return shut(b.Merge(own))
	}
	for _, file := range result.Files {
		content = append(content, contentItem(allMedia.fileBlock(file)))
	}
	if content != nil || c.progressed {
		b = b.Array("content", content)
	}
	return shut(b.Raw("rawOutput", result.Output))
}

// ending returns the response to a prompt whose turn is over.
func ending(dst, id []byte, end model.End) []byte {
	reason := stopReason(end)
	if reason == "" {
		return rpc.AppendError(dst, id, refusal(end.Err))
	}
	return rpc.End(rpc.Begin(dst, id).Object("result", func(b jsonx.Builder) jsonx.Builder {
		return b.String("stopReason", reason).Merge(end.Extra.For(protocol)).Merge(jsonx.Open(nil).Raw("usage", writeUsage(end.Usage)).Close())
	}))
}

// stopReason is empty for a failure that ACP has none for.
func stopReason(end model.End) string {
	switch {
	case end.Outcome == model.Cancelled:
		return "cancelled"
	case end.Err == nil:
		return "end_turn"
	case end.Err.Kind == model.Truncated:
		return oneOf(end.Err.Code, "max_tokens", "max_turn_requests")
	case end.Err.Kind == model.Refused:
		return "refusal"
	}
	return ""
}

func writeUsage(usages []model.Usage) []byte {
	if len(usages) == 0 {
		return nil
	}
	var sum struct {
		Input      int64 `json:"inputTokens"`
		Output     int64 `json:"outputTokens"`
		Total      int64 `json:"totalTokens"`
		Reasoning  int64 `json:"thoughtTokens,omitzero"`
		CacheRead  int64 `json:"cachedReadTokens,omitzero"`
		CacheWrite int64 `json:"cachedWriteTokens,omitzero"`
	}
	for _, u := range usages {
		sum.Input, sum.Output, sum.Total = sum.Input+u.Input, sum.Output+u.Output, sum.Total+cmp.Or(u.Total, u.Input+u.Output)
		sum.Reasoning, sum.CacheRead, sum.CacheWrite = sum.Reasoning+u.Reasoning, sum.CacheRead+u.CacheRead, sum.CacheWrite+u.CacheWrite
	}
	return jsonx.Marshal(sum)
}

// refusal is an error in JSON-RPC's form. None is "sign-in needed", which would send
// an editor looking for a way to sign in to the bridge.
func refusal(err error) *rpc.Error {
	if given, ok := errors.AsType[*rpc.Error](err); ok { // the other side's own, which is being relayed
		return given
	}
	failure := model.AsError(err, model.Invalid)
	refused := &rpc.Error{Code: rpc.CodeInternal, Message: failure.Error()}
	switch failure.Kind {
	case model.Invalid, model.TooLarge:
		refused.Code = rpc.CodeInvalidParams
	case model.NotFound:
		refused.Code = codeNotFound
	}
	refused.Data = new(model.JSON(jsonx.Open(nil).String("kind", string(failure.Kind)).Optional("retryAfter", failure.RetryAfter).Close()))
	return refused
}

// A recorder writes a whole reply, as an agent would to a client that never answers.
type recorder struct{ *encoder }

func (r recorder) Encode(dst []byte, event model.ChatEvent) []byte {
	end, isEnd := event.(model.End)
	dst = r.encoder.Encode(dst, event)
	if !isEnd {
		return dst
	}
	waits := false
	for i, ask := range end.Asks {
		if end.Outcome != model.Paused {
			break
		}
		if ask.Kind == model.ClientTool {
			r.report(codec.Lost("a client-side tool: " + ask.ID))
			dst = r.toolResult(dst, model.ToolResult{ID: ask.Call.ID, Error: noClientTools})
			continue
		}
		method, params := request(r.session, ask, notes{})
		dst, waits = rpc.End(rpc.Begin(dst, strconv.AppendInt(nil, int64(i), 10)).String("method", method).Raw("params", params)), true
	}
	if waits {
		return dst
	}
	return ending(dst, []byte("1"), end)
}
