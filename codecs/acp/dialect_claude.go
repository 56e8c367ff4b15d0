package acp

import "agentbridge/internal/wire/jsonx"

// These are the habits of Claude's adapter, which keeps its own members in _meta.

// startsTask reports whether a call's update tells of a command or a sub-agent that goes on in the background.
func startsTask(update *jsonx.Object) bool {
	if update.Peek("_meta") == nil {
		return false
	}
	response := update.Object("_meta").Object("claudeCode").Object("toolResponse")
	return response.String("backgroundTaskId") != "" || response.Bool("isAsync")
}

// originOf returns what led to the reply that a usage_update ends. It is empty for one that ends none.
func originOf(m *message) string {
	return jsonx.Parse(m.update).Object("_meta").Object("_claude/origin").String("kind")
}

func claudeToolName(update *jsonx.Object) string {
	return update.Object("_meta").Object("claudeCode").String("toolName")
}
