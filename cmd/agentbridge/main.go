// Command agentbridge lets a client of any open agent protocol talk to an agent of any other.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/config"
)

// version is set by the linker for a release.
var version = "0.2.0"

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
	root.SetFlagErrorFunc(explainFlag)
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
		newBackup(),
		newRestore(),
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

// explainFlag continues an error about a flag with the one that may have been meant.
func explainFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var known []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
		// With one dash, a name is read as a row of letters.
		typed, _, _ := strings.Cut(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), "=")
		if nearest := config.Nearest(typed, known); nearest != "" {
			return fmt.Errorf("%w; did you mean %s?", err, nearest)
		}
	}
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}
