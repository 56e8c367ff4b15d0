package jsonx

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// SkipAliases marks as used every member that another parser might read in place of
// one of these names: the same name in another case or with other dashes and
// underscores, and all but the last of the name itself. It reports whether there was any.
//
// Go's parsers and Pydantic match names so, and parsers differ on which duplicate wins.
// Call it before passing on an object whose members of these names have been checked.
func (o *Object) SkipAliases(names ...string) (found bool) {
	for _, name := range names {
		seen := false
		for i, m := range slices.Backward(o.members) {
			switch exact := string(m.name) == name; {
			case exact && !seen:
				seen = true
			case exact || Alike(string(m.name), name):
				o.members[i].used, found = true, true
			}
		}
	}
	return found
}

// Alike reports whether two names differ only in case, dashes and underscores.
func Alike(a, b string) bool {
	for {
		var first, second rune
		first, a = nextFolded(a)
		second, b = nextFolded(b)
		if first != second || first < 0 {
			return first == second
		}
	}
}

// nextFolded returns the first letter of a name that counts, or -1 if there is none.
func nextFolded(name string) (letter rune, rest string) {
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		name = name[size:]
		if r != '_' && r != '-' {
			return unicode.ToLower(unicode.ToUpper(r)), name // which also folds ſ, ı and the Kelvin sign
		}
	}
	return -1, ""
}
