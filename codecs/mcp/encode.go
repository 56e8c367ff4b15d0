package mcp

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// An encoder turns the log of a turn into progress notifications, and gathers the
// result, which has to hold the whole answer.
//
// A turn may take several calls. A position says how far one has come: it counts the
// bytes of text and the other events, and so is the same after the store has merged deltas.
type encoder struct {
	report func(model.Report)
	// returned is the position that earlier results hold all up to, and shown the one
	// that earlier progress has reached.
	returned, shown int
	position        int

	texts      []*answerText
	afterCall  bool // the agent has used a tool since its last words
	blocks     []sdk.Content
	data       map[part]int // the index in blocks of data that may be replaced
	structured model.JSON
	session    model.JSON
	view       *model.View
	notes      []string
	usage      []wireUsage
	calls      map[string]string // labels, by id
	activities map[string]model.Activity
}

type answerText struct {
	id, key   string
	paragraph bool
	strings.Builder
}

// take reads the next event, and returns its notification if it has one that is new.
func (e *encoder) take(event model.ChatEvent) *sdk.ProgressNotificationParams {
	switch ev := event.(type) {
	case model.TextDelta:
		return e.text(ev)
	case model.ToolInputDelta:
		return nil
	}
	e.position++
	message, detail := e.describe(event)
	if e.position > e.returned {
		e.gather(event)
	}
	if message == "" {
		return nil
	}
	return e.notify(message, detail)
}

func (e *encoder) notify(message string, detail *update) *sdk.ProgressNotificationParams {
	if e.position <= e.shown {
		return nil
	}
	return &sdk.ProgressNotificationParams{Progress: float64(e.position), Message: message, Meta: sdk.Meta{metaUpdate: detail}}
}

func (e *encoder) text(delta model.TextDelta) *sdk.ProgressNotificationParams {
	start := e.position
	e.position += len(delta.Text)
	after := func(position int) string { return delta.Text[min(max(position-start, 0), len(delta.Text)):] }
	if delta.Text == "" {
		return nil
	}
	if delta.Reasoning {
		return e.notify(after(e.shown), &update{Type: updateReasoning})
	}
	for _, text := range slices.Backward(e.texts) {
		if text.id == delta.ID {
			text.WriteString(after(e.returned))
			break
		}
	}
	return e.notify(after(e.shown), &update{Type: updateText})
}

// describe follows an event, and returns what to say of it as progress.
func (e *encoder) describe(event model.ChatEvent) (message string, detail *update) {
	switch ev := event.(type) {
	case model.TextStart:
		e.startText(ev)
	case model.ToolInput:
		label := cmp.Or(ev.Call.Title, ev.Call.Label())
		e.calls, e.afterCall = with(e.calls, ev.Call.ID, label), true
		return "Calling " + label, &update{Type: updateCall, wireCall: writeCall(ev.Call)}
	case model.ToolProgress:
		return "Running " + e.calls[ev.ID], &update{Type: updateProgress, wireCall: wireCall{ID: ev.ID}, Output: ev.Output}
	case model.ToolResult:
		return e.toolResult(ev)
	case model.Activity:
		return e.activity(ev)
	case model.ActivityDelta:
		if activity, known := e.activities[ev.ID]; known {
			if content, err := model.Patch(activity.Content, ev.Patch); err == nil {
				activity.Content = content
				return e.activity(activity)
			}
		}
	case model.StepStart:
		return ev.Name, &update{Type: updateStep}
	case model.SubagentStart:
		e.lose("a sub-agent")
		return "Starting " + ev.Name, &update{Type: updateStep}
	case model.StateSnapshot, model.StateDelta:
		e.lose("shared state")
	case model.Metadata:
		e.lose("the reply's metadata")
	case model.Raw:
		if !ev.Redundant {
			e.lose("the " + ev.Protocol + " event " + ev.Name)
		}
	}
	return "", nil
}

func (e *encoder) startText(start model.TextStart) {
	if start.Replaces && e.position > e.shown {
		e.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "the progress of text " + start.Key})
	}
	if start.Reasoning {
		return
	}
	if start.Replaces {
		e.texts = slices.DeleteFunc(e.texts, func(text *answerText) bool { return text.key == start.Key })
	}
	e.texts, e.afterCall = append(e.texts, &answerText{id: start.ID, key: start.Key, paragraph: e.afterCall}), false
}

func (e *encoder) toolResult(result model.ToolResult) (string, *update) {
	if result.Late {
		return "", nil
	}
	if len(result.Files) > 0 {
		e.lose("the files of a tool's result")
	}
	message := "Finished "
	if result.Denied {
		message = "Denied "
	} else if result.Error != "" {
		message = "Failed "
	}
	return message + e.calls[result.ID],
		&update{Type: updateResult, wireCall: wireCall{ID: result.ID}, Output: result.Output, Error: result.Error, Denied: result.Denied}
}

func (e *encoder) activity(activity model.Activity) (string, *update) {
	e.activities = with(e.activities, activity.ID, activity)
	message := cmp.Or(codec.ActivityText(activity.Content), activity.Type, "Working")
	return message, &update{Type: updateActivity, wireCall: wireCall{ID: activity.ID, Name: activity.Type}, Output: activity.Content}
}

