package agentui

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type object = map[string]any

type node struct {
	Key      string  `json:"key"`
	Type     string  `json:"type"`
	Props    object  `json:"props"`
	Children []*node `json:"children,omitempty"`
}

type event struct {
	Op      string     `json:"op"`
	Node    *node      `json:"node"`
	Index   *int       `json:"index"`
	Key     string     `json:"key"`
	Props   object     `json:"props"`
	Patch   model.JSON `json:"patch"`
	Replace bool       `json:"replace"`
}

// A decoder draws the whole surface after each change, and leaves it to the bridge to find the difference.
type decoder struct {
	nodes      []*node
	components map[string]config.Schema
}

// maxDepth bounds the nesting of an event.
const maxDepth = 64

func (d *decoder) Decode(data []byte, emit func(model.ChatEvent)) error {
	var e event
	if jsonx.Deeper(data, maxDepth) || json.Unmarshal(data, &e) != nil {
		emit(codec.Malformed("an AgentUI event cannot be read"))
		return nil
	}
	switch o := jsonx.Parse(data); e.Op {
	case "ui.toast":
		emit(model.Data{Name: "agentui.toast", Value: jsonx.Open(nil).String("level", o.String("level")).String("message", o.String("message")).Close()})
	case "ui.navigate":
		emit(model.Data{Name: "agentui.navigate", Value: jsonx.Open(nil).String("href", o.String("href")).Flag("replace", e.Replace).Close()})
	case "ui.append", "ui.replace", "ui.remove", "ui.reset":
		if d.apply(e) {
			emit(model.Data{Name: model.UIData, Value: d.surface()})
		} else {
			emit(codec.Malformed("a " + e.Op + " names no node, or does not apply to it"))
		}
	default:
		emit(model.Raw{Protocol: "agentui", Name: e.Op, Value: slices.Clone(data)})
	}
	return nil
}

func (*decoder) Finish(emit func(model.ChatEvent)) { emit(model.End{Outcome: model.Finished}) }

func (d *decoder) apply(e event) bool {
	switch list, i := find(&d.nodes, e.Key); {
	case e.Op == "ui.reset":
		d.nodes = nil
	case e.Op == "ui.append":
		if e.Node == nil || e.Node.Key == "" {
			return false
		}
		if list, i = find(&d.nodes, e.Node.Key); list != nil {
			*list = slices.Delete(*list, i, i+1)
		}
		at := *cmp.Or(e.Index, new(len(d.nodes)))
		d.nodes = slices.Insert(d.nodes, min(max(at, 0), len(d.nodes)), e.Node)
	case list == nil:
		return false
	case e.Op == "ui.remove":
		*list = slices.Delete(*list, i, i+1)
	case e.Patch != nil:
		var props object
		patched, err := model.Patch(jsonx.Marshal((*list)[i].Props), e.Patch)
		if err != nil || json.Unmarshal(patched, &props) != nil {
			return false
		}
		(*list)[i].Props = props
	case e.Replace || (*list)[i].Props == nil:
		(*list)[i].Props = e.Props
	default:
		maps.Copy((*list)[i].Props, e.Props)
	}
	return true
}

func find(list *[]*node, key string) (*[]*node, int) {
	*list = slices.DeleteFunc(*list, func(n *node) bool { return n == nil })
	for i, n := range *list {
		if n.Key == key {
			return list, i
		}
		if in, j := find(&n.Children, key); in != nil {
			return in, j
		}
	}
	return nil, 0
}

func (d *decoder) surface() model.JSON {
	var flat []any
	root := object{"id": "root", "component": "Column", "children": d.draw(d.nodes, &flat)}
	data, _ := json.Marshal([]any{object{"version": model.UI10, "createSurface": object{ // it came from JSON
		"surfaceId": "agentui", "components": append(flat, root),
	}}})
	return data
}

// draw adds the components of nodes to flat, and returns their ids.
func (d *decoder) draw(nodes []*node, flat *[]any) []any {
	ids := []any{}
	for _, n := range nodes {
		if n == nil {
			continue
		}
		children := d.draw(n.Children, flat)
		component := card(n, children)
		if template := d.components[n.Type]; template != nil {
			var plain any // YAML gives nested maps a type of their own
			_ = json.Unmarshal(jsonx.Marshal(template), &plain)
			component, _ = fill(plain, n, children).(object)
		}
		ids = append(ids, flatten(component, "n"+hex.EncodeToString([]byte(n.Key)), flat))
	}
	return ids
}

// keyOf returns the key of the node that a component was drawn for. An id holds it in hex, since it must be an identifier.
func keyOf(id string) string {
	escaped, _, _ := strings.Cut(strings.TrimPrefix(id, "n"), "_")
	key, _ := hex.DecodeString(escaped) // an id that is not ours has no key
	return string(key)
}

// card shows a node of a type that the config does not map.
func card(n *node, children []any) object {
	lines := []any{object{"component": "Text", "text": n.Type, "variant": "caption"}}
	for _, name := range slices.Sorted(maps.Keys(n.Props)) {
		value, _ := json.Marshal(n.Props[name]) // it came from JSON
		lines = append(lines, object{"component": "Text", "text": name + ": " + jsonx.ToText(value)})
	}
	return object{"component": "Card", "child": object{"component": "Column", "children": append(lines, children...)}}
}

// fill copies a template, with a node's prop for each "$NAME". A member whose prop is absent is left out.
func fill(template any, n *node, children []any) any {
	switch t := template.(type) {
	case string:
		if t == "$children" {
			return children
		} else if name, ok := strings.CutPrefix(t, "$"); ok && !strings.HasPrefix(name, "{") {
			return n.Props[name]
		}
	case []any:
		filled := []any{}
		for _, item := range t {
			if item = fill(item, n, children); item != nil {
				filled = append(filled, item)
			}
		}
		return filled
	case object:
		filled := object{}
		for key, member := range t {
			if member = fill(member, n, children); member != nil {
				filled[key] = member
			}
		}
		return filled
	}
	return template
}

// flatten gives ids to a component and to those written inside it.
func flatten(nested any, id string, flat *[]any) any {
	c, ok := nested.(object)
	if !ok {
		return nested
	}
	c = maps.Clone(c)
	if c["id"] = id; c["child"] != nil {
		c["child"] = flatten(c["child"], id+"_child", flat)
	}
	if children, ok := c["children"].([]any); ok {
		ids := make([]any, len(children))
		for i, child := range children {
			ids[i] = flatten(child, id+"_"+strconv.Itoa(i), flat)
		}
		c["children"] = ids
	}
	*flat = append(*flat, c)
	return id
}
