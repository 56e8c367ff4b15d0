package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agentbridge"
	"agentbridge/internal/cli/detect"
	"agentbridge/internal/config"
)

// settings are the flags of a command that runs a bridge. Each one that is given
// wins over the config file.
type settings struct {
	flags  *pflag.FlagSet
	file   string
	agents []string
	apply  []func(*config.Config)
}

func newFileSettings(flags *pflag.FlagSet) *settings {
	s := &settings{flags: flags}
	flags.SortFlags = false
	flags.StringVar(&s.file, "config", "", "a YAML `FILE`, which can say all that flags can; flags win")
	return s
}

// newStoreSettings has the flags that lead to the store.
func newStoreSettings(flags *pflag.FlagSet) *settings {
	s := newFileSettings(flags)
	stringFlag(s, "data", "`DIR` of the embedded store (default: the user's state folder)", func(c *config.Config) *config.Path { return &c.Data })
	stringFlag(s, "store", "`memory|postgres://…`: nothing on disk, or a store that replicas share", func(c *config.Config) *config.Store { return &c.Store })
	offer(flags, "store", []string{string(config.InMemory), "postgres://"})
	return s
}

func newSettings(flags *pflag.FlagSet) *settings {
	return newStoreSettings(flags).withAgents()
}

// newCallSettings has the flags of a command whose first argument is an agent of one of these kinds.
func newCallSettings(cmd *cobra.Command, kinds []string) *settings {
	s := newFileSettings(cmd.Flags())
	s.apply = append(s.apply, func(c *config.Config) { c.LogLevel = "error" })
	cmd.ValidArgsFunction = s.completeAgent(kinds)
	s.withAgents().flags.Lookup("log-level").DefValue = "error"
	return s
}

func (s *settings) withAgents() *settings {
	s.flags.StringArrayVar(&s.agents, "agent", nil, "an agent, as `NAME=KIND:TARGET` (repeatable); KIND is one of "+strings.Join(agentKinds(), ", "))
	stringFlag(s, "logins", "keep the tokens for agents in this `DIR` (default: the system keyring)", func(c *config.Config) *config.Path { return &c.Logins })
	stringFlag(s, "log-level", "`LEVEL`: debug, info, warn or error", func(c *config.Config) *config.LogLevel { return &c.LogLevel })
	return s
}

func agentKinds() (kinds []string) {
	for _, c := range agentbridge.Codecs() {
		if c.Dial != nil {
			kinds = append(kinds, c.Kind)
		}
	}
	return kinds
}

func (s *settings) when(name string, set func(*config.Config)) {
	s.apply = append(s.apply, func(c *config.Config) {
		if s.flags.Changed(name) {
			set(c)
		}
	})
}

func stringFlag[T ~string](s *settings, name, usage string, field func(*config.Config) *T) {
	value := s.flags.String(name, string(*field(new(config.Default()))), usage)
	if choice, ok := any(T("")).(interface{ Choices() []string }); ok {
		offer(s.flags, name, choice.Choices())
	}
	s.when(name, func(c *config.Config) { *field(c) = T(*value) })
}

func listFlag[T ~string](s *settings, name, usage string, field func(*config.Config) *[]T) {
	values := s.flags.StringArray(name, nil, usage+" (repeatable)")
	s.when(name, func(c *config.Config) {
		*field(c) = nil
		for _, value := range *values {
			*field(c) = append(*field(c), T(value))
		}
	})
}

func boolFlag(s *settings, name, usage string, field func(*config.Config) *bool) {
	value := s.flags.Bool(name, false, usage)
	s.when(name, func(c *config.Config) { *field(c) = *value })
}

// load returns the checked config. With no agent named, it has the demo.
func (s *settings) load() (cfg config.Config, err error) {
	cfg = config.Default()
	if s.file != "" {
		if cfg, err = config.Load(s.file); err != nil {
			return cfg, err
		}
	}
	cfg.File = s.file
	for _, apply := range s.apply {
		apply(&cfg)
	}
	agents := s.agents
	if len(agents)+len(cfg.Agents) == 0 {
		agents = []string{"demo=demo:"}
	}
	named := map[string]bool{}
	for _, agent := range agents {
		name, _, _ := strings.Cut(agent, "=")
		if named[name] {
			return cfg, fmt.Errorf("--agent gives the name %q twice; each agent needs its own", name)
		}
		named[name] = true
		if err := cfg.SetAgent(agent); err != nil {
			return cfg, err
		}
	}
	return cfg, cfg.Check()
}

// loadAgent is load for an argument that is a URL, KIND:TARGET or the name of an agent. It also returns the name.
func (s *settings) loadAgent(cmd *cobra.Command, arg string) (cfg config.Config, name string, err error) {
	if cfg, err = s.load(); err != nil {
		return cfg, "", err
	}
	if detect.IsURL(arg) {
		if arg, err = findKind(cmd, cfg, arg); err != nil {
			return cfg, "", err
		}
	}
	name, _, isTarget := strings.Cut(arg, ":")
	_, known := cfg.Agents[name]
	switch {
	case isTarget && slices.Contains(agentKinds(), name):
		// It must not get the headers of a configured agent that happens to have its name.
		cfg.Agents = map[string]config.Agent{name: {Target: arg, Where: "the agent"}}
	case isTarget || !known && s.file == "" && len(s.agents) == 0:
		err = fmt.Errorf("name the agent by its URL, or as KIND:TARGET, such as agui:http://127.0.0.1:8000/; %q is no kind with a colon%s", name, config.Suggest(name, agentKinds()))
	case !known:
		err = fmt.Errorf("there is no agent named %q%s", name, config.Suggest(name, slices.Sorted(maps.Keys(cfg.Agents))))
	}
	return cfg, name, err
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// newLog writes for people on a terminal, and JSON anywhere else.
func newLog(w io.Writer, level config.LogLevel) zerolog.Logger {
	if isTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	least, _ := zerolog.ParseLevel(string(level)) // the config has checked it
	return zerolog.New(w).Level(least).With().Timestamp().Logger()
}
