package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/signin/login"
)

func newLogin() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Sign in to a protected agent or MCP server",
		Long: `Sign in to an agent that wants an OAuth token. Name the agent as for serve, with
--config or --agent, or one of its MCP servers as AGENT/SERVER. A bridge that is
running uses the login at once.`,
		Example: `  agentbridge login planner --config agentbridge.yaml
  agentbridge login planner --agent planner=a2a:https://planner.example --device`,
		Args: cobra.ExactArgs(1),
	}
	s := newSettings(cmd.Flags())
	cmd.ValidArgsFunction = s.completeAgent(nil)
	device := cmd.Flags().Bool("device", false, "sign in with a code, in a browser on any machine")
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the address to open")
	scopes := cmd.Flags().StringArray("scope", nil, "another `SCOPE` to ask for (repeatable)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, out := args[0], cmd.OutOrStdout()
		cfg, accounts, err := loadAccounts(cmd, s, name)
		if err != nil {
			return err
		}
		account := accounts.Get(name)
		agent, server, ofServer := strings.Cut(name, "/")
		settings, known := cfg.Agents[agent]
		switch _, has := settings.MCPServers[server]; {
		case account != nil:
		case known && ofServer && !has:
			return fmt.Errorf("%q has no MCP server named %q%s", agent, server, config.Suggest(server, slices.Sorted(maps.Keys(settings.MCPServers))))
		case known:
			return fmt.Errorf("%q is not called over HTTP, so there is nothing to sign in to", name)
		case s.file == "" && len(s.agents) == 0:
			return fmt.Errorf("say where %q is, with --config FILE or --agent %s=KIND:URL", agent, agent)
		default:
			return fmt.Errorf("there is no agent named %q%s", agent, config.Suggest(agent, slices.Sorted(maps.Keys(cfg.Agents))))
		}
		where, err := account.Login(cmd.Context(), login.Options{
			Device: *device, Scopes: strings.Fields(strings.Join(*scopes, " ")),
			Visit: func(address, code string) {
				_, _ = fmt.Fprintf(out, "To sign in to %s, open:\n\n  %s\n\n", name, terminal.Line(address))
				if *device {
					_, _ = fmt.Fprintf(out, "The code is %s\n\n", terminal.Line(code))
				} else if !*noBrowser {
					openBrowser(cmd.Context(), address)
				}
			},
		})
		if err != nil {
			return fmt.Errorf("cannot sign in to %s: %s", name, terminal.Line(err.Error()))
		}
		_, err = fmt.Fprintf(out, "Signed in to %s. Its tokens are kept in %s\n", name, where)
		return err
	}
	return cmd
}

func newLogout() *cobra.Command {
	cmd := &cobra.Command{Use: "logout NAME", Short: "Forget and revoke a login", Args: cobra.ExactArgs(1)}
	s := newSettings(cmd.Flags())
	cmd.ValidArgsFunction = s.completeAgent(nil)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, accounts, err := loadAccounts(cmd, s, args[0])
		if err != nil {
			return err
		}
		found, err := accounts.Logout(cmd.Context(), args[0])
		switch {
		case err != nil:
		case found:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "Signed out of", args[0])
		default:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "There was no login for", args[0])
		}
		return err
	}
	return cmd
}

func loadAccounts(cmd *cobra.Command, s *settings, name string) (config.Config, *login.Accounts, error) {
	cfg, err := s.load()
	if err != nil {
		return cfg, nil, err
	}
	accounts, err := daemon.Accounts(cfg, agentbridge.Codecs(), newLog(cmd.ErrOrStderr(), cfg.LogLevel), name)
	return cfg, accounts, err
}

// openBrowser may fail unseen, since the address has been printed.
func openBrowser(ctx context.Context, address string) {
	command := strings.Fields(os.Getenv("BROWSER"))
	switch {
	case len(command) > 0:
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		command = []string{"xdg-open"}
	default:
		return
	}
	_ = exec.CommandContext(context.WithoutCancel(ctx), command[0], append(command[1:], address)...).Start()
}
