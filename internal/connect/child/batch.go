package child

import (
	"errors"
	"regexp"
	"strings"
)

// On Windows, npx and every command that npm installs is a batch file. Its arguments are read
// first by cmd.exe, whose rules are not those for which Go quotes. This file has no build
// constraint, so that its tests run on any system.

var (
	// Windows ignores dots and spaces at the end of a file's name.
	batchName = regexp.MustCompile(`(?i)\.(cmd|bat)[. ]*$`)
	plainWord = regexp.MustCompile(`^[\w#$*+\-./:?@\\]*[\w#$*+\-./:?@]$`)
	// backslashesAtQuote finds those that a program's runtime takes for escapes.
	backslashesAtQuote = regexp.MustCompile(`(\\+)("|$)`)
)

func isBatchFile(path string) bool { return batchName.MatchString(path) }

// batchCommandLine returns the command line with which cmd.exe hands a batch file its arguments unchanged.
func batchCommandLine(path string, args []string) (string, error) {
	words := []string{batchQuote(path)}
	for _, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", errors.New("a .cmd or .bat file cannot take an argument with a line break")
		}
		if !plainWord.MatchString(arg) {
			arg = batchQuote(arg)
		}
		words = append(words, arg)
	}
	// /d skips the registry's AutoRun commands, /v:OFF makes ! plain, and /s takes off only the outer quotes.
	return `cmd.exe /d /e:ON /v:OFF /s /c "` + strings.Join(words, " ") + `"`, nil
}

// batchQuote doubles a quote, since cmd.exe knows no backslash before one. It has no escape for %
// either, so each is followed by an empty part of %cd%, which keeps %NAME% from being read as a variable.
func batchQuote(arg string) string {
	arg = backslashesAtQuote.ReplaceAllString(arg, `$1$1$2`)
	return `"` + strings.NewReplacer(`"`, `""`, `%`, `%%cd:~,%`).Replace(arg) + `"`
}
