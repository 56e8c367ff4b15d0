package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agentbridge/internal/config"
)

// choices is the annotation of a flag that lists the values to complete it with.
const choices = "choices"

func offer(flags *pflag.FlagSet, name string, values []string) {
	_ = flags.SetAnnotation(name, choices, values) // it fails only for a flag that does not exist
}

// completeFlags teaches the shell the values of the flags of a command, and of those below it.
func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		var complete cobra.CompletionFunc
		if values := flag.Annotations[choices]; values != nil {
			complete = cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
		} else if flag.Name == "agent" {
			complete = completeAgentFlag
		} else {
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // each flag is visited once
	})
	for _, below := range cmd.Commands() {
		completeFlags(below)
	}
}

func completeAgentFlag(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	if name, _, named := strings.Cut(typed, "="); named {
		return completeKinds(name+"=", agentKinds(), typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func completeKinds(prefix string, kinds []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	for _, kind := range kinds {
		if word := prefix + kind + ":"; strings.HasPrefix(word, typed) {
			words = append(words, word)
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeAgent completes a first argument with the names in the config, or without one, with kinds.
func (s *settings) completeAgent(kinds []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) > 0:
			return nil, cobra.ShellCompDirectiveNoFileComp
		case s.file == "":
			return completeKinds("", kinds, typed)
		}
		cfg, _ := config.Load(s.file) // the command itself says what is wrong with it
		return slices.Sorted(maps.Keys(cfg.Agents)), cobra.ShellCompDirectiveNoFileComp
	}
}
