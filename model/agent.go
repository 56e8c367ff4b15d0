package model

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
)

// An Agent answers messages. Its methods may be called concurrently, but for
// one thread there is only one Run at a time.
type Agent interface {
	// Describe says what the agent is and can do.
	Describe(ctx context.Context) (Description, error)
	// Run yields the reply, and [End] last. A sequence that yields an error, or
	// stops without End, has failed. When ctx is done, Run tells the agent to
	// stop and returns, unless the cause is [ErrDetached].
	Run(ctx context.Context, call Call) iter.Seq2[ChatEvent, error]
}

// A Detachable agent keeps its work going while nobody is reading it.
type Detachable interface {
	Agent
	// Reattach reads on from call.Checkpoint after the bridge lost the run. It may
	// give the reply from its start, with whole texts as [TextReplace]; earlier is
	// the turn's log so far.
	Reattach(ctx context.Context, call Call, earlier []ChatEvent) iter.Seq2[ChatEvent, error]
	// Abandon cancels the work that waits at call.Checkpoint.
	Abandon(ctx context.Context, call Call) error
}

// ErrDetached is the cause of a run's context when the bridge stops reading a
// [Detachable] agent and means to reattach later.
var ErrDetached = errors.New("the bridge is stopping")

// Request is what a client sends beside its messages.
type Request struct {
	// ThreadID and RunID are the client's own where it gave them.
	ThreadID, RunID string
	Context         []ContextItem
	// State is shared with the agent. A client that sends none gets the thread's.
	State JSON
	// Tools are executed by the client.
	Tools []Tool
	// Cwd is the folder that the client works in, if it says so. It may be on another machine.
	Cwd string
	// Renderer is what the client can do with surfaces.
	Renderer Renderer
	// Picks are the values that the client wants for settings of the session, by [Setting.ID].
	Picks map[string]string
	// Peer is set for a client that stays connected between turns.
	Peer *Peer `json:"-"`

	// Properties is an object of the app's own keys. It is never stored, and
	// neither are Header and Native.
	Properties JSON
	// Header holds the client's HTTP headers. Pass on only those that the user allowed.
	Header http.Header
	// Native is the request as it was sent, for an agent of the same protocol.
	// Its answers are claims: pass on only those in [Call.Answers].
	Native *Extra
}

// ContextItem is a fact that the app gives the agent to work with.
type ContextItem struct{ Description, Value string }

// Tool describes a tool. Parameters is a JSON Schema.
type Tool struct {
	Name, Description string
	Parameters        JSON
}

// A Call asks an agent for one run.
type Call struct {
	Request
	// Principal is whose thread it is. It is empty where nobody signs in.
	Principal string
	// System joins the system messages of the request.
	System string
	// New holds the user's messages that the agent has not seen.
	New []Message
	// Answers settle every ask of the agent's last run. They come with New if
	// the user moved on instead of answering.
	Answers []Answer
	// Checkpoint is the agent's latest. It is nil in a new or rewound thread.
	Checkpoint JSON
	// Replaced is the checkpoint that a rewind gave up. It is set only while Checkpoint is nil.
	Replaced JSON

	// History loads the whole conversation: system messages, New, and the reply
	// so far, with Answers applied. It holds no approval that the bridge did not record.
	History func() ([]Message, error)
	// DeferFiles is optional. Until undo is called, History leaves large files of earlier turns
	// in the store, and gives as their Base64 what standIn returns.
	DeferFiles func(standIn StandIn) (undo func())
	// Wait blocks until the ask that the agent gave this id is answered; see
	// [Ask.Blocking]. It may be called from any goroutine.
	Wait func(ctx context.Context, id string) (Answer, error)
	// Batch is an optional hint, for use on the goroutine that yields. After
	// Batch(true), events may be held back and sent together; Batch(false) sends
	// them, and must come before anything that can block.
	Batch func(hold bool)

	// Thread is for a [SessionAgent]. It is nil if the call concerns no thread.
	Thread Thread
	// Overtaken is closed when a message waits behind a turn that the agent began, which should then end soon.
	Overtaken <-chan struct{}
}

// A StandIn returns the text that takes the place of a file's Base64. That has size bytes,
// and can be read with open for as long as the call lasts.
type StandIn func(size int, open func() io.Reader) string

// Description is what an agent says of itself.
type Description struct {
	Name, Description, Version string
	Skills                     []Skill
	Models                     []string
	Tools                      []Tool
	// Capabilities leaves out what is not known.
	Capabilities map[Feature]Capability
	Extra        *Extra
}

// Skill is something that an agent offers to do.
type Skill struct {
	ID, Name, Description string
	Tags, Examples        []string
}

// Feature is something that an agent or a protocol may be able to carry.
type Feature string

// The features that capabilities are stated for.
const (
	Streaming   Feature = "streaming"
	Reasoning   Feature = "reasoning"
	ToolCalls   Feature = "tool_calls"
	ClientTools Feature = "client_tools"
	Approvals   Feature = "approvals"
	Attachments Feature = "attachments"
	SharedState Feature = "shared_state"
	Rewind      Feature = "rewind"
	Cancel      Feature = "cancel"
)

// Support is the state of a capability.
type Support string

// The zero value is Unknown.
const (
	Unknown     Support = ""
	Available   Support = "available"
	Degraded    Support = "degraded"    // works, with a loss
	Unavailable Support = "unavailable" // would work, but not now
	Unsupported Support = "unsupported" // never works
)

// Capability is the state of one feature, and why.
type Capability struct {
	Support Support
	Reason  string
}
