package mcp

import (
	"cmp"
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// onlyField holds an input that is not an object.
const onlyField = "answer"

// A form asks for a value of any schema, in the flat object of plain fields that
// elicitation allows. What is not plain is typed in as JSON.
type form struct {
	fields   map[string]model.JSON
	required []string
	asJSON   map[string]bool
	wrapped  bool
}

func newForm(schema model.JSON) form {
	f, given := form{fields: map[string]model.JSON{}, asJSON: map[string]bool{}}, jsonx.Parse(schema)
	properties := members(given.Value("properties"))
	if f.wrapped = len(properties) == 0; f.wrapped {
		properties, f.required = map[string]model.JSON{onlyField: schema}, []string{onlyField}
	} else {
		_ = jsonx.Unmarshal(given.Value("required"), &f.required) // without it, nothing is required
		f.required = slices.DeleteFunc(f.required, func(name string) bool { return properties[name] == nil })
	}
	for name, property := range properties {
		f.fields[name], f.asJSON[name] = field(jsonx.Parse(property))
	}
	return f
}

// field keeps only the keywords that hosts accept.
func field(property *jsonx.Object) (schema model.JSON, asJSON bool) {
	b := jsonx.Open(nil).Optional("title", property.String("title"))
	keep := func(fieldType string, keywords ...string) model.JSON {
		b = b.String("type", fieldType).Optional("description", property.String("description"))
		for _, keyword := range keywords {
			b = b.Raw(keyword, property.Value(keyword))
		}
		return b.Close()
	}
	switch fieldType := property.String("type"); fieldType {
	case "boolean":
		return keep(fieldType, "default"), false
	case "number", "integer":
		return keep(fieldType, "minimum", "maximum", "default"), false
	case "array":
		if values, _ := choices(property.Object("items")); values != nil {
			b = b.Raw("items", jsonx.Open(nil).String("type", "string").Raw("enum", jsonx.Marshal(values)).Close())
			return keep(fieldType, "minItems", "maxItems", "default"), false
		}
	case "string", "":
		if values, titles := choices(property); values != nil {
			if b = b.Raw("enum", jsonx.Marshal(values)); !slices.Equal(values, titles) {
				b = b.Raw("enumNames", jsonx.Marshal(titles))
			}
			return keep("string", "default"), false
		}
		if format := property.String("format"); slices.Contains([]string{"email", "uri", "date", "date-time"}, format) {
			b = b.String("format", format)
		}
		if fieldType == "string" {
			return keep(fieldType, "minLength", "maxLength", "default"), false
		}
		if property.Peek("type") == nil && property.Peek("enum") == nil {
			return keep("string"), false
		}
	}
	return b.String("type", "string").String("description", cmp.Or(property.String("description"), "The value")+" (as JSON)").Close(), true
}

// choices returns the strings that a schema allows, if it lists them.
func choices(schema *jsonx.Object) (values, titles []string) {
	if jsonx.Unmarshal(schema.Value("enum"), &values) == nil && len(values) > 0 {
		if jsonx.Unmarshal(schema.Value("enumNames"), &titles) != nil || len(titles) != len(values) {
			titles = values
		}
		return values, titles
	}
	values = nil
	for _, choice := range append(schema.Objects("oneOf"), schema.Objects("anyOf")...) {
		value, ok := jsonx.Unquote(choice.Peek("const"))
		if !ok {
			return nil, nil
		}
		values, titles = append(values, value), append(titles, cmp.Or(choice.String("title"), value))
	}
	return values, titles
}

func (f form) schema() model.JSON {
	b := jsonx.Open(nil).String("type", "object").Raw("properties", jsonx.Marshal(f.fields))
	if len(f.required) > 0 {
		b = b.Raw("required", jsonx.Marshal(f.required))
	}
	return b.Close()
}

// read returns the value that a filled form stands for.
func (f form) read(content map[string]any) model.JSON {
	values := map[string]model.JSON{}
	for name, value := range content {
		if text, ok := value.(string); ok && f.asJSON[name] {
			values[name] = jsonx.FromText(text)
		} else {
			values[name] = jsonx.Marshal(value)
		}
	}
	if f.wrapped {
		return values[onlyField]
	}
	return jsonx.Marshal(values)
}
