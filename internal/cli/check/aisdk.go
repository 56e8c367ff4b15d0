package check

import (
	"slices"
	"strings"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
)

const aisdkFails = "useChat fails the turn with an error."

var (
	aisdkShape  = rule{"aisdk/shape", validEvents, "A chunk has one of the SDK's types, and the fields of that type.", aisdkFails}
	aisdkHeader = rule{"aisdk/header", validEvents, "The response has the header x-vercel-ai-ui-message-stream: v1.", "useChat does without it, but other clients tell the format by it."}
	aisdkClosed = rule{"aisdk/not-open", order, "A delta or an end follows a start with the same id, in the same step.", aisdkFails}
	aisdkNoCall = rule{"aisdk/no-call", order, "An output or an approval follows the input of its call.", aisdkFails}
	aisdkOpen   = rule{"aisdk/left-open", order, "Text and reasoning are ended before their message is.", "The part stays in the state \"streaming\" for good."}
	aisdkTwice  = rule{"aisdk/started-twice", uniqueIDs, "A part that is open is not started again.", "It makes a second part, and the first stays in the state \"streaming\"."}
	aisdkCall   = rule{"aisdk/call-id", uniqueIDs, "A tool call is sent once, under an id of its own.", "It overwrites the first call, or shows two and settles one."}
	aisdkReused = rule{"aisdk/message-id", uniqueIDs, "The reply to a new message has a new id.", "The chat has two messages with one key, so editing or storing one hits the other."}
	aisdkAfter  = rule{"aisdk/after-ending", oneEnding, "Nothing follows [DONE].", "useChat reads on, but a client that stops at [DONE] loses the rest."}
	aisdkFinish = rule{"aisdk/finished-twice", oneEnding, "A message has one finish.", "useChat reads on, but a client that stops at the first loses the rest."}
	aisdkNoEnd  = rule{"aisdk/no-ending", oneEnding, "A stream says that it is complete.", "useChat cannot tell it from one that was cut off, and shows either as a success."}
)

var aisdkShapes = map[string]shape{
	"start":                  "messageId?:string",
	"finish":                 "finishReason?:'stop'|'length'|'content-filter'|'tool-calls'|'error'|'other'|'unknown'|'interrupted'",
	"abort":                  "reason?:string",
	"error":                  "errorText:string",
	"message-metadata":       "",
	"start-step":             "",
	"finish-step":            "",
	"reset-step":             "",
	"text-start":             "id:string",
	"text-delta":             "id:string delta:string",
	"text-end":               "id:string",
	"reasoning-start":        "id:string",
	"reasoning-delta":        "id:string delta:string",
	"reasoning-end":          "id:string",
	"reasoning-file":         "url:string mediaType:string",
	"tool-input-start":       "toolCallId:string toolName:string title?:string",
	"tool-input-delta":       "toolCallId:string inputTextDelta:string",
	"tool-input-available":   "toolCallId:string toolName:string title?:string",
	"tool-input-error":       "toolCallId:string toolName:string errorText:string",
	"tool-output-available":  "toolCallId:string preliminary?:boolean",
	"tool-output-error":      "toolCallId:string errorText:string",
	"tool-output-denied":     "toolCallId:string",
	"tool-approval-request":  "approvalId:string toolCallId:string",
	"tool-approval-response": "approvalId:string approved:boolean",
	"source-url":             "sourceId:string url:string title?:string",
	"source-document":        "sourceId:string mediaType:string title:string filename?:string",
	"file":                   "url:string mediaType:string",
	"data":                   "id?:string transient?:boolean",
	"custom":                 "kind:string",
	"steering-message":       "id:string parts:array",
}

type aisdk struct {
	*Report
	// used has the turn of each message of a thread, and calls those of each turn.
	used  map[[2]string]*turn
	calls map[*turn]map[string]bool

	// These are of one response.
	in        *turn
	open      spans
	abandoned spans           // by the end of their step
	streamed  map[string]bool // calls that have had a start
	complete  map[string]bool // calls that have all of their input
	settled   map[string]bool // calls that are too far along to be announced
}

func newAISDK(r *Report) judge {
	return &aisdk{Report: r, used: map[[2]string]*turn{}, calls: map[*turn]map[string]bool{}}
}

func (j *aisdk) see(x capture.Exchange, in *turn) {
	if !succeeded(x) {
		return
	}
	*j = aisdk{Report: j.Report, used: j.used, calls: j.calls, in: in, streamed: map[string]bool{}, complete: map[string]bool{}, settled: map[string]bool{}}
	if j.calls[in] == nil {
		j.calls[in] = map[string]bool{}
	}
	if isDataStream(x) {
		j.dataStream(x)
		return
	}
	finished, aborted, done := false, false, false
	for _, chunk := range framesOf(x) {
		if done {
			j.broke(aisdkAfter, chunk, "")
			continue
		}
		if done = string(chunk) == "[DONE]"; done {
			continue
		}
		switch kind := j.chunk(chunk); {
		case kind == "error": // no client reads on
			return
		case kind == "abort":
			aborted = true
		case kind == "finish" && finished:
			j.warn(aisdkFinish, chunk, "")
		case kind == "finish":
			finished = true
		}
	}
	switch open := slices.Concat(j.abandoned, j.open); {
	case in.cut || aborted:
	case !finished && !done:
		j.broke(aisdkNoEnd, last(x), "the stream stopped after this, with no finish and no [DONE]")
	case len(open) > 0:
		j.broke(aisdkOpen, last(x), "still open: "+open.String())
	default:
		if j.stream(x, in); x.Header.Get("X-Vercel-Ai-Ui-Message-Stream") == "" {
			j.warn(aisdkHeader, []byte("(the response's headers)"), "")
		}
	}
}

