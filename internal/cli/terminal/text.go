// Package terminal is a chat client for a person at a terminal, or for a script.
package terminal

import (
	"strings"
	"unicode"
)

// Text keeps another's words from steering the terminal. Line breaks and tabs stay,
// and what could move the cursor or turn text around becomes a visible mark.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && unicode.IsControl(r), r == '\u202D', r == '\u202E':
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Line is [Text] on one line.
func Line(text string) string { return strings.Join(strings.Fields(Text(text)), " ") }

// Short is [Line], cut to at most width characters.
func Short(text string, width int) string {
	runes := []rune(Line(text))
	if len(runes) > width {
		runes = append(runes[:width-1], '…')
	}
	return string(runes)
}
