package llm

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"agentbridge/model"
)

// longestName is the most that every provider takes.
const longestName = 64

// toolNames has the names of the tools that the model knows by another, because a provider would refuse their own.
type toolNames struct {
	toShown, toReal map[string]string
}

func newToolNames(tools []model.Tool) toolNames {
	names := toolNames{toShown: map[string]string{}, toReal: map[string]string{}}
	taken := map[string]bool{}
	for _, tool := range tools {
		taken[tool.Name] = true
	}
	for _, tool := range tools {
		shown := portableName(tool.Name)
		if shown == tool.Name {
			continue
		}
		if taken[shown] {
			shown = withDigest(shown, tool.Name)
		}
		taken[shown] = true
		names.toShown[tool.Name], names.toReal[shown] = shown, tool.Name
	}
	return names
}

// shown also serves for an earlier call of a tool that is gone.
func (n toolNames) shown(name string) string {
	if shown, ok := n.toShown[name]; ok {
		return shown
	}
	return portableName(name)
}

func (n toolNames) real(shown string) string {
	if name, ok := n.toReal[shown]; ok {
		return name
	}
	return shown
}

// portableName begins with a letter or an underscore, as Gemini demands.
func portableName(name string) string {
	name = SafeName(name)
	if name == "" || strings.ContainsAny(name[:1], "-0123456789") {
		name = "_" + name
	}
	return fitName(name)
}

func fitName(name string) string {
	if len(name) > longestName {
		return withDigest(name, name)
	}
	return name
}

// withDigest tells a name from others that were made of different originals.
func withDigest(name, original string) string {
	digest := sha256.Sum256([]byte(original))
	return fmt.Sprintf("%s_%x", name[:min(len(name), longestName-9)], digest[:4])
}

// SafeName replaces the characters that some provider refuses in the name or the id of a call.
func SafeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}
