package config

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// Load reads a file over the defaults. Its error lists every mistake, each with its line.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	config := Default()
	l := loader{file: path}
	for documents, seen := yaml.NewDecoder(bytes.NewReader(data)), false; ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			config.Secrets = l.variables
			return config, errors.Join(l.mistakes...)
		} else if err != nil {
			return Config{}, fmt.Errorf("%s: %s%s", path, strings.TrimPrefix(err.Error(), "yaml: "), pasted(data))
		}
		switch root := document.Content[0]; {
		case root.ShortTag() == "!!null":
		case seen:
			l.fail(root, "", "a second YAML document begins here; the config must be one")
		default:
			seen = true
			l.read(root, reflect.ValueOf(&config).Elem(), "")
		}
	}
}

// pasted points to what is hard to see, and often the reason that a file is not YAML.
func pasted(data []byte) string {
	for i, line := range strings.Split(string(data), "\n") {
		switch line = strings.TrimLeft(line, " "); {
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; line %d is a fence of Markdown", i+1)
		case strings.HasPrefix(line, "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, and YAML takes only spaces", i+1)
		case strings.HasPrefix(line, "\u00A0"), strings.Contains(line, ":\u00A0"):
			return fmt.Sprintf("; line %d has a no-break space where YAML takes a plain one", i+1)
		}
	}
	return ""
}

// A loader walks the YAML tree and the Config together, because the library's own
// decoding knows neither variables nor which key was meant.
type loader struct {
	file      string
	mistakes  []error
	variables []string // those that values refer to
}

func (l *loader) where(node *yaml.Node) string { return fmt.Sprintf("%s: line %d", l.file, node.Line) }

func (l *loader) fail(node *yaml.Node, path, format string, args ...any) {
	if path != "" {
		path += ": "
	}
	l.mistakes = append(l.mistakes, fmt.Errorf("%s: %s%s", l.where(node), path, fmt.Sprintf(format, args...)))
}

// A checker is a setting that can be wrong in more ways than by its type.
type checker interface{ check() error }

func (l *loader) read(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	before := len(l.mistakes)
	switch target := into.Addr().Interface().(type) {
	case *Agent:
		target.Where = l.where(node)
		if node.Kind == yaml.ScalarNode {
			l.read(node, reflect.ValueOf(&target.Target).Elem(), path)
		} else {
			l.readValue(node, into, path)
		}
	case *Path:
		if l.readValue(node, into, path); *target != "" {
			*target = target.from(filepath.Dir(l.file))
		}
	case *Schema:
		if err := node.Decode((*map[string]any)(target)); err != nil {
			l.fail(node, path, "must be a mapping")
		}
	case *JSON:
		l.readJSON(node, target, path)
	default:
		l.readValue(node, into, path)
	}
	if setting, ok := into.Interface().(checker); ok && into.Kind() != reflect.Pointer && len(l.mistakes) == before {
		if err := setting.check(); err != nil {
			l.fail(node, path, "%v", err)
		}
	}
}

func (l *loader) readJSON(node *yaml.Node, into *JSON, path string) {
	var value any
	var text []byte
	err := node.Decode(&value)
	if err == nil {
		text, err = json.Marshal(value)
	}
	if err != nil {
		l.fail(node, path, "must be a value that JSON can hold")
	}
	*into = JSON(text)
}

func (l *loader) readValue(node *yaml.Node, into reflect.Value, path string) {
	switch kind := into.Kind(); {
	case kind == reflect.Pointer && (node.ShortTag() != "!!null" || into.Type() == reflect.TypeFor[*Access]()): // an empty allow is nobody
		into.Set(reflect.New(into.Type().Elem()))
		l.read(node, into.Elem(), path)
	case node.ShortTag() == "!!null":
	case kind == reflect.Slice:
		items := node.Content
		if node.Kind != yaml.SequenceNode {
			items = []*yaml.Node{node} // one item needs no list
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			l.read(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i))
		}
	case kind == reflect.Struct || kind == reflect.Map:
		l.readMapping(node, into, path)
	case node.Kind != yaml.ScalarNode:
		l.fail(node, path, "must be a single value")
	default:
		for _, groups := range reference.FindAllStringSubmatch(node.Value, -1) {
			if !strings.HasPrefix(groups[0], "$$") {
				l.variables = append(l.variables, groups[1])
			}
		}
		if err := readScalar(node.Value, into); err != nil {
			l.fail(node, path, "%v", err)
		}
	}
}

