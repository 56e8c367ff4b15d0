package opencode

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A decoder picks one turn out of the events of all sessions. The turn begins when its
// session is busy: an aborted turn says "idle" twice, with late parts in between.
type decoder struct {
	// session is the first that is busy, if none was given.
	session string
	// ask, if set, is told of each question once that has been emitted.
	ask func(id string)

	connected, busy, ended bool
	// children are the sessions of sub-agents, whose questions are this turn's too.
	children  map[string]bool
	replies   map[string]bool
	parts     map[string]*part
	calls     map[string]model.ToolCallContext
	questions []*question
	usage     model.Usage
	dollars   float64
	end       model.End
}

type part struct {
	reasoning, over bool
	output          string
}

// A question waits for a person, or for its turn to be answered.
type question struct {
	id     string
	form   []codec.Question
	answer *model.Answer
}

// word is OpenCode's for the answer, or empty while there is none.
func (q *question) word() string {
	switch {
	case q.answer == nil:
		return ""
	case q.form != nil && q.answer.Verdict == model.Granted, coding.Approved(*q.answer):
		return cmp.Or(q.answer.Option, "once")
	}
	return "reject"
}

func newDecoder(session string) *decoder {
	return &decoder{
		session: session, children: map[string]bool{}, replies: map[string]bool{},
		parts: map[string]*part{}, calls: map[string]model.ToolCallContext{},
	}
}

func (d *decoder) Finish(func(model.ChatEvent)) {}

func (d *decoder) Decode(data []byte, emit func(model.ChatEvent)) error {
	o := jsonx.Parse(data)
	kind, p := o.String("type"), o.Object("properties")
	session := p.String("sessionID")
	if kind == "session.status" && p.Object("status").String("type") == "busy" && !d.busy && cmp.Or(d.session, session) == session {
		d.session, d.busy = session, true
		emit(model.Accepted{})
	}
	switch {
	case kind == "":
		emit(codec.Malformed("an event has no type"))
	case kind == "server.connected":
		d.connected = true
	case d.ended || d.session == "":
	case kind == "session.created":
		if parent := p.Object("info").String("parentID"); parent == d.session || d.children[parent] {
			d.children[session] = true
		}
	case session == d.session && kind == "session.error":
		d.fail(p.Object("error"), emit)
	case d.busy && session == d.session:
		d.asking(kind, p, emit)
		d.content(kind, p, emit)
	case d.children[session]:
		d.asking(kind, p, emit)
	}
	return nil
}

func (d *decoder) fail(failure *jsonx.Object, emit func(model.ChatEvent)) {
	name, data := failure.String("name"), failure.Object("data")
	if name == "MessageAbortedError" {
		if d.busy {
			d.end = model.End{Outcome: model.Cancelled}
		}
		return
	}
	d.end = model.End{Outcome: model.Failed, Err: &model.Error{Kind: model.AgentFailed, Said: cmp.Or(data.String("message"), name), Code: name}}
	if !d.busy { // a prompt that is refused never makes the session busy, nor idle
		d.ended = true
		emit(d.end)
	}
}

func (d *decoder) content(kind string, p *jsonx.Object, emit func(model.ChatEvent)) {
	switch kind {
	case "message.updated":
		// A summary is OpenCode's compaction of the history, and no answer. The rest of info
		// may be newer than the event: a quick reply is "completed" before its parts have come.
		if info := p.Object("info"); info.String("role") == "assistant" && !info.Bool("summary") {
			d.replies[info.String("id")] = true
			d.usage.Provider, d.usage.Model = info.String("providerID"), info.String("modelID")
		}
	case "message.part.updated":
		if o := p.Object("part"); d.replies[o.String("messageID")] {
			d.part(o, emit)
		}
	case "message.part.delta":
		id := p.String("partID")
		if known := d.parts[id]; known != nil && !known.over && p.String("field") == "text" {
			emit(model.TextDelta{ID: id, Text: p.String("delta"), Reasoning: known.reasoning})
		}
	case "todo.updated":
		emit(coding.Plan(p.Objects("todos"), "content"))
	case "session.idle":
		if d.ended = true; d.usage.Total > 0 {
			d.end.Usage = []model.Usage{d.usage}
		}
		if d.dollars > 0 {
			d.end.Cost = model.Cost{Amount: d.dollars, Currency: "USD"}
		}
		d.end.Outcome = cmp.Or(d.end.Outcome, model.Finished)
		emit(d.end)
	}
}

var toolKinds = map[string]string{
	"bash": "execute", "edit": "edit", "write": "edit", "apply_patch": "edit", "read": "read",
	"grep": "search", "glob": "search", "list": "search", "webfetch": "fetch", "websearch": "fetch",
}

func (d *decoder) part(o *jsonx.Object, emit func(model.ChatEvent)) {
	id, kind := o.String("id"), o.String("type")
	p, known := d.parts[id]
	if !known {
		p = &part{reasoning: kind == "reasoning"}
		d.parts[id] = p
	}
	if p.over {
		return
	}
	switch kind {
	case "text", "reasoning":
		if !known {
			emit(model.TextStart{ID: id, Reasoning: p.reasoning})
		}
		if text := o.String("text"); text != "" {
			emit(model.TextReplace{ID: id, Text: text, Reasoning: p.reasoning})
		}
		if p.over = o.Object("time").Peek("end") != nil; p.over {
			emit(model.TextEnd{ID: id, Reasoning: p.reasoning})
		}
	case "tool":
		d.tool(p, o, emit)
	case "file":
		p.over = true
		file := codec.FileAt(o.String("url"), o.String("mime"))
		file.Name = o.String("filename")
		emit(file)
	case "step-finish":
		p.over = true
		d.step(o)
	}
}

