package a2a

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// describeTime is how long a card waits for the agent's own description.
const describeTime = 3 * time.Second

// cardExtra is what an A2A agent's card says that stays true behind the bridge.
type cardExtra struct {
	InputModes       []string             `json:"defaultInputModes"`
	OutputModes      []string             `json:"defaultOutputModes"`
	Extensions       []a2a.AgentExtension `json:"extensions"`
	Provider         *a2a.AgentProvider   `json:"provider"`
	IconURL          string               `json:"iconUrl"`
	DocumentationURL string               `json:"documentationUrl"`
}

func keptCard(card *a2a.AgentCard) *model.Extra {
	extensions := slices.DeleteFunc(slices.Clone(card.Capabilities.Extensions), func(e a2a.AgentExtension) bool { return e.URI == extensionURI })
	return codec.Extra(kind, jsonx.Marshal(cardExtra{
		card.DefaultInputModes, card.DefaultOutputModes, extensions, card.Provider, card.IconURL, card.DocumentationURL,
	}))
}

// serveCard answers with one card that clients of both versions can read.
func (s *server) serveCard(w http.ResponseWriter, r *http.Request) {
	agent, err := s.Agent(r)
	if r.PathValue("agent") == "" {
		if agents := s.Bridge.Agents(); len(agents) == 1 {
			agent, err = agents[0], nil
		} else {
			err = model.Errorf(model.NotFound, "this bridge has %d agents; the card of each is at /agents/NAME%s", len(agents), cardPath)
		}
	}
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	// The SDK's own handler would allow every origin.
	body, err := a2av0.NewStaticAgentCardProducer(s.card(r, agent)).(a2asrv.AgentCardJSONProducer).CardJSON(r.Context())
	if err != nil {
		codec.Refuse(w, model.AsError(err, model.Internal))
		return
	}
	w.Header().Set("Cache-Control", "private, max-age=60") // its address comes from the request's headers
	body = s.security(agent.Name).Merge(body).Close()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, checksum(0, body)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}

func (s *server) describe(r *http.Request, agent bridge.Agent) (about model.Description, extra cardExtra) {
	ctx, cancel := context.WithTimeout(r.Context(), describeTime)
	defer cancel()
	about, _ = s.Describe(ctx, agent)                  // an agent that is down still has a card, and a call says what is wrong
	_ = jsonx.Unmarshal(about.Extra.For(kind), &extra) // other agents have none
	return about, extra
}

// offered returns the agent's extensions and the bridge's.
func (c cardExtra) offered() []a2a.AgentExtension {
	return append(withUI(c.Extensions), a2a.AgentExtension{
		URI: extensionURI, Description: "State, activity, sources, sub-agents, usage and client tools, in data parts and metadata.",
	})
}

// activateExtensions refuses a request that lacks one that the card requires, and tells
// the client which of those that it asked for are active.
func (x *exchange) activateExtensions() error {
	var extra cardExtra
	if agent, err := x.Agent(x.r); err == nil && agent.Protocol == kind {
		_, extra = x.describe(x.r, agent)
	}
	header := strings.Join(slices.Concat(x.r.Header.Values(a2a.SvcParamExtensions), x.r.Header.Values(legacyExtensionsHeader)), ",")
	asked := strings.FieldsFunc(header, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	var active []string
	for _, extension := range extra.offered() {
		if slices.Contains(asked, extension.URI) {
			active = append(active, extension.URI)
		} else if extension.Required {
			return a2a.NewError(a2a.ErrExtensionSupportRequired, "the agent requires the extension "+extension.URI+"; name it in the header "+x.extensionsHeader())
		}
	}
	if active != nil {
		x.w.Header().Set(x.extensionsHeader(), strings.Join(active, ", "))
	}
	return nil
}

func (x *exchange) extensionsHeader() string {
	if x.legacy {
		return legacyExtensionsHeader
	}
	return a2a.SvcParamExtensions
}

func (s *server) card(r *http.Request, agent bridge.Agent) *a2a.AgentCard {
	about, extra := s.describe(r, agent)
	anything := []string{"text/plain", "application/json", "*/*"}
	inputs := anything
	if about.Capabilities[model.Attachments].Support == model.Unsupported {
		inputs = []string{"text/plain"}
	}
	address := s.BaseURL(r) + "/agents/" + url.PathEscape(agent.Name) + "/a2a"
	card := &a2a.AgentCard{
		Name:        about.Name,
		Description: cmp.Or(about.Description, "The agent "+agent.Name+", served by agentbridge."),
		Version:     cmp.Or(about.Version, "0.0.0"),
		SupportedInterfaces: []*a2a.AgentInterface{
			a2a.NewAgentInterface(address, a2a.TransportProtocolJSONRPC),
			{URL: address, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2av0.Version},
			a2a.NewAgentInterface(address+"/rest", a2a.TransportProtocolHTTPJSON),
		},
		Capabilities: a2a.AgentCapabilities{
			Streaming: true, PushNotifications: len(s.Config().PushHosts) > 0,
			Extensions: extra.offered(),
		},
		DefaultInputModes: orElse(extra.InputModes, inputs), DefaultOutputModes: orElse(extra.OutputModes, anything),
		Provider: extra.Provider, IconURL: extra.IconURL, DocumentationURL: extra.DocumentationURL,
	}
	// A2A requires a skill, and tags on each.
	for _, skill := range orElse(about.Skills, []model.Skill{{ID: "chat", Name: card.Name, Description: card.Description}}) {
		card.Skills = append(card.Skills, a2a.AgentSkill{
			ID: skill.ID, Name: skill.Name, Description: skill.Description, Tags: orElse(skill.Tags, []string{skill.ID}), Examples: skill.Examples,
		})
	}
	return card
}

// security lists the ways to sign in to the bridge, of which any one will do. The
// SDK's card for both versions writes schemes under names that 1.0 does not read.
func (s *server) security(agent string) jsonx.Builder {
	if !s.Config().Authenticates() {
		return jsonx.Open(nil)
	}
	var (
		schemes      = map[string]model.JSON{}
		requirements a2a.SecurityRequirementsOptions
	)
	offer := func(name, legacyType, member string, scheme any, scopes []string) {
		fields := jsonx.Marshal(scheme)
		schemes[name] = jsonx.Open(nil).Raw(member, fields).String("type", legacyType).Merge(fields).Close()
		requirements = append(requirements, a2a.SecurityRequirements{a2a.SecuritySchemeName(name): scopes})
	}
	if s.IssuerMetadata != nil {
		scheme := a2a.OpenIDConnectSecurityScheme{OpenIDConnectURL: s.IssuerMetadata()}
		offer("issuer", "openIdConnect", "openIdConnectSecurityScheme", scheme, s.Config().ScopesFor(agent))
	}
	offer("bearer", "http", "httpAuthSecurityScheme", a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}, []string{})
	return jsonx.Open(nil).Raw("securitySchemes", jsonx.Marshal(schemes)).Raw("securityRequirements", jsonx.Marshal(requirements)).
		Raw("security", jsonx.Marshal([]a2a.SecurityRequirements(requirements)))
}

func orElse[T any](list, fallback []T) []T {
	if len(list) == 0 {
		return fallback
	}
	return list
}
