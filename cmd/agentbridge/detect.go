package main

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agentbridge"
	"agentbridge/internal/cli/check"
	"agentbridge/internal/cli/detect"
	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/signin/login"
	"agentbridge/model"
)

func newSearch(cmd *cobra.Command, cfg config.Config, name, address string) detect.Search {
	log := newLog(cmd.ErrOrStderr(), cfg.LogLevel)
	return detect.Search{A2A: codecOf("a2a"), Target: codec.Target{
		Name: name, Address: address, Settings: cfg.Agents[name],
		EventSize: int(cfg.Limits.EventSize), Logins: login.NewAccounts(cfg, log), Log: log,
	}}
}

func codecOf(kind string) codec.Codec {
	codecs := agentbridge.Codecs()
	return codecs[slices.IndexFunc(codecs, func(c codec.Codec) bool { return c.Kind == kind })]
}

// findKind returns KIND:TARGET for a URL, and tells the user.
func findKind(cmd *cobra.Command, cfg config.Config, address string) (string, error) {
	search := newSearch(cmd, cfg, "", address)
	search.MaySend = true
	target, err := search.Run(cmd.Context())
	if _, isMCP := errors.AsType[*detect.ManyTools](err); isMCP {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("cannot tell the agent's protocol: %w; to skip the search, name it as KIND:TARGET", err)
	}
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), terminal.Text("The agent is "+shown(target)))
	return target, nil
}

// shown is a target without its password and its query, which may hold a key.
func shown(target string) string {
	kind, address, _ := strings.Cut(target, ":")
	u, err := url.Parse(address)
	if err != nil {
		return kind + ":URL"
	}
	u.User, u.RawQuery = nil, ""
	return kind + ":" + u.String()
}

// withRightKind continues the error of an agent that never answered, if it speaks another protocol than its target says.
func withRightKind(cmd *cobra.Command, cfg config.Config, name string, failure error) error {
	kind, address, _ := strings.Cut(cfg.Agents[name].Target, ":")
	if !detect.IsURL(address) || !slices.Contains(check.Checkable(), kind) {
		return failure
	}
	if rest, isSocket := strings.CutPrefix(address, "ws"); isSocket {
		address = "http" + rest
	}
	target, err := newSearch(cmd, cfg, name, address).Run(cmd.Context())
	if _, isMCP := errors.AsType[*detect.ManyTools](err); isMCP && kind != "mcp" {
		return fmt.Errorf("%w\n%w", failure, err)
	}
	if err != nil || target == cfg.Agents[name].Target {
		return failure
	}
	return fmt.Errorf("%w\nThe agent at that address is %s", failure, shown(target))
}

// unanswered is an error about an agent that did not answer its first message.
type unanswered struct{ error }

// isNoAnswer reports whether an error may come of calling an agent in the wrong protocol.
func isNoAnswer(err error) bool {
	if _, ok := errors.AsType[unanswered](err); ok {
		return true
	}
	failure, ok := errors.AsType[*model.Error](err)
	return ok && (failure.Kind == model.BadReply || failure.Kind == model.Unreachable || failure.AgentStatus != 0)
}
