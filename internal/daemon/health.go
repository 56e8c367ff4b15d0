package daemon

import (
	"context"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
)

// lastSeen returns why an agent seems to be away, or nil. A kind that can look does so
// now. For any other, the latest call counts.
func (d *Daemon) lastSeen(ctx context.Context, agent bridge.Agent) error {
	_, address, _ := strings.Cut(d.Config().Agents[agent.Name].Target, ":")
	for _, c := range d.codecs {
		if c.Kind == agent.Protocol && c.Probe != nil {
			return c.Probe(ctx, strings.TrimSpace(address))
		}
	}
	if supervised, ok := agent.Agent.(codec.Supervised); ok {
		if err := supervised.Health(); err != nil {
			return err
		}
	}
	if failure := d.Bridge.Unreached(agent.Name); failure != nil {
		return failure
	}
	return nil
}
