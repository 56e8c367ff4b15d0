package demo

import (
	"cmp"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const form = `[{"version": "1.0", "createSurface": {
	"surfaceId": "demo-form",
	"catalogId": "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json",
	"dataModel": {"name": "", "cheer": false},
	"components": [
		{"id": "root", "component": "Card", "child": "fields"},
		{"id": "fields", "component": "Column", "children": ["name", "cheer", "send"]},
		{"id": "name", "component": "TextField", "label": "Your name", "value": {"@path": "/name"}},
		{"id": "cheer", "component": "CheckBox", "label": "With a cheer", "value": {"@path": "/cheer"}},
		{"id": "send", "component": "Button", "child": "label", "variant": "primary",
			"action": {"event": {"name": "greet", "context": {"name": {"@path": "/name"}, "cheer": {"@path": "/cheer"}}}}},
		{"id": "label", "component": "Text", "text": "Greet me"}]}}]`

// formScript returns the reply to a request for the form, or to its button. It is nil for any other message.
func formScript(message model.Message) []model.ChatEvent {
	sent := jsonx.Objects(message.UI())
	if len(sent) > 0 {
		values := sent[0].Object("action").Object("context")
		greeting := "Hello, " + cmp.Or(values.String("name"), "stranger") + "."
		if values.Bool("cheer") {
			greeting += " Hooray!"
		}
		return words(greeting, false)
	}
	for word := range strings.FieldsSeq(strings.ToLower(message.Text())) {
		if strings.Trim(word, `.,!?"`) == "form" {
			return append(words("Here is a form.", false), model.Data{Name: model.UIData, Value: model.JSON(form)})
		}
	}
	return nil
}
