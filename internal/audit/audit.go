// Package audit has the entries of the audit trail, and says who is behind a request.
package audit

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// An Entry records one decision on an ask, or one thing that an operator did to
// another's thread. Its JSON is both what is stored and what the admin API gives.
type Entry struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Principal is whose thread it is.
	Principal string `json:"principal"`
	Agent     string `json:"agent"`
	Thread    string `json:"thread"`
	Action    Action `json:"action"`
	// Protocol is the one that the request came in.
	Protocol string `json:"protocol,omitzero"`
	// Operator is who acted, if that was not Principal. Proxy is the app that spoke for them.
	Operator string `json:"operator,omitzero"`
	Proxy    string `json:"proxy,omitzero"`

	// The rest is for a decision.
	Turn        string          `json:"turn,omitzero"`
	Ask         string          `json:"ask,omitzero"`
	Kind        string          `json:"kind,omitzero"`
	Tool        string          `json:"tool,omitzero"`
	Title       string          `json:"title,omitzero"`
	Prompt      string          `json:"prompt,omitzero"`
	Input       json.RawMessage `json:"input,omitzero"`
	EditedInput json.RawMessage `json:"edited_input,omitzero"`
	Verdict     string          `json:"verdict,omitzero"`
	Option      string          `json:"option,omitzero"`
	Reason      string          `json:"reason,omitzero"`
	DecidedBy   Decider         `json:"decided_by,omitzero"`
	// Rule is the place of the rule that decided, such as policy[2].
	Rule string `json:"rule,omitzero"`
	// Delivered is the one part of an entry that changes after it is written.
	Delivered Delivered `json:"delivered,omitzero"`
}

// Action is what an entry records.
type Action string

// The values of Action.
const (
	Decision Action = "decision"
	Stop     Action = "stop"
	Erase    Action = "erase"
)

// Decider is what made a decision.
type Decider string

// The values of Decider.
const (
	Person Decider = "person"
	Rule   Decider = "rule"
	Expiry Decider = "expiry"
	// Model is that of a client, where the config lets it answer.
	Model Decider = "model"
	// Agent passed a decision on to its sub-agent. Its own thread has the entry that says whose that was.
	Agent Decider = "agent"
	// Bridge refused, since the client had no way to ask its user.
	Bridge Decider = "bridge"
)

// Delivered says whether the agent has had a decision.
type Delivered string

// The values of Delivered.
const (
	// No is also for an answer that still waits: for its siblings, or for the thread's next message.
	No Delivered = "no"
	// Unknown is for one that was sent, with no reply to show that it arrived. The agent may have acted on it.
	Unknown Delivered = "unknown"
	Yes     Delivered = "yes"
)

// An Actor is who is behind a change to a thread. Any field may be unknown.
type Actor struct {
	Principal, Proxy, Protocol string
	// Decider is Person if it is empty.
	Decider Decider
}

// ErrSignedOut is the cause of a request's context when its token no longer holds. The client
// has not chosen to leave, so its run goes on.
var ErrSignedOut = errors.New("the token no longer holds")

type actorKey struct{}

// WithActor says who makes the requests of a context.
func WithActor(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns what WithActor said, or the zero Actor.
func ActorOf(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	return actor
}

// DecidedBy says what makes the decisions in the requests of a context.
func DecidedBy(ctx context.Context, decider Decider) context.Context {
	actor := ActorOf(ctx)
	actor.Decider = decider
	return WithActor(ctx, actor)
}
