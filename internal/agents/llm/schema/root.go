package schema

import (
	"bytes"
	"slices"
	"strings"
)

// flatten makes one object of a root that is a reference, or a choice or a sum of objects.
// What it takes out goes into the description, where the model still reads it.
func flatten(root object) {
	rules := object{}
	for _, keyword := range notAtRoot {
		if value, ok := root[keyword]; ok && keyword != "allOf" {
			rules[keyword] = value
		}
	}
	said := marshal(rules)
	merger := expander{document: parse(marshal(root)), budget: mostExpansions}
	merger.merge(root)
	for _, keyword := range notAtRoot {
		delete(root, keyword)
	}
	if len(rules) > 0 {
		description, _ := root["description"].(string)
		root["description"] = strings.TrimSpace(description + "\n\nThe arguments must also fit this schema: " + string(said))
	}
	root["type"] = "object"
	if _, ok := root["properties"].(object); !ok {
		root["properties"] = object{}
	}
}

// merge gives a schema the properties of all that it refers to or combines.
func (e *expander) merge(node object) {
	parts, _ := node["allOf"].([]any)
	if ref, ok := node["$ref"].(string); ok && e.budget > 0 {
		e.budget--
		parts = append(parts, resolve(e.document, ref))
	}
	delete(node, "$ref")
	for _, part := range parts {
		if part, _ := part.(object); part != nil {
			e.merge(part)
			require(node, part)
		}
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if choices, ok := node[keyword].([]any); ok {
			require(node, e.union(choices))
		}
	}
}

// union has the properties of any of the choices, and requires those that all of them require.
func (e *expander) union(choices []any) object {
	var required []any
	variants := map[string][]any{}
	for i, choice := range choices {
		choice, _ := choice.(object)
		e.merge(choice)
		theirs := requiredBy(choice)
		if i == 0 {
			required = theirs
		}
		required = slices.DeleteFunc(required, func(name any) bool { return !slices.Contains(theirs, name) })
		properties, _ := choice["properties"].(object)
		for name, property := range properties {
			if !slices.ContainsFunc(variants[name], func(known any) bool { return bytes.Equal(marshal(known), marshal(property)) }) {
				variants[name] = append(variants[name], property)
			}
		}
	}
	properties := object{}
	for name, list := range variants {
		properties[name] = list[0]
		if len(list) > 1 {
			properties[name] = object{"anyOf": list}
		}
	}
	return object{"properties": properties, "required": required}
}

// require adds to a schema the properties of another, and the names that it requires.
func require(node, other object) {
	if theirs, _ := other["properties"].(object); len(theirs) > 0 {
		ours, ok := node["properties"].(object)
		if !ok {
			ours = object{}
			node["properties"] = ours
		}
		adopt(ours, theirs)
	}
	required := requiredBy(node)
	for _, name := range requiredBy(other) {
		if !slices.Contains(required, name) {
			required = append(required, name)
			node["required"] = required
		}
	}
}

// requiredBy returns only the strings of a schema's "required".
func requiredBy(node object) (names []any) {
	list, _ := node["required"].([]any)
	for _, name := range list {
		if _, ok := name.(string); ok {
			names = append(names, name)
		}
	}
	return names
}
