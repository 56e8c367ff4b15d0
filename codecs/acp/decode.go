package acp

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A decoder reads what an agent sends during one prompt. It holds back a call's input
// and its question while more of them may come, until settle is called.
type decoder struct {
	emit func(model.ChatEvent)
	// agent is the agent's own name, which tells where it keeps a tool's name.
	agent string
	// stale are the calls that earlier turns left open, whose output may still trickle in.
	stale map[string]bool
	// drop, if set, is told of a question that will get no answer.
	drop func(*question)
	// show, if set, puts a question in place of the event for it.
	show func(*question, model.Ask)
	// native says that the client speaks ACP too, and so can use what the model has no place
	// for. terminals says that it draws a command's output from _meta.
	native, terminals bool

	calls map[string]*call
	// open are the calls that are not over, in order. begun counts all, and earlier those from before the prompt's result.
	open           []*call
	begun, earlier int

	questions []*question
	asked     int
	// unsettled says that settle has work to do.
	unsettled bool
	// refused says that a question was answered with a no.
	refused bool
	// broke says that the turn has failed, whatever its stop reason, and complaint may say why.
	broke     bool
	complaint string
	// cost is the session's, as the agent last gave it.
	cost model.Cost
	// usage has what the agent gave as it went, for a result that has none.
	usage []model.Usage

	text            openText
	deltas          jsonx.Deltas
	update, content jsonx.Object
	last            struct{ kind, block, message string }
}

// openText tells one text from the next, since ACP marks no start or end.
type openText struct {
	open, reasoning bool
	message, by     string
}

// take reads the parameters of a request or a notification.
func (d *decoder) take(method string, id []byte, params *jsonx.Object) {
	switch {
	case method == methodUpdate:
		d.readUpdate(params.Peek("update"))
	case method == methodPermission && id != nil:
		d.permission(id, params)
	case method == methodElicit && id != nil:
		d.elicitation(id, params)
	case method == methodWithdraw:
		d.withdraw(func(q *question) bool { return bytes.Equal(q.request, params.Peek("requestId")) })
	}
}

func (d *decoder) readUpdate(data []byte) {
	u := &d.update
	if u.Nest("content", &d.content); u.Parse(data) != nil {
		d.emit(codec.Malformed("a session/update has no update"))
		return
	}
	switch kind := u.Intern("sessionUpdate", &d.last.kind); kind {
	case "agent_message_chunk", "agent_thought_chunk":
		switch {
		case !jsonx.IsObject(u.Peek("content")):
			d.emit(codec.Malformed("a chunk has no content"))
		case isBlank(d.content.Peek("text")):
			d.emptyChunk(kind, u, data)
		default:
			d.chunk(kind, u)
		}
	case "tool_call", "tool_call_update":
		d.toolUpdate(u, data, kind == "tool_call")
	case "plan":
		entries := cmp.Or(string(u.Value("entries")), "[]")
		d.emit(model.Activity{ID: model.PlanActivity, Type: model.PlanActivity, Content: jsonx.Open(nil).Raw("entries", []byte(entries)).Close(), Extra: d.ownMeta(u)})
	case "user_message_chunk", "current_mode_update", "config_option_update":
		// The first is an echo, and the others change the session, which tells of them.
	case "":
		d.emit(codec.Malformed("an update has no kind"))
	default:
		d.other(kind, u, data)
	}
}

func (d *decoder) chunk(kind string, u *jsonx.Object) {
	if d.unsettled {
		d.settleCalls(false)
	}
	if d.content.Intern("type", &d.last.block) != "text" {
		if event, ok := d.withChunk(readBlock(&d.content), u).(model.ChatEvent); ok {
			d.emit(event)
		} else {
			d.emit(codec.Lost("content of the type " + strconv.Quote(d.last.block)))
		}
		return
	}
	if !isText(d.content.Peek("text")) {
		d.emit(codec.Malformed("a chunk of text has no text"))
		return
	}
	if noted := readNotes(u); !noted.Wording {
		d.say(kind, u.Intern("messageId", &d.last.message), d.content.Peek("text"), noted.By, d.ownText(u))
	}
}

