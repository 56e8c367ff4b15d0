package aisdk

import (
	"cmp"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A call is a tool call of the turn.
//
// A client runs every call that is not marked providerExecuted, and who runs a call
// is often known only when the run ends. So a call is marked as the agent's until
// it turns out to be the client's.
type call struct {
	model.ToolCallContext
	run      int    // the run that made it
	askID    string // of its approval
	dynamic  bool
	revised  bool
	answered bool // its result is the client's own
	settled  bool
	app      model.JSON // its toolMetadata, if it has a view
	part
}

// part is what the client holds of a call. It is empty again in a new message.
type part struct {
	shown, started, streamed, hasInput bool
	// agents says that the part is marked providerExecuted.
	agents bool
	// muted keeps onToolCall from firing for a call that is shown a second time.
	muted bool
	// handed says that onToolCall has fired.
	handed bool
	// hasApproval says that the part has an approval, and approved that it is still
	// in the state that the user's yes left it in.
	hasApproval, approved bool
	parked                bool
}

// marked reports whether a call is to be shown as providerExecuted. An AI SDK agent
// gets its calls back as history, and passes that mark on to its model.
func (e *encoder) marked(c *call) bool {
	if e.like {
		return jsonx.Parse(c.Extra.For(protocol)).Bool("providerExecuted")
	}
	return !c.answered
}

// call returns the call with this id. A stream that starts in the middle of a turn
// may not have announced it.
func (e *encoder) call(id string) *call {
	if e.calls[id] == nil {
		put(&e.calls, id, &call{ToolCallContext: model.ToolCallContext{ID: id}})
	}
	return e.calls[id]
}

func (e *encoder) toolStart(context model.ToolCallContext) {
	c := e.call(context.ID)
	c.ToolCallContext, c.run = context, e.runs
	// The name is the part's type, which most clients cannot change later.
	if c.Name != "" {
		e.show(c)
		e.callStart(c, e.marked(c) && c.Executor != model.ByClient)
	}
}

func (e *encoder) show(c *call) {
	e.enterStep()
	c.shown, c.muted = true, e.past || c.run != e.runs
	c.dynamic = jsonx.Parse(c.Extra.For(protocol)).Bool("dynamic")
	e.shown, e.stepHasCalls = append(e.shown, c), true
	e.openCalls++
}

func (e *encoder) toolInputDelta(delta model.ToolInputDelta) {
	if c := e.call(delta.ID); c.shown {
		c.streamed = true
		e.callDelta(c, delta.Text)
	}
}

func (e *encoder) toolInput(input model.ToolInput) {
	c := e.call(input.Call.ID)
	c.ToolCallContext, c.revised = input.Call, c.revised || input.Revised
	// A client's tool waits for the end of the run, which may yet ask to approve it.
	if c.Executor != model.ByClient || e.like {
		e.sendInput(c)
	}
}

func (e *encoder) sendInput(c *call) {
	if !c.shown {
		e.show(c)
	}
	e.callInput(c, e.marked(c) || c.muted || c.handed)
	c.hasInput, c.approved, c.parked = true, false, false
}

// present makes sure that the message has the call, as output needs.
func (e *encoder) present(c *call) {
	if !c.hasInput {
		if !c.shown {
			e.show(c)
		}
		c.muted = true
		e.sendInput(c)
	}
}

func (e *encoder) toolProgress(progress model.ToolProgress) {
	if c := e.call(progress.ID); !c.settled {
		e.present(c)
		c.approved = false
		e.progress(c, progress, e.marked(c))
	}
}

func (e *encoder) toolResult(result model.ToolResult) {
	if result.Late {
		return
	}
	c := e.call(result.ID)
	if c.settled {
		return // it was denied, and the agent says so too
	}
	if result.View != nil && e.version >= v6 {
		result.Output = e.showView(c, result.View)
	} else if result.View != nil {
		e.out.report(codec.LostView)
	}
	e.present(c)
	for _, file := range result.Files {
		e.file(file, c.ID)
	}
	if result.Denied {
		result.Error = cmp.Or(result.Error, deniedText)
	}
	if result.Error != "" && result.Output != nil {
		e.out.report(codec.Lost("the output of failed tool call " + c.ID))
	}
	// Apps expect a denied part to have an approval.
	if result.Denied && e.version >= v6 && !c.hasApproval {
		c.askID = cmp.Or(c.askID, c.ID)
		e.approval(c, nil)
	}
	e.result(c, result, e.marked(c))
	e.settle(c)
}

func (e *encoder) settle(c *call) {
	if !c.settled && c.shown {
		e.openCalls--
	}
	c.settled, c.parked = true, false
}

// answer brings a part up to date with the answer to its ask. An approved call that
// stayed as the user left it would make the client post again.
func (e *encoder) answer(answer model.Answer) {
	ask := answer.Ask
	if standsAlone(ask) {
		answer.Ask.Call.ID = ownID + ask.ID
		if ask.Kind != model.Approval {
			answer.Ask.Kind = model.ClientTool
		}
	}
	c := e.call(answer.Ask.Call.ID)
	c.answered = answer.Ask.Kind == model.ClientTool
	if !c.answered {
		c.askID = ask.ID
	}
	switch result := answer.Result(); {
	case c.answered && (!c.shown || c.handed && answer.Verdict != model.Dismissed):
		e.settle(c)
	case !c.shown:
	case result != nil:
		e.toolResult(*result)
	case standsAlone(ask):
		e.toolResult(model.ToolResult{ID: c.ID, Output: model.JSON(`{"approved":true}`)})
	default:
		c.approved = c.hasApproval
	}
}

// standsAlone reports whether an ask is answered on a made-up call.
func standsAlone(ask model.Ask) bool {
	return ask.Call.ID == "" || ask.Kind == model.Input || ask.Kind == model.SignIn
}

// reopen takes back answers that never reached the agent.
func (e *encoder) reopen(asks []model.Ask) {
	for _, ask := range asks {
		if c := e.call(answeredOn(ask)); c.settled {
			if c.settled = false; c.shown {
				e.openCalls++
			}
		}
	}
}

// pause puts the asks to the client, and reports whether any is answered on a part
// of this message rather than by typing.
func (e *encoder) pause(end model.End) (waits bool) {
	asks, worded := end.Asks, false
	if e.words {
		events := model.InWords(end)
		if slices.ContainsFunc(asks, func(a model.Ask) bool { return a.Kind != model.ClientTool && !e.asked[a.ID] }) {
			if e.version < v6 {
				e.out.report(codec.Lost("the form of an ask, which this version is given in words"))
			}
			for _, event := range events[:len(events)-1] {
				e.event(event)
			}
		}
		for _, ask := range asks {
			put(&e.asked, ask.ID, true)
		}
		asks, worded = events[len(events)-1].(model.End).Asks, len(events) > 1
	}
	var held []*call
	approvals := false
	for _, ask := range asks {
		if c := e.ask(ask); c != nil {
			held, approvals = append(held, c), approvals || ask.Kind == model.Approval
		}
	}
	// A client posts an approval, and v4 a result, only once every other call of the
	// step is over. An error is the one such state that claims no success.
	if !e.past && len(held) > 0 && (approvals || e.version == v4 && !worded) {
		for _, c := range e.shown {
			if !c.settled && !c.approved && !slices.Contains(held, c) {
				e.present(c)
				e.result(c, model.ToolResult{ID: c.ID, Error: parkedText}, true)
				c.parked = true
			}
		}
	}
	return len(held) > 0
}

// unpark shows as running again the calls that a pause showed as over.
func (e *encoder) unpark() {
	for _, c := range e.shown {
		if c.parked {
			c.muted = true
			e.sendInput(c)
		}
	}
}

// ask writes one ask, and returns the call on which it is answered, if any.
func (e *encoder) ask(ask model.Ask) *call {
	if !e.asked[ask.ID] && ask.Kind != model.ClientTool {
		put(&e.asked, ask.ID, true)
		e.describe(ask)
	}
	if ask.Kind == model.SignIn {
		return nil
	}
	context := ask.Call
	if standsAlone(ask) {
		context = standIn(ask, ask.ID)
	}
	c := e.call(context.ID)
	c.ToolCallContext = context
	if !c.shown {
		e.show(c)
	}
	switch {
	case e.past:
		e.present(c)
	case ask.Kind == model.Approval:
		e.askApproval(c, ask)
	case !c.handed:
		c.muted, c.hasInput = false, true
		e.callInput(c, false)
	}
	return c
}

// describe gives what a tool part has no place for.
func (e *encoder) describe(ask model.Ask) {
	if ask.Kind != model.Approval {
		id := ownID + ask.ID
		e.event(model.TextStart{ID: id})
		e.event(model.TextDelta{ID: id, Text: model.Question([]model.Ask{ask})})
		e.event(model.TextEnd{ID: id})
	}
	prompted := ask.Caveat != "" || ask.Prompt != "" && jsonx.Parse(ask.Extra.For(protocol)).Peek("reason") == nil
	if standsAlone(ask) || prompted || len(ask.Options) > 0 {
		e.data(ownData(askPart, ask.ID, describeAsk(ask)))
	}
}

func (e *encoder) askApproval(c *call, ask model.Ask) {
	// A part that is marked as the agent's is overlooked by the rule for tool results,
	// and before 6.0.158 by the rule for approvals too. Streaming its input again is
	// the one way to lift the mark that does not fire onToolCall.
	if agents := e.like && e.marked(c); !c.hasInput || c.agents && !agents {
		if !c.hasInput && !standsAlone(ask) {
			e.present(c)
		}
		e.callStart(c, agents)
		e.callDelta(c, string(c.Input))
	}
	c.askID, c.hasInput, c.approved = ask.ID, true, false
	e.approval(c, ask.Extra)
}

// noteCall returns what the SDK has no field for.
func noteCall(c model.ToolCallContext) notes {
	return notes{Subagent: c.Subagent, Title: c.Title, Kind: c.Kind, Unnamed: c.Name == ""}
}