func (l *loader) readMapping(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.MappingNode {
		l.fail(node, path, "must be a mapping, with one KEY: VALUE to a line")
		return
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].ShortTag() == "!!merge" && pair[1].Kind == yaml.AliasNode && pair[1].Alias != node {
			l.readMapping(pair[1].Alias, into, path)
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if first, again := lines[key.Value]; again {
			l.fail(key, path, "%q is given twice; the first is on line %d", key.Value, first)
		}
		lines[key.Value] = key.Line
		below := strings.TrimPrefix(path+"."+key.Value, ".")
		switch field, known := fields(into)[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.AliasNode:
		case into.Kind() == reflect.Map:
			if into.IsNil() {
				into.Set(reflect.MakeMap(into.Type()))
			}
			item := reflect.New(into.Type().Elem()).Elem()
			l.read(value, item, below)
			into.SetMapIndex(reflect.ValueOf(key.Value), item)
		case known:
			l.read(value, field, below)
		case path == "" && strings.HasPrefix(key.Value, "x-"): // a place for anchors
		default:
			l.fail(key, path, "unknown key %q%s", key.Value, Suggest(key.Value, keys(into.Type())))
		}
	}
}

// settings returns the fields of a struct that have a key, those of embedded structs included.
func settings(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(field reflect.StructField) bool {
		return field.Anonymous || field.Tag.Get("yaml") == "-"
	})
}

func fields(v reflect.Value) map[string]reflect.Value {
	found := map[string]reflect.Value{}
	if v.Kind() == reflect.Struct {
		for _, field := range settings(v.Type()) {
			found[field.Tag.Get("yaml")] = v.FieldByIndex(field.Index)
		}
	}
	return found
}

func keys(t reflect.Type) (names []string) {
	for _, field := range settings(t) {
		names = append(names, field.Tag.Get("yaml"))
	}
	return names
}

// Suggest continues an error about an unknown word with the nearest known one, or with them all.
func Suggest(word string, known []string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; the choices are " + strings.Join(known, ", ")
}

// Nearest returns the known word that a mistyped one is closest to, or nothing if none is close.
func Nearest(word string, known []string) string {
	plain := strings.NewReplacer("-", "", "_", "")
	word = plain.Replace(strings.ToLower(word))
	best, least := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(word, plain.Replace(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

func readScalar(written string, into reflect.Value) error {
	text, err := expand(written)
	if err != nil {
		return err
	}
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case choice:
		into.SetString(text)
		return Choose(target, text)
	case *bool:
		if yaml.Unmarshal([]byte(text), target) != nil {
			return fmt.Errorf("%q is not true or false", written)
		}
	case *int:
		if yaml.Unmarshal([]byte(text), target) != nil || *target <= 0 {
			return fmt.Errorf("%q is not a number above 0", written)
		}
	default:
		into.SetString(text)
	}
	return nil
}

var reference = regexp.MustCompile(`\$?\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// expand replaces ${NAME} and ${NAME:-default}; $${NAME} stands for itself. It
// works on a parsed value, so a variable's content is never read as YAML.
func expand(text string) (expanded string, err error) {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		groups := reference.FindStringSubmatch(match)
		value, set := os.LookupEnv(groups[1])
		if fallback, ok := strings.CutPrefix(groups[2], ":-"); ok && value == "" {
			return fallback
		}
		if !set {
			err = errors.Join(err, fmt.Errorf("the environment variable %s is not set", groups[1]))
		}
		return value
	}), err
}
