package aisdk

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file has the habits of assistant-ui's transport.

// placeholderIDs are what its older versions send as the id of every chat.
var placeholderIDs = []string{"DEFAULT_THREAD_ID", "__DEFAULT_ID__"}

// threadOf returns the thread of a chat. One that has no id of its own is known by its
// first message, whose id is random.
func threadOf(chat string, sent []sentMessage) string {
	if !slices.Contains(placeholderIDs, chat) {
		return chat
	}
	i := slices.IndexFunc(sent, func(m sentMessage) bool { return m.Role == model.User })
	if i < 0 || sent[i].ID == "" {
		return ""
	}
	return uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%q %q", sent[i].ID, sent[i].Text())).String()
}

// readPageContext finds the page's instructions and tools among the app's properties.
// Keys of those names that have another shape mean something else.
func readPageContext(req *bridge.Request, agentProtocol string) {
	properties := jsonx.Parse(req.Properties)
	// An AI SDK agent reads the key itself, and may refuse a system message.
	if system := properties.String("system"); system != "" && agentProtocol != protocol {
		req.Messages = slices.Insert(req.Messages, 0, model.Message{Role: model.System, Parts: []model.Part{model.Text{Text: system}}})
	}
	var described map[string]struct {
		Description string     `json:"description"`
		Parameters  model.JSON `json:"parameters"`
	}
	if !jsonx.IsObject(properties.Peek("tools")) || jsonx.Unmarshal(properties.Peek("tools"), &described) != nil {
		return
	}
	var tools []model.Tool
	for _, name := range slices.Sorted(maps.Keys(described)) {
		tool := described[name]
		if tool.Parameters == nil && tool.Description == "" {
			return
		}
		tools = append(tools, model.Tool{Name: name, Description: tool.Description, Parameters: tool.Parameters})
	}
	req.Tools = tools
}
