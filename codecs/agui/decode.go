package agui

import (
	"bytes"
	"cmp"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type decoder struct {
	// request is the body that the agent was sent, if there was one. A message
	// whose id is in it is history, not output.
	request []byte
	reading
	// dialect is the name of the agent's, once it is known.
	dialect string
	// foreign says that the client is of another protocol.
	foreign bool

	event            jsonx.Object
	deltas           jsonx.Deltas
	lastType, lastID string
	started, ended   bool

	texts      map[string]*fingerprint // of the assistant, by message id
	shown      []*fingerprint          // the same in order, behind those of the turn's earlier runs once recalled
	recalled   bool
	breaks     map[fingerprint]bool     // the texts as they stood wherever a snapshot may divide them
	others     map[string]*otherMessage // open, in roles that are not the assistant's
	calls      map[string]*seenCall
	callOrder  []*seenCall
	state      []byte // see outerState
	activities map[string]bool
	surfaces   map[string]model.JSON // the content of A2UI activities
	chunks     []chunk
	legacy     [][]byte // on_interrupt events
}

type seenCall struct {
	id, name string
	input    []byte
	settled  bool
}

type emitter = func(model.ChatEvent)

func (d *decoder) Decode(data []byte, emit emitter) error {
	if string(data) == "[DONE]" {
		return nil
	}
	o := &d.event
	if err := o.Parse(data); err != nil {
		// Skipping it could pass off an answer with a hole in it as a success.
		return model.Errorf(model.BadReply, "it sent an event that is %v", err)
	}
	kind := o.Intern("type", &d.lastType)
	// Nearly every event is a bare token, which says nothing of the agent's habits.
	if kind == "TEXT_MESSAGE_CONTENT" && o.Len() == 3 && o.Peek("rawEvent") == nil && d.started && len(d.chunks) == 0 {
		d.textDelta(o.Intern("messageId", &d.lastID), false, o, emit)
		return nil
	}
	if !d.started && kind != "RUN_STARTED" {
		if err := codec.CheckOpening(protocol, data); err != nil {
			return err
		}
	}
	if kind == "" {
		return model.Errorf(model.BadReply, "it sent an event with no type, which is not AG-UI")
	}
	if !d.started && kind != "RUN_STARTED" && kind != "RUN_ERROR" {
		emit(model.Report{Kind: model.Repair, Code: model.MissingStart, Detail: "the stream did not begin with RUN_STARTED"})
	}
	d.started = true
	d.recognise(kind, o)
	if d.drops(kind, o) {
		return nil
	}
	if strings.HasSuffix(kind, "_CHUNK") {
		d.chunk(kind, o, emit)
		return nil
	}
	if len(d.chunks) > 0 {
		d.closeChunks(kind, o, emit)
	}
	if !d.text(kind, o, emit) && !d.tool(kind, o, emit) && !d.other(kind, o, data, emit) {
		emit(model.Raw{Protocol: protocol, Name: kind, Value: orEmpty(withoutNulls(data))})
	}
	return nil
}

func (d *decoder) Finish(emitter) {}

func orEmpty(object []byte) []byte {
	if object == nil {
		return []byte("{}")
	}
	return object
}

// thinkingID stands for the one reasoning message that 0.x can have open.
const thinkingID = "thinking"

func (d *decoder) text(kind string, o *jsonx.Object, emit emitter) bool {
	switch kind {
	case "TEXT_MESSAGE_CONTENT":
		d.textDelta(o.Intern("messageId", &d.lastID), false, o, emit)
	case "REASONING_MESSAGE_CONTENT":
		d.textDelta(o.Intern("messageId", &d.lastID), true, o, emit)
	case "THINKING_TEXT_MESSAGE_CONTENT":
		d.textDelta(thinkingID, true, o, emit)
	case "TEXT_MESSAGE_START":
		d.textStart(o.String("messageId"), o, emit)
	case "REASONING_MESSAGE_START":
		// The role stays in the extra, and so marks reasoning that this agent can be sent back.
		emit(model.TextStart{ID: o.String("messageId"), Reasoning: true, Subagent: o.String("subagentRunId"), Extra: rest(o)})
	case "THINKING_TEXT_MESSAGE_START":
		emit(model.TextStart{ID: thinkingID, Reasoning: true})
	case "TEXT_MESSAGE_END":
		d.textEnd(o.String("messageId"), o, emit)
	case "REASONING_MESSAGE_END":
		o.Skip("subagentRunId")
		emit(model.TextEnd{ID: o.String("messageId"), Reasoning: true, Extra: rest(o)})
	case "THINKING_TEXT_MESSAGE_END":
		emit(model.TextEnd{ID: thinkingID, Reasoning: true})
	case "REASONING_START", "REASONING_END", "THINKING_START", "THINKING_END":
		// Spans only group the messages above, and the encoder writes its own.
	default:
		return false
	}
	return true
}

// otherMessage is streamed by the agent but is not its answer, such as an echo of the user's.
type otherMessage struct {
	start []byte
	text  strings.Builder
}

func (d *decoder) textStart(id string, o *jsonx.Object, emit emitter) {
	if role := o.String("role"); role != "" && role != "assistant" {
		start := jsonx.Open(nil).String("messageId", id).String("role", role).Merge(withoutNulls(o.Rest())).Close()
		d.others = put(d.others, id, &otherMessage{start: start})
		return
	}
	if earlier := d.texts[id]; earlier != nil {
		d.noteBreaks(earlier)
	}
	metadata := o.Peek("metadata")
	emit(model.TextStart{ID: id, Subagent: o.String("subagentRunId"), Extra: rest(o)})
	if jsonx.IsObject(metadata) {
		emit(model.Metadata{Value: bytes.Clone(metadata)})
	}
}

func (d *decoder) textDelta(id string, reasoning bool, o *jsonx.Object, emit emitter) {
	text := d.deltas.Member(o, "delta", id)
	if other := d.others[id]; other != nil {
		other.text.WriteString(text)
		return
	}
	if !reasoning {
		d.say(id, text)
	}
	// With a time on each, no two deltas could be stored as one.
	o.Skip("timestamp", "subagentRunId")
	emit(model.TextDelta{ID: id, Text: text, Reasoning: reasoning, Extra: rest(o)})
}

func (d *decoder) textEnd(id string, o *jsonx.Object, emit emitter) {
	if other := d.others[id]; other != nil {
		delete(d.others, id)
		const kind = "TEXT_MESSAGE_CHUNK" // which needs no end
		emit(model.Raw{Protocol: protocol, Name: kind, Value: jsonx.Open(nil).String("type", kind).Optional("delta", other.text.String()).Merge(other.start).Close()})
		return
	}
	o.Skip("subagentRunId")
	emit(model.TextEnd{ID: id, Extra: rest(o)})
}

func (d *decoder) tool(kind string, o *jsonx.Object, emit emitter) bool {
	switch kind {
	case "TOOL_CALL_START":
		d.toolStart(o.String("toolCallId"), o, emit)
	case "TOOL_CALL_ARGS":
		id := o.Intern("toolCallId", &d.lastID)
		d.inputDelta(id, d.deltas.Member(o, "delta", id), emit)
	case "TOOL_CALL_END":
		emit(model.ToolInput{Call: model.ToolCallContext{ID: o.String("toolCallId")}})
	case "TOOL_CALL_RESULT":
		o.Skip("subagentRunId", "role")
		result := readResult(o)
		d.call(result.ID).settled = true
		emit(result)
		drawing(result.Output, "", emit)
	default:
		return false
	}
	return true
}

func (d *decoder) toolStart(id string, o *jsonx.Object, emit emitter) {
	noted := readNotes(o)
	call := model.ToolCallContext{ID: id, Name: o.String("toolCallName"), Title: noted.Title, Kind: noted.Kind, Executor: noted.Executor, Subagent: o.String("subagentRunId")}
	if call.Extra = rest(o); noted.Unnamed {
		call.Name = ""
	}
	*d.call(id) = seenCall{id: id, name: call.Name}
	d.noteBreaks(d.shown...)
	emit(model.ToolStart{Call: call})
}

func (d *decoder) inputDelta(id, text string, emit emitter) {
	if call := d.calls[id]; call != nil {
		call.input = append(call.input, text...)
	}
	emit(model.ToolInputDelta{ID: id, Text: text})
}

func (d *decoder) call(id string) *seenCall {
	if d.calls[id] == nil {
		d.calls = put(d.calls, id, &seenCall{id: id})
		d.callOrder = append(d.callOrder, d.calls[id])
	}
	return d.calls[id]
}

// openCalls returns the calls that have no result.
func (d *decoder) openCalls() (calls []model.ToolCallContext) {
	for _, call := range d.callOrder {
		if !call.settled {
			calls = append(calls, model.ToolCallContext{ID: call.id, Name: call.name, Input: orEmpty(call.input)})
		}
	}
	return calls
}

// readResult reads a TOOL_CALL_RESULT, or a message in the tool role.
func readResult(o *jsonx.Object) model.ToolResult {
	result := model.ToolResult{ID: o.String("toolCallId"), Denied: readNotes(o).Denied}
	mark := jsonx.Parse(o.Peek("metadata")).Object(resultKey)
	content := o.Peek("content")
	text, isText := jsonx.Unquote(content)
	parts, err := readContent(content)
	switch {
	case isText:
		o.Skip("content")
	case err == nil: // the parts stay in the extra too, for a client that can take them as they are
		text = model.Message{Parts: parts}.Text()
		for _, part := range parts {
			if file, ok := part.(model.File); ok {
				result.Files = append(result.Files, file)
			}
		}
	default: // some agents send a value where its text belongs
		text = string(o.Value("content"))
	}
	result.Error = cmp.Or(o.String("error"), mark.String("error"))
	if mark.Bool("error") {
		result.Error = cmp.Or(text, "The tool failed.")
	}
	if text != result.Error {
		result.Output = jsonx.FromText(text)
	}
	result.Extra = rest(o)
	return result
}

func (d *decoder) other(kind string, o *jsonx.Object, data []byte, emit emitter) bool {
	subagent := func() string { return o.String("subagentRunId") }
	switch kind {
	case "RUN_STARTED":
		o.Skip("threadId", "runId", "protocolVersion", "input")
		emit(model.Accepted{Extra: rest(o)})
	case "RUN_FINISHED", "RUN_ERROR":
		d.end(kind, o, emit)
	case "STEP_STARTED":
		emit(model.StepStart{Name: o.String("stepName"), Subagent: subagent(), Extra: rest(o)})
	case "STEP_FINISHED":
		emit(model.StepEnd{Name: o.String("stepName"), Subagent: subagent(), Extra: rest(o)})
	case "STATE_SNAPSHOT":
		if state := d.outerState(orNull(o.Raw("snapshot"))); state != nil {
			emit(model.StateSnapshot{Value: state, Extra: rest(o)})
		}
	case "STATE_DELTA":
		if patch := o.Raw("delta"); bytes.HasPrefix(patch, []byte("[")) {
			emit(model.StateDelta{Patch: patch, Extra: rest(o)})
		} else {
			emit(codec.Malformed("a STATE_DELTA had no patch"))
		}
	case "ACTIVITY_SNAPSHOT":
		id, content := o.String("messageId"), o.Raw("content")
		if !jsonx.IsObject(content) {
			emit(codec.Malformed("an ACTIVITY_SNAPSHOT had no content"))
		} else if !d.activities[id] || string(o.Peek("replace")) != "false" {
			d.activities = put(d.activities, id, true)
			if o.String("activityType") == surfaceActivity && drawing(content, id, emit) {
				d.surfaces = put(d.surfaces, id, content)
				break
			}
			emit(model.Activity{ID: id, Type: o.String("activityType"), Content: content, Subagent: subagent(), Extra: rest(o)})
		}
	case "ACTIVITY_DELTA":
		if patch := o.Raw("patch"); bytes.HasPrefix(patch, []byte("[")) {
			if d.patchSurface(o.String("messageId"), patch, emit) {
				break
			}
			emit(model.ActivityDelta{ID: o.String("messageId"), Type: o.String("activityType"), Patch: patch, Subagent: subagent(), Extra: rest(o)})
		} else {
			emit(codec.Malformed("an ACTIVITY_DELTA had no patch"))
		}
	case "SUBAGENT_STARTED":
		emit(readSubagentStart(o))
	case "SUBAGENT_FINISHED", "SUBAGENT_ERROR":
		emit(readSubagentEnd(o))
	case snapshotEvent:
		d.snapshot(o, emit)
	case "CUSTOM":
		d.custom(o, data, emit)
	default:
		return false
	}
	return true
}

func readSubagentStart(o *jsonx.Object) model.SubagentStart {
	return model.SubagentStart{
		ID: o.String("subagentRunId"), Name: o.String("name"), Description: o.String("description"),
		Parent: o.String("parentSubagentRunId"), CallID: o.String("parentToolCallId"), Extra: rest(o),
	}
}

func readSubagentEnd(o *jsonx.Object) model.SubagentEnd {
	return model.SubagentEnd{
		ID: o.String("subagentRunId"), Result: o.Value("result"), Error: o.String("message"),
		Suspended: o.Object("outcome").String("type") == "suspended", Extra: rest(o),
	}
}

func (d *decoder) custom(o *jsonx.Object, data []byte, emit emitter) {
	noted, name, value, subagent := readNotes(o), o.String("name"), orNull(o.Raw("value")), o.String("subagentRunId")
	if name == legacyInterrupt && dialectNamed(d.dialect).asks != nil {
		d.legacy = append(d.legacy, withoutNulls(data))
		return
	}
	if noted.Own {
		if event := readOwn(name, value, subagent); event != nil {
			emit(event)
			return
		}
	}
	emit(model.Data{Name: name, ID: noted.ID, Value: value, Transient: noted.Transient, Subagent: subagent, Extra: rest(o)})
}

func (d *decoder) end(kind string, o *jsonx.Object, emit emitter) {
	end := model.End{Outcome: model.Finished, Result: o.Value("result"), Usage: readUsage(o)}
	outcome := o.Object("outcome")
	o.Skip("threadId", "runId")
	switch {
	case kind == "RUN_ERROR":
		end.Outcome, end.Err = model.Failed, &model.Error{Kind: model.AgentFailed, Said: o.String("message"), Code: o.String("code")}
	case outcome.String("type") == "cancelled":
		end.Outcome = model.Cancelled
	case !d.ended:
		asks := d.asks(outcome.Objects("interrupts"))
		if len(asks) == 0 && outcome.String("type") == "interrupt" {
			end.Outcome, end.Err = model.Failed, model.Errorf(model.BadReply, "it paused without saying what it waits for")
		}
		for _, ask := range asks {
			emit(model.Asked{Ask: ask})
		}
	}
	d.ended, end.Extra = true, rest(o)
	emit(end)
}

func readUsage(o *jsonx.Object) (usage []model.Usage) {
	for _, u := range o.Objects("usage") {
		usage = append(usage, model.Usage{
			Provider: u.String("provider"), Model: u.String("model"),
			Input: u.Int("inputTokens"), Output: u.Int("outputTokens"), Total: u.Int("totalTokens"),
			Reasoning: u.Int("reasoningTokens"), CacheRead: u.Int("cachedInputTokens"), CacheWrite: u.Int("cacheWriteInputTokens"),
		})
	}
	return usage
}

// put is for maps that most runs never need.
func put[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}
