package acp

import (
	"bytes"
	"regexp"
	"strings"

	"agentbridge/internal/wire/jsonx"
)

// These are the habits of Gemini CLI, which is known by the name that it gives.

func isGemini(agent string) bool { return strings.HasPrefix(strings.ToLower(agent), "gemini") }

// geminiID finds a tool's name in the id of its call.
var geminiID = regexp.MustCompile(`^(\w+?)(?:-\d{10}|__)`)

const geminiModePrefix = "[MODE_UPDATE] "

var geminiModeText = regexp.MustCompile(`^` + regexp.QuoteMeta(geminiModePrefix) + `(\w+)$`)

// geminiMode returns the mode that a chunk of text tells of, which is Gemini CLI's current_mode_update.
func geminiMode(quoted []byte) string {
	if !bytes.Contains(quoted, []byte(geminiModePrefix)) {
		return ""
	}
	if found := geminiModeText.FindStringSubmatch(jsonx.ToText(quoted)); found != nil {
		return found[1]
	}
	return ""
}
