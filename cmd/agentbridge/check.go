package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/internal/cli/check"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/wire/capture"
)

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check URL|KIND:TARGET|NAME",
		Short: "Test an agent against its protocol",
		Long: `Send an agent up to ten messages, and hold its replies against the rules of its protocol.
Without --approve it refuses all that the agent asks, but cannot stop a tool that the agent runs unasked.
The exit status is 1 if the agent broke a rule, or could not be tested.
KIND is one of ` + strings.Join(check.Checkable(), ", ") + ".",
		Example: `  agentbridge check http://127.0.0.1:8000/
  agentbridge check 'acp:opencode acp' --message 'Read README.md' --json`,
		Args: cobra.ExactArgs(1),
	}
	var options check.Options
	asJSON := cmd.Flags().Bool("json", false, "write the report as JSON")
	cmd.Flags().StringVar(&options.Message, "message", check.DefaultMessage, "the `TEXT` that messages begin with")
	cmd.Flags().StringVar(&options.LongMessage, "long-message", check.DefaultLongMessage, "a `TEXT` whose answer takes long enough to be cancelled")
	cmd.Flags().BoolVar(&options.Approve, "approve", false, "also grant the approvals of one turn, so that guarded tools really run")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", time.Minute, "how long a turn may take")
	s := newCallSettings(cmd, check.Checkable())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.Timeout <= 0 {
			return errors.New("--timeout must be more than zero")
		}
		return s.tap(cmd, args[0], check.Checkable(), func(ctx context.Context, t tapped) error {
			if t.agent.Protocol == "mcp" && t.settings.ThreadArgument == "" {
				options.NoThreads = "an MCP tool has no threads, unless thread_argument names an argument for them"
			}
			report, err := check.Run(ctx, codecOf(t.agent.Protocol), t.agent, t.wire, options)
			if err != nil {
				return err
			}
			err = writeReport(cmd.OutOrStdout(), report, *asJSON)
			if err != nil && !report.Answered {
				return unanswered{err}
			}
			return err
		})
	}
	return cmd
}

func writeReport(out io.Writer, report *check.Report, asJSON bool) (err error) {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Fprint(out, report)
	}
	switch {
	case err != nil || report.OK:
		return err
	case slices.ContainsFunc(report.Findings, func(f check.Finding) bool { return f.Broken }):
		return errors.New("the agent breaks its protocol")
	default:
		return errors.New("the agent could not be tested")
	}
}

// tapped is an agent with the wire to it.
type tapped struct {
	agent    bridge.Agent
	settings config.Agent
	wire     *capture.Wire
}

// tap dials the agent that an argument names, and works with it until a signal comes.
func (s *settings) tap(cmd *cobra.Command, arg string, kinds []string, work func(context.Context, tapped) error) error {
	cfg, name, err := s.loadAgent(cmd, arg)
	if err != nil {
		return err
	}
	t := tapped{settings: cfg.Agents[name]}
	if kind, _, _ := strings.Cut(t.settings.Target, ":"); !slices.Contains(kinds, kind) {
		return fmt.Errorf("%s takes an agent of the kinds %s, and not %s; serve it, and name one of its routes", cmd.Name(), strings.Join(kinds, ", "), kind)
	}
	if t.agent, t.wire, err = daemon.Tap(cfg, agentbridge.Codecs(), newLog(cmd.ErrOrStderr(), cfg.LogLevel), name); err != nil {
		return withRightKind(cmd, cfg, name, err)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer surviveBrokenPipes()()
	if err = work(ctx, t); isNoAnswer(err) {
		return withRightKind(cmd, cfg, name, err)
	}
	return err
}
