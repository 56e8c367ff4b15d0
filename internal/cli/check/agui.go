package check

import (
	"cmp"
	"slices"
	"strings"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
)

const aguiFails = "@ag-ui/client fails the run with an error."

var (
	aguiShape   = rule{"agui/shape", validEvents, "An event is a JSON object with the fields of its type, and leaves out those that it has no value for.", aguiFails}
	aguiUnknown = rule{"agui/unknown-type", validEvents, "An event has one of AG-UI's types; an agent's own go in CUSTOM.", "@ag-ui/client 1.x drops it, and 0.x fails the run."}
	aguiFirst   = rule{"agui/first-event", order, "A run begins with one RUN_STARTED.", aguiFails}
	aguiClosed  = rule{"agui/not-open", order, "Content and an end follow a start with the same id.", aguiFails}
	aguiOpen    = rule{"agui/left-open", order, "Every message, tool call, step and sub-agent is closed before RUN_FINISHED.", aguiFails}
	aguiTwice   = rule{"agui/started-twice", uniqueIDs, "What is open is not started again.", aguiFails}
	aguiCall    = rule{"agui/call-id", uniqueIDs, "A tool call is sent once, under an id of its own.",
		"@ag-ui/client 0.x joins both arguments into one string that is not JSON, and 1.x overwrites the first."}
	aguiMessage = rule{"agui/message-id", uniqueIDs, "A message's id is unique in its thread.", "It appends the text to the earlier turn's message, and shows no new one."}
	aguiEcho    = rule{"agui/run-ids", ownThreads, "RUN_STARTED has the threadId of the request.", "One that files events by thread puts them in the wrong one."}
	aguiAfter   = rule{"agui/after-ending", oneEnding, "A run has one RUN_FINISHED or RUN_ERROR, and only a new run may follow it.", aguiFails}
	aguiNoEnd   = rule{"agui/no-ending", oneEnding, "A run ends with RUN_FINISHED or RUN_ERROR.", "@ag-ui/client takes the partial answer for a whole one."}
)

var aguiShapes = map[string]shape{
	"RUN_STARTED":               "threadId:string runId:string parentRunId?:string",
	"RUN_FINISHED":              "threadId:string runId:string outcome?:object|null usage?:array",
	"RUN_ERROR":                 "message:string code?:string",
	"STEP_STARTED":              "stepName:string",
	"STEP_FINISHED":             "stepName:string",
	"TEXT_MESSAGE_START":        "messageId:string role?:'assistant'|'user'|'system'|'developer' name?:string",
	"TEXT_MESSAGE_CONTENT":      "messageId:string delta:string",
	"TEXT_MESSAGE_END":          "messageId:string",
	"TEXT_MESSAGE_CHUNK":        "messageId?:string delta?:string",
	"TOOL_CALL_START":           "toolCallId:string toolCallName:string parentMessageId?:string|null",
	"TOOL_CALL_ARGS":            "toolCallId:string delta:string",
	"TOOL_CALL_END":             "toolCallId:string",
	"TOOL_CALL_CHUNK":           "toolCallId?:string toolCallName?:string delta?:string",
	"TOOL_CALL_RESULT":          "messageId:string toolCallId:string content:string|array role?:'tool'",
	"REASONING_START":           "messageId:string",
	"REASONING_END":             "messageId:string",
	"REASONING_MESSAGE_START":   "messageId:string role:string",
	"REASONING_MESSAGE_CONTENT": "messageId:string delta:string",
	"REASONING_MESSAGE_END":     "messageId:string",
	"REASONING_MESSAGE_CHUNK":   "messageId?:string delta?:string",
	"REASONING_ENCRYPTED_VALUE": "subtype:'message'|'tool-call' entityId:string encryptedValue:string",
	"STATE_SNAPSHOT":            "snapshot:any",
	"STATE_DELTA":               "delta:array",
	"MESSAGES_SNAPSHOT":         "messages:array",
	"ACTIVITY_SNAPSHOT":         "messageId:string activityType:string content:object replace?:boolean",
	"ACTIVITY_DELTA":            "messageId:string activityType:string patch:array",
	"SUBAGENT_STARTED":          "subagentRunId:string name:string",
	"SUBAGENT_FINISHED":         "subagentRunId:string",
	"SUBAGENT_ERROR":            "subagentRunId:string message:string",
	"CUSTOM":                    "name:string",
	"RAW":                       "event:any source?:string",

	// These are of 0.x.
	"THINKING_START": "", "THINKING_END": "",
	"THINKING_TEXT_MESSAGE_START": "", "THINKING_TEXT_MESSAGE_CONTENT": "delta:string", "THINKING_TEXT_MESSAGE_END": "",
}

type agui struct {
	*Report
	// used has the turn in which each message and call of a thread began.
	used map[[2]string]*turn

	// These are of one response.
	in      *turn
	thread  string // that the request named
	running bool
	ending  string
	open    spans
	calls   map[string]bool
	chunked map[string]string // the id that each type of chunk last named
}

func newAGUI(r *Report) judge { return &agui{Report: r, used: map[[2]string]*turn{}} }

