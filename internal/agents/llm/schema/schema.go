// Package schema rewrites the JSON Schema of a tool's arguments into what providers take.
// A rewritten schema may allow more than the original, so the tool still checks its input.
package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type object = map[string]any

// notAtRoot are the keywords that OpenAI or Anthropic refuse at the root of a schema.
var notAtRoot = []string{"allOf", "anyOf", "oneOf", "not", "enum", "const"}

// Portable returns a schema that every provider takes: its root is a plain object with
// properties, and each array has items. One that is so already is returned as it is.
func Portable(schema model.JSON) model.JSON {
	return rewrite(schema, func(root object) {
		flatten(root)
		walk(root, func(node object) {
			types, _ := node["type"].([]any)
			if node["items"] == nil && (node["type"] == "array" || slices.Contains(types, "array")) {
				node["items"] = object{}
			}
		})
	})
}

// Plain is for a server that knows few keywords and drops the others, as Ollama does.
// It puts what each $ref stands for in its place, and says oneOf, allOf and const in other words.
func Plain(schema model.JSON) model.JSON {
	return rewrite(schema, func(root object) {
		expander := expander{document: parse(schema), budget: mostExpansions}
		delete(root, "$defs")
		delete(root, "definitions")
		expander.expand(root, []string{"#"})
		walk(root, simplify)
	})
}

// rewrite keeps the bytes of a schema that change leaves alone, since models heed the order of properties.
func rewrite(schema model.JSON, change func(root object)) model.JSON {
	root := parse(schema)
	before := marshal(root)
	change(root)
	if after := marshal(root); !bytes.Equal(before, after) || !jsonx.IsObject(schema) {
		return after
	}
	return schema
}

// parse keeps numbers as they are written. What is no object reads as an empty one.
func parse(schema model.JSON) (root object) {
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil || root == nil {
		return object{}
	}
	return root
}

func marshal(value any) model.JSON {
	data, _ := json.Marshal(value) // it came from JSON
	return data
}

// children returns the schemas directly inside one, in a fixed order.
func children(node object) (found []object) {
	var values []any
	for _, keyword := range []string{"properties", "patternProperties", "$defs", "definitions"} {
		members, _ := node[keyword].(object)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			values = append(values, members[name])
		}
	}
	for _, keyword := range []string{"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"} {
		list, _ := node[keyword].([]any)
		values = append(append(values, node[keyword]), list...)
	}
	for _, value := range values {
		if child, ok := value.(object); ok {
			found = append(found, child)
		}
	}
	return found
}

// walk visits a schema's children before the schema.
func walk(node object, visit func(object)) {
	for _, child := range children(node) {
		walk(child, visit)
	}
	visit(node)
}

// resolve returns a copy of what a reference within the document points to, or nil.
func resolve(document object, ref string) object {
	pointer, local := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(pointer)
	if !local || err != nil || pointer != "" && pointer[0] != '/' {
		return nil
	}
	var at any = document
	for _, name := range strings.Split(pointer, "/")[1:] {
		at = member(at, strings.NewReplacer("~1", "/", "~0", "~").Replace(name))
	}
	if _, ok := at.(object); !ok {
		return nil
	}
	return parse(marshal(at))
}

func member(container any, name string) any {
	if list, ok := container.([]any); ok {
		if i, err := json.Number(name).Int64(); err == nil && i >= 0 && i < int64(len(list)) {
			return list[i]
		}
	}
	members, _ := container.(object)
	return members[name]
}

// adopt gives a schema the keywords of another that it lacks.
func adopt(node, from object) {
	for keyword, value := range from {
		if _, has := node[keyword]; !has {
			node[keyword] = value
		}
	}
}
