package model

import (
	"cmp"
	"slices"
	"strconv"
)

// A Normalizer turns what an agent yields during one turn into the strict form
// that [ChatEvent] describes. It emits a [Report] for each repair.
// It is not safe for concurrent use.
type Normalizer struct {
	emit  func(ChatEvent)
	taken func(id string) bool
	ids   map[usedID]int // how often each was asked for

	texts     map[textKey]*openText
	openTexts []*openText
	calls     map[string]*openCall // by the agent's id
	callsByID map[string]*openCall // by ours
	callOrder []*openCall
	asks      []Ask
	steps     []StepStart
	subagents []string        // open, parents first
	started   map[string]bool // sub-agents of this run

	run             RunStart
	accepted, ended bool
	spoke           bool    // there is text since the last answer
	owed            bool    // the agent ends its run to get an answer that is there already
	usage           []Usage // of the endings that were passed over for that reason
	cost            Cost    // and their cost
}

type usedID struct {
	space byte
	id    string
}

// The spaces in which ids are unique.
const (
	textIDs byte = iota
	callIDs
	askIDs
)

// NewNormalizer returns a normalizer that passes its output to emit. If taken is
// not nil, it says which ids of calls and asks other turns have used.
func NewNormalizer(emit func(ChatEvent), taken func(id string) bool) *Normalizer {
	return &Normalizer{emit: emit, taken: taken, ids: map[usedID]int{}, texts: map[textKey]*openText{}}
}

// Restore takes up a turn from its log, and emits nothing.
func (n *Normalizer) Restore(log []ChatEvent) {
	emit, taken := n.emit, n.taken
	n.emit, n.taken = func(ChatEvent) {}, nil
	defer func() { n.emit, n.taken = emit, taken }()

	keys := map[usedID]string{} // the log has our ids, and the agent will go on with its own
	for _, event := range log {
		switch e := event.(type) {
		case TextStart:
			keys[usedID{textIDs, e.ID}] = e.Key
			n.restoreText(e)
		case TextDelta:
			e.ID = keys[usedID{textIDs, e.ID}]
			n.Push(e)
		case TextEnd:
			n.closeText(n.texts[textKey{keys[usedID{textIDs, e.ID}], e.Reasoning}], nil)
		case ToolStart:
			keys[usedID{callIDs, e.Call.ID}] = e.Call.Key
			n.ids[usedID{callIDs, e.Call.ID}]++
			n.addCall(e.Call)
		case ToolInputDelta:
			n.Push(ToolInputDelta{ID: keys[usedID{callIDs, e.ID}], Text: e.Text})
		case ToolInput:
			call := n.callByID(e.Call.ID)
			call.ToolCallContext, call.complete = e.Call, true
		case ToolResult:
			n.callByID(e.ID).settled = true
		case End:
			n.asks, n.ended, n.steps, n.subagents = slices.Clone(e.Asks), true, nil, nil
			for _, ask := range e.Asks {
				n.ids[usedID{askIDs, ask.ID}]++
				if ask.Call.ID != "" {
					call := n.callByID(ask.Call.ID)
					call.ToolCallContext, call.asked, call.answer = ask.Call, true, nil
				}
			}
		case ToolProgress:
		default:
			n.Push(e)
		}
	}
}

// Asks returns the open asks, each with all that is known of its call.
func (n *Normalizer) Asks() []Ask {
	asks := append([]Ask(nil), n.asks...)
	for i, ask := range asks {
		if ask.Call.ID != "" {
			asks[i].Call = n.callByID(ask.Call.ID).ToolCallContext
		}
	}
	return asks
}

// Amend gives the open ask that has this one's id its prompt, caveat and options.
func (n *Normalizer) Amend(ask Ask) {
	for i := range n.asks {
		if n.asks[i].ID == ask.ID {
			n.asks[i].Prompt, n.asks[i].Caveat, n.asks[i].Options = ask.Prompt, ask.Caveat, ask.Options
		}
	}
}

