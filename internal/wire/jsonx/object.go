package jsonx

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object gives access to the members of one JSON object. Reuse it to parse
// without allocating. A member of the wrong type reads as absent.
//
// Reading a member marks it as used, and [Object.Rest] returns the others, so a
// decoder keeps unknown fields without listing the known ones.
type Object struct {
	members []member
	nested  []nested
}

type nested struct {
	name  string
	inner *Object
}

type member struct {
	name, value []byte
	used        bool
}

// Parse returns the members of data. It has none if data is not an object.
func Parse(data []byte) *Object {
	o := new(Object)
	if len(data) > 0 && o.Parse(data) != nil {
		o.members = nil
	}
	return o
}

// Nest has each Parse of o fill inner with the members of a member, in the same pass.
// inner has none if that member is absent or no object. Saying so again changes nothing.
func (o *Object) Nest(name string, inner *Object) {
	if n := (nested{name, inner}); !slices.Contains(o.nested, n) {
		o.nested = append(o.nested, n)
	}
}

// Parse checks that data is one object, and indexes it. The Object refers to data
// until the next Parse; what its methods return does not, except for Peek.
func (o *Object) Parse(data []byte) error {
	o.reset()
	end := o.index(data, spaceEnd(data, 0))
	if end == 0 {
		return whyNoObject(data)
	}
	if spaceEnd(data, end) < len(data) {
		return errors.New("not valid JSON: more follows the object")
	}
	return nil
}

func (o *Object) reset() {
	o.members = o.members[:0]
	for _, n := range o.nested {
		n.inner.reset()
	}
}

// usualMembers is as many as nearly every event has.
const usualMembers = 4

// index adds the members of the object that begins at i, and returns where it ends, or 0 if it is none.
func (o *Object) index(data []byte, i int) (end int) {
	if !isAt(data, i, '{') {
		return 0
	}
	if i = spaceEnd(data, i+1); isAt(data, i, '}') {
		return i + 1
	}
	if o.members == nil {
		o.members = make([]member, 0, usualMembers)
	}
	for {
		name, end := nameAt(data, i)
		if i = spaceEnd(data, end); end == 0 || !isAt(data, i, ':') {
			return 0
		}
		i = spaceEnd(data, i+1)
		if end = o.memberEnd(name, data, i); end == 0 {
			return 0
		}
		o.members = append(o.members, member{name: name, value: data[i:end:end]})
		switch i = spaceEnd(data, end); {
		case isAt(data, i, ','):
			i = spaceEnd(data, i+1)
		case isAt(data, i, '}'):
			return i + 1
		default:
			return 0
		}
	}
}

func nameAt(data []byte, i int) (name []byte, end int) {
	if !isAt(data, i, '"') {
		return nil, 0
	}
	if end = plainStringEnd(data, i); end > 0 {
		return data[i+1 : end-1], end
	}
	if end = valueEnd(data, i); end == 0 {
		return nil, 0
	}
	unquoted, _ := Unquote(data[i:end])
	return []byte(unquoted), end
}

func (o *Object) memberEnd(name, data []byte, i int) int {
	for _, n := range o.nested {
		if n.name == string(name) {
			if n.inner.reset(); isAt(data, i, '{') {
				return n.inner.index(data, i)
			}
		}
	}
	return valueEnd(data, i)
}

// Len is the number of members.
func (o *Object) Len() int { return len(o.members) }

// Peek returns a member as it is written, without copying it or marking it as used.
func (o *Object) Peek(name string) []byte { return o.find(name, false) }

// find returns the last member of this name, as JavaScript would.
func (o *Object) find(name string, use bool) (value []byte) {
	for i := range o.members {
		if m := &o.members[i]; string(m.name) == name {
			value, m.used = m.value, m.used || use
		}
	}
	return value
}

// Skip marks members as used.
func (o *Object) Skip(names ...string) {
	for _, name := range names {
		o.find(name, true)
	}
}

// SkipNulls marks as used the members that are null.
func (o *Object) SkipNulls() {
	for i := range o.members {
		if m := &o.members[i]; IsNull(m.value) {
			m.used = true
		}
	}
}

// Objects returns the items of an array member, like [Object.Object].
func (o *Object) Objects(name string) []*Object { return Objects(o.find(name, true)) }

// Objects applies [Parse] to each item of an array.
func Objects(array []byte) (objects []*Object) {
	if jsontext.Value(array).Kind() != '[' {
		return nil
	}
	var items []jsontext.Value
	_ = Unmarshal(array, &items) // a broken array has the items before its fault
	for _, item := range items {
		objects = append(objects, Parse(item))
	}
	return objects
}

// Raw returns a copy of a member, which may be null, or nil if there is none.
func (o *Object) Raw(name string) []byte { return bytes.Clone(o.find(name, true)) }

// Value is like Raw, but null counts as absent.
func (o *Object) Value(name string) []byte {
	if value := o.Raw(name); !IsNull(value) {
		return value
	}
	return nil
}

// String returns a string member.
func (o *Object) String(name string) string {
	text, _ := Unquote(o.find(name, true))
	return text
}

// Intern is String for a value that tends to repeat, such as a type or an id. It
// allocates only if the value differs from *last, which it updates.
func (o *Object) Intern(name string, last *string) string {
	value := o.find(name, true)
	if len(value) < 2 || value[0] != '"' || string(value[1:len(value)-1]) != *last || bytes.IndexByte(value, '\\') >= 0 {
		*last, _ = Unquote(value)
	}
	return *last
}

// Bool reports whether a member is true.
func (o *Object) Bool(name string) bool { return string(o.find(name, true)) == "true" }

// Int returns a number, without any fraction.
func (o *Object) Int(name string) int64 {
	n, _ := strconv.ParseFloat(string(o.find(name, true)), 64)
	return int64(n)
}

// Object returns the members of a member. Like o, it refers to the parsed data.
func (o *Object) Object(name string) *Object { return Parse(o.find(name, true)) }

// AllUsed reports whether every member has been read.
func (o *Object) AllUsed() bool {
	for i := range o.members {
		if !o.members[i].used {
			return false
		}
	}
	return true
}

// Rest returns an object of the members that nobody has read, or nil if there are none.
func (o *Object) Rest() []byte {
	if o.AllUsed() {
		return nil
	}
	b := Open(nil)
	for _, m := range o.members {
		if !m.used {
			b = b.quotedName(m.name).value(m.value)
		}
	}
	return b.Close()
}
