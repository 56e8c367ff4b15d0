package model

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// ErrorKind is the class of a failure. The set is closed.
type ErrorKind string

// Faults of the request.
const (
	Invalid         ErrorKind = "invalid_request"
	NotFound        ErrorKind = "not_found"
	Conflict        ErrorKind = "conflict"
	TooLarge        ErrorKind = "too_large"
	Unauthenticated ErrorKind = "unauthenticated"
	Forbidden       ErrorKind = "forbidden"
	RateLimited     ErrorKind = "rate_limited"
)

// Faults of the agent.
const (
	Unreachable ErrorKind = "agent_unreachable"
	BadReply    ErrorKind = "bad_reply"    // it broke its protocol, or its stream was cut
	AgentFailed ErrorKind = "agent_failed" // it said so itself
	Truncated   ErrorKind = "truncated"    // it ran out of tokens or steps
	Refused     ErrorKind = "refused"      // it, or a content filter, would not answer
	Timeout     ErrorKind = "timeout"
)

// Faults of the bridge.
const (
	Overloaded  ErrorKind = "overloaded"
	Interrupted ErrorKind = "interrupted" // the bridge stopped during the run
	StoreFailed ErrorKind = "store_failed"
	Internal    ErrorKind = "internal"
)

// Phase is how far a request had come when it failed.
type Phase string

// Only before PhaseStream is it certain that the agent did not act.
const (
	PhaseAdmit   Phase = "admit"
	PhaseConnect Phase = "connect"
	PhaseStream  Phase = "stream"
)

// Error is every failure that a client can be told of. It never holds a credential.
type Error struct {
	Kind ErrorKind
	// Detail gives the cause in the bridge's words, and is safe to log.
	Detail string
	// Said and Code are the agent's own account. They reach the client, but Said
	// may quote the conversation, so it is never logged.
	Said, Code string
	// Agent is the name of the agent, and Op what was being done with it.
	Agent, Op string
	Phase     Phase
	// Status overrides the HTTP status that Kind implies. RetryAfter is that header's value.
	Status     int
	RetryAfter string
	// AgentStatus is the HTTP status with which the agent refused the request, if it did.
	AgentStatus int
	// ID is also in the log.
	ID string
}

// Errorf returns an Error whose Detail is formatted.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Detail: fmt.Sprintf(format, args...)}
}

// AsError returns a copy of the Error in err's chain, or else a new one of this kind.
func AsError(err error, kind ErrorKind) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	return &Error{Kind: kind, Detail: err.Error()}
}

// Error is the sentence for the client. An agent's own failure keeps its wording.
func (e *Error) Error() string {
	if e.Detail == "" && e.Said != "" {
		return e.Said
	}
	var b strings.Builder
	if e.Agent != "" {
		fmt.Fprintf(&b, "agent %q: ", e.Agent)
	}
	if e.Detail == "" {
		b.WriteString(strings.ReplaceAll(string(e.Kind), "_", " "))
	}
	b.WriteString(e.Detail)
	if e.Said != "" {
		b.WriteString(": " + e.Said)
	}
	if e.ID != "" {
		b.WriteString(" (error " + e.ID + ")")
	}
	return b.String()
}

// Undelivered reports whether the agent certainly did not act on the request.
func (e *Error) Undelivered() bool {
	return e != nil && (e.Phase == PhaseAdmit || e.Phase == PhaseConnect)
}

// HTTPStatus is the status for a reply that has not begun.
func (e *Error) HTTPStatus() int {
	if e.Status != 0 {
		return e.Status
	}
	switch e.Kind {
	case Invalid:
		return http.StatusBadRequest
	case NotFound:
		return http.StatusNotFound
	case Conflict:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case RateLimited:
		return http.StatusTooManyRequests
	case Unreachable, BadReply, AgentFailed, Truncated, Refused:
		return http.StatusBadGateway
	case Timeout:
		return http.StatusGatewayTimeout
	case Overloaded, Interrupted, StoreFailed:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
