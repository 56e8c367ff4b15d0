package schema

import "slices"

// mostExpansions bounds a schema whose references multiply.
const mostExpansions = 256

type expander struct {
	document object
	budget   int
}

// expand replaces the references in a schema. One that is inside itself keeps only its type.
func (e *expander) expand(node object, within []string) {
	for {
		ref, ok := node["$ref"].(string)
		if !ok {
			break
		}
		delete(node, "$ref")
		target := resolve(e.document, ref)
		if e.budget == 0 || slices.Contains(within, ref) {
			if target["type"] != nil {
				adopt(node, object{"type": target["type"]})
			}
			break
		}
		e.budget--
		adopt(node, target)
		within = append(slices.Clip(within), ref)
	}
	for _, child := range children(node) {
		e.expand(child, within)
	}
}

func simplify(node object) {
	if parts, ok := node["allOf"].([]any); ok {
		delete(node, "allOf")
		for _, part := range parts {
			part, _ := part.(object)
			require(node, part)
			adopt(node, part)
		}
	}
	if choices, ok := node["oneOf"]; ok && node["anyOf"] == nil {
		node["anyOf"] = choices
		delete(node, "oneOf")
	}
	if value, ok := node["const"]; ok {
		node["enum"] = []any{value}
		delete(node, "const")
	}
	properties, _ := node["properties"].(object)
	for name, property := range properties {
		if _, ok := property.(object); !ok { // true allows anything
			properties[name] = object{}
		}
	}
}
