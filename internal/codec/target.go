package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"agentbridge/internal/config"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/signin/discovery"
	"agentbridge/internal/signin/login"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/nonblock"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// A Target is an agent to be called, with its settings.
type Target struct {
	Name string
	// Address is what follows KIND: in the agent's target.
	Address  string
	Settings config.Agent
	// EventSize bounds one frame of the agent's reply.
	EventSize int
	// Secrets names the variables that a child process does not inherit.
	Secrets []string
	// Logins gets an account under Name for each endpoint. It may be nil.
	Logins *login.Accounts
	Log    zerolog.Logger
	// Wire, if set, is shown all that passes. An [Endpoint] does that by itself.
	Wire *capture.Wire
}

// Command returns the way to start a command line with the agent's settings.
func (t Target) Command(line string) (child.Command, error) {
	command, err := child.Parse(line)
	if err != nil {
		return command, err
	}
	maps.Copy(command.Env, t.Settings.Env)
	command.Dir, command.Secrets, command.Log = string(t.Settings.Cwd), t.Secrets, t.Log
	if err := command.Check(); err != nil { // it may be installed before its first run
		t.Log.Warn().Msg(err.Error())
	}
	return command, nil
}

// Endpoint is an HTTP agent's address, and the way to reach it.
type Endpoint struct {
	URL *url.URL
	// Client has no timeout. To the URL's origin, and no other, it sends the
	// configured headers, those that [WithCaller] allows, and the token of a login.
	// It follows no redirect to another origin. It turns a failure to connect, and a
	// 401, 403 or 429, into a *model.Error.
	Client *http.Client
	// Plain is Client's transport, but returns every reply, for an SDK that retries by status and headers.
	Plain http.RoundTripper
	// kind is the one that the agent's target names.
	kind string
}

// Endpoint returns the way to reach an http or https address.
func (t Target) Endpoint(address string) (Endpoint, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Endpoint{}, errors.New("the target must be a URL that starts with http:// or https://")
	}
	headers := http.Header{}
	for name, value := range t.Settings.Headers {
		headers.Set(name, value)
	}
	transport := &agentTransport{
		origin: discovery.Origin(u), headers: headers, forward: t.Settings.ForwardHeaders, account: t.Logins.Add(t.Name, u, t.Settings),
		tokenFile: t.Settings.TokenFile, next: t.Wire.Transport(sharedTransport),
	}
	plain := *transport
	plain.everyReply = true
	kind, _, _ := strings.Cut(t.Settings.Target, ":")
	return Endpoint{URL: u, kind: kind, Plain: &plain, Client: &http.Client{Transport: transport, CheckRedirect: discovery.WithinOrigin}}, nil
}

// Post sends a call's JSON body with the files that were set aside from it, if any, and returns the reply if it is a success
// of one of the accepted media types. Reading the body drives [model.Call.Batch].
func (e Endpoint) Post(ctx context.Context, call *model.Call, body []byte, files *standin.Files, accept ...string) (*http.Response, error) {
	size, open := files.Open(body)
	req, err := http.NewRequestWithContext(WithCaller(ctx, *call), http.MethodPost, e.URL.String(), open())
	if err != nil {
		return nil, err
	}
	req.ContentLength, req.GetBody = size, func() (io.ReadCloser, error) { return io.NopCloser(open()), nil }
	req.Header["Content-Type"] = []string{"application/json"}
	req.Header["Accept"] = []string{strings.Join(accept, ", ")}
	resp, err := e.Client.Do(req)
	if err != nil {
		return nil, Unreached(err)
	}
	if resp.StatusCode/100 != 2 {
		refusal := Refusal(resp)
		refusal.Detail += kindAdvice(e.kind, KindOfRefusal(refusal.Said))
		return nil, refusal
	}
	capture.From(ctx).Body(resp)
	// Go's and Node's servers send these when the agent names no type.
	given, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if given != "" && given != "text/plain" && given != "application/octet-stream" && !slices.Contains(accept, given) {
		var said string
		if given == "application/json" {
			said = Refusal(resp).Said
		}
		_ = resp.Body.Close()
		return nil, model.Errorf(model.BadReply, "it answered with %s, not %s%s", given, accept[0], kindAdvice(e.kind, KindOfRefusal(said)))
	}
	resp.Body = Batched(resp.Body, *call)
	return resp, nil
}

// NewPost returns a request with the pieces of a JSON body.
func NewPost(ctx context.Context, address string, body [][]byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body[0]))
	if err != nil {
		return nil, err
	}
	if len(body) > 1 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(new(net.Buffers(slices.Clone(body)))), nil }
		req.Body, _ = req.GetBody()
		for _, piece := range body[1:] {
			req.ContentLength += int64(len(piece))
		}
	}
	req.Header["Content-Type"] = []string{"application/json"}
	return req, nil
}

// Batched lets the events of each read from body leave together.
func Batched(body io.ReadCloser, call model.Call) io.ReadCloser {
	if call.Batch == nil {
		return body
	}
	return &batchedBody{body, call.Batch}
}

