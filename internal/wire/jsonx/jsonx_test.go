package jsonx

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func TestUnmarshalNamesTheField(t *testing.T) {
	var v struct {
		Messages []struct {
			Role string `json:"role"`
		} `json:"messages"`
	}
	for in, want := range map[string]string{
		`{"messages":[{"role":7}]}`: "messages[0].role must be a string",
		`{"messages":"secret"}`:     "messages must be an array",
		`[]`:                        "the JSON value must be an object",
	} {
		if err := Unmarshal([]byte(in), &v); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", in, err, want)
		}
	}
}

func TestRestKeepsWhatWasNotRead(t *testing.T) {
	o := Parse([]byte("{\"type\":\"a\",\"n\":2.0,\"x\\\"\":[1,\n2],\"big\":9007199254740993}"))
	if o.String("type") != "a" || o.Int("n") != 2 || o.String("n") != "" {
		t.Errorf("misread %+v", o)
	}
	got := Open(nil).String("big", "mine").Merge(o.Rest()).Close()
	if want := `{"big":"mine","x\"":[1,2]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDeltasJoinASplitEmoji(t *testing.T) {
	var d Deltas
	got := d.Unquote([]byte(`"a\ud83d"`), "1") + d.Unquote([]byte(`"\\ud83d"`), "2") + d.Unquote([]byte(`"\ude00b"`), "1")
	if want := `a\ud83d😀b`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextRoundTrip(t *testing.T) {
	for _, text := range []string{"", "plain", `"quoted"`, `{"a": 1}`, "42", "{broken", " "} {
		if value := FromText(text); !Valid(value) || ToText(value) != text {
			t.Errorf("%q became %s", text, value)
		}
	}
}

func TestParseDoesNotAllocate(t *testing.T) {
	var (
		o    Object
		last string
	)
	data := []byte(`{"type":"TEXT","id":"m1"}`)
	if n := testing.AllocsPerRun(100, func() { _ = o.Parse(data); o.Intern("id", &last) }); n >= 1 || last != "m1" {
		t.Errorf("%v allocations, id %q", n, last)
	}
}

func FuzzObject(f *testing.F) {
	f.Add([]byte(` {"a":1,"a\u0062":{"c":[null]},"a":"\ud83d"} `))
	f.Add([]byte(`{"a":1}x`))
	f.Add([]byte(`{"a":{"b":{"c":1},"b":{"d":"\n"}}}`))
	f.Add([]byte(`{"a":{"b":{"c":1}},"\u0061":null}`))
	for _, value := range []string{`{ "b" : [ true, {}, [], "c" ] }`, `[[[[[[[[false]]]]]]]]`, `{"b":"c",}`, `["b",]`, `{"b"}`, `{true:"b"}`, `["b"}`, `[truer]`, `[10,1.5,2e3,3E1]`, `[1x]`, `1.`, `{"b":"c"`} {
		f.Add([]byte(`{"a":` + value + `}`))
	}
	f.Add([]byte(`{"a":"b",}`))
	f.Add([]byte("{\"a\" : \"\t\", \"b\":-01}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var (
			o         Object
			want, got map[string]any
		)
		before := bytes.Clone(data)
		err := o.Parse(data)
		if !bytes.Equal(data, before) {
			t.Fatalf("the input became %q", data)
		}
		if valid := json.Valid(data) && IsObject(data); valid != (err == nil) {
			t.Fatalf("valid: %t, but got %v", valid, err)
		}
		var outer, inner, innermost Object
		outer.Nest("a", &inner)
		inner.Nest("b", &innermost)
		_ = outer.Parse([]byte(`{"a":{"b":{"left":"over"}}}`))
		if nestedErr := outer.Parse(data); (nestedErr == nil) != (err == nil) {
			t.Fatalf("nested, the error is %v, and otherwise %v", nestedErr, err)
		}
		if a := Parse(o.Peek("a")); err == nil && (!bytes.Equal(inner.Rest(), a.Rest()) || !bytes.Equal(innermost.Rest(), a.Object("b").Rest())) {
			t.Fatalf("the nested objects are %s and %s", inner.Rest(), innermost.Rest())
		}
		if err != nil || json.Unmarshal(data, &want) != nil || len(want) == 0 {
			return
		}
		if err := json.Unmarshal(o.Rest(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		new(Deltas).Member(&o, "a", "")
	})
}