// gather keeps what an event adds to the result.
func (e *encoder) gather(event model.ChatEvent) {
	switch ev := event.(type) {
	case model.RunStart:
		for _, answer := range ev.Answers {
			if answer.Reason == nobodyToAsk {
				e.notes = append(e.notes, deniedNote(answer.Ask))
			}
		}
	case model.File:
		e.add(fileBlock(ev))
	case model.Source:
		e.add(sourceBlock(ev))
	case model.Data:
		e.addData(ev)
	case model.Surface:
		e.addSurface(ev)
	case model.ToolResult:
		e.view = cmp.Or(ev.View, e.view)
	case model.End:
		for _, usage := range ev.Usage {
			e.usage = append(e.usage, wireUsage(usage))
		}
		if !jsonx.IsNull(ev.Result) {
			e.addData(model.Data{Name: "result", Value: ev.Result})
		}
	}
}

func (e *encoder) add(block sdk.Content, lost string) {
	if block == nil {
		e.lose(lost)
	} else {
		e.blocks = append(e.blocks, block)
	}
}

func (e *encoder) addData(data model.Data) {
	name := part{Type: partData, Name: data.Name, ID: data.ID}
	switch i, known := e.data[name]; {
	case data.Name == model.SessionData:
		e.session = data.Value
	case data.Transient:
		e.lose("transient data")
	case data.Name == structuredData && jsonx.IsObject(data.Value):
		e.structured = data.Value
	case known && data.ID != "":
		e.blocks[i] = dataBlock(name, data.Value)
	default:
		e.data = with(e.data, name, len(e.blocks))
		e.blocks = append(e.blocks, dataBlock(name, data.Value))
	}
}

func (e *encoder) lose(what string) {
	if e.position > e.shown {
		e.report(codec.Lost(what))
	}
}

// answer joins the texts, which must not run into each other.
func (e *encoder) answer() string {
	var b strings.Builder
	key := ""
	for _, text := range e.texts {
		if text.paragraph || text.key != key {
			b.WriteString(codec.Gap(b.String(), text.String()))
		}
		b.WriteString(text.String())
		key = text.key
	}
	return b.String()
}

// result holds what has been gathered: the answer first, and the bridge's own words last.
func (e *encoder) result(how outcome, notes ...string) *sdk.CallToolResult {
	how.Usage = e.usage
	result := &sdk.CallToolResult{Meta: sdk.Meta{metaOutcome: how}}
	if e.session != nil {
		result.Meta[metaSession] = e.session
	}
	notes = slices.Concat(e.notes, notes)
	if answer := e.answer(); answer != "" || len(e.blocks)+len(notes) == 0 && how.Status == string(model.Finished) {
		result.Content = []sdk.Content{&sdk.TextContent{Text: answer}}
	}
	if result.Content = append(result.Content, e.blocks...); e.structured != nil {
		result.StructuredContent = e.structured
	}
	if e.view != nil {
		showView(result, e.view)
	}
	for _, note := range notes {
		result.Content = append(result.Content, ownWords(partNote, note))
	}
	return result
}

// ending is the result of a run that has ended with no question to put.
func (e *encoder) ending(end model.End, thread string, notes ...string) *sdk.CallToolResult {
	how := outcome{Status: string(end.Outcome), Thread: thread}
	var failure string
	switch end.Outcome {
	case model.Failed:
		failure = end.Err.Error()
	case model.Cancelled:
		failure = "The task was cancelled."
	case model.Paused:
		e.report(codec.Lost("a client-side tool"))
		how.Status = string(model.Failed)
		failure = "The agent stopped to have its client run " + end.Asks[0].Call.Label() + ", which an MCP host cannot do."
	case model.Finished:
		if end.Awaiting {
			how.Status = awaiting
		}
		return e.result(how, notes...)
	}
	result := e.result(how)
	result.IsError, result.Content = true, append([]sdk.Content{ownWords(partError, failure)}, result.Content...)
	return result
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// A recorder writes a run as the body of a 2026-07-28 reply to a call with the id and the progress token 1.
type recorder struct{ *encoder }

func (r recorder) Encode(dst []byte, event model.ChatEvent) []byte {
	if params := r.take(event); params != nil {
		params.ProgressToken = 1
		dst = appendEvent(dst, jsonx.Open(nil).String("jsonrpc", "2.0").String("method", "notifications/progress").Raw("params", marshal(params)))
	}
	end, ok := event.(model.End)
	if !ok {
		return dst
	}
	result := jsonx.Open(nil)
	if questions := slices.DeleteFunc(slices.Clone(end.Asks), isClientTool); end.Outcome == model.Paused && len(questions) > 0 {
		if len(questions) < len(end.Asks) {
			r.report(codec.Lost("a client-side tool"))
		}
		if len(r.blocks) > 0 || r.structured != nil {
			r.report(codec.Lost("files and data before a question"))
		}
		result = result.String("resultType", "input_required").Raw("inputRequests", marshal(inputRequests(questions)))
	} else {
		result = result.String("resultType", "complete").Merge(marshal(r.ending(end, "")))
	}
	return appendEvent(dst, jsonx.Open(nil).String("jsonrpc", "2.0").Int("id", 1).Raw("result", result.Close()))
}

// marshal writes a value of the SDK, whose tags are meant for encoding/json.
func marshal(value any) []byte {
	data, _ := json.Marshal(value) // all that it holds came from JSON
	return data
}

func appendEvent(dst []byte, message jsonx.Builder) []byte {
	return append(append(append(dst, "event: message\ndata: "...), message.Close()...), "\n\n"...)
}

func isClientTool(ask model.Ask) bool { return ask.Kind == model.ClientTool }
