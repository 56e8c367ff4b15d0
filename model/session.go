package model

import (
	"context"
	"iter"
)

// A SessionAgent keeps a session for each thread, which outlives the thread's turns. It
// speaks between them through [Call.Thread].
//
// If it was waiting for an answer when its call was lost, as in a restart, the bridge
// calls Run with that answer and no new message. It goes on from there, or says why it cannot.
type SessionAgent interface {
	Agent
	// Session returns a thread's session. With call.Peer set it opens that, and applies
	// call.Picks; otherwise it only looks. An empty ThreadID stands for any new thread.
	Session(ctx context.Context, call Call) (Session, error)
	// Fork copies the session at call.Checkpoint for the new thread call.ThreadID, and
	// returns that thread's checkpoint. With none, the new thread has only the transcript.
	Fork(ctx context.Context, call Call) (checkpoint JSON, err error)
	// Forget removes the session of a thread that has been deleted.
	Forget(ctx context.Context, call Call) error
	// Relay passes on a message from call.Peer, and returns the result. The error wraps
	// errors.ErrUnsupported if the agent speaks another protocol.
	Relay(ctx context.Context, call Call, message PeerMessage) (JSON, error)
}

// Session is what an agent says of a thread, apart from its turns.
type Session struct {
	Title    string
	Commands []Command
	// Settings have only the choices that the client may pick.
	Settings []Setting
	// ContextUsed and ContextSize count the tokens in the model's context, and those that fit.
	ContextUsed, ContextSize int64
	// Cost is that of all turns so far.
	Cost     float64
	Currency string
	Extra    *Extra
}

// A Command is run by a message that begins with a slash and its name.
type Command struct {
	Name, Description string
	// Hint says what may follow the name.
	Hint string
}

// A Setting is something that a client may pick for a session, such as its mode or its model.
type Setting struct {
	ID, Name, Description string
	// Category is [ModeSetting], [ModelSetting], or another word of the agent's.
	Category string
	// Value is that of one of the Choices. A setting with none is a switch, and has "true" or "false".
	Value   string
	Choices []Choice
}

// The categories of setting that the config can limit.
const (
	ModeSetting  = "mode"
	ModelSetting = "model"
)

// A Choice is one value of a setting.
type Choice struct{ Value, Name, Description, Group string }

// SessionData names the transient [Data] that shows a client the session when that changes during a run.
const SessionData = "agentbridge.session"

// Thread is an agent's way back to a thread. It stays valid after the call that it came with.
type Thread interface {
	// Update tells of a change to the session. It does not block.
	Update(Session)
	// Begin starts a turn that has no user message, and runs reply in the place of [Agent.Run].
	// The error is Conflict while another turn is under way, and NotFound if the session
	// is not, or no longer, that of a thread with a turn.
	Begin(reply func(context.Context, Call) iter.Seq2[ChatEvent, error]) error
}

// A Peer is a client that stays connected to a session. An agent of its protocol can
// reach it with the messages that are no part of a conversation.
type Peer struct {
	Protocol string
	// Local says that the client shares the bridge's machine and its user, and so needs no limits.
	Local bool
	// Greeting is what it said when it connected, and Opening when it opened the session.
	Greeting, Opening JSON
	// Send queues a message for the client, behind all that the run has yielded. Unless the
	// message is a notification, reply gets the result.
	Send func(message PeerMessage, reply func(JSON, error))
}

// A PeerMessage is a request or a notification in the protocol of a [Peer].
type PeerMessage struct {
	Method       string
	Params       JSON
	Notification bool
}
