package a2ui

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"agentbridge/model"
)

// convert rewrites a valid message between 1.0 and 0.9, and may change it in doing so.
func convert(message object, from, to model.UIVersion) (messages []any) {
	if from == to {
		return []any{message}
	}
	kind, body := split(message)
	add := func(kind string, content object) {
		content["surfaceId"] = body["surfaceId"]
		messages = append(messages, envelope(to, kind, content))
	}
	switch kind {
	case create:
		creation := object{"catalogId": body["catalogId"]}
		if isBasic(body["catalogId"]) {
			creation["catalogId"] = basicCatalogs[to][0]
		}
		if sends := body["sendDataModel"]; sends != nil {
			creation["sendDataModel"] = sends
		}
		add(create, creation)
	case dataModel:
		// 1.0 deletes by null, and 0.9 by no value.
		if value := body["value"]; value == nil && to == model.UI10 {
			body["value"] = nil
		} else if value == nil {
			delete(body, "value")
		}
		add(kind, body)
	case remove:
		add(kind, body)
	}
	if list := arr(body["components"]); list != nil {
		for _, component := range list {
			if to == model.UI10 {
				raise(obj(component))
			} else {
				lower(obj(component))
			}
		}
		add(components, object{"components": list})
	}
	if data := body["dataModel"]; data != nil {
		add(dataModel, object{"path": "/", "value": data})
	}
	return messages
}

// raise turns a component of 0.9 into one of 1.0.
func raise(c object) {
	renameIDs(c)
	context := obj(obj(obj(c["action"])["event"])["context"])
	if context != nil { // its keys are the agent's, and may be "path"
		context[ownKey] = nil
		defer delete(context, ownKey)
	}
	walk(c, func(o object) {
		_, isBinding := o["path"].(string)
		_, isCall := o["call"].(string)
		if _, own := o[ownKey]; own || o["component"] != nil {
			return
		}
		if isBinding && len(o) == 1 {
			rename(o, "path", "@path")
		} else if isCall {
			rename(o, "call", "@call")
			delete(o, "returnType")
		}
	})
	for _, check := range arr(c["checks"]) {
		if passes, literal := obj(check)["condition"].(bool); literal {
			obj(check)["condition"] = object{"@call": "not", "args": object{"value": !passes}}
		}
	}
	switch variant := str(c["variant"]); c["component"] {
	case "Text":
		if len(variant) != 2 || variant[0] != 'h' || variant[1] < '1' || variant[1] > '5' {
			break
		}
		delete(c, "variant")
		heading := strings.Repeat("#", int(variant[1]-'0')) + " "
		if text, literal := c["text"].(string); literal && !strings.HasPrefix(text, "#") {
			c["text"] = heading + text
		} else if path := str(obj(c["text"])["@path"]); path != "" {
			c["text"] = object{"@call": "formatString", "args": object{"value": heading + "${" + path + "}"}}
		}
	case "TextField":
		if pattern := c["validationRegexp"]; pattern != nil && c["value"] != nil {
			c["checks"] = append(arr(c["checks"]), object{"condition": object{"@call": "regex", "args": object{"value": c["value"], "pattern": pattern}}})
		}
		delete(c, "validationRegexp")
	}
}

var (
	notIdentifier = regexp.MustCompile(`^[^A-Za-z_]|[^\w]|_x`)
	escapedInID   = regexp.MustCompile(`_x([0-9a-f]{2})+_`)
)

// renameIDs makes each id in a component an identifier, as 1.0's renderers demand: "a-b" becomes "a_x2d_b".
func renameIDs(c object) {
	escaped := func(v any) any {
		id, ok := v.(string)
		if !ok {
			return v
		}
		return notIdentifier.ReplaceAllStringFunc(id, func(match string) string { return fmt.Sprintf("_x%x_", match) })
	}
	in := func(o object, keys ...string) {
		for _, key := range keys {
			if o[key] != nil {
				o[key] = escaped(o[key])
			}
		}
	}
	if in(c, "id", "child"); c["component"] == "Modal" {
		in(c, "trigger", "content")
	}
	in(obj(c["children"]), "componentId")
	for i, child := range arr(c["children"]) {
		arr(c["children"])[i] = escaped(child)
	}
	for _, tab := range arr(c["tabs"]) {
		in(obj(tab), "child")
	}
}

// originalID undoes renameIDs.
func originalID(id string) string {
	return escapedInID.ReplaceAllStringFunc(id, func(match string) string {
		text, _ := hex.DecodeString(match[2 : len(match)-1]) // the pattern has checked it
		return string(text)
	})
}

// ownKey marks, for a moment, an object that is neither a binding nor a call. It is not UTF-8, so no message has it.
const ownKey = "\xff"

// onlyIn10 are the properties of basic components that 0.9 has no place for.
var onlyIn10 = map[string]string{"Video": "posterUrl", "TextField": "placeholder", "Slider": "steps"}

