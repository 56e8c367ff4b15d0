package daemon

import (
	"fmt"
	"strings"

	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/agents/isolate"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/policy"
	"agentbridge/internal/signin/login"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// WithPolicy is an agent written in Go, and the way to decide its approvals, for [New].
type WithPolicy struct {
	model.Agent
	Policy func(model.ToolCallContext) model.Verdict
}

func ownAgent(cfg *config.Config, name string, agent model.Agent) bridge.Agent {
	own := bridge.Agent{Agent: agent, Name: name, Outlive: cfg.Outlives(name)}
	if with, ok := agent.(WithPolicy); ok {
		own.Agent, own.Policy = with.Agent, with.Policy
	}
	return own
}

// Dial makes one agent of a config, without contacting it.
func Dial(cfg config.Config, codecs []codec.Codec, log zerolog.Logger, name string) (bridge.Agent, error) {
	return dial(cfg, codecs, codec.Target{Name: name, Log: log, Logins: login.NewAccounts(cfg, log)})
}

// Accounts returns the sign-ins of the agent that a name begins with. A server that
// an agent uses has its account under AGENT/SERVER.
func Accounts(cfg config.Config, codecs []codec.Codec, log zerolog.Logger, name string) (accounts *login.Accounts, err error) {
	accounts = login.NewAccounts(cfg, log)
	name, _, _ = strings.Cut(name, "/")
	if _, known := cfg.Agents[name]; known {
		_, err = dial(cfg, codecs, codec.Target{Name: name, Log: log, Logins: accounts})
	}
	return accounts, err
}

// dial fills in what the config says of a target.
func dial(cfg config.Config, codecs []codec.Codec, target codec.Target) (bridge.Agent, error) {
	name, settings := target.Name, cfg.Agents[target.Name]
	kind, address, _ := strings.Cut(settings.Target, ":")
	var kinds []string
	for _, c := range codecs {
		if c.Dial == nil {
			continue
		}
		kinds = append(kinds, c.Kind)
		if c.Kind != kind {
			continue
		}
		target.Address, target.Settings, target.Secrets = strings.TrimSpace(address), settings, cfg.Secrets
		target.EventSize, target.Log = int(cfg.Limits.EventSize), target.Log.With().Str("agent", name).Logger()
		for _, key := range c.Ignores(settings.Given(), codecs) {
			target.Log.Warn().Str("key", key).Msgf("%s: the key %q does not apply to an agent of the kind %s, and is ignored", settings.Where, key, kind)
		}
		agent, err := isolate.Dial(c, target)
		_, delegates := agent.(codec.Delegator) // each of its sub-agents has its own say
		return bridge.Agent{
			Agent: agent, Name: name, Protocol: kind,
			Outlive:     cfg.Outlives(name),
			ClientTools: clientTools(settings.ClientTools), Rules: rules(&cfg, settings, target.Log),
			Shared: cfg.Authenticates() && settings.Isolate == "" && !settings.ShareAlways && !delegates,
			UI:     map[config.A2UI]model.UIVersion{"1.0": model.UI10, "0.9": model.UI09, "markdown": model.NoUI}[settings.A2UI],
		}, err
	}
	return bridge.Agent{}, fmt.Errorf("unknown kind of agent %q%s", kind, config.Suggest(kind, kinds))
}

func clientTools(declared []config.Tool) (tools []model.Tool) {
	for _, tool := range declared {
		parameters := model.JSON(`{"type":"object"}`)
		if tool.Parameters != nil {
			parameters = jsonx.Marshal(tool.Parameters)
		}
		tools = append(tools, model.Tool{Name: tool.Name, Description: tool.Description, Parameters: parameters})
	}
	return tools
}

// rules returns nil for an agent that has none.
func rules(cfg *config.Config, settings config.Agent, log zerolog.Logger) func(string, model.ToolCallContext) bridge.Ruling {
	if len(settings.Policy) == 0 {
		return nil
	}
	compiled := policy.New(settings.Policy)
	for _, warning := range compiled.Warnings(cfg.Authenticates()) {
		log.Warn().Msgf("%s: %s", settings.Where, warning)
	}
	return compiled.Decide
}
