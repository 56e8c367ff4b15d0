package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"agentbridge/internal/cli/check"
	"agentbridge/internal/cli/terminal"
)

func newRecord() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record URL|KIND:TARGET|NAME MESSAGE",
		Short: "Write an agent's raw reply, for a fixture or a bug report",
		Long: `Send one message, and write the agent's reply to standard output, as translate reads it.
Credentials are taken out. It stops where the agent asks something, and approves nothing.
If the run fails, it writes what came, and the exit status is 1.
KIND is one of ` + strings.Join(check.Recordable(), ", ") + ".",
		Example: `  agentbridge record agui:http://127.0.0.1:8000/ "Hello" > reply.sse`,
		Args:    cobra.ExactArgs(2),
	}
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long the reply may take")
	s := newCallSettings(cmd, check.Recordable())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if strings.TrimSpace(args[1]) == "" {
			return errors.New("MESSAGE is empty")
		}
		return s.tap(cmd, args[0], check.Recordable(), func(ctx context.Context, t tapped) error {
			ctx, stop := context.WithTimeoutCause(ctx, *timeout, errors.New("--timeout has passed"))
			defer stop()
			reply, err := check.Record(ctx, t.agent, t.wire, args[1])
			if isTerminal(cmd.OutOrStdout()) {
				reply = terminal.Text(reply)
			}
			_, failure := cmd.OutOrStdout().Write([]byte(reply))
			return errors.Join(err, failure)
		})
	}
	return cmd
}
