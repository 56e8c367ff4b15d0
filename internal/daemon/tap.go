package daemon

import (
	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/signin/login"
	"agentbridge/internal/wire/capture"
)

// Tap is [Dial] with a wire that keeps all that passes to and from the agent.
func Tap(cfg config.Config, codecs []codec.Codec, log zerolog.Logger, name string) (bridge.Agent, *capture.Wire, error) {
	wire := capture.NewWire(secrets(&cfg, name))
	agent, err := dial(cfg, codecs, codec.Target{Name: name, Log: log, Logins: login.NewAccounts(cfg, log), Wire: wire})
	return agent, wire, err
}
