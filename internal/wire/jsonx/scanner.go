package jsonx

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// This file steps over strings with no escapes, positive integers, true, false and shallow objects
// and arrays of those, which is all that most events are made of. It leaves every other value to the library.
//
// Each function is given where something begins in data. It returns where that ends, or 0 if it cannot say.

func spaceEnd(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

func isAt(data []byte, i int, c byte) bool { return i < len(data) && data[i] == c }

// valueEnd returns 0 only for a value that is not valid.
func valueEnd(data []byte, i int) int {
	if end := plainEnd(data, i, plainDepth); end > 0 {
		return end
	}
	if n, _ := anyValue(data[i:]); n > 0 {
		return i + n
	}
	return 0
}

// plainDepth is that of a token in the deepest of the protocols.
const plainDepth = 6

func plainEnd(data []byte, i, depth int) int {
	switch {
	case i == len(data):
		return 0
	case data[i] == '"':
		return plainStringEnd(data, i)
	case data[i] == '{' && depth > 0:
		return plainItemsEnd(data, i, '}', depth-1)
	case data[i] == '[' && depth > 0:
		return plainItemsEnd(data, i, ']', depth-1)
	case '1' <= data[i] && data[i] <= '9':
		return plainIntegerEnd(data, i)
	case bytes.HasPrefix(data[i:], []byte("true")):
		return i + len("true")
	case bytes.HasPrefix(data[i:], []byte("false")):
		return i + len("false")
	default:
		return 0
	}
}

// plainItemsEnd is for an object or an array, which closing ends.
func plainItemsEnd(data []byte, i int, closing byte, depth int) int {
	if i = spaceEnd(data, i+1); isAt(data, i, closing) {
		return i + 1
	}
	for {
		if closing == '}' {
			if !isAt(data, i, '"') {
				return 0
			}
			if i = plainStringEnd(data, i); i == 0 {
				return 0
			}
			if i = spaceEnd(data, i); !isAt(data, i, ':') {
				return 0
			}
			i = spaceEnd(data, i+1)
		}
		if i = plainEnd(data, i, depth); i == 0 {
			return 0
		}
		switch i = spaceEnd(data, i); {
		case isAt(data, i, ','):
			i = spaceEnd(data, i+1)
		case isAt(data, i, closing):
			return i + 1
		default:
			return 0
		}
	}
}

func plainStringEnd(data []byte, i int) int {
	for i++; i < len(data) && standsForItself[data[i]]; {
		i++
	}
	if !isAt(data, i, '"') {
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

func plainIntegerEnd(data []byte, i int) int {
	for i < len(data) && '0' <= data[i] && data[i] <= '9' {
		i++
	}
	if isAt(data, i, '.') || isAt(data, i, 'e') || isAt(data, i, 'E') {
		return 0
	}
	return i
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
