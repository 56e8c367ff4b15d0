package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agentbridge/internal/daemon"
	"agentbridge/internal/store"
)

func newCopyStore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy-store",
		Short: "Copy the embedded store into PostgreSQL",
		Long: `Copy every thread of the embedded store into the PostgreSQL that --store names.
Stop the bridge first. Nothing is overwritten or removed, so it is safe to run again.`,
		Example: `  agentbridge copy-store --store postgres://bridge@db.example.com/bridge`,
		Args:    cobra.NoArgs,
	}
	s := newStoreSettings(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := s.load()
		if err != nil {
			return err
		}
		if !cfg.Store.IsPostgres() {
			return errors.New("name the database with --store postgres://…")
		}
		dir, err := daemon.DataDir(cfg)
		if err != nil {
			return err
		}
		copied, err := store.Copy(cmd.Context(), dir, string(cfg.Store))
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Threads copied: %d. There already: %d.\n", copied.New, copied.AlreadyThere)
		for _, key := range copied.Differing {
			err = errors.Join(err, fmt.Errorf("thread %q of agent %q was not copied: PostgreSQL has another version of it", key.ID, key.Agent))
		}
		return err
	}
	return cmd
}
