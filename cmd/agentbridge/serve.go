package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/daemon"
	"agentbridge/internal/signin/auth"
	"agentbridge/internal/wire/nonblock"
	"agentbridge/internal/wire/stall"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve agents to clients of every protocol",
		Long: `Serve each agent to clients of every protocol, at /agents/NAME/PROTOCOL.
With no agent named it serves a scripted demo, which needs no key and no network.`,
		Example: `  agentbridge serve
  agentbridge serve --agent helper=agui:http://127.0.0.1:8000/ --allow-origin http://localhost:3000
  agentbridge serve --config agentbridge.yaml`,
		Args: cobra.NoArgs,
	}
	s := newSettings(cmd.Flags())
	stringFlag(s, "listen", "`HOST:PORT` to listen on", func(c *config.Config) *config.Address { return &c.Listen })
	stringFlag(s, "public-url", "the `URL` that clients reach the bridge by, for agent cards; its host is allowed",
		func(c *config.Config) *config.URL { return &c.PublicURL })
	listFlag(s, "allow-host", "another `HOST` to answer to", func(c *config.Config) *[]string { return &c.AllowHosts })
	listFlag(s, "allow-origin", "a web `ORIGIN` that may call the bridge", func(c *config.Config) *[]config.Origin { return &c.AllowOrigins })
	stringFlag(s, "on-disconnect", "`cancel|continue` a run whose AI SDK or AG-UI client leaves",
		func(c *config.Config) *config.OnDisconnect { return &c.OnDisconnect })
	stringFlag(s, "token-file", "a `FILE` of bearer tokens, one PRINCIPAL TOKEN pair a line", func(c *config.Config) *config.Path { return &c.TokenFile })
	stringFlag(s, "issuer", "accept the access tokens of the OAuth issuer at this `URL`", func(c *config.Config) *config.URL { return &c.Issuer })
	stringFlag(s, "audience", "the `VALUE` that those tokens must be for (default: the public URL)", func(c *config.Config) *string { return &c.Audience })
	stringFlag(s, "principal-header", "the header `NAME` in which a proxy names the user", func(c *config.Config) *string { return &c.PrincipalHeader })
	listFlag(s, "proxy", "a `PRINCIPAL` that may name the user", func(c *config.Config) *[]string { return &c.Proxies })
	stringFlag(s, "tls-cert", "serve TLS with the certificate chain in this PEM `FILE`", func(c *config.Config) *config.Path { return &c.TLSCert })
	stringFlag(s, "tls-key", "the PEM `FILE` of its key", func(c *config.Config) *config.Path { return &c.TLSKey })
	boolFlag(s, "no-auth", "allow an address that is not loopback with no authentication", func(c *config.Config) *bool { return &c.NoAuth })
	boolFlag(s, "capture", "keep the frames of the latest runs, for the console's inspector", func(c *config.Config) *bool { return &c.Capture })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return serve(cmd.Context(), s.load, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

const (
	// idleTime is how long a connection is kept between requests. It is longer than
	// common proxies keep theirs, so that they never send on one that is closing.
	idleTime = 5 * time.Minute
	// flushTime is how long clients get to read the endings of their runs at shutdown.
	flushTime = 2 * time.Second
)

func serve(ctx context.Context, load func() (config.Config, error), stdout, stderr io.Writer) error {
	cfg, err := load()
	if err != nil {
		return err
	}
	if !config.IsLoopback(string(cfg.Listen)) && !cfg.Authenticates() && !cfg.NoAuth {
		return fmt.Errorf("%s is not a loopback address, so anyone who can reach it could use your agents; "+
			"require sign-in with --token-file or --issuer, or pass --no-auth if that is what you want", cfg.Listen)
	}
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(cfg.Listen))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer func() { _ = listener.Close() }()
	paceCollector()
	defer limitMemory(cfg)()
	log := newLog(stderr, cfg.LogLevel)
	secure, err := auth.TLS(cfg, log)
	if err != nil {
		return err
	}
	asked := cfg.Listen
	cfg.Listen = config.Address(listener.Addr().String()) // with the port that was chosen, which tokens may name
	d, err := daemon.New(cfg, agentbridge.Codecs(), log, nil)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: d, ConnContext: nonblock.ConnContext, ErrorLog: stdlog.New(log, "", 0),
		ReadHeaderTimeout: cfg.Limits.HeaderTime.Std(), IdleTimeout: idleTime, TLSConfig: secure,
	}
	failed := make(chan error, 1)
	contain.Go(func() {
		failed <- contain.Call(func() error {
			clients := nonblock.Listen(stall.Listen(listener, cfg.Limits.StallTime.Std()))
			if secure != nil {
				return server.ServeTLS(clients, "", "")
			}
			return server.Serve(clients)
		})
	})
	_, _ = io.WriteString(stdout, banner(d, listener.Addr()))

	for err == nil && ctx.Err() == nil {
		select {
		case err = <-failed:
		case <-ctx.Done():
		case <-hangUps:
			reload(d, load, asked)
		}
	}
	// The server goes on listening meanwhile, so that clients can follow and cancel
	// their runs. A second signal ends the grace.
	grace, stopGrace := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stopGrace()
	grace, cancel := context.WithTimeout(grace, d.Config().ShutdownGrace.Std())
	defer cancel()
	log.Info().Msg("shutting down")
	err = errors.Join(err, d.Shutdown(grace))
	flushed, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
	defer cancel()
	if server.Shutdown(flushed) != nil {
		_ = server.Close()
	}
	return err
}

// reload reads the config again. listen is the address that was asked for at the start.
func reload(d *daemon.Daemon, load func() (config.Config, error), listen config.Address) {
	cfg, err := load()
	if cfg.Listen == listen {
		cfg.Listen = d.Config().Listen
	}
	if err == nil {
		err = d.Reload(cfg)
	}
	if err != nil {
		d.Log.Error().Str("detail", err.Error()).Msg("the config was not reloaded")
	} else {
		d.Log.Info().Msg("the config was reloaded")
	}
}
