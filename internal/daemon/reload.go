package daemon

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/signin/auth"
)

// dialAll returns the agents of a config. Those whose settings are the same as in
// before are taken from running.
func (d *Daemon) dialAll(cfg, before *config.Config, running []bridge.Agent) (agents, retired []bridge.Agent, err error) {
	for _, agent := range running {
		was, is := before.Agents[agent.Name], cfg.Agents[agent.Name]
		if was.Where = is.Where; reflect.DeepEqual(was, is) {
			agent.Outlive = cfg.Outlives(agent.Name)
			agents = append(agents, agent)
		} else {
			retired = append(retired, agent)
		}
	}
	kept := len(agents)
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		if slices.ContainsFunc(agents, func(a bridge.Agent) bool { return a.Name == name }) {
			continue
		}
		agent, err := dial(*cfg, d.codecs, codec.Target{Name: name, Log: d.Log, Logins: d.accounts})
		if err != nil {
			return nil, nil, errors.Join(fmt.Errorf("%s: %w", cfg.Agents[name].Where, err), closeAgents(agents[kept:]))
		}
		agents = append(agents, agent)
	}
	if err := checkSubagents(cfg, agents); err != nil {
		return nil, nil, errors.Join(err, closeAgents(agents[kept:]))
	}
	return agents, retired, nil
}

// Reload takes on another config, or none of it if it has a mistake. Runs in progress
// go on with the agents that they began with. It must not be called concurrently.
func (d *Daemon) Reload(cfg config.Config) error {
	before := d.Config()
	unchanged := cfg.KeepFixed(before)
	if err := errors.Join(cfg.Check(), auth.CheckAccess(&cfg)); err != nil {
		return err
	}
	agents, retired, err := d.dialAll(&cfg, before, d.Bridge.Agents())
	if err != nil {
		return err
	}
	// A new agent's settings come before it, and a removed one's go after it, so that none is ever open to all.
	between := cfg
	between.Agents = map[string]config.Agent{}
	maps.Copy(between.Agents, before.Agents)
	maps.Copy(between.Agents, cfg.Agents)
	d.SetConfig(between)
	settled := d.Bridge.SetAgents(agents)
	d.SetConfig(cfg)
	d.join(agents)
	d.guard.Store(newGuard(cfg, d.Log))
	for _, agent := range retired {
		d.retiring.Go(contain.Func(func() {
			settled(d.Life, agent.Name)
			if err := closeAgents([]bridge.Agent{agent}); err != nil {
				d.Log.Warn().Str("agent", agent.Name).Msg(err.Error())
			}
		}))
	}
	if len(unchanged) > 0 {
		d.Log.Warn().Strs("keys", unchanged).Msg("these settings change only with a restart")
	}
	return nil
}

func closeAgents(agents []bridge.Agent) error {
	results := make(chan error)
	for _, agent := range agents {
		contain.Go(func() {
			if closer, ok := agent.Agent.(io.Closer); ok {
				results <- contain.Call(closer.Close)
			} else {
				results <- nil
			}
		})
	}
	var err error
	for range agents {
		err = errors.Join(err, <-results)
	}
	return err
}
