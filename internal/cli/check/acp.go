package check

import (
	"maps"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

var (
	acpGreeting = rule{"acp/initialize", discovery, "The result of initialize has the protocol's version, and that of session/new a session's id.", "It cannot begin."}
	acpShape    = rule{"acp/shape", validEvents, "A message has the fields that the schema requires.", "The official SDKs refuse the message, so its content never shows."}
	acpMethod   = rule{"acp/capability", validEvents, "An agent uses a client's files and terminals only if the client offered them.", "It answers that there is no such method."}
	acpSession  = rule{"acp/unknown-session", ownThreads, "An update names the session that it belongs to.", "It drops the update."}
	acpShared   = rule{"acp/session-id", ownThreads, "Each new session has an id of its own.", "Two conversations become one."}
	acpCall     = rule{"acp/call-id", uniqueIDs, "A tool call's id is unique in its session.", "It overwrites the earlier call."}
	acpNoCall   = rule{"acp/no-call", order, "An update of a tool call follows the call.", "It drops the update, or shows a call with no title."}
	acpLate     = rule{"acp/after-ending", order, "The response to a prompt ends its turn, so the answer comes before it.",
		"It has closed the turn, so the text is lost or lands in the next answer."}
	acpNoEnd  = rule{"acp/no-ending", oneEnding, "A prompt is answered with a stop reason or an error.", "It shows the agent as busy until the connection ends."}
	acpCancel = rule{"acp/cancel", cancel, "After session/cancel the agent stops, and answers the prompt with the stop reason \"cancelled\".",
		"Its stop button does nothing, or the user is shown an error."}
)

var acpUpdates = map[string]shape{
	"agent_message_chunk":       "content:object",
	"agent_thought_chunk":       "content:object",
	"user_message_chunk":        "content:object",
	"tool_call":                 "toolCallId:string title:string " + acpStatus,
	"tool_call_update":          "toolCallId:string " + acpStatus,
	"plan":                      "entries:array",
	"available_commands_update": "availableCommands:array",
	"current_mode_update":       "currentModeId:string",
	"config_option_update":      "configOptions:array",
	"usage_update":              "used:number size:number",
}

const acpStatus = "status?:'pending'|'in_progress'|'completed'|'failed'|null content?:array|null"

// raceTime is how long after a cancel a turn may still end as if there had been none.
const raceTime = time.Second

type acp struct {
	*Report
	waiting  requests
	sessions map[string]*acpSessionState
	// lastGot is the agent's last message, and outcome how it took a cancel.
	lastGot []byte
	outcome Status
}

type acpSessionState struct {
	prompted bool
	// over has the calls of this turn, and whether each has ended. earlier has those of other turns.
	over, earlier map[string]bool
}

func newACPSession() *acpSessionState {
	return &acpSessionState{over: map[string]bool{}, earlier: map[string]bool{}}
}

func newACP(r *Report) judge {
	return &acp{Report: r, waiting: requests{}, sessions: map[string]*acpSessionState{}}
}

func (j *acp) about(session string, methods ...string) *request {
	return j.waiting.find(func(call *request) bool {
		return call.params.String("sessionId") == session && slices.Contains(methods, call.method)
	})
}

func (j *acp) see(x capture.Exchange, in *turn) {
	switch call := j.waiting.sent(x.Sent); {
	case call == nil:
	case call.method == "initialize": // a new process may count its sessions anew
		clear(j.sessions)
	case call.method == "session/cancel":
		if prompt := j.about(call.params.String("sessionId"), "session/prompt"); prompt != nil && in.cancels {
			prompt.cancelled = x.At
		}
	}
	if x.Got == nil {
		return
	}
	m := j.message(x.Got)
	if m == nil {
		return
	}
	j.lastGot = x.Got
	switch params := jsonx.Parse(m.Params); {
	case m.Method == "":
		if call := j.answered(j.waiting, m, x.Got); call != nil {
			j.response(x, call, m)
		}
	case m.Method == "session/update":
		if j.fits(acpShape, x.Got, m.Method, params, "sessionId:string update:object") {
			j.update(x.Got, params.String("sessionId"), params.Object("update"))
		}
	case m.Method == "session/request_permission":
		j.fits(acpShape, x.Got, m.Method, params, "sessionId:string toolCall:object options:array")
		j.fits(acpShape, x.Got, "its call", params.Object("toolCall"), "toolCallId:string")
		for _, option := range params.Objects("options") {
			j.fits(acpShape, x.Got, "an option", option, "optionId:string name:string kind:'allow_once'|'allow_always'|'reject_once'|'reject_always'")
		}
		if s, id := j.sessions[params.String("sessionId")], params.Object("toolCall").String("toolCallId"); s != nil && !s.over[id] {
			s.over[id] = false // this may be the first word of the call
		}
	case strings.HasPrefix(m.Method, "fs/"), strings.HasPrefix(m.Method, "terminal/"):
		j.broke(acpMethod, x.Got, "")
	}
}

func (j *acp) response(x capture.Exchange, call *request, m *rpc.Message) {
	result := jsonx.Parse(m.Result)
	if !call.cancelled.IsZero() {
		switch reason := result.String("stopReason"); {
		case reason == "cancelled":
			j.outcome = Passed
		case m.Err != nil:
			j.broke(acpCancel, x.Got, "it answered with an error")
		case x.At.Sub(call.cancelled) > raceTime:
			j.broke(acpCancel, x.Got, "it went on for "+x.At.Sub(call.cancelled).Round(100*time.Millisecond).String())
		}
	}
	if m.Err != nil {
		return
	}
	switch call.method {
	case "initialize":
		j.fits(acpGreeting, x.Got, "the result", result, "protocolVersion:number agentCapabilities?:object authMethods?:array")
	case "session/new":
		id := result.String("sessionId")
		if j.fits(acpGreeting, x.Got, "the result", result, "sessionId:string") && j.sessions[id] != nil {
			j.broke(acpShared, x.Got, "")
		}
		j.sessions[id] = newACPSession()
	case "session/prompt":
		j.fits(acpShape, x.Got, "the result", result, "stopReason:'end_turn'|'max_tokens'|'max_turn_requests'|'refusal'|'cancelled'")
		if s := j.sessions[call.params.String("sessionId")]; s != nil {
			s.prompted = true
			maps.Copy(s.earlier, s.over)
			clear(s.over)
		}
	case "session/load", "session/resume":
		if id := call.params.String("sessionId"); j.sessions[id] == nil {
			j.sessions[id] = newACPSession()
		}
	}
}

func (j *acp) update(event []byte, session string, u *jsonx.Object) {
	kind := u.String("sessionUpdate")
	if !j.fits(acpShape, event, "an update", u, "sessionUpdate:string "+acpUpdates[kind]) {
		return
	}
	isChunk := strings.HasSuffix(kind, "_chunk") && acpUpdates[kind] != ""
	if isChunk {
		j.block(acpShape, event, u.Object("content"))
	}
	s, id := j.sessions[session], u.String("toolCallId")
	switch {
	case j.about(session, "session/load", "session/resume") != nil: // it tells of the past
	case s == nil:
		if j.about("", "session/new") == nil {
			j.broke(acpSession, event, "there is no session "+session)
		}
	case isChunk && s.prompted && j.about(session, "session/prompt") == nil:
		j.broke(acpLate, event, "")
	case kind == "tool_call" || kind == "tool_call_update":
		over, known := s.over[id]
		_, old := s.earlier[id]
		switch {
		case kind == "tool_call" && over:
			j.broke(acpCall, event, "the call "+id+" has ended")
		case kind == "tool_call" && old: // some models count their calls anew in each turn
			j.warn(acpCall, event, "an earlier turn had the call "+id)
		case kind != "tool_call" && !known && !old:
			j.warn(acpNoCall, event, "")
		}
		s.over[id] = over || u.String("status") == "completed" || u.String("status") == "failed"
	}
}

// stopped judges a prompt that is still open when its turn is over.
func (j *acp) stopped(in *turn) {
	for id, call := range j.waiting {
		switch {
		case call.method != "session/prompt":
			continue
		case !call.cancelled.IsZero():
			j.broke(acpCancel, j.lastGot, "it did not answer the prompt; this was its last message")
		case !in.cut:
			j.broke(acpNoEnd, j.lastGot, "this was its last message")
		}
		j.waiting[id] = &request{params: call.params, method: "given up"}
	}
}

func (j *acp) cancelled() (Status, string) {
	if j.outcome == Passed {
		return Passed, ""
	}
	return Untested, tooQuick
}
