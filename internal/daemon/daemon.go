// Package daemon puts a bridge together from a config and a table of codecs, and
// serves it over HTTP.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/auth"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/login"
	"agentbridge/model"
)

// A Daemon is a running bridge with its routes.
type Daemon struct {
	*codec.Server
	http.Handler
	// Kept says where conversations are kept, for people.
	Kept string

	codecs   []codec.Codec
	accounts *login.Accounts
	stop     context.CancelFunc
}

// New checks the config, opens the store and starts the bridge. own are agents
// written in Go, beside those of the config.
func New(cfg config.Config, codecs []codec.Codec, log zerolog.Logger, own map[string]model.Agent) (*Daemon, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	if cfg.Store.IsPostgres() {
		cfg.Secrets = append(slices.Clip(cfg.Secrets), "PGPASSWORD", "PGPASSFILE", "PGSSLPASSWORD", "PGSERVICEFILE")
	}
	var agents []bridge.Agent
	accounts := login.NewAccounts(cfg, log)
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		agent, err := dial(cfg, codecs, log, accounts, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cfg.Agents[name].Where, err)
		}
		agents = append(agents, agent)
	}
	for name, agent := range own {
		agents = append(agents, bridge.Agent{Agent: agent, Name: name, Outlive: cfg.OnDisconnect == config.Continue})
	}
	kept, where, err := OpenStore(cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot open the conversation store: %w", err)
	}
	limits := cfg.Limits
	b, err := bridge.New(bridge.Options{
		Agents: agents, Store: kept, Log: log, Retention: cfg.Retention.Std(),
		Limits: bridge.Limits{
			Runs: limits.Runs, RunsPerPrincipal: limits.RunsPerPrincipal, Queue: limits.Queue, RunSize: int(limits.RunSize),
			FirstByte: limits.FirstByte.Std(), Silence: limits.Silence.Std(), AskLife: limits.AskLife.Std(),
		},
	})
	if err != nil {
		return nil, err
	}

	life, stop := context.WithCancel(context.Background())
	d := &Daemon{Server: &codec.Server{Bridge: b, Mux: http.NewServeMux(), Config: cfg, Log: log, Life: life}, Kept: where, codecs: codecs, accounts: accounts, stop: stop}
	for _, c := range codecs {
		if c.Mount != nil {
			c.Mount(d.Server)
		}
	}
	d.mountAdmin()
	gate, err := auth.New(d.Server)
	if err != nil {
		return nil, errors.Join(err, d.Shutdown(life))
	}
	routes := newGuard(cfg).wrap(gate.Wrap(limitRequests(cfg.Limits, d.Mux)))
	d.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" {
			d.health(w, r)
		} else {
			routes.ServeHTTP(w, r)
		}
	})
	return d, nil
}

func (d *Daemon) health(w http.ResponseWriter, r *http.Request) {
	if err := d.Bridge.Check(r.Context()); err != nil {
		codec.Refuse(w, err)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// Routes returns the path of each way to reach an agent, by protocol.
func (d *Daemon) Routes(agent string) map[string]string {
	routes := map[string]string{}
	for _, c := range d.codecs {
		if c.Mount != nil {
			routes[c.Kind] = "/agents/" + agent + c.Route
		}
	}
	return routes
}

// Shutdown lets runs finish until ctx is done, and then stops the bridge and its agents.
func (d *Daemon) Shutdown(ctx context.Context) error {
	agents := d.Bridge.Agents()
	errs := make([]error, len(agents)+1)
	errs[0] = d.Bridge.Shutdown(ctx)
	d.stop()
	var closing sync.WaitGroup
	for i, agent := range agents {
		if closer, ok := agent.Agent.(io.Closer); ok {
			closing.Go(func() { errs[i+1] = closer.Close() })
		}
	}
	closing.Wait()
	return errors.Join(errs...)
}