// chunk judges one, and returns its type.
func (j *aisdk) chunk(chunk []byte) string {
	o, ok := j.object(aisdkShape, chunk)
	if !ok || !j.fits(aisdkShape, chunk, "a chunk", o, "type:string") {
		return ""
	}
	kind := o.String("type")
	form, known := aisdkShapes[kind]
	if strings.HasPrefix(kind, "data-") {
		form = aisdkShapes["data"]
	} else if !known || kind == "data" {
		j.broke(aisdkShape, chunk, "there is no type "+kind)
		return ""
	}
	j.fits(aisdkShape, chunk, kind, o, form+" providerMetadata?:object providerExecuted?:boolean dynamic?:boolean")
	family, _, _ := strings.Cut(kind, "-")
	span := family + " " + o.String("id")
	switch kind {
	case "start":
		if key := [2]string{j.in.thread, o.String("messageId")}; key[1] != "" {
			if j.used[key] != nil && j.used[key] != j.in {
				j.broke(aisdkReused, chunk, "an earlier turn had the message "+key[1])
			}
			j.used[key] = j.in
		}
	case "text-start", "reasoning-start":
		if !j.open.open(span) {
			j.broke(aisdkTwice, chunk, span+" is open")
		}
	case "text-delta", "reasoning-delta":
		if !slices.Contains(j.open, span) {
			j.broke(aisdkClosed, chunk, span+" is not open")
		}
	case "text-end", "reasoning-end":
		if !j.open.close(span) {
			j.broke(aisdkClosed, chunk, span+" is not open")
		}
	case "start-step":
		for id, complete := range j.complete {
			j.settled[id] = j.settled[id] || complete
		}
	case "finish-step":
		j.abandoned, j.open = append(j.abandoned, j.open...), nil
	case "reset-step":
		j.open = nil
		clear(j.streamed)
		clear(j.complete)
		clear(j.settled)
	default:
		if id := o.String("toolCallId"); id != "" {
			j.tool(chunk, kind, id)
		}
	}
	return kind
}

func (j *aisdk) tool(chunk []byte, kind, id string) {
	switch kind {
	case "tool-input-start", "tool-input-available", "tool-input-error":
		// Within its step and before its output, a call may be sent again, and is updated in place.
		if j.settled[id] {
			j.broke(aisdkCall, chunk, "the call "+id+" was sent before")
		}
		j.calls[j.in][id], j.streamed[id] = true, j.streamed[id] || kind == "tool-input-start"
		j.complete[id] = kind != "tool-input-start"
	case "tool-input-delta":
		if !j.streamed[id] {
			j.broke(aisdkClosed, chunk, "the input of "+id+" had no start")
		}
	default:
		if !j.calls[j.in][id] {
			j.broke(aisdkNoCall, chunk, "the message has no call "+id)
		}
		j.settled[id] = j.settled[id] || strings.HasPrefix(kind, "tool-output")
	}
}

// dataParts are the parts of version 4 by their code: the type of the value, and for
// an object its shape and the chunk that it stands for.
var dataParts = map[string]struct {
	value string
	shape shape
	like  string
}{
	"0": {value: "string"}, "g": {value: "string"}, "3": {value: "string"}, "2": {value: "array"}, "8": {value: "array"},
	"b": {"object", "toolCallId:string toolName:string", "tool-input-start"},
	"c": {"object", "toolCallId:string argsTextDelta:string", "tool-input-delta"},
	"9": {"object", "toolCallId:string toolName:string args:object|array|null", "tool-input-available"},
	"a": {"object", "toolCallId:string result:any", "tool-output-available"},
	"d": {"object", "finishReason:string", ""},
	"e": {"object", "finishReason:string", ""},
	"f": {"object", "messageId:string", ""},
	"h": {"object", "", ""},
	"i": {"object", "data:string", ""},
	"j": {"object", "signature:string", ""},
	"k": {"object", "data:string mimeType:string", ""},
}

func (j *aisdk) dataStream(x capture.Exchange) {
	finished := false
	for _, line := range framesOf(x) {
		code, value, _ := strings.Cut(string(line), ":")
		part, known := dataParts[code]
		data := []byte(strings.TrimSpace(value))
		switch o := jsonx.Parse(data); {
		case !known || !jsonx.Valid(data):
			j.broke(aisdkShape, line, "a line must be CODE:JSON, with a code that version 4 has")
		case typeOf(data) != part.value:
			j.broke(aisdkShape, line, "the value of part "+code+" must be "+part.value)
		case !j.fits(aisdkShape, line, "part "+code, o, part.shape):
		case part.like != "":
			j.tool(line, part.like, o.String("toolCallId"))
		case code == "3":
			return
		case code == "d" && finished:
			j.warn(aisdkFinish, line, "")
		case code == "d":
			finished = true
		}
	}
	if !finished && !j.in.cut { // the SDK's own createDataStream writes none
		j.warn(aisdkNoEnd, last(x), "the stream stopped after this, with no part d")
	}
}
