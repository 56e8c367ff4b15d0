package mcp

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// addSurface keeps each surface once in a result, whole.
func (e *encoder) addSurface(surface model.Surface) {
	messages := a2ui.Messages(surface, true)
	if messages == nil {
		return
	}
	block := &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "a2ui://" + url.PathEscape(surface.ID), MIMEType: a2ui.MediaType, Text: string(messages)}}
	name := part{Name: model.UIData, ID: surface.ID}
	if i, known := e.data[name]; known {
		e.blocks[i] = block
		return
	}
	e.data, e.blocks = with(e.data, name, len(e.blocks)), append(e.blocks, block)
}

// showView gives a result what the view of the turn's last tool reads in one.
func showView(result *sdk.CallToolResult, view *model.View) {
	theirs := jsonx.Parse(view.Result)
	for key, value := range members(theirs.Value("_meta")) {
		if result.Meta[key] == nil {
			result.Meta[key] = value
		}
	}
	result.Meta["ui"] = map[string]string{"resourceUri": view.URI}
	if structured := theirs.Value("structuredContent"); result.StructuredContent == nil && structured != nil {
		result.StructuredContent = model.JSON(structured)
	}
}

func (d *delegation) renderer() (renderer model.Renderer) {
	if can := d.call.ClientCapabilities(); can != nil && can.Extensions[mcpclient.A2UIExtension] != nil {
		renderer = a2ui.Declared(marshal(can.Extensions[mcpclient.A2UIExtension]))
	}
	renderer.Forms = d.elicits(model.Ask{Kind: model.Input})
	return renderer
}

// message returns the call's action on a surface, or else its task.
func (d *delegation) message() (model.Message, error) {
	message, err := d.args.message()
	if ui, _ := d.call.Params.Meta[mcpclient.A2UIExtension].(map[string]any); ui["messages"] != nil {
		message.Parts, err = []model.Part{model.Data{Name: model.UIData, Value: marshal(ui["messages"])}}, nil
	}
	return message, err
}

// Side lets the tool's view reach its server.
func (o *outbound) Side(ctx context.Context, call model.SideCall) (model.JSON, error) {
	return mcpclient.Side(ctx, call, nil, o.server)
}

// viewable reports whether a host has just one agent, and that may have views.
func (in *inbound) viewable(h *host) bool {
	if len(h.agents) != 1 {
		return false
	}
	agent, _ := in.Bridge.Agent(h.agents[0])
	_, ok := agent.Agent.(model.Viewable)
	return ok
}

// side passes a request to the host's agent, and reads the answer into result.
func (in *inbound) side(ctx context.Context, method string, req sdk.Request, result any) error {
	call := model.SideCall{Method: method, Params: marshal(req.GetParams())}
	if extra := req.GetExtra(); extra != nil {
		call.Header = extra.Header
	}
	answer, err := in.Bridge.Side(ctx, hostOf(ctx).agents[0], call)
	if err == nil {
		err = json.Unmarshal(answer, result)
	}
	if err == nil {
		return nil
	}
	refusal := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	if kind := model.AsError(err, model.Internal).Kind; kind == model.NotFound || kind == model.Forbidden || kind == model.Invalid {
		refusal.Code = jsonrpc.CodeInvalidParams
	}
	return refusal
}

// serveViews is the SDK's middleware that adds an agent's views, and the tools that they may call.
func (in *inbound) serveViews(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if !in.viewable(hostOf(ctx)) {
			return next(ctx, method, req)
		}
		if call, ok := req.(*sdk.CallToolRequest); ok && call.Params.Name != toolName {
			result := new(sdk.CallToolResult)
			return result, in.side(ctx, method, req, result)
		}
		if method == "resources/read" {
			result := new(sdk.ReadResourceResult)
			err := in.side(ctx, method, req, result)
			result.CacheScope = "private"
			return result, err
		}
		result, err := next(ctx, method, req)
		if err != nil {
			return result, err
		}
		// A server that is down, or has no views, adds nothing to a list.
		brief, cancel := context.WithTimeout(ctx, describeTime)
		defer cancel()
		switch r := result.(type) {
		case *sdk.InitializeResult:
			r.Capabilities = withResources(*r.Capabilities)
		case *sdk.DiscoverResult:
			r.Capabilities = withResources(*r.Capabilities)
		case *sdk.ListResourcesResult:
			var theirs sdk.ListResourcesResult
			_ = in.side(brief, method, req, &theirs)
			r.Resources = append(r.Resources, theirs.Resources...)
		case *sdk.ListToolsResult:
			var theirs sdk.ListToolsResult
			_ = in.side(brief, method, req, &theirs)
			if agent, _ := in.Bridge.Agent(hostOf(ctx).agents[0]); agent.Protocol == kind {
				about, _ := agent.Describe(brief)
				if uri := jsonx.Parse(about.Extra.For(kind)).String("view"); uri != "" {
					r.Tools[0].Meta = sdk.Meta{"ui": map[string]string{"resourceUri": uri}}
				}
			}
			for _, tool := range theirs.Tools {
				if tool.Name != toolName {
					r.Tools = append(r.Tools, tool)
				}
			}
		}
		return result, nil
	}
}

func withResources(can sdk.ServerCapabilities) *sdk.ServerCapabilities {
	can.Resources = &sdk.ResourceCapabilities{}
	return &can
}
