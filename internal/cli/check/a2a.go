package check

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

var (
	a2aCard   = rule{"a2a/card", discovery, "An agent card has every field that the specification requires.", "One that validates the card refuses the agent."}
	a2aShape  = rule{"a2a/shape", validEvents, "A result is a task, a message or an update, with the fields of its kind in the request's version.", "The official SDKs fail the stream, or drop the event."}
	a2aFirst  = rule{"a2a/first-event", order, "A stream begins with a task, or is one message.", "It has no task to apply the update to."}
	a2aAppend = rule{"a2a/append", order, "A chunk is appended only to an artifact that was sent before.", "It has nothing to append to, so it drops the chunk or fails, and the answer is lost."}
	a2aOther  = rule{"a2a/other-task", ownThreads, "All events of a stream are of one task, in the context that the request names.", "It refuses the event, or files it under another conversation."}
	a2aTask   = rule{"a2a/task-id", uniqueIDs, "Each new task has an id of its own.", "It overwrites the earlier task."}
	a2aShared = rule{"a2a/context-id", ownThreads, "A message with no contextId begins a new context.", "Two conversations become one."}
	a2aAfter  = rule{"a2a/after-ending", oneEnding, "Nothing follows a terminal state, or a message that is the whole reply.", "It has stopped reading, so the event is lost."}
	a2aNoEnd  = rule{"a2a/no-ending", oneEnding, "A stream goes on until its task has ended or needs input.", "It is left with part of an answer, and a task that seems to work for ever."}
	a2aCancel = rule{"a2a/cancel", cancel, "A request to cancel is answered with the task, or with the error that it cannot be cancelled.", "Its stop button fails."}
	a2aFetch  = rule{"a2a/replay", replay, "A task can be fetched by its id, and with streaming, subscribed to while it runs.", "It cannot take up a task after a lost connection."}
)

// The codes of errors.
const (
	a2aNotCancelable = -32002
	a2aUnsupported   = -32004
)

// a2aMethods gives the methods of both versions one name.
var a2aMethods = map[string]string{
	"SendMessage": "send", "message/send": "send", "SendStreamingMessage": "stream", "message/stream": "stream",
	"GetTask": "get", "tasks/get": "get", "CancelTask": "cancel", "tasks/cancel": "cancel",
	"SubscribeToTask": "subscribe", "tasks/resubscribe": "subscribe",
}

var (
	a2aTerminal = []string{"completed", "failed", "canceled", "rejected"}
	a2aWaiting  = []string{"input-required", "auth-required"}
	a2aStates   = slices.Concat(a2aTerminal, a2aWaiting, []string{"submitted", "working", "unknown", "unspecified"})
)

func a2aReplies(all []capture.Exchange) []capture.Exchange {
	return slices.DeleteFunc(successes(http.MethodPost)(all), func(x capture.Exchange) bool {
		return a2aMethods[methodOf(x)] == "cancel" || strings.HasSuffix(x.Path, ":cancel")
	})
}

type a2a struct {
	*Report
	tasks     map[string]bool
	contexts  map[string]string  // the thread of each
	artifacts map[[2]string]bool // by task and id
	outcome   Test               // of a cancel
	a2aExchange
}

// An a2aExchange is what is known of one request and its reply so far.
type a2aExchange struct {
	method, task, context string
	legacy, continues     bool
	events                int
	state                 string
	// stopped says that the reply may end here, and closed that it must.
	stopped, closed bool
}

func newA2A(r *Report) judge {
	return &a2a{
		Report: r, tasks: map[string]bool{}, contexts: map[string]string{}, artifacts: map[[2]string]bool{},
		outcome: Test{Status: Untested, Note: tooQuick},
	}
}

