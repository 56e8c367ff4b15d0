package model

// A ChatEvent is one step of a run.
//
// Agents may be loose in what they yield; a [Normalizer] turns that into the
// strict form that the log holds and that encoders can trust:
//
//   - A run is [RunStart], [Accepted], content, and one [End].
//   - Every text, tool call, step and sub-agent is opened before use and closed
//     before End. Only the result of a tool call may come in a later run.
//   - Ids of texts are unique in their turn, and so are ids of calls and asks.
//   - [TextReplace], [Asked] and [Withdrawn] do not occur.
type ChatEvent interface{ chatEvent() }

// RunStart opens a run. The bridge writes it; agents do not.
type RunStart struct {
	ThreadID, TurnID, RunID string
	// Source is the protocol of the agent, if it has one. An encoder of the same
	// protocol keeps the agent's ids and habits.
	Source string
	// Adopted is history that came before Input and that the bridge did not see happen.
	Adopted []Message
	// Input is what the user sent to start this run, if anything.
	Input []Message
	// Spoken says that Input is only the wording of Answers, such as "yes".
	Spoken bool
	// Answers settle asks of earlier runs of this turn.
	Answers []Answer
	// State is the shared state that the run starts from.
	State JSON
	// ClientTools names the tools that the client executes.
	ClientTools []string
}

// Accepted says that the agent has taken the request. Any other event implies it.
type Accepted struct {
	// MessageID is the agent's id for its reply, if it gave one.
	MessageID string
	Extra     *Extra
}

// TextStart opens a part of the answer, or of the reasoning. The two have
// separate ids in what an agent yields.
type TextStart struct {
	ID        string
	Reasoning bool
	// Key is the agent's own id for the text, set by the normalizer. Several
	// parts share it if the agent went on with, or replaced, a closed text.
	Key string
	// Replaces says that this part takes the place of all earlier ones with its Key.
	Replaces bool
	Subagent string
	Extra    *Extra
}

// TextDelta appends to a text. With no ID it needs no start or end: the text
// lasts until content of another sort comes.
type TextDelta struct {
	ID        string
	Text      string
	Reasoning bool
	Extra     *Extra
}

// TextReplace gives the whole of a text so far, and opens it if need be. The
// normalizer passes on only what is new.
type TextReplace struct {
	ID        string
	Text      string
	Reasoning bool
}

// TextEnd closes a text.
type TextEnd struct {
	ID        string
	Reasoning bool
	Extra     *Extra
}

// ToolStart announces a call whose input is still to come.
type ToolStart struct{ Call ToolCallContext }

// ToolInputDelta appends to the JSON text of a call's input.
type ToolInputDelta struct{ ID, Text string }

// ToolInput completes a call, and needs no ToolStart. An agent may leave out
// whatever it has already said, the streamed input too; once normalized, Call is whole.
type ToolInput struct {
	Call ToolCallContext
	// Revised is set by the normalizer when the call was complete already and has changed.
	Revised bool
}

// ToolProgress is the output of a running call so far. It replaces earlier progress.
type ToolProgress struct {
	ID     string
	Output JSON
	Extra  *Extra
}

// ToolResult settles a call.
type ToolResult struct {
	ID string
	// Output is any value; plain text is a JSON string.
	Output JSON
	// Files are media that came beside Output.
	Files []File
	// Error is set if the call failed.
	Error string
	// Denied says that approval was refused.
	Denied bool
	// View is set if the tool has a page that shows this result.
	View *View
	// Late is set by the normalizer if the call belongs to an earlier turn. A
	// client that keeps each turn to itself has no use for such a result.
	Late  bool
	Extra *Extra
}

// StateSnapshot replaces the state that client and agent share.
type StateSnapshot struct {
	Value JSON
	Extra *Extra
}

// StateDelta changes the shared state by an RFC 6902 patch; see [Patch].
type StateDelta struct {
	Patch JSON
	Extra *Extra
}

// ActivityDelta changes the content of an [Activity] by an RFC 6902 patch.
type ActivityDelta struct {
	ID, Type string
	Patch    JSON
	Subagent string
	Extra    *Extra
}

