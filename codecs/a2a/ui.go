package a2a

import (
	"net/http"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// uiExtension begins the URI of each version of A2UI's extension.
const uiExtension = "https://a2ui.org/a2a-extension/a2ui/v"

func isUI(part *a2a.Part) bool {
	marked, _ := jsonx.Unquote(member(part.Metadata, "mimeType"))
	return slices.ContainsFunc([]string{marked, part.MediaType}, func(t string) bool { return t == a2ui.MediaType || t == "application/json+a2ui" })
}

func uiPart(messages model.JSON) *a2a.Part {
	part := dataPart(messages, map[string]any{"mimeType": a2ui.MediaType})
	part.MediaType = a2ui.MediaType
	return part
}

// oneByOne gives each A2UI message a part of its own, since the data of 0.3 must be an object.
func oneByOne(parts a2a.ContentParts) (split a2a.ContentParts) {
	if !slices.ContainsFunc(parts, isUI) {
		return parts
	}
	for _, part := range parts {
		var messages []model.JSON
		if !isUI(part) || jsonx.Unmarshal(dataOf(part), &messages) != nil {
			split = append(split, part)
		}
		split = append(split, convert(messages, uiPart)...)
	}
	return split
}

// rendererOf reads what a client draws from its message, or else from the extension that it activates.
func rendererOf(message *a2a.Message, header http.Header) (renderer model.Renderer) {
	if len(message.Metadata) > 0 {
		renderer = a2ui.Declared(jsonx.Marshal(message.Metadata))
	}
	switch active := header.Get(a2a.SvcParamExtensions) + header.Get(legacyExtensionsHeader); {
	case renderer.Version != "":
	case strings.Contains(active, uiExtension+"1.0"):
		renderer.Version = model.UI10
	case strings.Contains(active, uiExtension+"0.9"):
		renderer.Version = model.UI09
	}
	return renderer
}

// offerUI tells an agent which catalogs can be shown, and returns the newest extension on its card, if any.
func (r *run) offerUI(message *a2a.Message) (extension string) {
	for _, offered := range r.client.card.Capabilities.Extensions {
		if strings.HasPrefix(offered.URI, uiExtension) {
			extension = max(extension, offered.URI)
		}
	}
	if extension != "" || r.call.Renderer.Catalogs != nil {
		for key, value := range a2ui.Declare(r.call.Renderer) {
			if message.Metadata[key] == nil {
				message.Metadata = with(message.Metadata, key, value)
			}
		}
	}
	return extension
}

// withUI makes a card's extensions name the versions that the bridge writes, whichever the agent does.
func withUI(extensions []a2a.AgentExtension) []a2a.AgentExtension {
	for _, version := range []string{"1.0", "0.9"} {
		if !slices.ContainsFunc(extensions, func(e a2a.AgentExtension) bool { return e.URI == uiExtension+version }) {
			extensions = append(extensions, a2a.AgentExtension{URI: uiExtension + version, Description: "The agent's surfaces, if it draws any."})
		}
	}
	return extensions
}
