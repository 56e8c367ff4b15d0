// Command agentbridge lets a client of any open agent protocol talk to an agent of any other.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agentbridge/internal/cli/terminal"
)

// version is set by the linker for a release.
var version = "0.1.0"

func main() {
	if err := newRoot().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "agentbridge:", terminal.Text(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "agentbridge",
		Short:         "Lets a client of any open agent protocol talk to an agent of any other",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(
		newServe(),
		newStdio(),
		newChat(),
		newCheck(),
		newRecord(),
		newTranslate(),
		newThreads(),
		newLogin(),
		newLogout(),
		newCopyStore(),
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), "agentbridge version", version)
			},
		},
	)
	completeFlags(root)
	return root
}
