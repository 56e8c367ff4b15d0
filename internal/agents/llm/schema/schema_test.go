package schema

import (
	"strings"
	"testing"

	"agentbridge/internal/wire/jsonx"
)

var portable = map[string]string{
	``:                                      `{"type":"object","properties":{}}`,
	`{"type":"object"}`:                     `{"type":"object","properties":{}}`,
	`{"$ref":"#"}`:                          `{"type":"object","properties":{}}`,
	`{"properties":{"a":{"type":"array"}}}`: `{"type":"object","properties":{"a":{"type":"array","items":{}}}}`,
	`{"$ref":"#/$defs/A","$defs":{"A":{"properties":{"a":{}},"required":["a"]}}}`:                                                `{"type":"object","properties":{"a":{}},"required":["a"],"$defs":{"A":{"properties":{"a":{}},"required":["a"]}}}`,
	`{"allOf":[{"properties":{"a":{}},"required":["a"]},{"properties":{"b":{}},"required":["b"]}]}`:                              `{"type":"object","properties":{"a":{},"b":{}},"required":["a","b"]}`,
	`{"oneOf":[{"properties":{"k":{"const":1},"a":{}},"required":["k","a"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`: `{"type":"object","properties":{"a":{},"k":{"anyOf":[{"const":1},{"const":2}]}},"required":["k"]}`,
}

var plain = map[string]string{
	`{"properties":{"a":{"$ref":"#/$defs/A","description":"An a."}},"$defs":{"A":{"type":"string"}}}`:  `{"properties":{"a":{"type":"string","description":"An a."}}}`,
	`{"properties":{"a":{"allOf":[{"$ref":"#/definitions/a~1b"}]}},"definitions":{"a/b":{"const":1}}}`: `{"properties":{"a":{"enum":[1]}}}`,
	`{"type":"object","properties":{"next":{"$ref":"#"},"any":true}}`:                                  `{"type":"object","properties":{"next":{"type":"object"},"any":{}}}`,
	`{"properties":{"a":{"oneOf":[{"type":"null"}]},"b":{"$ref":"#/properties/a/oneOf/0"}}}`:           `{"properties":{"a":{"anyOf":[{"type":"null"}]},"b":{"type":"null"}}}`,
}

func TestPortable(t *testing.T) {
	for given, want := range portable {
		got := jsonx.Parse(Portable([]byte(given)))
		description := got.String("description")
		if rest := got.Rest(); !jsonx.Equal(rest, []byte(want)) || strings.Contains(given, "oneOf") != strings.Contains(description, "oneOf") {
			t.Errorf("%s\nbecame %s, described as %q", given, rest, description)
		}
	}
	const fine = `{"type":"object","properties":{"z":{"maximum":9007199254740993},"anyOf":{"anyOf":[{}]}}}`
	if got := Portable([]byte(fine)); string(got) != fine {
		t.Errorf("a schema that needs no change became %s", got)
	}
}

func TestPlain(t *testing.T) {
	for given, want := range plain {
		if got := Plain([]byte(given)); !jsonx.Equal(got, []byte(want)) {
			t.Errorf("%s\nbecame %s", given, got)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	for _, cases := range []map[string]string{portable, plain} {
		for given := range cases {
			f.Add([]byte(given))
		}
	}
	f.Fuzz(func(t *testing.T, schema []byte) {
		if !jsonx.Valid(schema) {
			return
		}
		schema = Portable(jsonx.AppendValue(nil, []byte(strings.TrimSpace(string(schema)))))
		if root := parse(schema); root["type"] != "object" || root["anyOf"] != nil || !jsonx.Valid(Plain(schema)) {
			t.Errorf("got %s", schema)
		}
	})
}
