package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

const cardLife = 5 * time.Minute

// A client calls an agent in the way that its card says, or else in one that works.
type client struct {
	http      *http.Client
	card      *a2a.AgentCard
	addresses []string
	tenant    string
	legacy    bool
	// rest says that the binding is HTTP+JSON.
	rest      bool
	eventSize int
	expires   time.Time
	// route is set once a call has succeeded.
	route atomic.Pointer[route]
}

// connect returns the client, and reads the card if it has not lately.
func (a *agent) connect(ctx context.Context) (*client, error) {
	known := a.client.Load()
	if known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	card, atRoot, err := a.readCard(ctx)
	if err != nil {
		err.Phase = model.PhaseConnect
		return nil, err
	}
	chosen := cmp.Or(newest(card, a2a.TransportProtocolJSONRPC), newest(card, a2a.TransportProtocolHTTPJSON))
	if chosen == nil {
		return nil, &model.Error{Kind: model.BadReply, Phase: model.PhaseConnect, Detail: "its agent card offers no JSON-RPC or HTTP+JSON interface"}
	}
	c := &client{
		http: a.endpoint.Client, card: card, addresses: a.addresses(chosen.URL, atRoot),
		tenant: chosen.Tenant, legacy: isLegacy(chosen), expires: time.Now().Add(cardLife),
		rest: !hasBinding(chosen, a2a.TransportProtocolJSONRPC), eventSize: a.target.EventSize,
	}
	if known != nil && known.legacy == c.legacy && known.rest == c.rest && slices.Equal(known.addresses, c.addresses) {
		c.route.Store(known.route.Load())
	}
	a.client.Store(c)
	return c, nil
}

// newest returns a card's first interface of a binding, in 1.0 if there is one, or nil.
func newest(card *a2a.AgentCard, binding a2a.TransportProtocol) (chosen *a2a.AgentInterface) {
	for _, offered := range card.SupportedInterfaces {
		if offered != nil && hasBinding(offered, binding) && (chosen == nil || isLegacy(chosen) && strings.HasPrefix(string(offered.ProtocolVersion), "1")) {
			chosen = offered
		}
	}
	return chosen
}

func hasBinding(offered *a2a.AgentInterface, binding a2a.TransportProtocol) bool {
	return strings.EqualFold(string(offered.ProtocolBinding), string(binding))
}

func isLegacy(offered *a2a.AgentInterface) bool {
	return strings.HasPrefix(string(offered.ProtocolVersion), "0.")
}

// A route is one way to call an agent.
type route struct {
	url    string
	legacy bool
}

