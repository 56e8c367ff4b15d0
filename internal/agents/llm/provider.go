package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/signin/discovery"
	"agentbridge/internal/wire/capture"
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
	// Takes reports whether a file can be sent. Text files have become text by then.
	Takes func(model.File) bool
	// Stream calls the model once. It emits text and reasoning with no ids, and
	// calls as ToolStart and ToolInputDelta. A TextEnd adds its Extra to the open
	// text, or to an empty one. A reply that is not whole is an error.
	Stream func(ctx context.Context, req Request, emit func(model.ChatEvent)) (model.Usage, error)
}

// A Request is one call of a model.
type Request struct {
	URL, Key string
	Client   *http.Client

	Model, System string
	// Messages hold text and files from the user, and one step to each of the
	// assistant's: text, reasoning, and calls, all of which have a result.
	Messages  []model.Message
	Tools     []model.Tool
	MaxTokens int
	Options   map[string]any
}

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
	return &model.Error{Kind: model.AgentFailed, Detail: "the provider reported an error", Said: complaint(said)}
}

// complaint takes the message out of an error body.
func complaint(body string) string {
	parsed := jsonx.Parse([]byte(body))
	return cmp.Or(parsed.Object("error").String("message"), parsed.String("error"), parsed.String("message"), body)
}

// A tap lies under an SDK for one call, and keeps what became of its last attempt.
// So every provider's refusals read alike, and none quotes a key.
type tap struct {
	next    http.RoundTripper
	refusal *model.Error
}

func (t *tap) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: discovery.WithinOrigin}
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	switch t.refusal = nil; {
	case err != nil:
		t.refusal = codec.Unreached(err)
	case resp.StatusCode >= http.StatusBadRequest:
		var body bytes.Buffer
		refused := *resp
		refused.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, &body), resp.Body}
		t.refusal, resp.Body = codec.Refusal(&refused), io.NopCloser(&body)
		t.refusal.Said = complaint(t.refusal.Said)
	default:
		capture.From(req.Context()).Body(resp)
	}
	return resp, err
}

func (t *tap) explain(err error, key string) *model.Error {
	failure, known := errors.AsType[*model.Error](err)
	switch {
	case t.refusal != nil:
		failure = t.refusal
	case !known:
		failure = &model.Error{Kind: model.BadReply, Detail: "its reply broke off, or cannot be read", Said: err.Error()}
	}
	if len(key) >= shortestKey {
		failure.Said = strings.ReplaceAll(failure.Said, key, "[redacted]")
	}
	return failure
}

// shortestKey tells keys from the placeholders that local servers are given.
const shortestKey = 8
