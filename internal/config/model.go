package config

import "errors"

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
}

func (s MCPServer) check() error {
	if (s.Command == "") == (s.URL == "") {
		return errors.New("needs either a command or a url")
	}
	return nil
}
