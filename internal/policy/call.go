package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A call is what rules are matched against.
type call struct {
	model.ToolCallContext
	principal string
	// It has at least one command, which has no words if the call is not a shell's.
	script
}

func readCall(principal string, context model.ToolCallContext) call {
	c := call{ToolCallContext: context, principal: principal, script: script{plain: true}}
	c.readCommands()
	if len(c.commands) == 0 {
		runsOne := c.Kind == "execute" || c.isShell() && surelyShell.MatchString(c.Name)
		c.commands = []command{{unreadable: runsOne || c.Name == "" && c.Kind == ""}}
	}
	return c
}

// commandMembers are those of an input that may hold its command.
var commandMembers = []string{"command", "cmd"}

func (c *call) readCommands() {
	input := members(c.Input)
	var args []string
	if given := input["args"]; !isEmpty(given) && jsonx.Unmarshal(given, &args) != nil || !isEmpty(input["env"]) || !isEmpty(input["permissions"]) {
		c.plain = false
	}
	for _, name := range commandMembers {
		var words []string
		if line, isText := jsonx.Unquote(input[name]); isText {
			c.addLine(line+quoted(args), 0)
		} else if jsonx.Unmarshal(input[name], &words) == nil && len(words) > 0 {
			words = append(words, args...)
			c.addCommand(command{words: words, known: len(words)}, 0)
		}
	}
	// Gemini CLI sends no input when it asks, and gives the command as the title.
	if len(c.commands) == 0 && c.Name == "run_shell_command" && c.Kind == "execute" {
		c.addLine(c.Title, 0)
	}
}

func isEmpty(value model.JSON) bool {
	return jsonx.IsNull(value) || slices.ContainsFunc([]string{`{}`, `[]`, `""`}, func(empty string) bool { return jsonx.Equal(value, model.JSON(empty)) })
}

// quoted returns words as they would follow a command in a line.
func quoted(words []string) string {
	var b strings.Builder
	for _, word := range words {
		b.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
	}
	return b.String()
}

var shellName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[^A-Za-z])(?i:(ba|z)?sh|shell|exec|execute|command|cmd|terminal|run)($|[^a-z])|(Shell|Bash|Command|Terminal)($|[^a-z])`)
})

// surelyShell leaves out names such as run_query, which may run no command at all.
var surelyShell = regexp.MustCompile(`(?i)bash|shell|terminal`)

// isShell keeps a model from having any tool allowed by adding a harmless command to its input.
func (c call) isShell() bool {
	return c.Kind == "execute" || (c.Kind == "" || c.Kind == "other") && shellName().MatchString(c.Name)
}

func members(object model.JSON) (found map[string]model.JSON) {
	_ = jsonx.Unmarshal(object, &found) // any other value has none
	return found
}

// member returns the text of a member of the input, or of each of its items. A name with dots may be a path.
func (c call) member(name string) []string {
	value := members(c.Input)[name]
	if value == nil {
		value = c.Input
		for step := range strings.SplitSeq(name, ".") {
			value = members(value)[step]
		}
	}
	if jsonx.IsNull(value) {
		return nil
	}
	var items []model.JSON
	if jsonx.Unmarshal(value, &items) != nil {
		items = []model.JSON{value}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = jsonx.ToText(item)
	}
	return texts
}
