package a2ui

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"agentbridge/model"
)

//go:embed schemas/*/*.json
var published embed.FS

var folders = map[model.UIVersion]string{model.UI10: "v1_0", model.UI09: "v0_9", model.UI08: "v0_8"}

// anyCatalog stands in for the catalog that the schemas refer to. Components and calls are checked
// one by one instead, by name: trying every branch of a oneOf is exponential in how deep calls nest.
const anyCatalog = `{"$defs": {
	"anyComponent": {"type": "object", "required": ["id", "component"], "additionalProperties": true,
		"properties": {"id": {"type": "string"}, "component": {"type": "string"}}},
	"anyFunction": {"properties": {"@call": {"not": {"const": "@index"}}}, "additionalProperties": true},
	"theme": {"type": "object"}}}`

// document returns a schema with no id, so that its references are resolved by the file's name.
func document(version model.UIVersion, name string) object {
	data, _ := published.ReadFile("schemas/" + folders[version] + "/" + name) // compile reports a missing one
	// Go's regular expressions lack these two classes.
	text := strings.NewReplacer(`\\p{XID_Start}`, `\\p{L}\\p{Nl}`, `\\p{XID_Continue}`, `\\p{L}\\p{Nl}\\p{Mn}\\p{Mc}\\p{Nd}\\p{Pc}`).Replace(string(data))
	doc := obj(decode([]byte(text)))
	delete(doc, "$id")
	return doc
}

func compile(version model.UIVersion, root object) *jsonschema.Resolved {
	read := func(data []byte) (*jsonschema.Schema, error) {
		schema := new(jsonschema.Schema)
		return schema, json.Unmarshal(data, schema)
	}
	schema, err := read(encode(root))
	var resolved *jsonschema.Resolved
	if err == nil {
		resolved, err = schema.Resolve(&jsonschema.ResolveOptions{
			BaseURI: site + folders[version] + "/root.json",
			Loader: func(u *url.URL) (*jsonschema.Schema, error) {
				if name := path.Base(u.Path); name != "catalog.json" {
					return read(encode(document(version, name)))
				}
				return read([]byte(anyCatalog))
			},
		})
	}
	if err != nil {
		panic("a2ui: an embedded schema is broken: " + err.Error())
	}
	return resolved
}

type schemas = map[string]func() *jsonschema.Resolved

func lazy(version model.UIVersion, root func() object) func() *jsonschema.Resolved {
	return sync.OnceValue(func() *jsonschema.Resolved { return compile(version, root()) })
}

func file(version model.UIVersion, name string) func() *jsonschema.Resolved {
	return lazy(version, func() object { return document(version, name) })
}

// catalog gives the schemas of the basic catalog by "components/NAME" and "functions/NAME".
func catalog(version model.UIVersion) func() schemas {
	return sync.OnceValue(func() schemas {
		doc, all := document(version, "catalog.json"), schemas{}
		defs := obj(doc["$defs"])
		delete(defs, "anyComponent")
		delete(defs, "anyFunction")
		for _, group := range []string{"components", "functions"} {
			for name, schema := range obj(doc[group]) {
				root := object{"$defs": defs, "allOf": []any{schema}}
				if version == model.UI10 && group == "components" { // as in agent_to_renderer.json
					root["allOf"], root["unevaluatedProperties"] = []any{schema, object{"$ref": "common_types.json#/$defs/ComponentCommon"}}, false
				}
				all[group+"/"+name] = lazy(version, func() object { return root })
			}
		}
		return all
	})
}

// Nothing is read or compiled until a message needs it.
var (
	toRenderer = map[model.UIVersion]func() *jsonschema.Resolved{
		model.UI10: file(model.UI10, "agent_to_renderer.json"),
		model.UI09: file(model.UI09, "server_to_client.json"),
		model.UI08: file(model.UI08, "server_to_client.json"),
	}
	toAgent  = file(model.UI10, "renderer_to_agent.json")
	catalogs = map[model.UIVersion]func() schemas{model.UI10: catalog(model.UI10), model.UI09: catalog(model.UI09)}
)

// checkComponent checks a component of the basic catalog, and the calls in it. Renderers
// extend that catalog, so a name that it lacks passes. The error holds no content.
func checkComponent(version model.UIVersion, component object) error {
	known := catalogs[version]()
	name := str(component["component"])
	if schema := known["components/"+name]; schema != nil && schema().Validate(component) != nil {
		return fmt.Errorf("the component %q does not fit the schema of %s", component["id"], name)
	}
	var err error
	walk(component, func(o object) {
		name := str(o[marker(version, "call")])
		if schema := known["functions/"+name]; schema != nil && isBasic(o["catalogId"]) && schema().Validate(o) != nil {
			err = fmt.Errorf("in the component %q, a call does not fit the schema of %s", component["id"], name)
		}
	})
	return err
}

// marker is the key of a binding or a call.
func marker(version model.UIVersion, name string) string {
	if version == model.UI10 {
		return "@" + name
	}
	return name
}

// walk visits each object in a value, the innermost first.
func walk(value any, visit func(object)) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			walk(item, visit)
		}
	case object:
		for _, member := range v {
			walk(member, visit)
		}
		visit(v)
	}
}
