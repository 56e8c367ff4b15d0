package jsonx

import "slices"

// Deltas reads strings that are pieces of longer texts. JavaScript slices text by
// UTF-16 unit, so an emoji can arrive as two escapes in two events; each alone
// would decode to U+FFFD. The zero value is ready.
type Deltas struct {
	halves map[string][]byte // by text: the escape that waits for its other half
}

// Member reads a member of o as the next piece of the text with this id.
func (d *Deltas) Member(o *Object, name, id string) string {
	return d.Unquote(o.find(name, true), id)
}

// Unquote reads a JSON string as the next piece of the text with this id.
func (d *Deltas) Unquote(value []byte, id string) string {
	if len(value) < 2 || value[0] != '"' {
		return ""
	}
	if half, ok := d.halves[id]; ok {
		delete(d.halves, id)
		value = slices.Concat(value[:1], half, value[1:])
	}
	if cut := len(value) - len(`\ud83d"`); cut > 0 && opensPair(value, cut) {
		if d.halves == nil {
			d.halves = map[string][]byte{}
		}
		d.halves[id] = slices.Clone(value[cut : len(value)-1])
		value = append(value[:cut:cut], '"')
	}
	text, _ := Unquote(value)
	return text
}

// opensPair reports whether the escape of a high surrogate starts at value[at].
func opensPair(value []byte, at int) bool {
	if value[at] != '\\' || value[at+1] != 'u' || value[at+2]|0x20 != 'd' {
		return false
	}
	escaped := false
	for i := at - 1; value[i] == '\\'; i-- {
		escaped = !escaped
	}
	digit := value[at+3] | 0x20
	return !escaped && (digit == '8' || digit == '9' || digit == 'a' || digit == 'b')
}
