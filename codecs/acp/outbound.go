package acp

import (
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// An agent has at most one link, which all its threads share.
type agent struct {
	*uplink.Keeper[*link]
	target  codec.Target
	servers []mcpServer

	mu sync.Mutex
	// greeting and offered are what the agent last said of itself.
	greeting *greeting
	offered  []string
}

var (
	_ io.Closer         = (*agent)(nil)
	_ codec.ModelLister = (*agent)(nil)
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
	if g := a.greeting; g != nil {
		description.Name, description.Version = g.Info.Title, g.Info.Version
		description.Capabilities[model.Attachments] = yes
		if !g.Can.Prompt.Image || !g.Can.Prompt.Embedded {
			description.Capabilities[model.Attachments] = model.Capability{Support: model.Degraded, Reason: "the agent does not take every type of file"}
		}
	}
	return description, nil
}

// Models opens a session if it must, since only a session has models. The next new thread gets it.
func (a *agent) Models(ctx context.Context) ([]string, error) {
	a.mu.Lock()
	offered := a.offered
	a.mu.Unlock()
	if offered != nil || len(a.target.Settings.Models) > 0 {
		return a.target.Allowed(offered), nil
	}
	folder, err := a.target.Folder(model.Call{}, "", a.Local())
	if err != nil {
		return nil, err
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	s, err := l.create(ctx, "", folder)
	if err != nil {
		return nil, err
	}
	defer l.put(s)
	return a.target.Allowed(s.models.values), nil
}

// Run sends one prompt, and stays until the agent has answered that.
func (a *agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		r := &run{agent: a, call: call, tap: capture.From(ctx)}
		r.decoder.emit = func(event model.ChatEvent) {
			if ctx.Err() == nil && !yield(event, nil) {
				cancel()
			}
		}
		if err := r.start(ctx); err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}
