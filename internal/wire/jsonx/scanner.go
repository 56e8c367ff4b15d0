package jsonx

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A scanner steps over strings with no escapes, positive integers, true, false and shallow objects
// and arrays of those, which is all that most events are made of. It leaves every other value to the library.
type scanner struct{ rest []byte }

func (s *scanner) skipSpace() {
	for len(s.rest) > 0 && s.rest[0] <= ' ' && (s.rest[0] == ' ' || s.rest[0] == '\n' || s.rest[0] == '\t' || s.rest[0] == '\r') {
		s.rest = s.rest[1:]
	}
}

// skip steps over c if that comes next.
func (s *scanner) skip(c byte) bool {
	if s.skipSpace(); len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// value returns the next value as it is written, or nil if that is not valid.
func (s *scanner) value() []byte {
	s.skipSpace()
	n := plainValue(s.rest, plainDepth)
	if n == 0 {
		if n, _ = anyValue(s.rest); n == 0 {
			return nil
		}
	}
	value := s.rest[:n:n]
	s.rest = s.rest[n:]
	return value
}

// plainDepth is that of a token in the deepest of the protocols.
const plainDepth = 6

// plainValue returns the length of the value that data begins with, or 0 if that is for the library.
func plainValue(data []byte, depth int) int {
	switch {
	case len(data) == 0:
		return 0
	case data[0] == '"':
		return plainString(data)
	case data[0] == '{' && depth > 0:
		return plainItems(data, '}', depth-1)
	case data[0] == '[' && depth > 0:
		return plainItems(data, ']', depth-1)
	case '1' <= data[0] && data[0] <= '9':
		return plainInteger(data)
	case bytes.HasPrefix(data, []byte("true")):
		return len("true")
	case bytes.HasPrefix(data, []byte("false")):
		return len("false")
	default:
		return 0
	}
}

// plainItems is plainValue for an object or an array, which closing ends.
func plainItems(data []byte, closing byte, depth int) int {
	in := scanner{data[1:]}
	for more := !in.skip(closing); more; {
		if in.skipSpace(); closing == '}' && (!in.advance(plainString(in.rest)) || !in.skip(':')) {
			return 0
		}
		if in.skipSpace(); !in.advance(plainValue(in.rest, depth)) {
			return 0
		}
		if more = in.skip(','); !more && !in.skip(closing) {
			return 0
		}
	}
	return len(data) - len(in.rest)
}

func (s *scanner) advance(n int) bool {
	s.rest = s.rest[n:]
	return n > 0
}

// plainString returns the length of the string that data begins with, or 0 if it has an escape or is none.
func plainString(data []byte) int {
	if len(data) == 0 || data[0] != '"' {
		return 0
	}
	i := 1
	for i < len(data) && standsForItself[data[i]] {
		i++
	}
	if i == len(data) || data[i] != '"' {
		return 0
	}
	return i + 1
}

var standsForItself = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= ' ' && c != '"' && c != '\\'
	}
	return table
}()

func plainInteger(data []byte) int {
	n := 1
	for n < len(data) && '0' <= data[n] && data[n] <= '9' {
		n++
	}
	if n < len(data) && (data[n] == '.' || data[n] == 'e' || data[n] == 'E') {
		return 0
	}
	return n
}

type parser struct {
	input   bytes.Buffer // the decoder reads a Buffer in place
	decoder jsontext.Decoder
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// anyValue returns the length of the value that data begins with.
func anyValue(data []byte) (n int, err error) {
	p := parsers.Get().(*parser)
	p.input = *bytes.NewBuffer(data[:len(data):len(data)])
	p.decoder.Reset(&p.input, lenient)
	if _, err = p.decoder.ReadValue(); err == nil {
		n = int(p.decoder.InputOffset())
	}
	p.input = bytes.Buffer{}
	p.decoder.Reset(&p.input)
	parsers.Put(p)
	return n, err
}

func whyNoObject(data []byte) error {
	if _, err := anyValue(data); err != nil && len(bytes.TrimSpace(data)) > 0 {
		return explain(err)
	}
	return errors.New("not a JSON object")
}
