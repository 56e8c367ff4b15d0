package acp

import (
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/connect/uplink"
	"agentbridge/model"
)

// An agent has at most one link, which all its threads share.
type agent struct {
	*uplink.Keeper[*link]
	target  codec.Target
	servers []mcpServer

	editor atomic.Pointer[model.Peer] // see localPeer

	mu sync.Mutex
	// link is the last that the agent greeted on, and latest the last session that it made.
	link   *link
	latest *session
	// usual is what that session began with, and offered its models.
	usual   model.Session
	offered []string
}

var (
	_ io.Closer         = (*agent)(nil)
	_ codec.ModelLister = (*agent)(nil)
	_ codec.Supervised  = (*agent)(nil)
)

func dial(target codec.Target) (_ model.Agent, err error) {
	a := &agent{target: target}
	if a.Keeper, err = uplink.Keep(target, a.speak); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(target.Settings.MCPServers)) {
		server, err := a.mcpServer(name, target.Settings.MCPServers[name])
		if err != nil {
			return nil, fmt.Errorf("mcp_servers.%s: %w", name, err)
		}
		a.servers = append(a.servers, server)
	}
	return a, nil
}

type mcpServer struct {
	Type    string   `json:"type,omitzero"`
	Name    string   `json:"name"`
	Command string   `json:"command,omitzero"`
	Args    []string `json:"args,omitzero"`
	Env     []pair   `json:"env,omitzero"`
	URL     string   `json:"url,omitzero"`
	Headers []pair   `json:"headers,omitzero"`
}

type pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func pairs(values map[string]string) []pair {
	list := []pair{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, pair{name, values[name]})
	}
	return list
}

func (a *agent) mcpServer(name string, server config.MCPServer) (mcpServer, error) {
	if server.URL != "" {
		return mcpServer{Type: "http", Name: name, URL: string(server.URL), Headers: pairs(server.Headers)}, nil
	}
	command, err := child.Parse(server.Command)
	if err != nil {
		return mcpServer{}, err
	}
	maps.Copy(command.Env, server.Env)
	if command.Dir = string(a.target.Settings.Cwd); a.Local() {
		if path, err := command.Path(); err == nil { // ACP asks for an absolute path
			command.Args[0] = path
		}
	}
	return mcpServer{Name: name, Command: command.Args[0], Args: command.Args[1:], Env: pairs(command.Env)}, nil
}

// Describe does not start the agent, and so says more once that has run.
func (a *agent) Describe(context.Context) (model.Description, error) {
	yes := model.Capability{Support: model.Available}
	description := model.Description{Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Reasoning: yes, model.ToolCalls: yes, model.Approvals: yes, model.Cancel: yes,
		model.Rewind:      {Support: model.Degraded, Reason: "a new session gets the transcript as text"},
		model.ClientTools: {Support: model.Unsupported, Reason: "an ACP agent takes tools only from MCP servers"},
		model.SharedState: {Support: model.Unsupported, Reason: "ACP has no shared state"},
	}}
	a.mu.Lock()
	defer a.mu.Unlock()
	description.Models = a.target.Allowed(a.offered)
	if a.link != nil {
		g := &a.link.greeting
		description.Name, description.Version = g.Info.Title, g.Info.Version
		description.Capabilities[model.Attachments] = yes
		if !g.Can.Prompt.Image || !g.Can.Prompt.Embedded {
			description.Capabilities[model.Attachments] = model.Capability{Support: model.Degraded, Reason: "the agent does not take every type of file"}
		}
	}
	return description, nil
}

// Models opens a session if it must, since only a session has models.
func (a *agent) Models(ctx context.Context) ([]string, error) {
	if len(a.target.Settings.Models) == 0 {
		if _, err := a.sample(ctx); err != nil {
			return nil, err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.target.Allowed(a.offered), nil
}

// Run sends one prompt, and stays until the agent has answered that.
func (a *agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return a.reply(ctx, call, func(ctx context.Context, r *run) error {
		return r.prompt(ctx, codec.TakeCall(&call))
	})
}
