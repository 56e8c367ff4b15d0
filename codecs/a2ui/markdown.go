package a2ui

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"agentbridge/model"
)

// A page is a surface in 1.0, being read from its root.
type page struct {
	*surface
	// nodes and bytes bound the work, since templates and shared components multiply it.
	nodes, bytes int
	// inputs and buttons are those that were passed.
	inputs, buttons []placed
}

// placed is a component with the path that its relative bindings start from.
type placed struct {
	object
	scope []string
	label string
}

// read returns nil for a surface that is deleted.
func read(logged model.Surface) *page {
	if logged.Whole == nil {
		return nil
	}
	logged.For = model.UI10
	logged.Whole = Messages(logged, true)
	if s := restore(logged); s != nil {
		return &page{surface: s}
	}
	return nil
}

// Markdown describes a surface for a client that cannot draw it.
func Markdown(surface model.Surface) string {
	p := read(surface)
	if p == nil {
		return ""
	}
	text := p.block("root", nil)
	if p.full() {
		text += "\n\n(The rest is too long to show.)"
	}
	return text
}

func (p *page) full() bool { return p.nodes > maxNodes || p.bytes > maxSize }

func (p *page) block(id string, scope []string) string {
	c := p.parts[id]
	if p.nodes++; c == nil || p.full() {
		return ""
	}
	text := func(key string) string { return p.text(c[key], scope) }
	field := func(value string) string {
		label := cmp.Or(text("label"), id)
		p.inputs = append(p.inputs, placed{c, scope, label})
		return "**" + label + ":** " + cmp.Or(value, `\_\_\_`)
	}
	switch c["component"] {
	case "Text":
		return text("text")
	case "Image":
		return "!" + link(text("description"), text("url"))
	case "Video", "AudioPlayer":
		return link(cmp.Or(text("description"), str(c["component"])), text("url"))
	case "Icon":
		return ""
	case "Divider":
		return "---"
	case "Button":
		label := cmp.Or(strings.Join(strings.Fields(p.block(str(c["child"]), scope)), " "), id)
		if call := obj(obj(c["action"])["functionCall"]); call["@call"] == "openUrl" {
			return link(label, p.text(obj(call["args"])["url"], scope))
		}
		p.buttons = append(p.buttons, placed{c, scope, label})
		return `\[` + label + `\]`
	case "TextField", "DateTimeInput", "Slider":
		if c["variant"] == "obscured" {
			return field("")
		}
		return field(text("value"))
	case "CheckBox":
		field("")
		return tick(p.value(c["value"], scope) == true) + text("label")
	case "ChoicePicker":
		lines, chosen := []string{strings.TrimSuffix(field(" "), "  "), ""}, arr(p.value(c["value"], scope))
		for _, option := range arr(c["options"]) {
			isChosen := slices.ContainsFunc(chosen, func(v any) bool { return str(v) == str(obj(option)["value"]) })
			lines = append(lines, tick(isChosen)+p.text(obj(option)["label"], scope))
		}
		return strings.Join(lines, "\n")
	}
	return strings.Join(slices.DeleteFunc(p.inside(c, scope), func(block string) bool { return block == "" }), "\n\n")
}

// inside describes a container, or a component of another catalog by its properties.
func (p *page) inside(c object, scope []string) (blocks []string) {
	for _, tab := range arr(c["tabs"]) {
		blocks = append(blocks, "**"+p.text(obj(tab)["title"], scope)+"**", p.block(str(obj(tab)["child"]), scope))
	}
	if !slices.Contains([]string{"Row", "Column", "List", "Card", "Tabs", "Modal"}, str(c["component"])) {
		lines := []string{"**" + str(c["component"]) + "**"}
		for _, key := range slices.Sorted(maps.Keys(c)) {
			if !slices.Contains([]string{"id", "component", "catalogId", "child", "children", "tabs", "weight", "action"}, key) {
				lines = append(lines, "- "+key+": "+p.text(c[key], scope))
			}
		}
		blocks = append(blocks, strings.Join(lines, "\n"))
	}
	if template := obj(c["children"]); template != nil {
		path := locate(str(template["path"]), scope)
		items := get(p.data, path)
		keys := slices.Sorted(maps.Keys(obj(items)))
		for i := range arr(items) {
			keys = append(keys, strconv.Itoa(i))
		}
		for _, key := range keys {
			if !p.full() {
				blocks = append(blocks, p.block(str(template["componentId"]), append(slices.Clip(path), key)))
			}
		}
	} else if c["tabs"] == nil {
		for _, child := range children(c) {
			blocks = append(blocks, p.block(child, scope))
		}
	}
	return blocks
}

func tick(on bool) string {
	if on {
		return "- [x] "
	}
	return "- [ ] "
}

var (
	inLabel   = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "\n", " ")
	inAddress = strings.NewReplacer(" ", "%20", "(", "%28", ")", "%29", "\n", "", "<", "%3C")
)

// link leaves out an address that is not on the web.
func link(label, address string) string {
	if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		return `\[` + inLabel.Replace(label) + `\]`
	}
	return "[" + inLabel.Replace(label) + "](" + inAddress.Replace(address) + ")"
}

func locate(pointer string, scope []string) []string {
	if strings.HasPrefix(pointer, "/") {
		return tokens(pointer)
	}
	return slices.Concat(scope, tokens(pointer))
}

var placeholder = regexp.MustCompile(`\$\{([^{}()]*)\}`)

// value resolves a binding. Of the functions it knows only interpolation: any other gives the value that it would format.
func (p *page) value(v any, scope []string) any {
	o := obj(v)
	if path, bound := o["@path"].(string); bound {
		return get(p.data, locate(path, scope))
	}
	args := obj(o["args"])
	switch o["@call"] {
	case nil:
		return v
	case "formatString":
		return placeholder.ReplaceAllStringFunc(str(p.value(args["value"], scope)), func(match string) string {
			return p.text(object{"@path": match[2 : len(match)-1]}, scope)
		})
	case "formatCurrency":
		return p.text(args["value"], scope) + " " + p.text(args["currency"], scope)
	case "pluralize":
		if p.value(args["value"], scope) == 1.0 && args["one"] != nil {
			return p.value(args["one"], scope)
		}
		return p.value(args["other"], scope)
	default:
		return p.value(args["value"], scope)
	}
}

func (p *page) text(v any, scope []string) string {
	if v = p.value(v, scope); v == nil || p.full() {
		return ""
	}
	text, ok := v.(string)
	if !ok {
		text = string(encode(v))
	}
	p.bytes += len(text)
	return text
}