// say adds to the text of a kind of chunk. by is the sub-agent that speaks, if any.
func (d *decoder) say(kind, message string, quoted []byte, by string, extra *model.Extra) {
	if d.unsettled {
		d.settleCalls(false)
	}
	text := openText{open: true, reasoning: kind == "agent_thought_chunk", message: message, by: by}
	if text != d.text {
		d.endText()
		if d.text = text; by != "" {
			d.emit(model.TextStart{Reasoning: text.reasoning, Subagent: by})
		}
	}
	delta := d.deltas.Unquote(quoted, kind)
	if text.message == "" && !text.reasoning {
		d.complaint = delta // codex-acp gives an id to all text but its errors
	}
	d.emit(model.TextDelta{Text: delta, Reasoning: text.reasoning, Extra: extra})
}

func (d *decoder) emptyChunk(kind string, u *jsonx.Object, data []byte) {
	d.usage = append(d.usage, qwenUsage(u)...)
	if d.ownMeta(u) != nil {
		d.emit(model.Raw{Protocol: protocol, Name: kind, Value: bytes.Clone(data), Redundant: true})
	}
}

// ownMeta keeps an object's _meta for a client that speaks ACP.
func (d *decoder) ownMeta(o *jsonx.Object) *model.Extra {
	if !d.native || foreignMeta(o) == nil {
		return nil
	}
	return codec.Extra(protocol, jsonx.Open(nil).Raw("_meta", foreignMeta(o)).Close())
}

func (d *decoder) endText() {
	if d.text.open {
		d.emit(model.TextEnd{Reasoning: d.text.reasoning})
		d.text = openText{}
	}
}

// other reads an update that the model has no event for.
func (d *decoder) other(kind string, u *jsonx.Object, data []byte) {
	if event := readNotes(u).event(); event != nil && kind == "session_info_update" {
		d.emit(event)
		return
	}
	if u.Object("_meta").Object("codex").Object("threadStatus").String("type") == "systemError" {
		d.broke = true
	}
	if kind == "notice" && u.String("severity") == "error" {
		d.complaint = strings.TrimSpace(u.String("title") + "\n" + u.String("description"))
	}
	var amount float64
	if cost := u.Object("cost"); kind == "usage_update" && jsonx.Unmarshal(cost.Peek("amount"), &amount) == nil && amount > 0 {
		d.cost = model.Cost{Amount: amount, Currency: cost.String("currency"), Cumulative: true}
	}
	d.emit(model.Raw{Protocol: protocol, Name: kind, Value: bytes.Clone(data)})
}

// settle emits what has been held back and now looks complete. With all, it emits the rest too.
func (d *decoder) settle(all bool) {
	d.unsettled = false
	d.settleCalls(all)
	d.settleQuestions(all)
}

// stopReasons are those that are no success.
var stopReasons = map[string]*model.Error{
	"max_tokens":        {Kind: model.Truncated, Detail: "it reached its limit of tokens"},
	"max_turn_requests": {Kind: model.Truncated, Detail: "it reached its limit of steps for one turn"},
	"refusal":           {Kind: model.Refused, Detail: "it refused to go on"},
}

// end reads the result of the prompt.
func (d *decoder) end(result []byte) model.End {
	o := jsonx.Parse(result)
	end := model.End{Outcome: model.Finished, Usage: readUsage(o.Object("usage")), Cost: d.cost}
	if end.Usage == nil {
		end.Usage = d.usage
	}
	if d.native {
		end.Extra = codec.Extra(protocol, jsonx.Open(nil).Raw("usage", o.Value("usage")).Raw("_meta", foreignMeta(o)).Close())
	}
	switch reason := o.String("stopReason"); {
	case d.broke:
		end.Outcome, end.Err = model.Failed, &model.Error{Kind: model.AgentFailed, Said: strings.TrimSpace(d.complaint)}
	case reason == "cancelled" && !d.refused: // codex-acp says that of a turn that a "no" has ended
		end.Outcome = model.Cancelled
	case stopReasons[reason] != nil:
		end.Outcome, end.Err = model.Failed, new(*stopReasons[reason])
		end.Err.Code = reason
	case reason == "":
		end.Outcome, end.Err = model.Failed, model.Errorf(model.BadReply, "its answer to the prompt has no stopReason")
	case reason != "end_turn" && reason != "cancelled":
		end.Outcome, end.Err = model.Failed, &model.Error{Kind: model.AgentFailed, Detail: "it stopped for a reason that ACP does not define", Said: reason}
	}
	return end
}

