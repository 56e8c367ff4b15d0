package aisdk

import (
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// surfacePart holds a surface whole, since a part replaces the one with its id. Its Value is nil for a client that does not draw.
func surfacePart(surface model.Surface) model.Data {
	return model.Data{Name: model.UIData, ID: surface.ID, Value: a2ui.Messages(surface, true)}
}

// showView gives a call the metadata that MCPAppRenderer looks for, and returns the output that it expects.
func (e *encoder) showView(c *call, view *model.View) model.JSON {
	app := jsonx.Open(nil).String("resourceUri", view.URI).String("mimeType", "text/html;profile=mcp-app")
	c.app, c.muted = jsonx.Open(nil).Raw("app", app.Close()).Close(), true
	e.sendInput(c)
	return view.Result
}

// withCatalogs adds what a client of another protocol draws to the keys of a request.
func withCatalogs(call model.Call) model.JSON {
	if call.Renderer.Catalogs == nil || call.Native.For(protocol) != nil {
		return call.Properties
	}
	return jsonx.Open(nil).Merge(call.Properties).Merge(jsonx.Marshal(a2ui.Declare(call.Renderer))).Close()
}
