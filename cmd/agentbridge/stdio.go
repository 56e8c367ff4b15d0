package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
)

func newStdio() *cobra.Command {
	servers := map[string]codec.Codec{}
	for _, c := range agentbridge.Codecs() {
		if c.Stdio != nil {
			servers[c.Kind] = c
		}
	}
	kinds := slices.Sorted(maps.Keys(servers))
	cmd := &cobra.Command{
		Use:   "stdio --as KIND",
		Short: "Serve agents on standard input and output, to an editor or an MCP host",
		Long: `Serve agents on standard input and output, to the editor or MCP host that starts this command.
It reads the same config and keeps conversations in the same store as serve, and can run beside it.
The log goes to standard error. It stops, and so do its runs, when its input is closed.
If its agent is another bridge's ACP route, the editor gets that bridge's sessions, whose runs go on without it.`,
		Example: `  agentbridge stdio --as acp --agent helper=agui:http://127.0.0.1:8000/
  agentbridge stdio --as acp --agent coder=acp:wss://bridge.example.com/agents/coder/acp --token-file ~/.bridge-token
  agentbridge stdio --as mcp --agent 'coder=acp:opencode acp'`,
		Args: cobra.NoArgs,
	}
	as := cmd.Flags().String("as", "", "the `KIND` of client: "+strings.Join(kinds, ", "))
	offer(cmd.Flags(), "as", kinds)
	only := cmd.Flags().String("only", "", "serve just the agent with this `NAME`, of those that the config has")
	tokenFile := cmd.Flags().String("token-file", "", "a `FILE` with the bearer token for an agent at a ws:// or wss:// URL (default: $"+tokenVariable+")")
	s := newSettings(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := choose("--as", *as, kinds); err != nil {
			return err
		}
		cfg, err := s.load()
		if err != nil {
			return err
		}
		if *only != "" {
			if _, known := cfg.Agents[*only]; !known {
				return fmt.Errorf("--only: there is no agent named %q%s", *only, config.Suggest(*only, slices.Sorted(maps.Keys(cfg.Agents))))
			}
			cfg.Agents = map[string]config.Agent{*only: cfg.Agents[*only]}
		}
		nameRemoteKinds(&cfg)
		if err := giveToken(&cfg, *tokenFile); err != nil {
			return err
		}
		return stdio(cmd.Context(), cfg, servers[*as], cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func stdio(ctx context.Context, cfg config.Config, as codec.Codec, stdin io.Reader, stdout, stderr io.Writer) error {
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stopSignals()
	defer surviveBrokenPipes()()
	defer limitMemory(cfg)()

	d, err := daemon.New(cfg, agentbridge.Codecs(), newLog(stderr, cfg.LogLevel), nil)
	if err != nil {
		return err
	}
	if err = as.Stdio(ctx, d.Server, stdin, stdout); ctx.Err() != nil {
		err = nil
	}
	// The only client has left, and hosts kill what lingers, so runs get no grace.
	now, cancel := context.WithCancel(context.WithoutCancel(ctx))
	cancel()
	return errors.Join(err, d.Shutdown(now))
}

// surviveBrokenPipes makes a write to a reader that has gone fail, and not kill the
// process before it has stopped its agents.
func surviveBrokenPipes() (undo func()) {
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	return func() { signal.Stop(broken) }
}