// Close says that the agent's stream has stopped, with err if it broke. A run
// that has not ended by now has failed.
func (n *Normalizer) Close(err error) {
	if n.ended {
		return
	}
	if err == nil {
		n.repair(RunMissingTerminal, "the stream stopped without an ending")
		err = Errorf(BadReply, "its reply was cut off before the end")
	}
	n.Push(End{Outcome: Failed, Err: AsError(err, AgentFailed)})
}

// Push takes the next event. Each run begins with a [RunStart]. An [End] is passed
// over if [Answered] has settled all that it would ask: the agent is then to be
// called again, within the same run.
func (n *Normalizer) Push(event ChatEvent) {
	switch e := event.(type) {
	case RunStart:
		n.startRun(e)
		return
	case Report, Checkpoint:
		n.emit(event)
		return
	}
	if n.ended {
		n.repair(EventAfterEnd, "an event came after the run's ending")
		return
	}
	if !n.accepted {
		accepted, _ := event.(Accepted)
		n.accepted = true
		n.emit(accepted)
	}
	n.content(event)
}

func (n *Normalizer) content(event ChatEvent) {
	switch e := event.(type) {
	case Accepted:
	case TextDelta:
		n.textDelta(e, event)
	case TextStart:
		n.textStart(e)
	case TextReplace:
		n.textReplace(e)
	case TextEnd:
		n.textEnd(e)
	case ToolStart:
		n.toolStart(e.Call)
	case ToolInputDelta:
		n.toolInputDelta(e)
	case ToolInput:
		n.toolInput(e.Call)
	case ToolProgress:
		n.toolProgress(e)
	case ToolResult:
		n.toolResult(e)
	case Asked:
		n.ask(e.Ask)
	case Withdrawn:
		n.asks = slices.DeleteFunc(n.asks, func(a Ask) bool { return a.Key == e.ID })
	case Answered:
		n.settle(e.Answer)
		n.owed = n.owed || !e.Answer.Ask.Blocking
		n.emit(e)
	case StepStart:
		n.stepStart(e)
	case StepEnd:
		n.stepEnd(e)
	case SubagentStart:
		n.subagentStart(e)
	case SubagentEnd:
		n.subagentEnd(e)
	case File:
		n.closeLooseTexts()
		n.emit(e)
	case End:
		n.end(e)
	default:
		n.emit(event)
	}
}

func (n *Normalizer) startRun(start RunStart) {
	n.run, n.accepted, n.ended, n.started = start, false, false, nil
	n.owed, n.usage, n.cost = false, nil, Cost{}
	for _, answer := range start.Answers {
		n.settle(answer)
	}
	n.emit(start)
}

func (n *Normalizer) end(end End) {
	whole := end.Outcome != Failed && end.Outcome != Cancelled
	// The bridge pauses a blocked agent in mid-stream, so what is open then is no fault.
	blocked := end.Outcome == Paused && slices.ContainsFunc(n.asks, func(a Ask) bool { return a.Blocking })
	faulty := whole && !blocked
	if faulty {
		n.asks = slices.DeleteFunc(n.asks, func(a Ask) bool { return a.Blocking })
	}

	for len(n.openTexts) > 0 {
		text := n.openTexts[0]
		if faulty && !text.loose {
			n.repair(MissingEnd, "text "+text.id+" was left open")
		}
		text.loose = true
		n.closeText(text, nil)
	}
	switch {
	case whole:
		n.finishCalls(faulty)
		if n.owed && len(n.asks) == 0 {
			n.owed, n.usage, n.cost = false, append(n.usage, end.Usage...), n.cost.then(end.Cost)
			n.closeScopes(Paused, false)
			return
		}
		end.Outcome, end.Err = Finished, nil
		if len(n.asks) > 0 {
			end.Outcome = Paused
		}
	case end.Err.Undelivered() && len(n.run.Answers) > 0 && (len(n.run.Input) == 0 || n.run.Spoken):
		n.reopen(n.run.Answers)
	default:
		n.asks = nil
		n.abortCalls(end.Outcome)
	}
	if end.Outcome == Failed && end.Err == nil {
		end.Err = &Error{Kind: AgentFailed}
	}
	n.closeScopes(end.Outcome, faulty)

	end.Asks, end.Usage, end.Cost = n.Asks(), append(n.usage, end.Usage...), n.cost.then(end.Cost)
	n.ended = true
	n.emit(end)
}

