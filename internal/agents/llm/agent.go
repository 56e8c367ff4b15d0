// Package llm makes an agent of a language model, instructions and tools. One loop
// serves every provider, and keeps a thread in the bridge's transcript and its own checkpoint.
package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A capability is instructions plus tools.
type capability interface {
	offer(ctx context.Context, call model.Call) (instructions string, tools []tool, err error)
	Close() error
}

type tool struct {
	model.Tool
	// guarded tools need approval.
	guarded bool
	// run may be called beside others. Its error goes to the model, unless it is errPaused.
	run func(ctx context.Context, r *run, call model.ToolCallContext) (model.ToolResult, error)
}

// errPaused says that a tool has left asks with its run, and is to be called again with the answers.
var errPaused = errors.New("the tool waits for the user")

type agent struct {
	provider     Provider
	target       codec.Target
	endpoint     codec.Endpoint
	listHeaders  http.Header
	keyVariables []string
	needsKey     bool
	capabilities []capability
	skills       []model.Skill
	team         *team // if it has sub-agents
	// quirks has a []*Quirk for each model that has shown some.
	quirks sync.Map
}

// keys are the settings of every kind of model-backed agent.
var keys = slices.Concat(codec.EndpointKeys, config.KeysOf[config.ModelBacked](), []string{"model", "models", "mcp_servers", "cwd", "idle_timeout"})

// Codec returns the provider's row for the table of codecs. inbound is the codec
// that serves clients of the same API, if there is one.
func (p Provider) Codec(inbound codec.Codec) codec.Codec {
	inbound.Kind, inbound.Dial = p.Kind, p.dial
	inbound.Keys = keys
	return inbound
}

func (p Provider) dial(target codec.Target) (model.Agent, error) {
	a := &agent{provider: p, keyVariables: p.KeyVariables}
	base, name, hasBase := strings.Cut(target.Address, "#")
	if !hasBase {
		base, name = cmp.Or(os.Getenv(p.URLVariable), p.URL), target.Address
		a.needsKey = base == p.URL && !p.Keyless
	}
	if target.Settings.Model = cmp.Or(target.Settings.Model, name); target.Settings.Model == "" || strings.Contains(name, "://") {
		return nil, fmt.Errorf("the target must be %s:MODEL or %[1]s:BASEURL#MODEL", p.Kind)
	}
	if variable := target.Settings.KeyVariable; variable != "" {
		a.keyVariables, a.needsKey = []string{variable}, true
	}
	target.Secrets = slices.Concat(target.Secrets, p.KeyVariables, a.keyVariables)
	a.target = target

	a.listHeaders, target.Settings.Headers = http.Header{}, maps.Clone(target.Settings.Headers)
	for name, value := range target.Settings.Headers {
		if slices.Contains(p.ListHeaders, http.CanonicalHeaderKey(name)) {
			a.listHeaders.Set(name, value)
			delete(target.Settings.Headers, name)
		}
	}
	var err error
	if a.endpoint, err = target.Endpoint(base); err != nil {
		return nil, err
	}
	if err := a.equip(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	if names := target.Settings.Subagents; len(names) > 0 {
		a.team = &team{names: names, joined: make(chan struct{})}
		a.capabilities = append(a.capabilities, a.team)
		return leader{a, a.team}, nil
	}
	return a, nil
}

func (a *agent) equip() error {
	settings := a.target.Settings
	if len(settings.Skills) > 0 {
		shelf, err := loadSkills(settings.Skills, a.target.Log)
		if err != nil {
			return err
		}
		a.capabilities, a.skills = append(a.capabilities, shelf), shelf.describe()
	}
	if len(settings.Knowledge) > 0 {
		index, err := newKnowledge(settings.Knowledge, a.target.Log)
		if err != nil {
			return err
		}
		a.capabilities = append(a.capabilities, index)
	}
	servers, err := newServers(a.target)
	a.capabilities = append(a.capabilities, servers...)
	return err
}

func (a *agent) Close() (err error) {
	for _, c := range a.capabilities {
		err = errors.Join(err, c.Close())
	}
	return err
}

// baseURL leaves out the query, which the SDKs would drop or put in the wrong place.
func (a *agent) baseURL() string {
	base := *a.endpoint.URL
	base.RawQuery, base.ForceQuery = "", false
	return base.String()
}

func (a *agent) key() (string, error) {
	for _, variable := range a.keyVariables {
		if key := strings.TrimSpace(os.Getenv(variable)); key != "" {
			return key, nil
		}
	}
	if a.needsKey {
		return "", &model.Error{Kind: model.AgentFailed, Phase: model.PhaseConnect, Detail: "it has no API key; set " + a.keyVariables[0]}
	}
	return "", nil
}

// offer gathers the instructions and the tools of all capabilities.
func (a *agent) offer(ctx context.Context, call model.Call) (instructions []string, tools []tool, err error) {
	for _, c := range a.capabilities {
		text, more, err := c.offer(ctx, call)
		if err != nil {
			return nil, nil, err
		}
		for _, t := range more {
			if slices.ContainsFunc(tools, func(other tool) bool { return other.Name == t.Name }) {
				return nil, nil, &model.Error{Kind: model.AgentFailed, Phase: model.PhaseConnect, Detail: fmt.Sprintf("two of its tools are named %q", t.Name)}
			}
			tools = append(tools, t)
		}
		instructions = append(instructions, text)
	}
	return instructions, tools, nil
}

// Models implements [codec.ModelLister]. A request may pick only those that the config names.
func (a *agent) Models(context.Context) ([]string, error) { return a.target.Allowed(nil), nil }

func (a *agent) Describe(ctx context.Context) (model.Description, error) {
	yes := model.Capability{Support: model.Available}
	description := model.Description{Skills: a.skills, Models: a.target.Allowed(nil), Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Reasoning: yes, model.ToolCalls: yes, model.ClientTools: yes,
		model.Approvals: yes, model.Attachments: yes, model.Rewind: yes, model.Cancel: yes,
		model.SharedState: {Support: model.Unsupported, Reason: "a model has no shared state"},
	}}
	_, tools, err := a.offer(ctx, model.Call{})
	for _, t := range tools {
		description.Tools = append(description.Tools, t.Tool)
	}
	if err == nil {
		_, err = a.key()
	}
	return description, err
}

func (a *agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, stop := context.WithCancel(codec.WithCaller(ctx, call))
		defer stop()
		r := &run{agent: a, call: call, yield: yield, stop: stop}
		err := r.loop(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil && r.yield != nil {
			yield(nil, err)
		}
		r.yield = nil
	}
}

// textTool declares a tool whose arguments are required strings, given as pairs of name and description.
func textTool(name, description string, arguments ...string) model.Tool {
	properties, required := jsonx.Open(nil), []string{}
	for pair := range slices.Chunk(arguments, 2) {
		properties = properties.Raw(pair[0], jsonx.Open(nil).String("type", "string").String("description", pair[1]).Close())
		required = append(required, pair[0])
	}
	schema := jsonx.Open(nil).String("type", "object").Raw("properties", properties.Close()).Raw("required", jsonx.Marshal(required))
	return model.Tool{Name: name, Description: description, Parameters: schema.Close()}
}

func textResult(text string) model.ToolResult { return model.ToolResult{Output: jsonx.Quote(text)} }
