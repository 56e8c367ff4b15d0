package agui

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// maxViews bounds the pages that are remembered of one agent.
const maxViews = 1024

// views are the MCP Apps that an agent's own middleware has shown. AG-UI has no way
// to list them, and only its own hosts name the server in a view's request.
type views struct {
	agent string

	mu    sync.Mutex
	pages map[string]viewServer // by URI
}

// A viewServer is how the middleware names one of its servers.
type viewServer struct{ hash, id string }

// name is that of the server in a [model.View].
func (v *views) name(server viewServer) string {
	return v.agent + "/" + cmp.Or(server.id, server.hash)
}

// translate makes a call of each view, since hosts of other protocols show one as a tool's result.
// The activity does not say which call it belongs to, and comes after that call's result.
func (v *views) translate(events iter.Seq2[model.ChatEvent, error]) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		for event, err := range events {
			if activity, ok := event.(model.Activity); ok && activity.Type == viewActivity {
				content := jsonx.Parse(activity.Content)
				if view := v.learn(content); view != nil {
					call := model.ToolCallContext{
						ID: "view-" + activity.ID, Name: viewTool, Input: orEmpty(content.Value("toolInput")), Executor: model.ByAgent, Subagent: activity.Subagent,
					}
					if !yield(model.ToolInput{Call: call}, nil) {
						return
					}
					event = model.ToolResult{ID: call.ID, Output: view.Result, View: view}
				} else if !yield(codec.Lost("an MCP Apps view with no page, server or result, or over the limit"), nil) {
					return
				}
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// viewTool is the name of the call that stands for a view.
const viewTool = "show_view"

// learn returns nil for a view that no host could load.
func (v *views) learn(content *jsonx.Object) *model.View {
	uri, result := content.String("resourceUri"), content.Value("result")
	server := viewServer{content.String("serverHash"), content.String("serverId")}
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.pages[uri]; !strings.HasPrefix(uri, "ui://") || server == (viewServer{}) || !jsonx.IsObject(result) || !known && len(v.pages) >= maxViews {
		return nil
	}
	v.pages = put(v.pages, uri, server)
	return &model.View{URI: uri, Server: v.name(server), Result: result}
}

// find returns the servers that a request may mean: the one that it names, or that has its page, or else all.
func (v *views) find(call model.SideCall) []viewServer {
	v.mu.Lock()
	defer v.mu.Unlock()
	if server, known := v.pages[jsonx.Parse(call.Params).String("uri")]; known && call.Server == "" {
		return []viewServer{server}
	}
	servers := map[viewServer]bool{}
	for _, server := range v.pages {
		if name := v.name(server); call.Server == "" || call.Server == name || call.Server == serverHash(name) {
			servers[server] = true
		}
	}
	return slices.Collect(maps.Keys(servers))
}

// Side passes an AG-UI host's request on as it is. Any other goes only to a server whose view
// the agent has shown, and under policy. The middleware lists nothing.
func (o *outbound) Side(ctx context.Context, call model.SideCall) (model.JSON, error) {
	servers := o.views.find(call)
	if proxied := call.Native.For(protocol); proxied != nil && (call.Server == "" || len(servers) == 0) {
		return o.proxy(ctx, call, proxied)
	}
	var err error
	switch params := jsonx.Parse(call.Params); {
	case len(servers) == 0:
		err = model.Errorf(model.NotFound, "the agent has shown no view of such an MCP server since the bridge started")
	case call.Method == "ping" || call.Method == "notifications/message":
		return model.JSON(`{}`), nil
	case call.Method != "tools/call" && call.Method != "resources/read":
		err = model.Errorf(model.NotFound, "the views of an AG-UI agent have no %q", call.Method)
	case len(servers) > 1:
		err = model.Errorf(model.Invalid, "the agent has views of several servers, so the request must name one")
	case call.Method == "tools/call":
		err = call.Permit(params.String("name"))
	case !strings.HasPrefix(params.String("uri"), "ui://"): // the server's other resources are data
		err = call.Permit(call.Method)
	}
	if err != nil {
		return nil, err
	}
	params := jsonx.Parse(call.Params)
	params.Skip("_meta") // it is of the host's exchange with the bridge
	result, err := o.proxy(ctx, call, jsonx.Open(nil).String("serverHash", servers[0].hash).Optional("serverId", servers[0].id).
		String("method", call.Method).Raw("params", orEmpty(params.Rest())).Close())
	if said := jsonx.Parse(result).String("error"); said != "" {
		return nil, &model.Error{Kind: model.AgentFailed, Detail: "its middleware refused the view's request", Said: said}
	}
	return result, err
}
