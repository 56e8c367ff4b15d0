package policy

import (
	"regexp"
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

func readCall(principal string, context model.ToolCallContext, withCommands bool) call {
	c := call{ToolCallContext: context, principal: principal, script: script{plain: true}}
	if withCommands {
		c.readCommands()
	}
	if len(c.commands) == 0 {
		c.commands = []command{{unreadable: c.Kind == "execute" || c.Name == "" && c.Kind == ""}}
	}
	return c
}

func (c *call) readCommands() {
	input := members(c.Input)
	for _, name := range []string{"command", "cmd"} {
		var words []string
		if line, isText := jsonx.Unquote(input[name]); isText {
			c.addLine(line, 0)
		} else if jsonx.Unmarshal(input[name], &words) == nil && len(words) > 0 {
			c.addCommand(command{words: words, known: len(words)}, 0)
		}
	}
	// Gemini CLI sends no input when it asks, and gives the command as the title.
	if len(c.commands) == 0 && c.Name == "run_shell_command" && c.Kind == "execute" {
		c.addLine(c.Title, 0)
	}
}

var shellName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[^A-Za-z])(?i:(ba|z)?sh|shell|exec|execute|command|cmd|terminal|run)($|[^a-z])|(Shell|Bash|Command|Terminal)($|[^a-z])`)
})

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