func readUsage(o *jsonx.Object) []model.Usage {
	usage := model.Usage{
		Input: o.Int("inputTokens"), Output: o.Int("outputTokens"), Total: o.Int("totalTokens"),
		Reasoning: o.Int("thoughtTokens"), CacheRead: o.Int("cachedReadTokens"), CacheWrite: o.Int("cachedWriteTokens"),
	}
	if usage == (model.Usage{}) {
		return nil
	}
	// Some agents count cached and thought tokens beside the others, and the model as their shares.
	if cached := usage.CacheRead + usage.CacheWrite; usage.Total == usage.Input+usage.Output+cached+usage.Reasoning {
		usage.Input, usage.Output = usage.Input+cached, usage.Output+usage.Reasoning
	} else if usage.Total == usage.Input+usage.Output+cached {
		usage.Input += cached
	}
	return []model.Usage{usage}
}

// readError keeps the agent's words. The SDKs put those of an exception in data, under "Internal error".
func readError(err *rpc.Error) *model.Error {
	failure := &model.Error{Kind: model.AgentFailed, Said: err.Message, Code: strconv.FormatInt(err.Code, 10)}
	if err.Data != nil {
		data := jsonx.Parse(*err.Data)
		plain, _ := jsonx.Unquote(*err.Data)
		if details := cmp.Or(plain, data.String("details"), data.String("message")); !strings.Contains(failure.Said, details) {
			failure.Said = strings.TrimPrefix(failure.Said+": "+details, ": ")
		}
	}
	if err.Code == 429 { // Gemini CLI passes its model's HTTP status on as the code
		failure.Kind = model.RateLimited
	}
	return failure
}

// A recording is the lines of an agent's output, with or without the client's.
type recording struct {
	decoder
	message rpc.Message
	params  jsonx.Object
	// ending is held until the recording stops, since text may come after it.
	ending *model.End
}

func (r *recording) Decode(line []byte, emit func(model.ChatEvent)) error {
	m := &r.message
	r.emit = emit
	switch err := m.Parse(line, false); {
	case err != nil:
		if isBroken(line) {
			emit(brokenMessage)
		}
	case m.Method != "":
		if r.params.Parse(m.Params) == nil {
			r.take(m.Method, m.ID, &r.params)
		}
	case r.ending != nil && r.ending.Outcome != model.Failed: // it answers some later request
	case m.Err != nil:
		r.ending = &model.End{Outcome: model.Failed, Err: readError(m.Err)}
	default:
		result := jsonx.Parse(m.Result)
		if result.Peek("stopReason") != nil {
			r.ending = new(r.end(m.Result))
		} else if result.Peek("sessionId") != nil {
			r.ending = nil // the error was that of an attempt to load or to sign in
		}
		r.agent = cmp.Or(result.Object("agentInfo").String("name"), r.agent)
	}
	return nil
}

func (r *recording) Finish(emit func(model.ChatEvent)) {
	r.emit = emit
	if r.ending != nil {
		r.questions = nil
	}
	if r.settle(true); r.ending != nil {
		emit(*r.ending)
	}
}

// isBroken tells a message that cannot be read from a line of a log.
func isBroken(line []byte) bool { return bytes.HasPrefix(line, []byte(`{"jsonrpc"`)) }

var brokenMessage = codec.Malformed("a line that began as a message is not one")
