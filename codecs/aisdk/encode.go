package aisdk

import (
	"cmp"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// An encoder decides what a client is told and in what order; its wire says how
// that is written.
//
// Much of the order follows from the clients' rule for posting again by themselves,
// which looks only at the tool calls in the last step of the message. So no step
// begins while a call is open, and a run that wants no answer ends on a step with
// no calls.
type encoder struct {
	wire
	out     *output
	version version
	// words asks in text, for a client with no approval UI.
	words bool
	// past is set while a resumed stream replays runs that are over. Their asks have
	// been answered and their tools run, and their endings are not the stream's.
	past bool
	// continues is the id of the assistant message that the client's request ended with.
	continues string

	run  model.RunStart
	runs int
	// like says that the agent speaks the client's protocol, so that its own steps
	// and marks are kept: an app sees what it saw without the bridge.
	like     bool
	ownUsage bool // the agent's metadata holds its usage

	message
	calls      map[string]*call
	state      model.JSON
	activities map[string]model.Activity
	subagents  map[string]subagentData
	gathering  bool
	gathered   map[patched][]model.JSON
}

// message is what the client holds of the assistant message that is being written.
type message struct {
	id        string
	started   bool // in this stream
	openTexts int
	openCalls int
	shown     []*call
	asked     map[string]bool
	usage     usageData

	hasStep, stepOpen bool
	stepHasCalls      bool
	stepDue           bool // the agent began a step when we could not
}

// A wire writes one of the two protocols to an output.
type wire interface {
	start(id string, extra *model.Extra)
	stepStart(id string, extra *model.Extra)
	stepEnd(hadCalls bool, extra *model.Extra)
	// refresh makes the client take note of a step that has no content.
	refresh(id string)
	// forget is called when a new message begins.
	forget()
	textStart(model.TextStart)
	textDelta(model.TextDelta)
	textEnd(model.TextEnd)
	callStart(c *call, agents bool)
	callDelta(c *call, text string)
	callInput(c *call, agents bool)
	approval(c *call, extra *model.Extra)
	progress(c *call, progress model.ToolProgress, agents bool)
	result(c *call, result model.ToolResult, agents bool)
	file(file model.File, callID string)
	source(model.Source)
	data(model.Data)
	metadata(model.JSON)
	// raw reports whether the event is of this protocol and was dealt with.
	raw(model.Raw) bool
	end(end model.End, metadata model.JSON, asSent bool)
}

type output struct {
	buf    []byte
	report func(model.Report)
}

var _ codec.Encoder = (*encoder)(nil)

func newEncoder(v version, report func(model.Report)) *encoder {
	e := &encoder{out: &output{report: report}, version: v, words: v < v6}
	if e.wire = (&uiWire{output: e.out, version: v}); v == v4 {
		e.wire = wireV4{e.out}
	}
	return e
}

func (e *encoder) Encode(dst []byte, event model.ChatEvent) []byte {
	e.out.buf = dst
	if end, ok := event.(model.End); ok {
		e.applyGathered()
		e.endRun(end)
	} else {
		e.event(event)
	}
	dst, e.out.buf = e.out.buf, nil
	return dst
}

func (e *encoder) event(event model.ChatEvent) {
	switch ev := event.(type) {
	case model.TextDelta:
		e.textDelta(ev)
	case model.RunStart:
		e.startRun(ev)
	case model.Accepted:
		e.accept(ev)
	case model.TextStart:
		if ev.Replaces {
			e.out.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "text " + ev.Key})
		}
		e.enterStep()
		e.openTexts++
		e.textStart(ev)
	case model.TextEnd:
		e.openTexts--
		e.textEnd(ev)
	case model.ToolStart:
		e.toolStart(ev.Call)
	case model.ToolInputDelta:
		e.toolInputDelta(ev)
	case model.ToolInput:
		e.toolInput(ev)
	case model.ToolProgress:
		e.toolProgress(ev)
	case model.ToolResult:
		e.toolResult(ev)
	case model.Answered:
		e.answer(ev.Answer)
	case model.File:
		e.enterStep()
		e.file(ev, "")
	case model.Source:
		e.source(ev)
	case model.Metadata:
		e.ownUsage = e.ownUsage || usageIn(ev.Value) != nil
		e.metadata(ev.Value)
	case model.StepStart:
		e.agentStepStart(ev)
	case model.StepEnd:
		e.agentStepEnd(ev)
	default:
		e.extension(event)
	}
}

func (e *encoder) startRun(start model.RunStart) {
	if e.runs++; len(start.Input) > 0 {
		e.newMessage()
	}
	if start.State != nil {
		e.state = start.State
	}
	e.run, e.ownUsage = start, false
}

// newMessage notes that the client holds none of what was written so far.
func (e *encoder) newMessage() {
	for _, c := range e.shown {
		c.part = part{}
	}
	e.message = message{}
	e.forget()
}

// accept opens the stream. Nothing is written before it, so that a refusal can
// still be an HTTP status.
func (e *encoder) accept(accepted model.Accepted) {
	e.like = e.run.Source == protocol && (accepted.Extra.For(protocolV4) != nil) == (e.version == v4)
	// A start with another id than the client holds would copy the message.
	switch {
	case e.continues != "":
		e.id = e.continues
	case e.id != "":
	case e.runs > 1:
		e.id = e.run.RunID
	case e.like:
		e.id = cmp.Or(accepted.MessageID, e.run.TurnID)
	default:
		e.id = cmp.Or(e.run.TurnID, accepted.MessageID)
	}
	if !e.started {
		e.started = true
		e.start(e.id, accepted.Extra)
	}
	for _, answer := range e.run.Answers {
		e.answer(answer)
	}
	e.unpark()
}

