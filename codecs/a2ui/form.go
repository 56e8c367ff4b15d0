package a2ui

import (
	"maps"
	"slices"
	"strings"
	"time"

	"agentbridge/model"
)

// formTag is the protocol of the extra in which a form's ask keeps its surface.
const formTag = "a2ui"

// Form returns an input that stands for a surface, if that is a simple form: one with a single button
// that sends an event, and no secret field, since forms of other protocols must not ask for secrets.
func Form(surface model.Surface) (ask model.Ask, simple bool) {
	p, button := readForm(surface)
	if p == nil {
		return ask, false
	}
	properties, required := object{}, []string{}
	for name, input := range p.fields() {
		properties[name] = p.property(input)
		walk(input.object["checks"], func(call object) {
			if call["@call"] == "required" && !slices.Contains(required, name) {
				required = append(required, name)
			}
		})
	}
	slices.Sort(required)
	return model.Ask{
		ID: "form-" + surface.ID, Kind: model.Input, Prompt: button.label,
		Schema: encode(object{"type": "object", "properties": properties, "required": required}),
		Extra:  &model.Extra{Protocol: formTag, Value: encode(object{"ID": surface.ID, "Version": surface.Version, "Whole": surface.Whole})},
	}, true
}

func readForm(surface model.Surface) (*page, placed) {
	p := read(surface)
	if p == nil {
		return nil, placed{}
	}
	p.block("root", nil)
	p.buttons = slices.DeleteFunc(p.buttons, func(b placed) bool { return obj(b.object["action"])["event"] == nil })
	secret := slices.ContainsFunc(p.inputs, func(input placed) bool { return input.object["variant"] == "obscured" })
	if len(p.buttons) != 1 || len(p.fields()) == 0 || secret || p.full() {
		return nil, placed{}
	}
	return p, p.buttons[0]
}

// fields names the bound inputs by their paths.
func (p *page) fields() map[string]placed {
	fields := map[string]placed{}
	for _, input := range p.inputs {
		if path := input.path(); len(path) > 0 {
			for i := range path {
				path[i] = escape.Replace(path[i])
			}
			fields[strings.Join(path, "/")] = input
		}
	}
	return fields
}

func (c placed) path() []string {
	if pointer, bound := obj(c.object["value"])["@path"].(string); bound {
		return locate(pointer, c.scope)
	}
	return nil
}

func (c placed) picksOne() bool {
	return c.object["component"] == "ChoicePicker" && c.object["variant"] != "multipleSelection"
}

// property keeps to the schemas that MCP's elicitation allows.
func (p *page) property(input placed) object {
	c, value := input.object, get(p.data, input.path())
	property := object{"type": "string", "title": input.label}
	var fits bool
	switch c["component"] {
	case "CheckBox":
		property["type"] = "boolean"
		_, fits = value.(bool)
	case "Slider":
		property["type"], property["minimum"], property["maximum"] = "number", 0, c["max"]
		if _, fits = value.(float64); c["min"] != nil {
			property["minimum"] = c["min"]
		}
	case "ChoicePicker":
		options := []any{}
		for _, option := range arr(c["options"]) {
			options = append(options, object{"const": obj(option)["value"], "title": p.text(obj(option)["label"], input.scope)})
		}
		if fits = len(arr(value)) > 0; !input.picksOne() {
			property["type"], property["items"] = "array", object{"anyOf": options}
		} else if property["oneOf"] = options; fits {
			value = arr(value)[0]
		}
	default:
		fits = str(value) != ""
	}
	if fits {
		property["default"] = value
	}
	return property
}

// Filled reports whether an answer is to a [Form]. If the user filled it in, it
// also returns the list with the action that pressing the button would have sent.
func Filled(answer model.Answer) (action model.JSON, isForm bool) {
	kept := obj(decode(answer.Ask.Extra.For(formTag)))
	if kept == nil || answer.Verdict != model.Granted {
		return nil, kept != nil
	}
	p, button := readForm(model.Surface{ID: str(kept["ID"]), Version: model.UIVersion(str(kept["Version"])), Whole: encode(kept["Whole"])})
	if p == nil {
		return nil, true
	}
	values, fields := obj(decode(answer.Value)), p.fields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := values[name]
		if choice, ok := value.(string); ok && fields[name].picksOne() {
			value = []any{choice}
		}
		if data, ok := set(p.data, fields[name].path(), value); ok && value != nil {
			p.data = data
		}
	}
	event, context := obj(obj(button.object["action"])["event"]), object{}
	for key, value := range obj(event["context"]) {
		context[key] = p.value(value, button.scope)
	}
	return encode([]any{envelope(model.UI10, "action", object{
		"name": event["name"], "surfaceId": p.id, "sourceComponentId": button.object["id"],
		"timestamp": time.Now().UTC().Format(time.RFC3339), "context": context,
	})}), true
}
