package acp

import (
	"cmp"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// uiKey is A2UI's key in the _meta of capabilities.
const uiKey = "org.a2ui/ui"

func uiBlock(messages model.JSON) []byte {
	resource := jsonx.Open(nil).String("uri", "a2ui://messages").String("mimeType", a2ui.MediaType).String("text", string(messages))
	return jsonx.Open(nil).String("type", "resource").Raw("resource", resource.Close()).Close()
}

// renderer takes a client that declares nothing for one that cannot draw, since it would show the resource as a file.
func (c *client) renderer() model.Renderer {
	renderer := a2ui.Declared(c.can.Meta[uiKey])
	renderer.Version, renderer.Forms = cmp.Or(renderer.Version, c.agent.UI, model.NoUI), has(c.can.Elicitation.Form)
	return renderer
}

// withUI adds the basic catalog to the bridge's capabilities as a client.
func withUI(capabilities []byte) []byte {
	ui := jsonx.Open(nil).Raw("rendererCapabilities", a2ui.Declare(model.Renderer{})["a2uiRendererCapabilities"])
	own := jsonx.Parse(capabilities)
	return jsonx.Open(nil).Raw("_meta", jsonx.Open(nil).Raw(uiKey, ui.Close()).Merge(own.Value("_meta")).Close()).Members(own).Close()
}
