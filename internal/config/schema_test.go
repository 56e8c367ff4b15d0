package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"
)

const schemaFile = "../../docs/config.schema.json"

type object = map[string]any

// comments returns the documentation of each field, by TYPE.FIELD. A comment may name several.
func comments(t *testing.T) map[string]string {
	found := map[string]string{}
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		var owner, last string
		for node := range ast.Preorder(file) {
			switch n := node.(type) {
			case *ast.TypeSpec:
				owner, last = n.Name.Name, ""
			case *ast.Field:
				last = cmp.Or(strings.Join(strings.Fields(n.Doc.Text()), " "), last)
				if n.Tag != nil && len(n.Names) == 1 && strings.Contains(last, n.Names[0].Name) {
					found[owner+"."+n.Names[0].Name] = last
				}
			}
		}
	}
	return found
}

// schemaOf allows what the loader does: a variable for any value, one item for a list, and nothing.
func schemaOf(t reflect.Type, docs map[string]string) object {
	variable := object{"type": "string", "pattern": `\$\{`}
	either := func(forms ...object) object { return object{"anyOf": forms} }
	switch value := reflect.Zero(t).Interface().(type) {
	case Schema:
		return object{"type": "object"}
	case JSON:
		return object{}
	case Duration:
		return object{"type": "string", "pattern": `^(\d+d|([\d.]+(ns|us|µs|ms|s|m|h))+)$|\$\{`}
	case Size:
		return object{"type": []string{"integer", "string"}}
	case choice:
		return either(object{"enum": value.Choices()}, variable)
	case bool:
		return either(object{"type": "boolean"}, variable)
	case int:
		return either(object{"type": "integer", "minimum": 1}, variable)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), docs)
	case reflect.Slice:
		item := schemaOf(t.Elem(), docs)
		return either(object{"type": []string{"array", "null"}, "items": item}, item)
	case reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(t.Elem(), docs)}
	case reflect.Struct:
		return structSchema(t, docs)
	default:
		return object{"type": []string{"string", "number", "boolean", "null"}}
	}
}

func structSchema(t reflect.Type, docs map[string]string) object {
	properties := object{}
	for _, field := range settings(t) {
		property := schemaOf(field.Type, docs)
		owner := t
		if len(field.Index) > 1 {
			owner = t.Field(field.Index[0]).Type
		}
		if text := docs[owner.Name()+"."+field.Name]; text != "" {
			property["description"] = text
		}
		properties[field.Tag.Get("yaml")] = property
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	switch t {
	case reflect.TypeFor[Agent]():
		schema["type"] = []string{"object", "string"}
	case reflect.TypeFor[Config]():
		schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "agentbridge configuration"
		schema["patternProperties"] = object{"^x-": object{}}
	}
	return schema
}

func TestTheSchemaIsCurrent(t *testing.T) {
	want, err := json.MarshalIndent(schemaOf(reflect.TypeFor[Config](), comments(t)), "", "  ")
	if err == nil && os.Getenv("UPDATE_GOLDENS") != "" {
		err = os.WriteFile(schemaFile, want, 0o600)
	}
	if got, _ := os.ReadFile(schemaFile); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is stale (%v): run make goldens", schemaFile, err)
	}
}

func TestTheSchemaFitsTheManual(t *testing.T) {
	var schema jsonschema.Schema
	data, _ := json.Marshal(schemaOf(reflect.TypeFor[Config](), nil))
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(text, &value); err != nil {
			return err
		}
		return resolved.Validate(value)
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	examples := 0
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			if bytes.HasPrefix(block[1], []byte("# librechat.yaml")) { // another program's
				continue
			}
			examples++
			if err := validate(block[1]); err != nil {
				t.Errorf("%s: %v in\n%s", page, err, block[1])
			}
		}
	}
	for _, wrong := range []string{"agent: {}", "retention: soon", "agents: {a: {on_disconnect: wait}}"} {
		if validate([]byte(wrong)) == nil || examples == 0 {
			t.Errorf("%q passes, after %d examples", wrong, examples)
		}
	}
}