// uniqueID returns id, or a variant of it that is not yet in use.
func (n *Normalizer) uniqueID(space byte, id string) string {
	for {
		n.ids[usedID{space, id}]++
		candidate := id
		if uses := n.ids[usedID{space, id}]; uses > 1 {
			candidate += "-" + strconv.Itoa(uses)
			if n.ids[usedID{space, candidate}]++; n.ids[usedID{space, candidate}] > 1 {
				continue
			}
		}
		if space == textIDs || n.taken == nil || !n.taken(candidate) {
			return candidate
		}
	}
}

func (n *Normalizer) repair(code ReportCode, detail string) {
	n.emit(Report{Kind: Repair, Code: code, Detail: detail})
}

func (n *Normalizer) stepStart(step StepStart) {
	if n.stepIndex(step.Name, step.Subagent) >= 0 {
		if step.Name != "" {
			n.repair(DuplicateEvent, "step "+step.Name+" was started twice")
			return
		}
		n.stepEnd(StepEnd{Subagent: step.Subagent})
	}
	n.closeLooseTexts()
	n.steps = append(n.steps, step)
	n.emit(step)
}

func (n *Normalizer) stepEnd(step StepEnd) {
	i := n.stepIndex(step.Name, step.Subagent)
	if i < 0 {
		n.repair(MissingStart, "step "+step.Name+" ended without a start")
		return
	}
	n.closeLooseTexts()
	n.steps = slices.Delete(n.steps, i, i+1)
	n.emit(step)
}

func (n *Normalizer) stepIndex(name, subagent string) int {
	return slices.IndexFunc(n.steps, func(s StepStart) bool { return s.Name == name && s.Subagent == subagent })
}

func (n *Normalizer) subagentStart(start SubagentStart) {
	if start.ID == "" || n.started[start.ID] {
		n.repair(DuplicateEvent, "sub-agent "+start.ID+" has no id of its own")
		return
	}
	if !n.started[start.Parent] {
		start.Parent = ""
	}
	if call := n.calls[start.CallID]; call != nil {
		start.CallID = call.ID
	}
	if n.started == nil {
		n.started = map[string]bool{}
	}
	n.closeLooseTexts()
	start.Name = cmp.Or(start.Name, start.ID)
	n.started[start.ID], n.subagents = true, append(n.subagents, start.ID)
	n.emit(start)
}

func (n *Normalizer) subagentEnd(end SubagentEnd) {
	i := slices.Index(n.subagents, end.ID)
	if i < 0 {
		n.repair(MissingStart, "sub-agent "+end.ID+" ended without a start")
		return
	}
	n.subagents = slices.Delete(n.subagents, i, i+1)
	n.emit(end)
}

// closeScopes closes steps and sub-agents, the innermost first.
func (n *Normalizer) closeScopes(outcome Outcome, faulty bool) {
	faulty = faulty && outcome == Finished
	for _, step := range slices.Backward(slices.Clone(n.steps)) {
		if faulty && step.Name != "" {
			n.repair(MissingEnd, "step "+step.Name+" was left open")
		}
		n.stepEnd(StepEnd{Name: step.Name, Subagent: step.Subagent})
	}
	for _, id := range slices.Backward(slices.Clone(n.subagents)) {
		if faulty {
			n.repair(MissingEnd, "sub-agent "+id+" was left open")
		}
		end := SubagentEnd{ID: id, Suspended: outcome == Paused}
		if outcome == Failed || outcome == Cancelled {
			end.Error = stoppedBy(outcome)
		}
		n.subagentEnd(end)
	}
}

func stoppedBy(outcome Outcome) string {
	if outcome == Cancelled {
		return "The run was cancelled."
	}
	return "The run failed."
}
