package openai

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A front end asks the chat's model for a title, tags and more, and quotes the chat in
// its prompt. An agent would take that for a task, and most cannot be kept from their
// tools. So the bridge answers these itself, with the least that the front end accepts.

// taskHeader names the task, where Open WebUI is set to send it. It is empty for the chat itself.
const taskHeader = "X-OpenWebUI-Task"

// openWebUITasks are by the name in that header. member is what the task's own prompt wants back.
var openWebUITasks = []struct {
	name, member string
	value        func(prompt string) any
}{
	{"follow_up_generation", "follow_ups", none},
	{"tags_generation", "tags", none},
	{"query_generation", "queries", none}, // it then searches for the message itself
	{"function_calling", "tool_calls", none},
	{"title_generation", "title", func(prompt string) any { return titleFor(prompt) }},
	{"image_prompt_generation", "prompt", func(prompt string) any { return lastOf(userLines(prompt)) }},
	{"autocomplete_generation", "text", func(string) any { return "" }},
}

func none(string) any { return []string{} }

var (
	// plainTitlePrompt matches LibreChat's prompts for a title, and Open WebUI's older ones.
	plainTitlePrompt = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(Provide a concise, 5-word-or-less title|Please generate a concise(, 5-word-or-less)? title|` +
			`Create a concise, 3-5 word (title|phrase)|Write a concise title for this conversation)`)
	})
	userLine = regexp.MustCompile(`(?m)^(?:USER|User|Prompt):\s*"?(.*?)"?$`)
)

const (
	structuredTitlePrompt = "Analyze this conversation and provide:\n1. The detected language"
	emojiPrompt           = "Your task is to reflect the speaker's likely facial expression"
	toolsPrompt           = "Your task is to choose and return the correct tool(s)"
)

// backgroundReply returns the reply to a request that no person has made.
func backgroundReply(req bridge.Request) (text string, isTask bool) {
	if len(req.Messages) == 0 {
		return "", false
	}
	prompt := strings.TrimSpace(req.Messages[len(req.Messages)-1].Text())
	task := req.Header.Get(taskHeader)
	if strings.HasPrefix(task, "{{") { // a version that does not know the variable
		task = ""
	}
	if task == "" && slices.ContainsFunc(req.Messages, func(m model.Message) bool { return m.Role == model.Assistant }) {
		return "", false
	}
	// What follows the instructions is quoted, and may be anything.
	instructions, _, quotesChat := strings.Cut(prompt, "<chat_history>")
	quotesChat = quotesChat && !strings.Contains(instructions, "<context>") &&
		(strings.HasPrefix(prompt, taskHeading) || strings.HasSuffix(prompt, "</chat_history>") && userLine.MatchString(prompt))
	first := req.Messages[0]
	switch {
	case plainTitlePrompt().MatchString(prompt) && (quotesChat || userLine.MatchString(prompt) || first.Role == model.System):
		return titleFor(prompt), true
	case strings.HasPrefix(prompt, structuredTitlePrompt):
		return string(jsonx.Marshal(object{"language": "", "title": titleFor(prompt)})), true
	case task == "emoji_generation" || strings.HasPrefix(prompt, emojiPrompt):
		return "", true
	case first.Role == model.System && strings.HasPrefix(first.Text(), "Available Tools:") && strings.Contains(first.Text(), toolsPrompt):
		task = "function_calling"
	case task == "" && !quotesChat:
		return "", false
	}
	for _, known := range openWebUITasks {
		if task == known.name || task == "" && strings.Contains(instructions, `"`+known.member+`"`) {
			return string(jsonx.Marshal(object{known.member: known.value(prompt)})), true
		}
	}
	if strings.Contains(strings.ToLower(instructions), "title") {
		return string(jsonx.Marshal(object{"title": titleFor(prompt)})), true
	}
	return "{}", true
}

// userLines returns the first line of each of the user's messages that a prompt quotes.
func userLines(prompt string) (lines []string) {
	if _, chat, found := strings.Cut(prompt, "<chat_history>"); found {
		prompt = chat
	}
	for _, match := range userLine.FindAllStringSubmatch(prompt, -1) {
		lines = append(lines, match[1])
	}
	return lines
}

func lastOf(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return lines[len(lines)-1]
}

// titleFor is the start of the first message that a prompt quotes.
func titleFor(prompt string) string {
	const mostWords, mostLetters = 6, 60
	words := strings.Fields(cmp.Or(userLines(prompt)...))
	letters := []rune(strings.Join(words[:min(len(words), mostWords)], " "))
	return cmp.Or(string(letters[:min(len(letters), mostLetters)]), "New chat")
}