// lower turns a component of 1.0 into one of 0.9.
func lower(c object) {
	walk(c, func(o object) {
		if rename(o, "@path", "path"); o["@call"] != nil {
			rename(o, "@call", "call")
			delete(o, "catalogId")
		}
	})
	for _, check := range arr(c["checks"]) {
		if check := obj(check); check != nil && check["message"] == nil {
			check["message"] = "This value is not valid."
		}
	}
	for _, key := range []string{"catalogId", "metadata", onlyIn10[str(c["component"])]} {
		delete(c, key)
	}
	delete(obj(c["accessibility"]), "live")
	delete(obj(c["accessibility"]), "hidden")
	delete(obj(obj(c["action"])["event"]), "userMessage")
}

// upgrade turns a valid message of 0.8 into those of 0.9.
func upgrade(kind string, body object) (messages []any) {
	add := func(kind string, content object) {
		content["surfaceId"] = body["surfaceId"]
		messages = append(messages, envelope(model.UI09, kind, content))
	}
	switch kind {
	case "beginRendering":
		creation := object{"catalogId": body["catalogId"]}
		if color := obj(body["styles"])["primaryColor"]; color != nil {
			creation["theme"] = object{"primaryColor": color}
		}
		if add(create, creation); body["root"] != "root" {
			add(components, object{"components": []any{object{"id": "root", "component": "Column", "children": []any{body["root"]}}}})
		}
	case "surfaceUpdate":
		var list []any
		for _, item := range arr(body["components"]) {
			list = append(list, upgradeComponent(obj(item)))
		}
		add(components, object{"components": list})
	case "dataModelUpdate":
		value := fromEntries(body["contents"])
		if only, ok := obj(value)["."]; ok { // the value at the path itself
			value = only
		}
		add(dataModel, object{"path": "/" + strings.TrimPrefix(str(body["path"]), "/"), "value": value})
	case remove:
		add(remove, object{})
	}
	return messages
}

// fromEntries turns a list of keys and values into an object.
func fromEntries(entries any) any {
	o := object{}
	for _, entry := range arr(entries) {
		key := str(obj(entry)["key"])
		for name, value := range obj(entry) {
			if name == "valueMap" {
				o[key] = fromEntries(value)
			} else if name != "key" {
				o[key] = value
			}
		}
	}
	return o
}

// renamedIn09 holds the old and new names of properties, by component, or by "" for all.
var renamedIn09 = map[string]map[string]string{
	"":               {"usageHint": "variant", "distribution": "justify", "alignment": "align"},
	"Image":          {"altText": "description"},
	"Tabs":           {"tabItems": "tabs"},
	"Modal":          {"entryPointChild": "trigger", "contentChild": "content"},
	"TextField":      {"text": "value", "textFieldType": "variant"},
	"MultipleChoice": {"selections": "value", "variant": "displayStyle"},
	"Slider":         {"minValue": "min", "maxValue": "max"},
}

func upgradeComponent(old object) object {
	name, properties := split(obj(old["component"]))
	c := object{}
	for key, value := range properties {
		c[key] = unwrap(value)
	}
	for _, group := range []string{"", name} {
		for from, to := range renamedIn09[group] {
			rename(c, from, to)
		}
	}
	switch name {
	case "Button":
		if c["primary"] == true {
			c["variant"] = "primary"
		}
		delete(c, "primary")
		c["action"] = object{"event": object{"name": obj(c["action"])["name"], "context": fromEntries(obj(c["action"])["context"])}}
	case "MultipleChoice":
		if name, c["variant"] = "ChoicePicker", "multipleSelection"; c["maxAllowedSelections"] == 1.0 {
			c["variant"] = "mutuallyExclusive"
		}
		delete(c, "maxAllowedSelections")
	case "Image":
		if c["fit"] == "scale-down" {
			c["fit"] = "scaleDown"
		}
	case "Slider":
		if c["max"] == nil {
			c["max"] = 100.0
		}
	case "TextField":
		if c["variant"] == "date" {
			name, c = "DateTimeInput", object{"label": c["label"], "value": c["value"], "enableDate": true}
			if c["value"] == nil {
				c["value"] = ""
			}
		}
	}
	if c["id"], c["component"] = old["id"], name; old["weight"] != nil {
		c["weight"] = old["weight"]
	}
	return c
}

// unwrap takes literals and lists of children out of their wrappers.
func unwrap(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = unwrap(v[i])
		}
	case object:
		if path, bound := v["path"].(string); bound {
			return object{"path": path}
		}
		if template := obj(v["template"]); template != nil {
			return object{"componentId": template["componentId"], "path": template["dataBinding"]}
		}
		for key, member := range v {
			if strings.HasPrefix(key, "literal") || key == "explicitList" {
				return member
			}
			v[key] = unwrap(member)
		}
	}
	return value
}
