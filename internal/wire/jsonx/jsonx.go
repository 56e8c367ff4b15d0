// Package jsonx is how the bridge reads and writes JSON: leniently in, exactly
// out. [Object] and [Builder] serve streams, with one parse per event and no
// reflection; [Unmarshal] and [Marshal] serve everything else.
package jsonx

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what JavaScript's parser accepts.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

var exact = json.JoinOptions(lenient, json.Deterministic(true))

// Unmarshal decodes data into v. Its error names the field at fault, and quotes no value.
func Unmarshal(data []byte, v any, options ...json.Options) error {
	return explain(json.Unmarshal(data, v, append([]json.Options{lenient}, options...)...))
}

// Marshal encodes v on one line. It is for values that the program built, and
// panics if v has no JSON form.
func Marshal(v any) []byte {
	data, err := json.Marshal(v, exact)
	if err != nil {
		panic(err)
	}
	return data
}

// Valid reports whether data is exactly one JSON value.
func Valid(data []byte) bool {
	return jsontext.Value(data).IsValid(lenient)
}

// Equal reports whether a and b are the same value, however they are spaced and ordered.
func Equal(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, errA := jsontext.AppendFormat(nil, a, lenient, jsontext.ReorderRawObjects(true))
	b, errB := jsontext.AppendFormat(nil, b, lenient, jsontext.ReorderRawObjects(true))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Quote returns text as a JSON string.
func Quote(text string) []byte {
	return AppendQuote(nil, text)
}

// AppendQuote appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendQuote(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the only error is that replacement
	return dst
}

// Unquote returns the text of a JSON string, and false for any other value.
func Unquote(value []byte) (string, bool) {
	if len(value) < 2 || value[0] != '"' {
		return "", false
	}
	if plain := value[1 : len(value)-1]; bytes.IndexByte(plain, '\\') < 0 && utf8.Valid(plain) {
		return string(plain), true
	}
	var small [64]byte
	text, _ := jsontext.AppendUnquote(small[:0], value) // as in AppendQuote
	return string(text), true
}

// FromText turns a tool's output, for protocols that carry it as text, into a
// value: JSON stands for itself, and any other text becomes a string.
func FromText(text string) []byte {
	if trimmed := strings.TrimSpace(text); trimmed != "" && trimmed[0] != '"' && Valid([]byte(text)) {
		return []byte(text)
	}
	return Quote(text)
}

// ToText is the reverse of [FromText].
func ToText(value []byte) string {
	if text, ok := Unquote(value); ok {
		return text
	}
	return string(value)
}

// IsObject reports whether a valid value is an object.
func IsObject(value []byte) bool {
	return jsontext.Value(value).Kind() == '{'
}

// IsNull reports whether a value is absent or null.
func IsNull(value []byte) bool {
	return len(value) == 0 || string(bytes.TrimSpace(value)) == "null"
}

func explain(err error) error {
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.GoType != nil {
		return fmt.Errorf("%s must be %s", path(semantic.JSONPointer), describe(semantic.GoType))
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

// path writes /messages/0/role as messages[0].role.
func path(pointer jsontext.Pointer) string {
	var b strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			b.WriteString("[" + token + "]")
		} else {
			b.WriteString("." + token)
		}
	}
	if b.Len() == 0 {
		return "the JSON value"
	}
	return strings.TrimPrefix(b.String(), ".")
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Pointer:
		return describe(t.Elem())
	default:
		return "a number"
	}
}

// Deeper reports whether data nests past a limit. It says nothing of other faults.
func Deeper(data []byte, limit int) bool {
	if limit <= 0 || bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= limit {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data[:len(data):len(data)]), lenient)
	for decoder.StackDepth() <= limit {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
