package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
)

func newChat() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chat URL|KIND:TARGET|NAME [MESSAGE]",
		Short: "Talk to an agent from the terminal",
		Long: `Talk to an agent of any kind, or to one that --config names. Ctrl-C cancels a turn, and Ctrl-D leaves.
Only answers go to standard output. With MESSAGE there is one turn, and the exit status is 1
if that fails, is cancelled, or has a question that nobody is there to answer.`,
		Example: `  agentbridge chat demo:
  agentbridge chat http://127.0.0.1:8000/
  agentbridge chat 'acp:opencode acp'
  agentbridge chat planner --config agentbridge.yaml "Plan my week" > week.md`,
		Args: cobra.RangeArgs(1, 2),
	}
	s := newCallSettings(cmd, agentKinds())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && strings.TrimSpace(args[1]) == "" {
			return errors.New("MESSAGE is empty")
		}
		cfg, name, err := s.loadAgent(cmd, args[0])
		if err != nil {
			return err
		}
		cfg.Store = config.InMemory
		stdin, stdout, stderr := cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		d, err := daemon.New(cfg, agentbridge.Codecs(), newLog(stderr, cfg.LogLevel), nil)
		if err != nil {
			return withRightKind(cmd, cfg, name, err)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		defer surviveBrokenPipes()()
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		defer signal.Stop(interrupts)

		chat := terminal.Chat{Bridge: d.Bridge, Agent: name, Typed: isTerminal(stdin), Interrupts: interrupts, Screen: newScreen(cmd)}
		if len(args) == 1 || chat.Typed {
			chat.Input = stdin
		}
		if len(args) == 2 {
			err = chat.Once(ctx, args[1], !isTerminal(stdout))
		} else {
			if chat.Typed {
				chat.Screen.Say("Talking to " + name + ". Ctrl-C cancels a turn, and Ctrl-D leaves.\n")
			}
			err = chat.Converse(ctx)
		}
		if isNoAnswer(err) {
			err = withRightKind(cmd, cfg, name, err)
		}
		now, cancel := context.WithCancel(context.WithoutCancel(ctx))
		cancel()
		return errors.Join(err, d.Shutdown(now))
	}
	return cmd
}

func newScreen(cmd *cobra.Command) terminal.Screen {
	colours := isTerminal(cmd.ErrOrStderr()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return terminal.Screen{Answer: cmd.OutOrStdout(), Notes: cmd.ErrOrStderr(), Dim: colours}
}