// step counts a call of the model. One that follows an error shows that OpenCode has got over that.
func (d *decoder) step(o *jsonx.Object) {
	var cost float64
	if jsonx.Unmarshal(o.Peek("cost"), &cost) == nil {
		d.dollars += cost
	}
	tokens, u := o.Object("tokens"), &d.usage
	read, written, reasoning := tokens.Object("cache").Int("read"), tokens.Object("cache").Int("write"), tokens.Int("reasoning")
	u.Input, u.Output = u.Input+tokens.Int("input")+read+written, u.Output+tokens.Int("output")+reasoning
	u.Total, u.Reasoning, u.CacheRead, u.CacheWrite = u.Input+u.Output, u.Reasoning+reasoning, u.CacheRead+read, u.CacheWrite+written
	switch o.String("reason") {
	case "length":
		d.end = model.End{Outcome: model.Failed, Err: model.Errorf(model.Truncated, "it reached its limit of tokens")}
	case "content-filter":
		d.end = model.End{Outcome: model.Failed, Err: model.Errorf(model.Refused, "a content filter stopped it")}
	case "stop":
		d.end = model.End{}
	}
}

func (d *decoder) tool(p *part, o *jsonx.Object, emit func(model.ChatEvent)) {
	id, name, state := o.String("callID"), o.String("tool"), o.Object("state")
	call, known := d.calls[id]
	if !known {
		call = model.ToolCallContext{ID: id, Name: name, Kind: toolKinds[name], Executor: model.ByAgent}
		emit(model.ToolStart{Call: call})
	}
	status := state.String("status")
	if input := state.Value("input"); status != "pending" && !jsonx.Equal(input, call.Input) {
		call.Input = input
		emit(model.ToolInput{Call: call})
	}
	d.calls[id] = call
	switch output := state.Object("metadata").String("output"); status {
	case "running":
		if output != p.output {
			p.output = output
			emit(coding.Progress(id, output))
		}
	case "completed":
		result := jsonx.Open(nil).String("output", state.String("output"))
		result = result.Raw("exitCode", state.Object("metadata").Value("exit")).Optional("diff", state.Object("metadata").String("diff"))
		emit(model.ToolResult{ID: id, Output: result.Close()})
	case "error":
		emit(model.ToolResult{ID: id, Error: cmp.Or(state.String("error"), "The tool failed.")})
	}
	if p.over = status == "completed" || status == "error"; p.over {
		delete(d.calls, id)
	}
}

var options = []model.Option{
	{ID: "once", Name: "Allow once", Allow: true},
	{ID: "always", Name: "Always allow", Allow: true, Always: true},
	{ID: "reject", Name: "Reject"},
}

func (d *decoder) asking(kind string, p *jsonx.Object, emit func(model.ChatEvent)) {
	q := &question{id: p.String("id")}
	var ask model.Ask
	switch kind {
	case "permission.asked":
		ask = d.approval(p)
	case "question.asked":
		q.form = []codec.Question{}
		for i, one := range p.Objects("questions") {
			q.form = append(q.form, codec.Question{
				ID: "answer" + strconv.Itoa(i+1), Header: one.String("header"), Text: one.String("question"), Options: one.Objects("options"),
				Open: string(one.Peek("custom")) != "false", Multiple: one.Bool("multiple"),
			})
		}
		ask = codec.Form(q.id, q.form)
	case "permission.replied", "question.replied", "question.rejected":
		if id := p.String("requestID"); d.forget(id) { // in another of OpenCode's clients
			emit(model.Withdrawn{ID: id})
		}
		return
	default:
		return
	}
	d.questions = append(d.questions, q)
	if emit(model.Asked{Ask: ask}); d.ask != nil {
		d.ask(q.id)
	}
}

// approval says what is wanted in its prompt too, since it may come before its call's input.
func (d *decoder) approval(p *jsonx.Object) model.Ask {
	var patterns []string
	_ = jsonx.Unmarshal(p.Peek("patterns"), &patterns) // the call says more
	ask := model.Ask{
		ID: p.String("id"), Kind: model.Approval, Call: d.calls[p.Object("tool").String("callID")], Options: options, Blocking: true,
		Prompt: "Permission for " + p.String("permission") + ": " + strings.Join(patterns, ", "),
	}
	if diff := p.Object("metadata").String("diff"); diff != "" {
		ask.Prompt += "\n\n    " + strings.ReplaceAll(strings.TrimSpace(diff), "\n", "\n    ")
	}
	if ask.Call.ID != "" && ask.Call.Input == nil {
		ask.Call.Input = jsonx.Open(nil).Merge(p.Value("metadata")).Close()
	}
	return ask
}

// forget reports whether the question was open.
func (d *decoder) forget(id string) bool {
	before := len(d.questions)
	d.questions = slices.DeleteFunc(d.questions, func(q *question) bool { return q.id == id })
	return len(d.questions) < before
}
