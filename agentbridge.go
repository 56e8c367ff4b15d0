// Package agentbridge lets a client of any open agent protocol talk to an agent
// of any other. A Go program can mount it as an [http.Handler], and so publish
// its own [model.Agent] over every protocol.
package agentbridge

import (
	"cmp"
	"context"
	"net/http"

	"github.com/rs/zerolog"

	"agentbridge/codecs/a2a"
	"agentbridge/codecs/acp"
	"agentbridge/codecs/agui"
	"agentbridge/codecs/aisdk"
	"agentbridge/codecs/mcp"
	chat "agentbridge/codecs/openai"
	"agentbridge/internal/agents/agentui"
	"agentbridge/internal/agents/codex"
	"agentbridge/internal/agents/demo"
	"agentbridge/internal/agents/llm/anthropic"
	"agentbridge/internal/agents/llm/gemini"
	"agentbridge/internal/agents/llm/ollama"
	"agentbridge/internal/agents/llm/openai"
	"agentbridge/internal/agents/opencode"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/model"
)

// Codecs is the table of every kind of agent and client, for the command.
//
// Deprecated: this is the bridge's own plumbing. Use [New].
func Codecs() []codec.Codec {
	return []codec.Codec{
		a2a.Codec,
		acp.Codec,
		agentui.Codec,
		agui.Codec,
		aisdk.Codec,
		codex.Codec,
		demo.Codec,
		mcp.Codec,
		anthropic.Provider.Codec(codec.Codec{}),
		gemini.Provider.Codec(codec.Codec{}),
		gemini.Vertex().Codec(codec.Codec{}),
		ollama.Provider.Codec(codec.Codec{}),
		openai.Chat.Codec(chat.Codec),
		openai.Responses.Codec(codec.Codec{}),
		opencode.Codec,
	}
}

// Options configure a [Handler].
type Options struct {
	// Agents are served by name, beside those of the config file.
	Agents map[string]model.Agent
	// ConfigFile is read as by the command. Without one, threads are kept in memory.
	ConfigFile string
	// Log gets one line for each run. The zero value logs nothing.
	Log zerolog.Logger

	// AllowHosts are the Host headers to answer to, beside loopback and those of the config
	// file. A handler on a real domain needs that domain here, or in PublicURL.
	AllowHosts []string
	// AllowOrigins are the web origins, such as https://app.example.com, whose pages may call the handler.
	AllowOrigins []string
	// PublicURL is how clients reach the handler, for agent cards. Its host and origin are allowed.
	PublicURL string
	// Policy may decide an approval that one of Agents asks for, with [model.Granted] or
	// [model.Declined]. An empty verdict asks the user. It must not block. The agents of the
	// config file have their own rules.
	Policy func(agent string, call model.ToolCallContext) model.Verdict
}

// Handler serves all the routes of a bridge.
type Handler struct{ daemon *daemon.Daemon }

// New starts a bridge. Stop it with [Handler.Shutdown].
func New(options Options) (handler *Handler, err error) {
	cfg := config.Default()
	cfg.Store = config.InMemory
	if options.ConfigFile != "" {
		if cfg, err = config.Load(options.ConfigFile); err != nil {
			return nil, err
		}
	}
	cfg.AllowHosts = append(cfg.AllowHosts, options.AllowHosts...)
	for _, origin := range options.AllowOrigins {
		cfg.AllowOrigins = append(cfg.AllowOrigins, config.Origin(origin))
	}
	cfg.PublicURL = cmp.Or(config.URL(options.PublicURL), cfg.PublicURL)
	d, err := daemon.New(cfg, Codecs(), options.Log, options.agentsWithPolicy())
	if err != nil {
		return nil, err
	}
	return &Handler{d}, nil
}

func (o Options) agentsWithPolicy() map[string]model.Agent {
	if o.Policy == nil {
		return o.Agents
	}
	agents := map[string]model.Agent{}
	for name, agent := range o.Agents {
		agents[name] = daemon.WithPolicy{Agent: agent, Policy: func(call model.ToolCallContext) model.Verdict { return o.Policy(name, call) }}
	}
	return agents
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.daemon.ServeHTTP(w, r) }

// Shutdown refuses new runs, lets the others finish until ctx is done, and closes the store.
func (h *Handler) Shutdown(ctx context.Context) error { return h.daemon.Shutdown(ctx) }