type batchedBody struct {
	io.ReadCloser
	batch func(hold bool)
}

func (b *batchedBody) Read(p []byte) (int, error) {
	b.batch(false)
	defer b.batch(true)
	return b.ReadCloser.Read(p)
}

func (b *batchedBody) Close() error {
	b.batch(false)
	return b.ReadCloser.Close()
}

// Unreached describes the error of an HTTP client, without the URL, which may hold a key.
func Unreached(err error) *model.Error {
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return model.Errorf(model.Unreachable, "the request failed: %v", err)
}

// Refusal reads and closes a reply that is not a success, and describes it.
func Refusal(resp *http.Response) *model.Error {
	said, _ := io.ReadAll(io.LimitReader(resp.Body, 2048))
	_ = resp.Body.Close()
	err := &model.Error{Kind: model.AgentFailed, AgentStatus: resp.StatusCode}
	err.Detail = strings.TrimSpace(fmt.Sprint("it answered HTTP ", resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	err.Said, err.RetryAfter = redact(strings.TrimSpace(string(said)), resp.Request), resp.Header.Get("Retry-After")
	if resp.Request != nil {
		capture.From(resp.Request.Context()).Frame([]byte(resp.Status + "\n" + err.Said))
	}
	if kind, kept := keptStatuses[resp.StatusCode]; kept {
		err.Kind = kind
	}
	if resp.StatusCode < 500 || resp.StatusCode == http.StatusServiceUnavailable {
		err.Phase = model.PhaseConnect
	}
	return err
}

// RefusedWith reports whether err is a [Refusal] with one of these statuses.
func RefusedWith(err error, statuses ...int) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return ok && slices.Contains(statuses, failure.AgentStatus)
}

// keptStatuses are those of an agent that its client gets too.
var keptStatuses = map[int]model.ErrorKind{
	http.StatusUnauthorized:    model.Unauthenticated,
	http.StatusForbidden:       model.Forbidden,
	http.StatusTooManyRequests: model.RateLimited,
}

// redact removes what may be a credential of req from an agent's words.
func redact(text string, req *http.Request) string {
	if req == nil {
		return text
	}
	secrets := req.URL.Query()
	for name, values := range req.Header {
		if name != "Accept" && name != "Content-Type" {
			secrets[name] = append(secrets[name], values...)
		}
	}
	for _, values := range secrets {
		for word := range strings.FieldsSeq(strings.Join(values, " ")) {
			if len(word) > len("Bearer") {
				text = strings.ReplaceAll(text, word, "[redacted]")
			}
		}
	}
	return text
}

type callerKey struct{}

// WithCaller lets requests made with the context pass on the caller's allowed headers.
func WithCaller(ctx context.Context, call model.Call) context.Context {
	return context.WithValue(ctx, callerKey{}, call.Header)
}

// TakeCall empties the variable that a reply's closure has its call in. A reply may
// wait for an answer for days, and would hold the whole request meanwhile.
func TakeCall(call *model.Call) model.Call {
	taken := *call
	*call = model.Call{}
	return taken
}

var sharedTransport = func() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 256
	t.ReadBufferSize, t.WriteBufferSize = 1<<10, 1<<10 // each open stream keeps both
	dial := t.DialContext
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return nonblock.ReadAhead(conn), err
	}
	t.DisableCompression = true // a compressor on the agent's side would hold tokens back
	return t
}()

type agentTransport struct {
	next       http.RoundTripper
	origin     string
	account    *login.Account
	headers    http.Header
	tokenFile  string
	forward    []string
	everyReply bool
}

func (t *agentTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	account := t.account
	if discovery.Origin(req.URL) != t.origin {
		account = nil
	} else if len(t.headers)+len(t.forward)+len(t.tokenFile) > 0 {
		req = req.Clone(req.Context())
		caller, _ := req.Context().Value(callerKey{}).(http.Header)
		for _, name := range t.forward {
			if values := caller.Values(name); values != nil {
				req.Header[http.CanonicalHeaderKey(name)] = values
			}
		}
		maps.Copy(req.Header, t.headers)
		if t.tokenFile != "" {
			if token, err := config.ReadToken(t.tokenFile); err == nil { // otherwise the headers have the one from the start
				req.Header.Set("Authorization", "Bearer "+token)
			}
		}
	}
	if fields := TraceContext(req.Context()); fields != nil {
		req = req.Clone(req.Context())
		for name, value := range fields {
			req.Header.Set(name, value)
		}
	}
	capture.From(req.Context()).Post(req)
	resp, err := account.RoundTrip(t.next, req)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && req.Context().Err() == nil {
		return nil, &model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect, Detail: "cannot connect: " + op.Error()}
	}
	if err != nil {
		return nil, err
	}
	capture.From(req.Context()).Hide(resp.Request)
	if _, kept := keptStatuses[resp.StatusCode]; kept && !t.everyReply {
		refusal := Refusal(resp)
		refusal.Detail += account.Advice(req, resp)
		return nil, refusal
	}
	return resp, nil
}
