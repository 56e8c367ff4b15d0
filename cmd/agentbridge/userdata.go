package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/daemon"
	"agentbridge/internal/store"
	"agentbridge/model"
)

func newThreadsExport() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export", Short: "Write threads, the audit trail and usage as JSON", Args: cobra.NoArgs,
		Example: "  agentbridge threads export --principal alice > alice.json",
	}
	return onThreads(cmd, func(in *selection, _ []string) error {
		query := store.LedgerQuery{Principal: in.query.Principal, Agent: in.query.Agent, Everyone: !cmd.Flags().Changed("principal")}
		return daemon.Export(cmd.Context(), cmd.OutOrStdout(), in.Archive, in.ledgers, query)
	})
}

func newThreadsDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete ID...", Short: "Delete threads, and stop what they are doing",
		Example: "  agentbridge threads delete c1\n  agentbridge threads delete --principal alice --all",
	}
	all := cmd.Flags().Bool("all", false, "erase the principal: all their threads, their audit trail and their usage")
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		switch {
		case !*all && len(ids) == 0:
			return errors.New("name the threads to delete, or erase a user with --principal NAME --all")
		case *all && (len(ids) > 0 || !cmd.Flags().Changed("principal")):
			return errors.New("--all needs --principal NAME, and takes no ids")
		}
		return nil
	}
	return onThreads(cmd, func(in *selection, ids []string) (failures error) {
		if *all {
			return in.erase()
		}
		for _, id := range ids {
			key, err := in.find(id)
			if err == nil {
				err = in.Delete(cmd.Context(), key)
			}
			if failures = errors.Join(failures, err); err == nil {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), "Deleted", terminal.Line(id))
			}
		}
		return failures
	})
}

// erase takes the trail last, since stopping a thread may add to it.
func (in *selection) erase() error {
	ctx, out := in.cmd.Context(), in.cmd.OutOrStdout()
	threads, err := in.list()
	if err != nil {
		return err
	}
	for _, thread := range threads {
		if err := in.Delete(ctx, thread.ThreadKey); err != nil && model.AsError(err, model.Internal).Kind != model.NotFound {
			return fmt.Errorf("cannot delete %q: %w", thread.ID, err)
		}
	}
	if in.query.Agent != "" {
		_, err = fmt.Fprintf(out, "Deleted %d threads of %q. The audit trail and usage go only without --only.\n", len(threads), in.query.Principal)
		return err
	}
	if err := in.ledgers.EraseLedgers(ctx, in.query.Principal); err != nil {
		return fmt.Errorf("the threads are gone, but not the audit trail: %w", err)
	}
	_, err = fmt.Fprintf(out, "Deleted %d threads of %q, with their audit trail and usage.\n", len(threads), in.query.Principal)
	return err
}
