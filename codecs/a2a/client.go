package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

const (
	cardPath = "/.well-known/agent-card.json"
	// olderCardPath is where agents written before 0.3 have their card.
	olderCardPath = "/.well-known/agent.json"
	cardLife      = 5 * time.Minute
	cardSize      = 4 << 20
)

// A client calls an agent in the way that its card says.
type client struct {
	http    *http.Client
	card    *a2a.AgentCard
	url     string
	tenant  string
	legacy  bool
	expires time.Time
}

// connect returns the client, and reads the card if it has not lately.
func (a *agent) connect(ctx context.Context) (*client, error) {
	known := a.client.Load()
	if known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	card, err := a.readCard(ctx)
	if err != nil {
		err.Phase = model.PhaseConnect
		return nil, err
	}
	var chosen *a2a.AgentInterface
	for _, offered := range card.SupportedInterfaces {
		if offered != nil && strings.EqualFold(string(offered.ProtocolBinding), string(a2a.TransportProtocolJSONRPC)) &&
			(chosen == nil || isLegacy(chosen) && strings.HasPrefix(string(offered.ProtocolVersion), "1")) {
			chosen = offered
		}
	}
	if chosen == nil {
		return nil, &model.Error{Kind: model.BadReply, Phase: model.PhaseConnect, Detail: "its agent card offers no JSON-RPC interface"}
	}
	c := &client{
		http: a.endpoint.Client, card: card, url: a.resolve(chosen.URL).String(),
		tenant: chosen.Tenant, legacy: isLegacy(chosen), expires: time.Now().Add(cardLife),
	}
	a.client.Store(c)
	return c, nil
}

func isLegacy(offered *a2a.AgentInterface) bool {
	return strings.HasPrefix(string(offered.ProtocolVersion), "0.")
}

// resolve returns where to call. A card may choose the path and the port, but not
// another host: the user named none, and cards often give one that only the agent can reach.
func (a *agent) resolve(named string) *url.URL {
	given := a.endpoint.URL
	at, err := given.Parse(named)
	if err != nil {
		return given
	}
	sameMachine := at.Hostname() == given.Hostname() || isLocal(at) && isLocal(given)
	if sameMachine && at.Port() != given.Port() && at.Scheme == given.Scheme {
		at.Host = strings.TrimSuffix(strings.TrimSuffix(given.Host, ":"+given.Port())+":"+at.Port(), ":")
		return at
	}
	if !sameMachine {
		a.target.Log.Warn().Str("agent", a.target.Name).Str("host", at.Host).Msg("the agent card names another host; calling the target's instead")
	}
	at.Scheme, at.Host, at.User, at.RawQuery = given.Scheme, given.Host, given.User, cmp.Or(at.RawQuery, given.RawQuery)
	return at
}

func isLocal(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname()) // a name is neither
	return u.Hostname() == "localhost" || address.IsLoopback() || address.IsUnspecified()
}

// readCard tries the target as a base address, and then as that of the card.
func (a *agent) readCard(ctx context.Context) (card *a2a.AgentCard, first *model.Error) {
	given := a.endpoint.URL
	places := []*url.URL{given.JoinPath(cardPath), given.JoinPath(olderCardPath), given}
	if strings.HasSuffix(given.Path, ".json") {
		places = []*url.URL{given}
	}
	for _, place := range places {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, place.String(), nil)
		if err != nil {
			return nil, codec.Unreached(err)
		}
		req.Header.Set("Accept", "application/json")
		req.Header.Set(a2a.SvcParamVersion, string(a2a.Version))
		resp, err := a.endpoint.Client.Do(req)
		if err != nil {
			return nil, cmp.Or(first, codec.Unreached(err))
		}
		card, failure := parseCard(resp)
		if _ = resp.Body.Close(); failure == nil {
			return card, nil
		}
		failure.Detail = "cannot read its agent card at " + place.Path + ": " + failure.Detail
		first = cmp.Or(first, failure)
	}
	return nil, first
}

func parseCard(resp *http.Response) (*a2a.AgentCard, *model.Error) {
	if resp.StatusCode != http.StatusOK {
		return nil, codec.Refusal(resp)
	}
	body, err := readAll(resp.Body, cardSize)
	var o jsonx.Object
	if err = cmp.Or(err, o.Parse(body)); err != nil {
		return nil, model.AsError(err, model.BadReply)
	}
	// The SDK refuses a card for a security scheme that it cannot model, and does
	// not apply 0.3's default transport.
	o.Skip("securitySchemes", "securityRequirements", "security")
	transport := cmp.Or(o.String("preferredTransport"), string(a2a.TransportProtocolJSONRPC))
	card, err := a2av0.NewAgentCardParser()(jsonx.Open(nil).String("preferredTransport", transport).Merge(o.Rest()).Close())
	if err != nil {
		return nil, model.AsError(err, model.BadReply)
	}
	return card, nil
}

// bridged reports whether the agent reads our extension.
func (c *client) bridged() bool {
	return slices.ContainsFunc(c.card.Capabilities.Extensions, func(e a2a.AgentExtension) bool { return e.URI == extensionURI })
}

// post calls a method, and returns the body of a reply that is a success in HTTP's terms.
func (c *client) post(ctx context.Context, m method, params any, files *standin.Files, extensions ...string) (io.ReadCloser, error) {
	name, version, extensionsHeader := m.current, a2a.Version, a2a.SvcParamExtensions
	if c.legacy {
		name, version, extensionsHeader = m.legacy, a2av0.Version, legacyExtensionsHeader
		if send, ok := params.(*a2a.SendMessageRequest); ok {
			openData(send.Message)
			params = a2av0.FromV1SendMessageRequest(send)
		}
	}
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": name, "params": params})
	if err != nil {
		return nil, &model.Error{Kind: model.Invalid, Phase: model.PhaseConnect, Detail: "the message has no form in A2A: " + err.Error()}
	}
	req, err := codec.NewPost(ctx, c.url, files.Fill(body))
	if err != nil {
		return nil, codec.Unreached(err)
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
		return nil, model.Errorf(model.BadReply, "it answered with %s, not JSON-RPC", given)
	}
	capture.From(ctx).Body(resp)
	return resp.Body, nil
}

// refusal describes an HTTP error, with the JSON-RPC error that some servers put in it.
func refusal(resp *http.Response) *model.Error {
	err := codec.Refusal(resp)
	if _, inner := readResponse(new(jsonx.Object), []byte(err.Said)); inner != nil && inner.Code != "" {
		err.Said, err.Code = inner.Said, inner.Code
	}
	return err
}

// about is the params of a method that names a task, in either version.
func (c *client) about(id a2a.TaskID) any {
	return &a2a.GetTaskRequest{ID: id, Tenant: c.tenant}
}

// task calls a method whose result is the task that it names.
func (c *client) task(ctx context.Context, m method, id a2a.TaskID, limit int) (*a2a.Task, error) {
	body, err := c.post(ctx, m, c.about(id), nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := readAll(body, limit)
	if err != nil {
		return nil, codec.Unreached(err)
	}
	result, failure := readResponse(new(jsonx.Object), data)
	if failure != nil {
		return nil, failure
	}
	event, err := readEvent(result)
	if task, ok := event.(*a2a.Task); ok && err == nil && task.Status.State != a2a.TaskStateUnspecified {
		return task, nil
	}
	return nil, model.Errorf(model.BadReply, "it did not answer %s with a task in a known state", m.current)
}