func (j *agui) see(x capture.Exchange, in *turn) {
	if !succeeded(x) {
		return
	}
	*j = agui{Report: j.Report, used: j.used, in: in, thread: jsonx.Parse(x.Sent).String("threadId"), calls: map[string]bool{}, chunked: map[string]string{}}
	for _, event := range framesOf(x) {
		o, ok := j.object(aguiShape, event)
		if !ok || !j.fits(aguiShape, event, "an event", o, "type:string") {
			continue
		}
		kind := o.String("type")
		form, known := aguiShapes[kind]
		if !known {
			j.warn(aguiUnknown, event, kind)
			continue
		}
		j.fits(aguiShape, event, kind, o, form+" timestamp?:number")
		if j.lifecycle(event, kind, o) {
			j.content(event, kind, o)
		}
	}
	if j.ending != "" {
		j.stream(x, in)
	} else if !in.cut {
		j.broke(aguiNoEnd, last(x), "the stream stopped after this")
	}
}

// lifecycle reports whether an event is content of a run.
func (j *agui) lifecycle(event []byte, kind string, o *jsonx.Object) bool {
	switch {
	case kind == "RUN_STARTED":
		if j.running {
			j.broke(aguiFirst, event, "a run is in progress")
		} else if thread := o.String("threadId"); thread != j.thread {
			j.warn(aguiEcho, event, "the request had "+j.thread)
		}
		j.running, j.ending = true, ""
		return false
	case j.ending == "RUN_FINISHED" && kind == "RUN_ERROR": // clients take it as a next run that failed to start
		j.warn(aguiLateError, event, "")
	case j.ending != "":
		j.broke(aguiAfter, event, "it came after "+j.ending)
		return false
	case !j.running && kind != "RUN_ERROR":
		j.broke(aguiFirst, event, "it came first")
	}
	if j.running = kind != "RUN_FINISHED" && kind != "RUN_ERROR"; j.running {
		return true
	}
	if kind == "RUN_FINISHED" {
		if len(j.open) > 0 {
			j.broke(aguiOpen, event, "still open: "+j.open.String())
		}
		j.outcome(event, o)
	}
	j.ending, j.open = kind, nil
	return false
}

var aguiLateError = rule{"agui/late-error", oneEnding, "A run that has finished does not fail.", "It reports a success, and then an error."}

func (j *agui) outcome(event []byte, o *jsonx.Object) {
	outcome := o.Object("outcome")
	if !jsonx.IsObject(o.Peek("outcome")) || !j.fits(aguiShape, event, "the outcome", outcome, "type:'success'|'interrupt'|'cancelled'") {
		return
	}
	interrupts := outcome.Objects("interrupts")
	if outcome.String("type") == "interrupt" && len(interrupts) == 0 {
		j.broke(aguiShape, event, "the outcome has no interrupts")
	}
	for _, interrupt := range interrupts {
		j.fits(aguiShape, event, "an interrupt", interrupt, "id:string reason:string")
	}
}

func (j *agui) content(event []byte, kind string, o *jsonx.Object) {
	cut := strings.LastIndexByte(kind, '_')
	family, verb := kind[:max(cut, 0)], kind[cut+1:]
	id := cmp.Or(o.String("toolCallId"), o.String("messageId"), strings.TrimSpace(o.String("stepName")+" "+o.String("subagentRunId")))
	span := strings.ToLower(strings.ReplaceAll(family, "_", " ")) + " " + id
	switch verb {
	case "START", "STARTED":
		if !j.open.open(span) {
			j.broke(aguiTwice, event, span+" is open")
		} else {
			j.began(event, family, id)
		}
	case "CONTENT", "ARGS":
		if !slices.Contains(j.open, span) {
			j.broke(aguiClosed, event, span+" is not open")
		}
	case "END", "FINISHED", "ERROR":
		if !j.open.close(span) {
			j.broke(aguiClosed, event, span+" is not open")
		}
	case "CHUNK":
		lane := kind + o.String("subagentRunId")
		if id = cmp.Or(o.String("toolCallId"), o.String("messageId"), j.chunked[lane]); id == "" {
			j.broke(aguiClosed, event, "the first chunk has no id")
		} else if id != j.chunked[lane] && family != "TOOL_CALL" {
			j.began(event, family, id)
		}
		j.chunked[lane] = id
	}
}

func (j *agui) began(event []byte, family, id string) {
	key := [2]string{j.in.thread, family + " " + id}
	earlier := j.used[key] != nil && j.used[key] != j.in
	j.used[key] = j.in
	switch {
	case family == "TOOL_CALL" && j.calls[id]:
		j.broke(aguiCall, event, "the call "+id+" was sent before")
	case family == "TOOL_CALL":
		if j.calls[id] = true; earlier { // some models count their calls anew in each turn
			j.warn(aguiCall, event, "an earlier turn had the call "+id)
		}
	case strings.HasSuffix(family, "_MESSAGE") && id != "" && earlier:
		j.broke(aguiMessage, event, "an earlier turn had the message "+id)
	}
}
