// Package a2ui keeps, checks and converts A2UI surfaces: versions 1.0 and 0.9 in both
// directions, and 0.8 from agents. A2UI is a payload, so the codec of each protocol
// says where it travels.
package a2ui

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"agentbridge/model"
)

// MediaType marks a list of messages in A2A, MCP and ACP.
const MediaType = "application/a2ui+json"

// The limits of one surface, and of the surfaces in a thread.
const (
	maxSize       = 1 << 20 // bytes
	maxComponents = 2000
	maxDepth      = 64     // of components, and of JSON
	maxNodes      = 20_000 // once shared components are counted at each use
	maxSurfaces   = 256
)

type object = map[string]any

// The kinds of message to a renderer, since 0.9.
const (
	create     = "createSurface"
	components = "updateComponents"
	dataModel  = "updateDataModel"
	remove     = "deleteSurface"
)

// basicCatalogs lists the ids of the basic catalog in each version. The first is the one that renderers register.
var basicCatalogs = map[model.UIVersion][]string{
	model.UI10: {site + "v1_0/catalogs/basic/catalog.json"},
	model.UI09: {site + "v0_9/catalogs/basic/catalog.json", site + "v0_9/basic_catalog.json", site + "v0_9_1/catalogs/basic/catalog.json"},
	model.UI08: {site + "v0_8/standard_catalog_definition.json"},
}

const site = "https://a2ui.org/specification/"

// isBasic takes an absent id for the basic catalog's.
func isBasic(id any) bool {
	for _, ids := range basicCatalogs {
		if slices.Contains(ids, str(id)) {
			return true
		}
	}
	return id == nil
}

// readVersion returns nothing for a version that is not known.
func readVersion(spelled any) model.UIVersion {
	switch strings.TrimPrefix(str(spelled), "v") {
	case "1.0":
		return model.UI10
	case "0.9", "0.9.1":
		return model.UI09
	case "0.8", "":
		return model.UI08
	default:
		return ""
	}
}

// held is the version that a surface's messages are kept in.
func held(version model.UIVersion) model.UIVersion {
	if version == model.UI10 {
		return version
	}
	return model.UI09
}

// Messages returns what a client is sent of a surface: the messages that draw it whole, or
// else only its change. They are in the client's version, or failing that the agent's.
// The result is nil if the client does not draw, or its version has none of the messages.
func Messages(surface model.Surface, whole bool) model.JSON {
	list, from := surface.Change, held(surface.Version)
	if whole && surface.Whole != nil {
		list = surface.Whole
	}
	switch cmp.Or(surface.For, from) {
	case from:
		return list
	case model.NoUI:
		return nil
	}
	var converted []any
	for _, message := range decodeList(list) {
		converted = append(converted, convert(obj(message), from, surface.For)...)
	}
	if converted == nil {
		return nil
	}
	return encode(converted)
}

// Declared reads a renderer's capabilities and data model from an object that has them under
// the keys of A2A's metadata, or under those of MCP's extension. It prefers 1.0.
func Declared(metadata model.JSON) (renderer model.Renderer) {
	if text := string(metadata); !strings.Contains(text, "a2ui") && !strings.Contains(text, "rendererCapabilities") {
		return renderer
	}
	all := obj(decode(metadata))
	first := func(keys ...string) object {
		for _, key := range keys {
			if found := obj(all[key]); found != nil {
				return found
			}
		}
		return nil
	}
	for spelled, catalogs := range first("a2uiRendererCapabilities", "a2uiClientCapabilities", "rendererCapabilities") {
		if version := readVersion(spelled); version == model.UI10 || version == model.UI09 && renderer.Version == "" {
			renderer.Version, renderer.Catalogs = version, encode(catalogs)
		}
	}
	if surfaces := first("a2uiRendererDataModel", "a2uiClientDataModel")["surfaces"]; surfaces != nil {
		renderer.DataModels = encode(surfaces)
	}
	return renderer
}

// Declare is the reverse of [Declared], under A2A's keys. It offers both versions, since the bridge
// converts, and offers the basic catalog for a client that gets text.
func Declare(renderer model.Renderer) map[string]model.JSON {
	metadata := map[string]model.JSON{}
	for version, prefix := range map[model.UIVersion]string{model.UI10: "a2uiRenderer", model.UI09: "a2uiClient"} {
		catalogs := obj(decode(renderer.Catalogs))
		if catalogs == nil {
			catalogs = object{"supportedCatalogIds": []any{nil}}
		}
		for i, id := range arr(catalogs["supportedCatalogIds"]) {
			if isBasic(id) {
				arr(catalogs["supportedCatalogIds"])[i] = basicCatalogs[version][0]
			}
		}
		if version != renderer.Version { // a catalog's schemas are written for one version
			delete(catalogs, "inlineCatalogs")
		}
		metadata[prefix+"Capabilities"] = encode(object{string(version): catalogs})
		if renderer.DataModels != nil {
			metadata[prefix+"DataModel"] = encode(object{"version": version, "surfaces": renderer.DataModels})
		}
	}
	return metadata
}

// Move returns those messages of a list whose surface has an id that starts with from, with to
// in its place. A message for no surface is kept only if from is empty. With none, the result is nil.
func Move(messages model.JSON, from, to string) model.JSON {
	var moved []any
	for _, message := range decodeList(messages) {
		_, body := split(obj(message))
		id, found := strings.CutPrefix(str(body["surfaceId"]), from)
		if !found || body == nil {
			continue
		}
		if moved = append(moved, message); body["surfaceId"] != nil {
			body["surfaceId"] = to + id
		}
	}
	if moved == nil {
		return nil
	}
	return encode(moved)
}

// split returns a message's kind and its body.
func split(message object) (kind string, body object) {
	for key, value := range message {
		if key != "version" && (kind == "" || key < kind) {
			kind, body = key, obj(value)
		}
	}
	return kind, body
}

func envelope(version model.UIVersion, kind string, body object) object {
	return object{"version": string(version), kind: body}
}

func obj(v any) object { o, _ := v.(object); return o }
func arr(v any) []any  { a, _ := v.([]any); return a }
func str(v any) string { s, _ := v.(string); return s }

// decode returns nil for what is not JSON.
func decode(data model.JSON) (v any) {
	_ = json.Unmarshal(data, &v)
	return v
}

// decodeList takes one message for a list of one.
func decodeList(data model.JSON) []any {
	v := decode(data)
	if list, ok := v.([]any); ok {
		return list
	}
	return []any{v}
}

// encode is for values that came from JSON.
func encode(v any) model.JSON {
	data, _ := json.Marshal(v)
	return data
}

// rename moves a member, if it is there.
func rename(o object, from, to string) {
	if value, ok := o[from]; ok {
		delete(o, from)
		o[to] = value
	}
}