// try makes a call by the route that works. Until one is known, a call that finds nobody
// at an address goes to the next, and one with an unknown method is made in the other version.
func (c *client) try(call func(route) error) error {
	if known := c.route.Load(); known != nil {
		return call(*known)
	}
	var first error
	for _, address := range c.addresses {
		at := route{address, c.legacy}
		err := call(at)
		if isWrongVersion(err) {
			at.legacy = !at.legacy
			if again := call(at); !isWrongVersion(again) {
				err = again
			}
		}
		if !isNobodyThere(err) {
			if err == nil {
				c.route.Store(&at)
			}
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func isWrongVersion(err error) bool {
	return hasCode(err, codeNoMethod, codeVersion) && asFailure(err).Undelivered()
}

// isNobodyThere reports whether a call reached nothing that speaks JSON-RPC.
func isNobodyThere(err error) bool {
	failure := asFailure(err)
	if !failure.Undelivered() || failure.Code != "" {
		return false
	}
	return failure.Kind == model.Unreachable || failure.Kind == model.BadReply ||
		codec.RefusedWith(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusMovedPermanently, http.StatusFound)
}

// bridged reports whether the agent reads our extension.
func (c *client) bridged() bool {
	return slices.ContainsFunc(c.card.Capabilities.Extensions, func(e a2a.AgentExtension) bool { return e.URI == extensionURI })
}

// post calls a method, and returns the body of a reply that is a success in HTTP's terms.
func (c *client) post(ctx context.Context, at route, m method, params any, files *standin.Files, extensions ...string) (io.ReadCloser, error) {
	version, extensionsHeader, newRequest := a2a.Version, a2a.SvcParamExtensions, c.rpcRequest
	if at.legacy {
		version, extensionsHeader = a2av0.Version, legacyExtensionsHeader
	}
	if c.rest {
		newRequest = c.restRequest
	}
	req, err := newRequest(ctx, at, m, params, files)
	if err != nil {
		return nil, &model.Error{Kind: model.Invalid, Phase: model.PhaseConnect, Detail: "the message has no form in A2A: " + err.Error()}
	}
	req.Header.Set("Accept", "application/json")
	if m == methodStream || m == methodSubscribe {
		req.Header.Set("Accept", "text/event-stream, application/json")
	}
	req.Header.Set(a2a.SvcParamVersion, string(version))
	if len(extensions) > 0 {
		req.Header.Set(extensionsHeader, strings.Join(extensions, ", "))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, codec.Unreached(err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, refusal(resp)
	}
	if given, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); given == "text/html" {
		_ = resp.Body.Close()
		return nil, &model.Error{Kind: model.BadReply, Phase: model.PhaseConnect, Detail: "it answered with text/html, not JSON-RPC"}
	}
	capture.From(ctx).Body(resp)
	if c.rest && at.legacy {
		return &protoReply{Closer: resp.Body, method: m, next: frames(resp.Body, c.eventSize)}, nil
	}
	return resp.Body, nil
}

func (c *client) rpcRequest(ctx context.Context, at route, m method, params any, files *standin.Files) (*http.Request, error) {
	name := m.current
	if at.legacy {
		name = m.legacy
		if send, ok := params.(*a2a.SendMessageRequest); ok {
			openData(send.Message)
			params = a2av0.FromV1SendMessageRequest(send)
		}
	}
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": name, "params": params})
	if err != nil {
		return nil, err
	}
	return codec.NewPost(ctx, at.url, files.Fill(body))
}

// withOutputModes accepts all that the agent writes, unless the client has chosen. A2A 0.2
// requires the member, and agents that say 0.3 on their card may still have its schema.
func (c *client) withOutputModes(send a2a.SendMessageRequest) *a2a.SendMessageRequest {
	if config := *send.Config; len(config.AcceptedOutputModes) == 0 {
		config.AcceptedOutputModes = orElse(c.card.DefaultOutputModes, []string{"text", "text/plain", "application/json"})
		send.Config = &config
	}
	return &send
}

// refusal describes an HTTP error, with the error of A2A that is in it, if any.
func refusal(resp *http.Response) *model.Error {
	err := codec.Refusal(resp)
	body := []byte(err.Said)
	if jsonx.Parse(body).Int("code") < 0 { // 0.3's HTTP+JSON sends the error by itself
		body = jsonx.Open(nil).Raw("error", body).Close()
	}
	if _, inner := readResponse(body); inner != nil && inner.Code != "" {
		err.Said, err.Code = inner.Said, inner.Code
	}
	return err
}

// unheard marks the error that a reply begins with, if it says that the agent did nothing.
func unheard(err error) error {
	if !hasCode(err, codeNoMethod, codeVersion) {
		return err
	}
	failure := asFailure(err)
	failure.Phase = model.PhaseConnect
	return failure
}

// about is the params of a method that names a task, in either version.
func (c *client) about(id a2a.TaskID) any {
	return &a2a.GetTaskRequest{ID: id, Tenant: c.tenant}
}

// task calls a method whose result is the task that it names.
func (c *client) task(ctx context.Context, m method, id a2a.TaskID, limit int) (task *a2a.Task, err error) {
	err = c.try(func(at route) error {
		task, err = c.taskAt(ctx, at, m, id, limit)
		return err
	})
	return task, err
}

func (c *client) taskAt(ctx context.Context, at route, m method, id a2a.TaskID, limit int) (*a2a.Task, error) {
	body, err := c.post(ctx, at, m, c.about(id), nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := readAll(body, limit)
	if err != nil {
		return nil, codec.Unreached(err)
	}
	result, failure := readResponse(data)
	if failure != nil {
		return nil, unheard(failure)
	}
	event, err := readEvent(result)
	if task, ok := event.(*a2a.Task); ok && err == nil && task.Status.State != a2a.TaskStateUnspecified {
		return task, nil
	}
	return nil, model.Errorf(model.BadReply, "it did not answer %s with a task in a known state", m.current)
}