// StepStart opens a stage of the agent's work. A step with no name is one call
// of a language model; as a [Part] it marks where that call began.
type StepStart struct {
	Name     string
	Subagent string
	Extra    *Extra
}

// StepEnd closes the step with the same name and sub-agent.
type StepEnd struct {
	Name     string
	Subagent string
	Extra    *Extra
}

// SubagentStart opens the work of a sub-agent, whose content names ID as its Subagent.
type SubagentStart struct {
	ID, Name, Description string
	// Parent is the sub-agent that started this one, and CallID the tool call that did.
	Parent, CallID string
	Extra          *Extra
}

// SubagentEnd closes the work of a sub-agent.
type SubagentEnd struct {
	ID     string
	Result JSON
	Error  string
	// Suspended says that it waits for an answer and may go on in the next run.
	Suspended bool
	Extra     *Extra
}

// Metadata is an object that describes the reply as a whole. It is merged into earlier metadata.
type Metadata struct{ Value JSON }

// Asked adds an ask to the turn's open set. Clients learn of it from [End].
type Asked struct{ Ask Ask }

// Withdrawn takes back the ask that the agent gave this id.
type Withdrawn struct{ ID string }

// Answered records an answer that was given within a run, by policy.
type Answered struct{ Answer Answer }

// Checkpoint is what the agent needs to find the conversation again, such as a
// session or task id. The latest comes back in [Call]. Clients never see it.
type Checkpoint struct{ Value JSON }

// Outcome is how a run ended.
type Outcome string

// A run ends in exactly one of these ways.
const (
	Finished  Outcome = "finished"
	Paused    Outcome = "paused"
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
)

// End closes a run. An agent need not tell Finished from Paused: open asks decide.
type End struct {
	Outcome Outcome
	// Asks are open, and set by the normalizer. A failed run has them only if
	// its answers never reached the agent, so that they can be given again.
	Asks []Ask
	// Err is set if the run failed.
	Err *Error
	// Awaiting says that a finished run expects a plain message to go on with the turn.
	Awaiting bool
	// Result is a value that the run as a whole returned.
	Result JSON
	Usage  []Usage
	Cost   Cost
	Extra  *Extra
}

// Cost is what an agent says that its work has cost. The zero value means not reported.
type Cost struct {
	Amount float64
	// Currency is a code of ISO 4217, such as USD.
	Currency string
	// Cumulative says that Amount is for the agent's whole session so far, and not for this run.
	Cumulative bool
}

// then returns the cost of c's work and of later work together.
func (c Cost) then(later Cost) Cost {
	if later.Amount == 0 {
		return c
	}
	if !later.Cumulative && later.Currency == c.Currency {
		later.Amount += c.Amount
	}
	return later
}

// Usage counts the tokens of one run with one model. Zero means not reported.
type Usage struct {
	Provider, Model      string
	Input, Output, Total int64
	// These three are shares of Output and Input.
	Reasoning, CacheRead, CacheWrite int64
}

func (RunStart) chatEvent()       {}
func (Accepted) chatEvent()       {}
func (TextStart) chatEvent()      {}
func (TextDelta) chatEvent()      {}
func (TextReplace) chatEvent()    {}
func (TextEnd) chatEvent()        {}
func (ToolStart) chatEvent()      {}
func (ToolInputDelta) chatEvent() {}
func (ToolInput) chatEvent()      {}
func (ToolProgress) chatEvent()   {}
func (ToolResult) chatEvent()     {}
func (File) chatEvent()           {}
func (Source) chatEvent()         {}
func (Data) chatEvent()           {}
func (StateSnapshot) chatEvent()  {}
func (StateDelta) chatEvent()     {}
func (Activity) chatEvent()       {}
func (ActivityDelta) chatEvent()  {}
func (StepStart) chatEvent()      {}
func (StepEnd) chatEvent()        {}
func (SubagentStart) chatEvent()  {}
func (SubagentEnd) chatEvent()    {}
func (Metadata) chatEvent()       {}
func (Raw) chatEvent()            {}
func (Asked) chatEvent()          {}
func (Withdrawn) chatEvent()      {}
func (Answered) chatEvent()       {}
func (Checkpoint) chatEvent()     {}
func (Report) chatEvent()         {}
func (End) chatEvent()            {}
