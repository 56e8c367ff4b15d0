package openai

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file has what Open WebUI and LibreChat do to a conversation. Their requests
// that are no part of one are in background.go.

// chatHeaders carry a front end's id for its chat. Open WebUI sends the first itself,
// and LibreChat can be set to send the second.
var chatHeaders = []string{"X-OpenWebUI-Chat-Id", "X-LibreChat-Conversation-Id"}

// chatID returns nothing for what they send in the place of an id: for a chat that is not
// saved, or not yet, or a variable that was not filled in.
func chatID(header http.Header) string {
	for _, name := range chatHeaders {
		id := header.Get(name)
		unsaved := slices.Contains([]string{"", "local", "new", "null", "None", "undefined"}, id) || strings.HasPrefix(id, "local:") || strings.HasPrefix(id, "temporary:")
		if !unsaved && !strings.HasPrefix(id, "{{") {
			return id
		}
	}
	return ""
}

// reasoningBlock matches the forms in which reasoning comes back within a reply's text.
var reasoningBlock = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)(<think>.*?</think>|<thinking>.*?</thinking>|<details\s+type="reasoning".*?</details>|:::thinking\n.*?\n:::)\s*`)
})

func withoutReasoning(text string) string { return reasoningBlock().ReplaceAllString(text, "") }

// withoutRetrieval returns what the user typed, from a message to which Open WebUI has
// added its retrieval template. It does so only while the message is the latest.
//
// The template holds documents, whose text must never pass for the user's. So only what
// stands outside the first opening tag and the last closing one counts.
func withoutRetrieval(text string) (typed string, wrapped bool) {
	first := strings.Index(text, "<context>")
	_, after, closed := cutLast(text, "</context>")
	if first < 0 || !closed || !strings.Contains(text[first:], "<source") && !strings.Contains(text[:first], taskHeading) {
		return text, false
	}
	// Older templates repeat the message in tags of their own, and some versions put it first.
	if _, quoted, found := strings.Cut(after, "<user_query>"); found {
		quoted, after, _ = cutLast(quoted, "</user_query>")
		if strings.TrimSpace(after) == "" {
			after = quoted
		}
	}
	if before, _, found := strings.Cut(text[:first], taskHeading); found && strings.TrimSpace(before) != "" {
		after = before
	}
	return strings.TrimSpace(after), true
}

// taskHeading begins each of Open WebUI's own prompts.
const taskHeading = "### Task:"

func cutLast(text, separator string) (before, after string, found bool) {
	i := strings.LastIndex(text, separator)
	if i < 0 {
		return text, "", false
	}
	return text[:i], text[i+len(separator):], true
}
