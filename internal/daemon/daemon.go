// Package daemon puts a bridge together from a config and a table of codecs, and
// serves it over HTTP.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon/console"
	"agentbridge/internal/daemon/telemetry"
	"agentbridge/internal/notify"
	"agentbridge/internal/signin/auth"
	"agentbridge/internal/signin/login"
	"agentbridge/internal/store"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/stall"
	"agentbridge/model"
)

// A Daemon is a running bridge with its routes.
type Daemon struct {
	*codec.Server
	http.Handler
	// Kept says where conversations are kept, for people.
	Kept string

	codecs      []codec.Codec
	notices     *notify.Sender
	ledgers     store.Ledgers
	accounts    *login.Accounts
	recorder    *capture.Recorder // nil unless capture is on
	guard       atomic.Pointer[guard]
	retiring    sync.WaitGroup // agents that a reload has replaced
	stop        context.CancelFunc
	stopTracing func(context.Context) error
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
	d := &Daemon{Server: &codec.Server{Mux: http.NewServeMux(), Log: log}, codecs: codecs, accounts: login.NewAccounts(cfg, log)}
	d.SetConfig(cfg)
	d.guard.Store(newGuard(cfg, log))
	var agents []bridge.Agent
	for name, agent := range own {
		agents = append(agents, ownAgent(&cfg, name, agent))
	}
	agents, _, err := d.dialAll(&cfg, &cfg, agents)
	if err != nil {
		return nil, err
	}
	options := bridge.Options{Agents: agents, Log: log, Retention: cfg.Retention.Std(), Limits: runLimits(cfg.Limits)}
	options.AuditRetention = cfg.AuditRetention.Std()
	options.Hooks.Notice = func(notice bridge.Notice) []store.Notice { return notify.Address(d.Config(), notice) }
	metrics := telemetry.NewMetrics(&options.Hooks)
	if d.stopTracing, err = telemetry.Trace(context.Background(), &options.Hooks); err != nil {
		return nil, err
	}
	if cfg.Capture {
		d.capture(&options.Hooks)
	}
	if options.Store, d.Kept, err = OpenStore(cfg); err != nil {
		return nil, fmt.Errorf("cannot open the conversation store: %w", err)
	}
	if d.Bridge, err = bridge.New(options); err != nil {
		return nil, err
	}

	d.Store, d.ledgers, d.PushKey = options.Store, options.Store, d.pushKey
	d.notices = notify.Start(d.Config, d.ledgers, log)
	d.Life, d.stop = context.WithCancel(context.Background())
	d.Mux.Handle("GET /metrics", metrics.Handler(d.Bridge))
	for _, c := range codecs {
		if c.Mount != nil {
			c.Mount(d.Server)
		}
	}
	d.join(d.Bridge.Agents())
	d.mountAdmin()
	d.Public("GET "+login.ClientDocumentPath, login.ServeClientDocument(d.Config))
	gate, err := auth.New(d.Server)
	if err != nil {
		return nil, errors.Join(err, d.Shutdown(d.Life))
	}
	console.Mount(d.Mux, d.TokenEndpoint)
	routes := gate.Wrap(limitRequests(cfg, d.Mux))
	d.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w, r = stall.Guard(w, r, cfg.Limits.HeaderTime.Std(), cfg.Limits.StallTime.Std())
		if r.URL.Path == "/healthz" {
			d.health(w, r)
		} else if d.guard.Load().admits(w, r) {
			routes.ServeHTTP(w, r)
		}
	})
	return d, nil
}

func runLimits(limits config.Limits) bridge.Limits {
	return bridge.Limits{
		Runs: limits.Runs, RunsPerPrincipal: limits.RunsPerPrincipal, Queue: limits.Queue, RunSize: int(limits.RunSize),
		TokensPerDay: limits.TokensPerPrincipalPerDay,
		FirstByte:    limits.FirstByte.Std(), Silence: limits.Silence.Std(), AskLife: limits.AskLife.Std(),
	}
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
		if c.Shared {
			routes[c.Kind] = c.Route
		} else if c.Mount != nil {
			routes[c.Kind] = "/agents/" + agent + c.Route
		}
	}
	return routes
}

// Shutdown lets runs finish until ctx is done, and then stops the bridge and its agents.
func (d *Daemon) Shutdown(ctx context.Context) error {
	d.notices.Stop()
	err := d.Bridge.Shutdown(ctx)
	d.stop()
	err = errors.Join(err, closeAgents(d.Bridge.Agents()))
	d.retiring.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exportTime)
	defer cancel()
	if err := d.stopTracing(ctx); err != nil {
		d.Log.Warn().Str("detail", err.Error()).Msg("the last spans were not sent")
	}
	return err
}

// exportTime is how long a collector may hold up a shutdown.
const exportTime = 2 * time.Second