func (j *a2a) see(x capture.Exchange, in *turn) {
	x, judged := asJSONRPC(x)
	if !judged {
		return
	}
	if x.Verb == http.MethodGet {
		j.card(x)
		return
	}
	sent := jsonx.Parse(x.Sent)
	params := sent.Object("params")
	j.a2aExchange = a2aExchange{
		method: a2aMethods[sent.String("method")], legacy: strings.Contains(sent.String("method"), "/"),
		task: cmp.Or(params.String("id"), params.Object("message").String("taskId")), context: params.Object("message").String("contextId"),
	}
	j.continues = j.task != ""
	if j.method == "cancel" && in.cancels && len(x.Got) == 0 {
		j.broke(a2aCancel, nil, "it did not answer")
	}
	if !succeeded(x) {
		j.refused(x.Got, jsonx.Parse(x.Got).Object("error").Int("code"), in)
		return
	}
	for _, data := range framesOf(x) {
		m := j.message(data)
		switch {
		case m == nil:
		case j.closed:
			j.broke(a2aAfter, data, "")
		case m.Err != nil:
			j.stopped = true
			j.refused(data, m.Err.Code, in)
		default:
			j.answered(requests{string(sent.Peek("id")): {}}, m, data)
			j.result(data, m.Result, in)
		}
	}
	switch {
	case j.method == "cancel" && in.cancels && j.state == "canceled":
		j.outcome = Test{Status: Passed}
	case j.method == "cancel" && in.cancels && j.state != "":
		j.outcome.Note = "it answered with a task that was " + j.state + ", as it may"
	case j.method == "stream" && !j.stopped && (x.Ended && !in.cancels || !in.cut):
		j.broke(a2aNoEnd, last(x), "the stream stopped after this")
	}
}

func (j *a2a) card(x capture.Exchange) {
	card := jsonx.Parse(x.Got)
	if !succeeded(x) || !jsonx.IsObject(x.Got) {
		return // there are other places to look in
	}
	form := shape("name:string description:string version:string capabilities:object ")
	if card.Peek("supportedInterfaces") == nil {
		form += "url:string skills:array defaultInputModes:array defaultOutputModes:array"
	} else { // 1.0 is ProtoJSON, which leaves out what is empty
		form += "supportedInterfaces:array skills?:array defaultInputModes?:array defaultOutputModes?:array"
	}
	j.fits(a2aCard, x.Got, "the card", card, form)
	for _, offered := range card.Objects("supportedInterfaces") {
		j.fits(a2aCard, x.Got, "an interface", offered, "url:string protocolBinding:string protocolVersion:string")
	}
	for _, skill := range card.Objects("skills") {
		j.fits(a2aCard, x.Got, "a skill", skill, "id:string name:string")
	}
}

func (j *a2a) refused(data []byte, code int64, in *turn) {
	switch {
	case j.method == "get" && in.replays, j.method == "subscribe" && in.replays && code == rpc.CodeNoMethod:
		j.broke(a2aFetch, data, "")
	case j.method != "cancel" || !in.cancels:
	case code == a2aNotCancelable || code == a2aUnsupported:
		j.outcome.Note = "it said that the task cannot be cancelled, as it may"
	default:
		j.broke(a2aCancel, data, "")
	}
}

// unwrap returns the kind of a result, in the words of 0.3, and its object.
func (j *a2a) unwrap(result *jsonx.Object) (kind string, o *jsonx.Object) {
	if j.legacy {
		return result.String("kind"), result
	} else if j.method == "get" || j.method == "cancel" {
		return "task", result
	}
	for member, kind := range map[string]string{"task": "task", "message": "message", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"} {
		if jsonx.IsObject(result.Peek(member)) {
			return kind, result.Object(member)
		}
	}
	return "", result
}