// enterStep comes before each new part. What follows a step's results is the next step.
func (e *encoder) enterStep() {
	due := e.stepDue || !e.like && (!e.hasStep || e.stepHasCalls)
	if due && e.openTexts == 0 && (e.openCalls == 0 || e.like) {
		e.newStep(nil)
	}
}

func (e *encoder) newStep(extra *model.Extra) {
	e.closeStep(nil)
	e.hasStep, e.stepOpen, e.stepHasCalls, e.stepDue = true, true, false, false
	e.stepStart(e.id, extra)
}

func (e *encoder) closeStep(extra *model.Extra) {
	if e.stepOpen {
		e.stepOpen = false
		e.stepEnd(e.stepHasCalls, extra)
	}
}

func (e *encoder) agentStepStart(step model.StepStart) {
	switch {
	case step.Name != "":
		e.data(ownData(stepPart, step.Name, stepData{Name: step.Name, Status: running, Subagent: step.Subagent}))
	case e.openTexts == 0 && (e.openCalls == 0 || e.like):
		e.newStep(step.Extra)
	default:
		e.stepDue = true
	}
}

func (e *encoder) agentStepEnd(step model.StepEnd) {
	switch {
	case step.Name != "":
		e.data(ownData(stepPart, step.Name, stepData{Name: step.Name, Status: done, Subagent: step.Subagent}))
	case e.like && e.openTexts == 0: // most clients forget open texts when a step ends
		e.closeStep(step.Extra)
	}
}

// extension writes the events that travel as data parts.
func (e *encoder) extension(event model.ChatEvent) {
	switch ev := event.(type) {
	case model.Data:
		if ev.Subagent != "" {
			e.out.report(codec.Lost("the sub-agent of data part " + ev.Name))
		}
		e.data(ev)
	case model.Surface:
		if part := surfacePart(ev); part.Value != nil {
			e.data(part)
		}
	case model.StateSnapshot:
		e.state = ev.Value
		delete(e.gathered, patched{})
		e.data(model.Data{Name: statePart, ID: ownID + statePart, Value: e.state})
	case model.StateDelta:
		e.patch(patched{}, ev.Patch)
	case model.Activity:
		put(&e.activities, ev.ID, ev)
		delete(e.gathered, patched{activity: true, id: ev.ID})
		e.data(ownData(activityPart, ev.ID, activityData{Type: ev.Type, Content: ev.Content, Subagent: ev.Subagent}))
	case model.ActivityDelta:
		e.patch(patched{activity: true, id: ev.ID}, ev.Patch)
	case model.SubagentStart:
		agent := subagentData{Name: ev.Name, Status: running, Description: ev.Description, Parent: ev.Parent, ToolCallID: ev.CallID}
		put(&e.subagents, ev.ID, agent)
		e.data(ownData(subagentPart, ev.ID, agent))
	case model.SubagentEnd:
		agent := e.subagents[ev.ID]
		agent.Status, agent.Result, agent.Error = done, ev.Result, ev.Error
		if ev.Suspended {
			agent.Status = suspended
		} else if ev.Error != "" {
			agent.Status = failed
		}
		e.data(ownData(subagentPart, ev.ID, agent))
	case model.Raw:
		if !e.raw(ev) && !ev.Redundant {
			e.data(ownData(rawPart, "", rawData{ev.Protocol, ev.Name, ev.Value}))
		}
	}
}

func (e *encoder) endRun(end model.End) {
	waits, finished := false, end.Outcome == model.Finished
	switch end.Outcome {
	case model.Paused:
		if waits = e.pause(end); !waits {
			end.Outcome = model.Finished // to the client, which answers by typing
		}
	case model.Failed:
		e.reopen(end.Asks)
	case model.Finished, model.Cancelled:
	}
	e.usage.add(end.Usage)
	if e.past {
		return
	}
	for _, c := range e.shown {
		if c.revised && e.version == v4 && !c.settled {
			e.out.report(codec.Lost("the revised input of tool call " + c.ID))
		}
	}
	// An AI SDK agent may finish on a step of results so that the client posts again
	// for the next one. That is the app's own loop, and is left alone.
	appsLoop := e.like && finished && e.stepInRun()
	if !waits && e.stepHasCalls && !appsLoop && (end.Outcome != model.Failed || end.Extra != nil) {
		e.newStep(nil)
		e.refresh(e.id)
	}
	e.closeStep(nil)
	e.end(end, e.endMetadata(end), e.run.Source == protocol)
	e.started = false
}

// stepInRun reports whether the last call of the message was made in this run.
func (e *encoder) stepInRun() bool {
	return len(e.shown) > 0 && e.shown[len(e.shown)-1].run == e.runs
}

// endMetadata gives the usage of the whole message under the name that apps use,
// and the run's own ending under ours.
func (e *encoder) endMetadata(end model.End) model.JSON {
	ours := ending{Result: end.Result, Awaiting: end.Awaiting}
	var total []byte
	if !e.ownUsage && len(end.Usage) > 0 && (e.version != v4 || !e.like) {
		total = jsonx.Marshal(e.usage)
		for _, usage := range end.Usage {
			ours.Usage = append(ours.Usage, usageData(usage))
		}
	}
	if total == nil && ours.Result == nil && !ours.Awaiting {
		return nil
	}
	return jsonx.Open(nil).Raw("usage", total).Raw(namespace, jsonx.Marshal(ours)).Close()
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
