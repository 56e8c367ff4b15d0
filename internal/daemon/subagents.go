package daemon

import (
	"fmt"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
)

// checkSubagents refuses a sub-agent that is not among agents, and a cycle.
func checkSubagents(cfg *config.Config, agents []bridge.Agent) error {
	for _, agent := range agents {
		settings := cfg.Agents[agent.Name]
		if _, delegates := agent.Agent.(codec.Delegator); !delegates && len(settings.Subagents) > 0 {
			return fmt.Errorf("%s: subagents: only a model-backed agent can have them", settings.Where)
		}
		for _, name := range settings.Subagents {
			if !slices.ContainsFunc(agents, func(a bridge.Agent) bool { return a.Name == name }) {
				return fmt.Errorf("%s: subagents: there is no agent named %q", settings.Where, name)
			}
		}
		if cycle := findCycle(cfg, []string{agent.Name}); cycle != nil {
			return fmt.Errorf("%s: subagents: they delegate in a cycle: %s", settings.Where, strings.Join(cycle, " -> "))
		}
	}
	return nil
}

func findCycle(cfg *config.Config, path []string) []string {
	for _, next := range cfg.Agents[path[len(path)-1]].Subagents {
		if i := slices.Index(path, next); i >= 0 {
			return append(path[i:], next)
		}
		if cycle := findCycle(cfg, append(path, next)); cycle != nil {
			return cycle
		}
	}
	return nil
}

// join gives the bridge to the agents that call others.
func (d *Daemon) join(agents []bridge.Agent) {
	for _, agent := range agents {
		if delegator, ok := agent.Agent.(codec.Delegator); ok {
			delegator.Join(d.Server)
		}
	}
}
