package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"agentbridge/bridge"
	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/store"
	"agentbridge/model"
)

func newThreads() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "threads",
		Short: "List, show, export and delete stored threads",
		Long:  "List, show, export and delete the stored threads of every principal. A bridge may be running meanwhile.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newThreadsList(), newThreadsShow(), newThreadsExport(), newThreadsDelete())
	return cmd
}

// A selection is the threads that a command's flags leave.
type selection struct {
	*bridge.Archive
	ledgers store.Ledgers
	cmd     *cobra.Command
	query   bridge.Query
}

// onThreads gives a command the flags that select threads, and runs it on the open store.
func onThreads(cmd *cobra.Command, run func(in *selection, args []string) error) *cobra.Command {
	s, in := newStoreSettings(cmd.Flags()), &selection{cmd: cmd}
	cmd.Flags().StringVar(&in.query.Agent, "only", "", "only the threads of the agent with this `NAME`")
	cmd.Flags().StringVar(&in.query.Principal, "principal", "", "only the threads of this `PRINCIPAL`, which is '' where nobody signs in")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		cfg, err := s.load()
		if err != nil {
			return err
		}
		if err := hasStore(cfg); err != nil {
			return err
		}
		kept, _, err := daemon.OpenStore(cfg)
		if err != nil {
			return fmt.Errorf("cannot open the conversation store: %w", err)
		}
		in.Archive, in.ledgers = bridge.OpenArchive(kept), kept
		return errors.Join(run(in, args), in.Close())
	}
	return cmd
}

// hasStore keeps a mistyped folder from becoming an empty store.
func hasStore(cfg config.Config) error {
	if cfg.Store == config.InMemory {
		return errors.New("a store in memory belongs to its bridge alone; use that one's admin API")
	} else if cfg.Store.IsPostgres() {
		return nil
	}
	dir, err := daemon.DataDir(cfg)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, store.File)); err != nil {
		return fmt.Errorf("there is no store (%w); name it as for serve, with --data, --store or --config", err)
	}
	return nil
}

func (in *selection) list() ([]bridge.ThreadInfo, error) {
	return in.Threads(in.cmd.Context(), in.query, !in.cmd.Flags().Changed("principal"))
}

// find returns the one thread with an id. Clients choose ids, so two may share one.
func (in *selection) find(id string) (key bridge.ThreadKey, err error) {
	in.query.ThreadID = id
	found, err := in.list()
	switch {
	case err != nil:
		return key, err
	case len(found) == 0 || id == "":
		return key, fmt.Errorf("there is no thread with the id %q", id)
	case len(found) > 1:
		_ = writeThreads(in.cmd.ErrOrStderr(), found) // the error stands without it
		return key, fmt.Errorf("%d threads have the id %q; pick one with --only and --principal", len(found), id)
	}
	return found[0].ThreadKey, nil
}

func newThreadsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List threads, the latest first", Args: cobra.NoArgs}
	limit := cmd.Flags().Uint16("limit", 0, "list at most `N` threads (default: all)")
	asJSON := cmd.Flags().Bool("json", false, "write one JSON object a line")
	return onThreads(cmd, func(in *selection, _ []string) error {
		in.query.Limit = int(*limit)
		threads, err := in.list()
		if err != nil {
			return err
		} else if !*asJSON {
			return writeThreads(cmd.OutOrStdout(), threads)
		}
		for _, t := range threads {
			row := map[string]any{"id": t.ID, "agent": t.Agent, "principal": t.Principal, "title": t.Title, "updated": t.Updated}
			if err := json.NewEncoder(cmd.OutOrStdout()).Encode(row); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeThreads(w io.Writer, threads []bridge.ThreadInfo) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tAGENT\tPRINCIPAL\tUPDATED\tTITLE")
	for _, t := range threads {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", terminal.Line(t.ID), t.Agent, cmp.Or(terminal.Line(t.Principal), "-"),
			t.Updated.Format(time.DateTime), terminal.Short(t.Title, 60))
	}
	return table.Flush()
}

func newThreadsShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Print a thread's conversation", Args: cobra.ExactArgs(1)}
	return onThreads(cmd, func(in *selection, args []string) error {
		key, err := in.find(args[0])
		if err != nil {
			return err
		}
		turns, err := in.History(cmd.Context(), key)
		screen := terminal.Screen{Answer: cmd.OutOrStdout(), Notes: cmd.OutOrStdout()}
		for _, turn := range turns {
			var end model.End
			for _, event := range turn.Events {
				if start, ok := event.(model.RunStart); ok {
					showInput(&screen, start)
				}
				screen.Show(event)
				end, _ = event.(model.End)
			}
			if end.Err != nil {
				screen.Say(end.Err.Error() + "\n")
			} else if question := model.Question(end.Asks); question != "" {
				screen.Say(question + "\n")
			}
			screen.Say("[" + string(turn.Status) + "]\n\n")
		}
		return err
	})
}

func showInput(screen *terminal.Screen, start model.RunStart) {
	for _, message := range append(start.Adopted, start.Input...) {
		screen.Say(string(message.Role) + "> " + message.Text() + "\n")
	}
	for _, answer := range start.Answers {
		screen.Note("%s %s %s", answer.Ask.Kind, answer.Verdict, answer.Value)
	}
}
