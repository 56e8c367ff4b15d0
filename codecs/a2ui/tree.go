package a2ui

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// children returns the ids that a component names where the basic catalog does.
func children(component object) (ids []string) {
	named := slices.Concat(
		[]any{component["child"], obj(component["children"])["componentId"]}, arr(component["children"]))
	if component["component"] == "Modal" {
		named = append(named, component["trigger"], component["content"])
	}
	for _, tab := range arr(component["tabs"]) {
		named = append(named, obj(tab)["child"])
	}
	for _, id := range named {
		if id, ok := id.(string); ok {
			ids = append(ids, id)
		}
	}
	return ids
}

// checkTree finds a cycle, or a tree that is too deep or too large. A child that is yet to come is no fault.
func checkTree(parts map[string]object) error {
	type extent struct{ depth, nodes int }
	known := map[string]extent{} // zero while its children are being measured
	var measure func(id string) (extent, error)
	measure = func(id string) (extent, error) {
		e, seen := known[id]
		if seen && e.nodes == 0 {
			return e, fmt.Errorf("the component %q contains itself", id)
		} else if seen || parts[id] == nil {
			return e, nil
		}
		known[id], e = e, extent{1, 1}
		for _, child := range children(parts[id]) {
			below, err := measure(child)
			if err != nil {
				return e, err
			}
			e = extent{max(e.depth, below.depth+1), e.nodes + below.nodes}
		}
		switch known[id] = e; {
		case e.depth > maxDepth:
			return e, fmt.Errorf("components nest deeper than the limit of %d", maxDepth)
		case e.nodes > maxNodes:
			return e, fmt.Errorf("components are drawn more often than the limit of %d", maxNodes)
		}
		return e, nil
	}
	for _, id := range slices.Sorted(maps.Keys(parts)) {
		if _, err := measure(id); err != nil {
			return err
		}
	}
	return nil
}

var (
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
	escape   = strings.NewReplacer("/", "~1", "~", "~0")
)

// tokens splits a JSON pointer. In A2UI, "/" is the whole model.
func tokens(pointer string) (path []string) {
	for token := range strings.FieldsFuncSeq(pointer, func(r rune) bool { return r == '/' }) {
		path = append(path, unescape.Replace(token))
	}
	return path
}

func get(data any, path []string) any {
	for _, token := range path {
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(arr(data)) {
			data = arr(data)[i]
		} else {
			data = obj(data)[token]
		}
	}
	return data
}

// maxGap is how far past its end a list may be written to.
const maxGap = 1000

// set puts a value at a path, and makes what is missing on the way. Nil deletes.
// It changes data in place and returns it, or else changes nothing.
func set(data any, path []string, value any) (changed any, ok bool) {
	if len(path) == 0 {
		return value, true
	}
	i, err := strconv.Atoi(path[0])
	list, isList := data.([]any)
	if isList || data == nil && err == nil {
		if err != nil || i < 0 || i > len(list)+maxGap {
			return nil, false
		}
		list = append(list, make([]any, max(0, i+1-len(list)))...)
		if value, ok = set(list[i], path[1:], value); ok {
			list[i] = value
		}
		return list, ok
	}
	o := obj(data)
	if data == nil {
		o = object{}
	} else if o == nil {
		return nil, false
	}
	switch value, ok = set(o[path[0]], path[1:], value); {
	case !ok:
	case value == nil:
		delete(o, path[0])
	default:
		o[path[0]] = value
	}
	return o, ok
}

// clone copies a decoded value with all that it holds.
func clone(value any) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = clone(item)
		}
		return list
	case object:
		o := make(object, len(v))
		for key, member := range v {
			o[key] = clone(member)
		}
		return o
	default:
		return value
	}
}
