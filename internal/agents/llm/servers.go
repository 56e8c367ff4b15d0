package llm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/codecs/mcp"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A server is an MCP server whose tools the model may ask to run.
type server struct {
	*mcpclient.Server
	name string
}

// newServers gives each server its own settings, so that none sees the provider's headers.
func newServers(agent codec.Target) (servers []capability, err error) {
	for _, name := range slices.Sorted(maps.Keys(agent.Settings.MCPServers)) {
		settings, target := agent.Settings.MCPServers[name], agent
		address := settings.Command + string(settings.URL) // it has one of them
		target.Name, target.Log = agent.Name+"/"+name, agent.Log.With().Str("server", name).Logger()
		target.Settings = config.Agent{
			Target: "mcp:" + address, Headers: settings.Headers, Env: settings.Env, OAuth: settings.OAuth,
			Cwd: agent.Settings.Cwd, IdleTimeout: agent.Settings.IdleTimeout, MCPSessions: settings.MCPSessions,
		}
		client, err := mcpclient.New(target, address)
		if err != nil {
			return servers, fmt.Errorf("mcp_servers.%s: %w", name, err)
		}
		client.Rules = settings.MCPTools
		servers = append(servers, server{client, name})
	}
	return servers, nil
}

// offer guards every tool, whatever its annotations say. The agent's policy may then allow it.
func (s server) offer(ctx context.Context, call model.Call) (instructions string, tools []tool, err error) {
	listing, err := s.List(ctx, call)
	if err != nil {
		failure := model.AsError(err, model.Unreachable)
		failure.Detail, failure.Phase = fmt.Sprintf("its MCP server %q: %s", s.name, failure.Detail), model.PhaseConnect
		if failure.Kind == model.Unauthenticated || failure.Kind == model.Forbidden {
			failure.Kind = model.AgentFailed // the credentials are the bridge's, not the client's
		}
		return "", nil, failure
	}
	names := toolNamesOf(s.name, listing.Tools)
	for _, theirs := range listing.Tools {
		if !mcpclient.ForModel(theirs) {
			continue
		}
		tools = append(tools, tool{
			Tool:    model.Tool{Name: names[theirs.Name], Description: theirs.Description, Parameters: jsonx.Marshal(theirs.InputSchema)},
			guarded: true,
			run: func(ctx context.Context, r *run, use model.ToolCallContext) (model.ToolResult, error) {
				return s.use(ctx, r, theirs, use)
			},
		})
	}
	if text := strings.TrimSpace(listing.Instructions); text != "" && tools != nil {
		instructions = fmt.Sprintf("The tools whose names begin with %s_ are those of an MCP server, which says this about using them:\n\n%s", SafeName(s.name), shorten(text, longestInstructions))
	}
	return instructions, tools, nil
}

const longestInstructions = 16 << 10

// toolNamesOf keeps apart tools whose names differ only in characters that are replaced, such as a.b and a_b.
func toolNamesOf(server string, tools []*sdk.Tool) map[string]string {
	names, uses := map[string]string{}, map[string]int{}
	for _, t := range tools {
		names[t.Name] = toolName(server, t.Name)
		uses[names[t.Name]]++
	}
	for theirs, name := range names {
		if uses[name] > 1 && SafeName(theirs) != theirs {
			names[theirs] = withDigest(name, theirs)
		}
	}
	return names
}

// use runs a tool, or goes on with one whose questions the user has answered.
func (s server) use(ctx context.Context, r *run, theirs *sdk.Tool, call model.ToolCallContext) (model.ToolResult, error) {
	from := r.memory.waiting(call.ID).Pause
	if from != nil {
		if r.memory.wait(r, call.ID, wait{}); len(r.call.New) > 0 {
			return model.ToolResult{}, errors.New("the tool had a question, and the user moved on")
		}
	}
	result, pause, err := mcp.Use(ctx, s.Server, r.call, theirs, call, from, r.emit)
	if pause == nil {
		return result, err
	}
	r.memory.wait(r, call.ID, wait{Pause: pause})
	for _, ask := range pause.Asks() {
		r.ask(ask)
	}
	return result, errPaused
}

// Side implements [model.Viewable].
func (a *agent) Side(ctx context.Context, call model.SideCall) (model.JSON, error) {
	names := map[*mcpclient.Server]string{}
	var clients []*mcpclient.Server
	for _, c := range a.capabilities {
		if s, ok := c.(server); ok {
			clients, names[s.Server] = append(clients, s.Server), s.name
		}
	}
	return mcpclient.Side(ctx, call, func(s *mcpclient.Server, tool string) string { return toolName(names[s], tool) }, clients...)
}

// toolName always has the server's name, so that no server can claim a tool that the policy allows for another.
func toolName(server, tool string) string { return fitName(SafeName(server + "_" + tool)) }