func (j *a2a) result(data, result []byte, in *turn) {
	kind, o := j.unwrap(jsonx.Parse(result))
	// 0.3 leaves the first event open, and agents answer a paused task with updates alone.
	if j.events++; j.events == 1 && strings.HasSuffix(kind, "-update") && !j.legacy && (!j.continues || j.method == "subscribe") {
		j.broke(a2aFirst, data, "")
	}
	switch kind {
	case "message":
		j.parts(data, "a message", o, "messageId:string role:string parts:array")
		j.stopped, j.closed = true, j.events == 1
	case "task":
		j.fits(a2aShape, data, "a task", o, "id:string status:object artifacts?:array history?:array")
		j.belongs(data, o.String("id"), o.String("contextId"), in)
		j.status(data, o.Object("status"))
		for _, artifact := range o.Objects("artifacts") {
			j.artifact(data, artifact, false)
		}
		j.closed = j.closed && !j.continues // a snapshot may be followed by the update that led to it
	case "status-update":
		j.fits(a2aShape, data, "a status update", o, "taskId:string contextId:string status:object")
		j.belongs(data, o.String("taskId"), o.String("contextId"), in)
		j.status(data, o.Object("status"))
	case "artifact-update":
		j.fits(a2aShape, data, "an artifact update", o, "taskId:string contextId:string artifact:object append?:boolean lastChunk?:boolean")
		j.belongs(data, o.String("taskId"), o.String("contextId"), in)
		j.artifact(data, o.Object("artifact"), o.Bool("append"))
	default:
		j.broke(a2aShape, data, "it is of no kind that this version has")
	}
}

func (j *a2a) belongs(data []byte, task, context string, in *turn) {
	if j.task == "" && j.tasks[task] {
		j.broke(a2aTask, data, "an earlier message had the task "+task)
	}
	if thread := j.contexts[context]; j.context == "" && context != "" && thread != "" && thread != in.thread {
		j.broke(a2aShared, data, "another thread had the context "+context)
	}
	j.task, j.context = cmp.Or(j.task, task), cmp.Or(j.context, context)
	if cmp.Or(task, j.task) != j.task || cmp.Or(context, j.context) != j.context {
		j.broke(a2aOther, data, "it should be of the task "+j.task+" in the context "+j.context)
	}
	j.tasks[task], j.contexts[context] = task != "", in.thread
}

func (j *a2a) status(data []byte, status *jsonx.Object) {
	name, current := strings.CutPrefix(status.String("state"), "TASK_STATE_")
	if j.state = name; current {
		j.state = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	}
	if !slices.Contains(a2aStates, j.state) || current == j.legacy {
		j.broke(a2aShape, data, "this version has no state "+string(status.Peek("state")))
	}
	j.closed = slices.Contains(a2aTerminal, j.state)
	j.stopped = j.closed || slices.Contains(a2aWaiting, j.state)
	if jsonx.IsObject(status.Peek("message")) {
		j.parts(data, "a status message", status.Object("message"), "messageId:string role:string parts?:array")
	}
}

func (j *a2a) artifact(data []byte, artifact *jsonx.Object, appends bool) {
	j.parts(data, "an artifact", artifact, "artifactId:string parts?:array")
	key := [2]string{j.task, artifact.String("artifactId")}
	if appends && !j.artifacts[key] {
		j.broke(a2aAppend, data, "the task has no artifact "+key[1])
	}
	j.artifacts[key] = true
}

func (j *a2a) parts(data []byte, what string, holder *jsonx.Object, form shape) {
	j.fits(a2aShape, data, what, holder, form)
	for _, part := range holder.Objects("parts") {
		if j.legacy {
			content := map[string]shape{"text": "text:string", "data": "data:object", "file": "file:object"}[part.String("kind")]
			j.fits(a2aShape, data, "a part", part, "kind:'text'|'data'|'file' "+content)
		} else if !slices.ContainsFunc([]string{"text", "raw", "url", "data"}, func(name string) bool { return part.Peek(name) != nil }) {
			j.broke(a2aShape, data, "a part has none of text, raw, url and data")
		}
	}
}

func (j *a2a) cancelled() (Status, string) { return j.outcome.Status, j.outcome.Note }
