package jsonx

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Builder appends one JSON object, on one line, to a buffer. Like append, each
// method returns the updated value. Member names must need no escaping.
type Builder struct {
	buf   []byte
	start int
}

// Open begins an object at the end of dst.
func Open(dst []byte) Builder { return Builder{append(dst, '{'), len(dst)} }

// Reopen is like Open, for an object that begins with the members of one that a Builder has closed.
func Reopen(dst, object []byte) Builder {
	return Builder{append(dst, object[:len(object)-1]...), len(dst)}
}

// Close ends the object and returns the whole buffer.
func (b Builder) Close() []byte { return append(b.buf, '}') }

// String adds a string.
func (b Builder) String(name, text string) Builder {
	b = b.name(name)
	b.buf = AppendQuote(b.buf, text)
	return b
}

// Optional adds a string unless it is empty.
func (b Builder) Optional(name, text string) Builder {
	if text == "" {
		return b
	}
	return b.String(name, text)
}

// Flag adds true, or nothing.
func (b Builder) Flag(name string, on bool) Builder {
	if !on {
		return b
	}
	return b.Raw(name, []byte("true"))
}

// Int adds a number unless it is zero.
func (b Builder) Int(name string, n int64) Builder {
	if n != 0 {
		b = b.name(name)
		b.buf = strconv.AppendInt(b.buf, n, 10)
	}
	return b
}

// Raw adds a valid JSON value unless it is absent.
func (b Builder) Raw(name string, value []byte) Builder {
	if len(value) == 0 {
		return b
	}
	return b.name(name).value(value)
}

// Object adds an object that fill builds in place.
func (b Builder) Object(name string, fill func(Builder) Builder) Builder {
	b.buf = fill(Open(b.name(name).buf)).Close()
	return b
}

// Merge adds the members of object whose names the builder does not have yet.
func (b Builder) Merge(object []byte) Builder {
	if len(object) == 0 {
		return b
	}
	return b.Members(Parse(object))
}

// Members is like Merge, for the members of o that nobody has read.
func (b Builder) Members(o *Object) Builder {
	have := Parse(append(bytes.Clone(b.buf[b.start:]), '}'))
	for _, m := range o.members {
		if !m.used && have.Peek(string(m.name)) == nil {
			b = b.quotedName(m.name).value(m.value)
		}
	}
	return b
}

func (b Builder) comma() []byte {
	if len(b.buf) > b.start+1 {
		return append(b.buf, ',')
	}
	return b.buf
}

func (b Builder) name(name string) Builder {
	b.buf = append(append(append(b.comma(), '"'), name...), '"', ':')
	return b
}

func (b Builder) quotedName(name []byte) Builder {
	b.buf = append(AppendQuote(b.comma(), string(name)), ':')
	return b
}

func (b Builder) value(value []byte) Builder {
	b.buf = AppendValue(b.buf, value)
	return b
}

// Array returns valid JSON values as an array.
func Array(items [][]byte) []byte { return appendArray(nil, items) }

// Array adds an array of valid JSON values.
func (b Builder) Array(name string, items [][]byte) Builder {
	b.buf = appendArray(b.name(name).buf, items)
	return b
}

func appendArray(dst []byte, items [][]byte) []byte {
	size := len("[]}")
	for _, item := range items {
		size += len(item) + 1
	}
	array := append(slices.Grow(dst, size), '[')
	for i, item := range items {
		if i > 0 {
			array = append(array, ',')
		}
		array = AppendValue(array, item)
	}
	return append(array, ']')
}

// AppendValue appends a valid JSON value, on one line and as valid UTF-8.
func AppendValue(dst, value []byte) []byte {
	if bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\r') < 0 && utf8.Valid(value) {
		return append(dst, value...)
	}
	dst, _ = jsontext.AppendFormat(dst, value, lenient) // the caller vouches for value
	return dst
}
