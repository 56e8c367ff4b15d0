package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/store"
)

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the embedded store into one file",
		Long: `Copy the embedded store, as it is at one moment, into a file that restore reads.
A bridge may be running meanwhile. Do not copy a running bridge's own files: the copy may have no threads at all.`,
		Example: `  agentbridge backup monday.db`,
		Args:    cobra.ExactArgs(1),
	}
	s := newStoreSettings(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, dir, err := embeddedStore(s)
		if err == nil {
			err = hasStore(cfg)
		}
		if err != nil {
			return err
		}
		threads, err := store.Backup(cmd.Context(), dir, args[0], daemon.PushKeyFile)
		if err == nil {
			_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Threads backed up: %d.\n", threads)
		}
		return err
	}
	return cmd
}

func newRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a backup the embedded store",
		Long:    "Make a file that backup wrote the embedded store. Stop the bridge first.",
		Example: `  agentbridge restore monday.db`,
		Args:    cobra.ExactArgs(1),
	}
	s := newStoreSettings(cmd.Flags())
	force := cmd.Flags().Bool("force", false, "replace a store that has conversations, which are then lost")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, dir, err := embeddedStore(s)
		if err != nil {
			return err
		}
		threads, err := store.Restore(cmd.Context(), args[0], dir, *force, daemon.PushKeyFile)
		if errors.Is(err, store.ErrNotEmpty) {
			return fmt.Errorf("%w; name another folder with --data, or replace it with --force", err)
		}
		if err == nil {
			_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Threads restored: %d.\n", threads)
		}
		return err
	}
	return cmd
}

func embeddedStore(s *settings) (cfg config.Config, dir string, err error) {
	switch cfg, err = s.load(); {
	case err != nil:
	case cfg.Store.IsPostgres():
		err = errors.New("this is for the embedded store; for PostgreSQL use pg_dump and pg_restore, or copy-store")
	case cfg.Store == config.InMemory:
		err = errors.New("a store in memory has no files")
	default:
		dir, err = daemon.DataDir(cfg)
	}
	return cfg, dir, err
}
