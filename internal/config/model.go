package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// ModelBacked is the settings of an agent that the bridge runs itself, on a model.
type ModelBacked struct {
	// Instructions begin the system prompt.
	Instructions string `yaml:"instructions"`
	// Skills are folders that hold a SKILL.md, or that hold such folders.
	Skills []Path `yaml:"skills"`
	// Subagents names the agents of the bridge that it may delegate to.
	Subagents []string `yaml:"subagents"`
	// Knowledge are folders of text and Markdown that it may search.
	Knowledge []Path `yaml:"knowledge"`
	// MaxSteps bounds the calls of the model in one turn. Default 25.
	MaxSteps int `yaml:"max_steps"`
	// MaxTokens bounds the output of one call. Default: the provider's, or for Anthropic what suits the model.
	MaxTokens int `yaml:"max_tokens"`
	// ContextTokens is how much the model takes, so that older turns are summarized ahead of that. Default: when the provider says so.
	ContextTokens int `yaml:"context_tokens"`
	// MaxToolResult bounds what the model reads of one tool's result. Default 64KiB.
	MaxToolResult Size `yaml:"max_tool_result"`
	// Options are added to each request, in the provider's own terms.
	Options Schema `yaml:"options"`
	// KeyVariable names the environment variable with the API key. Default: the provider's usual one.
	KeyVariable string `yaml:"key_variable"`
}

// MCPServer is a server that an agent is to use. It has a Command or a URL.
type MCPServer struct {
	// Command is the command line of a stdio server, and Env its variables.
	Command string            `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	// URL is the address of an HTTP server, and Headers are sent to it.
	URL     URL               `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// OAuth says how a model-backed agent signs in to it. Default: as it says, once `agentbridge login AGENT/SERVER` is run.
	OAuth *OAuth `yaml:"oauth"`

	MCPSessions `yaml:",inline"`
	MCPTools    `yaml:",inline"`
}

// MCPSessions says how the bridge uses a server of the 2025 revisions, which may keep state in a session.
type MCPSessions struct {
	// ShareSession gives all threads of all users one session, which suits a server that keeps nothing in it. Default: each thread has its own.
	ShareSession bool `yaml:"share_session"`
	// MaxSessions bounds the sessions. The one that has been idle longest makes way. Default 16 for a command, and 256 for a URL.
	MaxSessions int `yaml:"max_sessions"`
}

// MCPTools says how a model-backed agent uses the tools of a server. It knows them by the server's names.
type MCPTools struct {
	// ExcludeTools are neither offered nor run. In a name, * stands for any text.
	ExcludeTools []string `yaml:"exclude_tools"`
	// Timeout bounds a call, not counting the time that it waits for the user. Default: none.
	Timeout Duration `yaml:"timeout"`
	// ToolTimeouts replace Timeout for single tools, by name.
	ToolTimeouts map[string]Duration `yaml:"tool_timeouts"`
}

// Excludes reports whether ExcludeTools has a tool.
func (t MCPTools) Excludes(tool string) bool {
	return slices.ContainsFunc(t.ExcludeTools, func(pattern string) bool { return fits(pattern, tool) })
}

// fits is [path.Match] with no special meaning for a slash.
func fits(pattern, name string) bool {
	plain := strings.NewReplacer("/", "\x00")
	ok, _ := path.Match(plain.Replace(pattern), plain.Replace(name)) // the pattern has been checked
	return ok
}

// TimeoutOf returns the bound on a call of a tool, or 0.
func (t MCPTools) TimeoutOf(tool string) time.Duration {
	return cmp.Or(t.ToolTimeouts[tool], t.Timeout).Std()
}

func (s MCPServer) check() error {
	if (s.Command == "") == (s.URL == "") {
		return errors.New("needs either a command or a url")
	}
	for _, pattern := range s.ExcludeTools {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("exclude_tools has %q, which is not a name or a pattern", pattern)
		}
	}
	return nil
}
