package acp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbridge/internal/capture"
	"agentbridge/internal/child"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

// An agent has at most one link, which all its threads share. The link is made when
// first needed, and closed when it has had no run for the idle time.
type agent struct {
	target codec.Target
	// Either command or endpoint is set.
	command  *child.Command
	endpoint codec.Endpoint
	servers  []mcpServer

	mu     sync.Mutex
	link   *link
	users  int
	idle   *time.Timer
	closed bool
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
	switch scheme, rest, _ := strings.Cut(target.Address, "://"); scheme {
	case "ws", "wss":
		if a.endpoint, err = target.Endpoint("http" + scheme[len("ws"):] + "://" + rest); err != nil {
			return nil, errors.New("the target is not a valid ws:// or wss:// URL")
		}
	case "http", "https":
		return nil, errors.New("the target must be a command line, or a URL that starts with ws:// or wss://")
	default:
		command, err := target.Command(target.Address)
		if err != nil {
			return nil, err
		}
		a.command = &command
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
	if command.Dir = string(a.target.Settings.Cwd); a.command != nil {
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
	folder, err := a.target.Folder(model.Call{}, "", a.command != nil)
	if err != nil {
		return nil, err
	}
	l, err := a.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer a.release()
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

// acquire returns a link that is ready. Unless it fails, release must follow.
func (a *agent) acquire(ctx context.Context) (*link, error) {
	a.mu.Lock()
	if a.closed {
		a.mu.Unlock()
		return nil, model.Errorf(model.Interrupted, "the bridge is stopping")
	}
	if a.link == nil || a.link.ended() {
		a.link = a.connect(a.link)
	}
	l := a.link
	if a.users++; a.idle != nil {
		a.idle.Stop()
	}
	a.mu.Unlock()
	select {
	case <-l.ready:
		if l.err == nil {
			return l, nil
		}
		a.release()
		return nil, l.err
	case <-ctx.Done():
		a.release()
		return nil, ctx.Err()
	}
}

func (a *agent) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.users--; a.users == 0 {
		a.idle = time.AfterFunc(a.target.Settings.Idle(), func() { a.stopIfUsers(0) })
	}
}

// stopIfUsers closes the link if that many use it.
func (a *agent) stopIfUsers(users int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.users == users {
		a.link.stop()
	}
}

// Close returns when the agent's process is gone.
func (a *agent) Close() error {
	a.mu.Lock()
	l := a.link
	if a.closed = true; a.idle != nil {
		a.idle.Stop()
	}
	a.mu.Unlock()
	if l != nil {
		l.stop()
		<-l.gone
	}
	return nil
}
