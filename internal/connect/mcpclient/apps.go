package mcpclient

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The names that MCP Apps gives to its extension and to a view's page.
const (
	AppsExtension = "io.modelcontextprotocol/ui"
	AppMediaType  = "text/html;profile=mcp-app"
)

// A2UIExtension is the name of A2UI among extensions, and in _meta.
const A2UIExtension = "org.a2ui/ui"

// ViewURI names the page that shows a tool's results. It is empty if there is none.
func ViewURI(tool *sdk.Tool) string {
	ui, _ := tool.Meta["ui"].(map[string]any)
	uri, _ := ui["resourceUri"].(string)
	old, _ := tool.Meta["ui/resourceUri"].(string)
	if uri = cmp.Or(uri, old); strings.HasPrefix(uri, "ui://") {
		return uri
	}
	return ""
}

// ForModel reports whether a model may be offered a tool. Others are only for views.
func ForModel(tool *sdk.Tool) bool { return visible(tool, "model") }

func visible(tool *sdk.Tool, to string) bool {
	ui, _ := tool.Meta["ui"].(map[string]any)
	audience, _ := ui["visibility"].([]any)
	return ui["visibility"] == nil || slices.Contains(audience, any(to))
}

// View is what goes in the [model.ToolResult] of a call. It is nil for a tool with no view.
func (s *Server) View(tool *sdk.Tool, result *sdk.CallToolResult) *model.View {
	if tool == nil || result == nil || ViewURI(tool) == "" {
		return nil
	}
	return &model.View{URI: ViewURI(tool), Server: s.target.Name, Result: plain(result)}
}

// plain is a result without what belongs to the exchange that brought it.
func plain(result any) model.JSON {
	data, _ := json.Marshal(result) // it came from JSON
	o := jsonx.Parse(data)
	meta := o.Object("_meta")
	meta.Skip("io.modelcontextprotocol/serverInfo")
	o.Skip("resultType", "ttlMs", "cacheScope")
	return jsonx.Open(nil).Raw("_meta", meta.Rest()).Members(o).Close()
}

// An app is a server that has views, with its tools.
type app struct {
	*Server
	tools []*sdk.Tool
}

// Side is [model.Viewable.Side] for an agent that uses these servers. A server with no
// view is out of reach. Policy knows a tool by what name returns, or by its own name if that is nil.
func Side(ctx context.Context, call model.SideCall, name func(s *Server, tool string) string, servers ...*Server) (model.JSON, error) {
	caller := model.Call{Principal: codec.Principal(ctx), Request: model.Request{Header: call.Header}}
	var (
		apps    []app
		failure error
	)
	for _, s := range servers {
		if call.Server != "" && call.Server != s.target.Name && call.Server != fmt.Sprintf("%x", md5.Sum([]byte(s.target.Name))) {
			continue
		}
		tools, err := s.Tools(ctx, caller)
		if failure = cmp.Or(failure, err); slices.ContainsFunc(tools, func(t *sdk.Tool) bool { return ViewURI(t) != "" }) {
			apps = append(apps, app{s, tools})
		}
	}
	if len(apps) == 0 {
		return nil, cmp.Or(failure, error(model.Errorf(model.NotFound, "the agent has no such MCP server with views")))
	}
	permit := func(a app, tool string) error {
		if name != nil {
			tool = name(a.Server, tool)
		}
		return call.Permit(tool)
	}
	params := jsonx.Parse(call.Params)
	switch call.Method {
	case "ping", "notifications/message":
		return model.JSON(`{}`), nil
	case "tools/list", "resources/list":
		return list(apps, call.Method, permit), nil
	case "tools/call":
		tool := params.String("name")
		a, err := owner(apps, "tool for views named", tool, func(t *sdk.Tool) bool { return t.Name == tool && visible(t, "app") })
		if err == nil {
			err = permit(a, tool)
		}
		if err != nil {
			return nil, err
		}
		arguments := model.JSON(cmp.Or(string(params.Value("arguments")), "{}"))
		result, err := a.call(ctx, a.claimOfView(caller), sdk.CallToolParams{Name: tool, Arguments: arguments}, unattended{}, false)
		if err != nil {
			return nil, err
		}
		return plain(result), nil
	case "resources/read":
		uri := params.String("uri")
		a, err := owner(apps, "view at", uri, func(t *sdk.Tool) bool { return len(apps) == 1 || ViewURI(t) == uri })
		if err == nil && !strings.HasPrefix(uri, "ui://") { // the server's other resources are data
			err = permit(a, call.Method)
		}
		if err != nil {
			return nil, err
		}
		return a.read(ctx, caller, uri)
	default:
		return nil, model.Errorf(model.Invalid, "a view cannot call %q", call.Method)
	}
}

// owner finds the one server that has a tool which fits.
func owner(apps []app, what, name string, fits func(*sdk.Tool) bool) (app, error) {
	owners := slices.DeleteFunc(slices.Clone(apps), func(a app) bool { return !slices.ContainsFunc(a.tools, fits) })
	switch len(owners) {
	case 0:
		return app{}, model.Errorf(model.NotFound, "there is no %s %q", what, name)
	case 1:
		return owners[0], nil
	default:
		return app{}, model.Errorf(model.Invalid, "several servers have a %s %q, so the request must name one", what, name)
	}
}

// list marks every tool as only for views, since a host's model is to go through the agent.
func list(apps []app, method string, permit func(app, string) error) model.JSON {
	tools, resources := []*sdk.Tool{}, []*sdk.Resource{}
	for _, a := range apps {
		for _, tool := range a.tools {
			uri, ui := ViewURI(tool), map[string]any{"visibility": []string{"app"}}
			if uri != "" {
				ui["resourceUri"] = uri
				if !slices.ContainsFunc(resources, func(r *sdk.Resource) bool { return r.URI == uri }) {
					resources = append(resources, &sdk.Resource{URI: uri, Name: tool.Name, MIMEType: AppMediaType})
				}
			}
			if method == "tools/list" && visible(tool, "app") && permit(a, tool.Name) == nil {
				listed := *tool
				listed.Meta = sdk.Meta{"ui": ui}
				tools = append(tools, &listed)
			}
		}
	}
	if method == "tools/list" {
		return plain(sdk.ListToolsResult{Tools: tools})
	}
	return plain(sdk.ListResourcesResult{Resources: resources})
}

func (s *Server) read(ctx context.Context, call model.Call, uri string) (page model.JSON, err error) {
	want := s.claimOfView(call)
	want.reads = true
	err = s.use(ctx, want, func(ctx context.Context, in *session) error {
		result, err := in.client.ReadResource(ctx, &sdk.ReadResourceParams{URI: uri})
		if err == nil {
			page = plain(result)
		}
		return err
	})
	return page, err
}

// unattended is the listener of a call that no person follows.
type unattended struct{}

func (unattended) Progress([]byte) {}

func (unattended) Elicit([]byte) Reply {
	return func(context.Context) *sdk.ElicitResult { return &sdk.ElicitResult{Action: "cancel"} }
}
