package a2a

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	cardPath = "/.well-known/agent-card.json"
	// olderCardPath is where agents written before 0.3 have their card.
	olderCardPath = "/.well-known/agent.json"
	cardSize      = 4 << 20
)

// readCard tries the target as a base address, then as that of the card, then the places
// where frameworks keep it, and last the root of its origin. atRoot says that it was only there.
func (a *agent) readCard(ctx context.Context) (card *a2a.AgentCard, atRoot bool, first *model.Error) {
	given := a.endpoint.URL
	places := []*url.URL{given.JoinPath(cardPath), given.JoinPath(olderCardPath), given}
	for _, d := range dialects {
		if d.cardPath == nil || !a.allows(d) {
			continue
		}
		if path := d.cardPath(given.Path); path != "" {
			places = append(places, withPath(given, path))
		}
	}
	own := len(places)
	if strings.HasSuffix(given.Path, ".json") {
		places = []*url.URL{given}
	} else if strings.Trim(given.Path, "/") != "" {
		places = append(places, withPath(given, cardPath), withPath(given, olderCardPath))
	}
	for i, place := range places {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, place.String(), nil)
		if err != nil {
			return nil, false, codec.Unreached(err)
		}
		req.Header.Set("Accept", "application/json")
		req.Header.Set(a2a.SvcParamVersion, string(a2a.Version))
		resp, err := a.endpoint.Client.Do(req)
		if err != nil {
			return nil, false, cmp.Or(first, codec.Unreached(err))
		}
		card, failure := parseCard(resp)
		_ = resp.Body.Close()
		if failure == nil {
			return card, i >= own, nil
		}
		failure.Detail = "cannot read its agent card at " + place.Path + ": " + failure.Detail
		first = cmp.Or(first, failure)
	}
	return nil, false, first
}

func withPath(u *url.URL, path string) *url.URL {
	changed := *u
	changed.Path, changed.RawPath = path, ""
	return &changed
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
	if o.Peek("url") == nil && o.Peek("supportedInterfaces") == nil && o.Peek("capabilities") == nil {
		return nil, model.Errorf(model.BadReply, "it is JSON, but no card")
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

// addresses returns where the agent may be, the likeliest first: where its card says,
// the card's path on the target's port, and the target. A card at the root may be that
// of another agent on the same server, so the target then comes first.
func (a *agent) addresses(named string, atRoot bool) (addresses []string) {
	resolved, given := a.resolve(named), a.endpoint.URL
	if base, _, isCard := strings.Cut(given.Path, "/.well-known/"); isCard {
		given = withPath(given, cmp.Or(base, "/"))
	}
	onGivenPort := *resolved
	onGivenPort.Host, onGivenPort.User, onGivenPort.RawQuery = given.Host, given.User, cmp.Or(resolved.RawQuery, given.RawQuery)
	places := []*url.URL{resolved, &onGivenPort, given}
	if atRoot {
		places = []*url.URL{given, resolved, &onGivenPort}
	}
	for _, place := range places {
		if address := place.String(); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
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
