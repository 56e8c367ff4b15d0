package llm

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Provider is one API of language models. Each lives in a package of its own, with its SDK.
type Provider struct {
	// Kind is the name that users type, and the tag on what the provider needs back.
	Kind string
	// URL is the default base URL, which the variable URLVariable replaces.
	URL, URLVariable string
	// KeyVariables may hold the API key. The first that is set counts.
	KeyVariables []string
	// Keyless says that the default URL needs no key.
	Keyless bool
	// Credentials names what the provider signs in with, if that is not a key.
	Credentials string
	// Takes reports whether a file can be sent. Text files have become text by then.
	Takes func(model.File) bool
	// TakesOwn says that the files which the model has generated go back to it.
	TakesOwn bool
	// ListHeaders are headers that Stream adds to. Their configured values come in [Request.Header].
	ListHeaders []string
	// Quirks are those that a server of this API may turn out to have.
	Quirks []*Quirk
	// Stream calls the model once. It emits text and reasoning with no ids, and
	// calls as ToolStart and ToolInputDelta. A TextEnd adds its Extra to the open
	// text, or to an empty one. A reply that is not whole is an error.
	Stream func(ctx context.Context, req Request, emit func(model.ChatEvent)) (model.Usage, error)
}

// A Quirk is a way in which some servers or models of an API differ. The agent learns of
// it from a refusal, and keeps to it for that model if the request then succeeds.
type Quirk struct {
	// Refusal matches the body of the error.
	Refusal func() *regexp.Regexp
}

// NewQuirk returns the quirk of servers whose error matches a pattern, in any case.
func NewQuirk(pattern string) *Quirk { return &Quirk{Refusal: anyCase(pattern)} }

// anyCase compiles a pattern when it is first needed, which for most bridges is never.
func anyCase(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?is)" + pattern) })
}

// A Request is one call of a model.
type Request struct {
	// URL has no query. Client adds the configured one to each request.
	URL, Key string
	Header   http.Header
	Client   *http.Client

	Model, System string
	// Messages begin with the user's, and their roles alternate. The user's hold text and
	// files. Each of the assistant's is one step: text, reasoning, and calls, all of which
	// have a result. After a step with calls comes another step, or the files of its results.
	Messages []model.Message
	// Tools have names and schemas that every provider takes.
	Tools     []model.Tool
	MaxTokens int
	Options   map[string]any
	Quirks    []*Quirk
}

// Has reports whether the server is known to have a quirk.
func (r Request) Has(quirk *Quirk) bool { return slices.Contains(r.Quirks, quirk) }

// Object is a JSON object under construction.
type Object = map[string]any

// Members returns a copy of an option that is an object. Any other value has no members.
func Members(option any) Object {
	var members Object
	if jsonx.Unmarshal(jsonx.Marshal(option), &members) != nil || members == nil {
		return Object{}
	}
	return members
}

// The ways in which a reply falls short, with the provider's word for it.

// Truncated is the error for a reply that ran out of tokens.
func Truncated(reason string) error {
	return &model.Error{Kind: model.Truncated, Code: reason, Detail: "the model ran out of tokens before the end of its reply"}
}

// Refused is the error for a reply that the model or a filter withheld.
func Refused(reason string) error {
	return &model.Error{Kind: model.Refused, Code: reason, Detail: "the model, or its content filter, would not answer", Said: reason}
}

// Stopped is the error for a reply that stopped for an unknown reason, or for none.
func Stopped(reason string) error {
	if reason == "" {
		return model.Errorf(model.BadReply, "its reply was cut off before the end")
	}
	return &model.Error{Kind: model.BadReply, Code: reason, Detail: "the model stopped before the end of its reply", Said: reason}
}

// Failed is the error that a provider reports within a stream, as text or as its JSON.
func Failed(said string) error {
	return &failure{err: &model.Error{Kind: model.AgentFailed, Detail: "the provider reported an error", Said: complaint(said)}, body: said}
}
