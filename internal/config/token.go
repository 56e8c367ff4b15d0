package config

import (
	"errors"
	"os"
	"strings"
)

// ReadToken takes a token alone, or the one line of a bridge's own token file that has it.
func ReadToken(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	var lines [][]string
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			lines = append(lines, words)
		}
	}
	if len(lines) != 1 || len(lines[0]) > 2 {
		return "", errors.New(file + " must have one line, with a token or with PRINCIPAL TOKEN")
	}
	return lines[0][len(lines[0])-1], nil
}
