package mcp

import (
	"agentbridge/model"
)

// The keys of _meta that the bridge writes and reads. A host that knows none of them misses only detail.
const (
	// metaUpdate is on a progress notification, and says what its message stands for.
	metaUpdate = "agentbridge/update"
	// metaApproval is on an elicitation that asks for an approval.
	metaApproval = "agentbridge/approval"
	// metaOutcome is on a result.
	metaOutcome = "agentbridge/outcome"
	// metaSession is on a result, and has the agent's commands and options when those are news.
	metaSession = "agentbridge/session"
	// metaPart is on a block of a result that is not what its type alone would say.
	metaPart = "agentbridge/part"
	// metaProperties is on a call, and holds the app's own properties.
	metaProperties = "agentbridge/properties"
)

// The types of update. For the first two, the notification's message is the next piece of the text.
const (
	updateText      = "text"
	updateReasoning = "reasoning"
	updateCall      = "tool_call"
	updateProgress  = "tool_progress"
	updateResult    = "tool_result"
	updateActivity  = "activity"
	updateStep      = "step"
)

type update struct {
	Type string `json:"type"`
	wireCall
	Output model.JSON `json:"output,omitzero"`
	Error  string     `json:"error,omitzero"`
	Denied bool       `json:"denied,omitzero"`
}

// wireCall is a tool call, or an activity, whose type is then the name.
type wireCall struct {
	ID    string     `json:"id,omitzero"`
	Name  string     `json:"name,omitzero"`
	Title string     `json:"title,omitzero"`
	Kind  string     `json:"kind,omitzero"`
	Input model.JSON `json:"input,omitzero"`
}

func writeCall(call model.ToolCallContext) wireCall {
	return wireCall{ID: call.ID, Name: call.Name, Title: call.Title, Kind: call.Kind, Input: call.Input}
}

func (c wireCall) read() model.ToolCallContext {
	if c.ID == "" {
		return model.ToolCallContext{}
	}
	return model.ToolCallContext{ID: c.ID, Name: c.Name, Title: c.Title, Kind: c.Kind, Input: c.Input, Executor: model.ByAgent}
}

type approval struct {
	Call    wireCall     `json:"call,omitzero"`
	Prompt  string       `json:"prompt,omitzero"`
	Options []wireOption `json:"options,omitzero"`
}

type wireOption struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Allow  bool   `json:"allow"`
	Always bool   `json:"always,omitzero"`
}

// The statuses of an outcome, beside those of [model.Outcome].
const (
	unfinished = "unfinished"
	awaiting   = "awaiting_reply"
)

type outcome struct {
	Status string `json:"status"`
	Thread string `json:"thread,omitzero"`
	// Resume is the argument of the call that collects the rest.
	Resume string      `json:"resume,omitzero"`
	Usage  []wireUsage `json:"usage,omitzero"`
}

type wireUsage struct {
	Provider   string `json:"provider,omitzero"`
	Model      string `json:"model,omitzero"`
	Input      int64  `json:"input,omitzero"`
	Output     int64  `json:"output,omitzero"`
	Total      int64  `json:"total,omitzero"`
	Reasoning  int64  `json:"reasoning,omitzero"`
	CacheRead  int64  `json:"cacheRead,omitzero"`
	CacheWrite int64  `json:"cacheWrite,omitzero"`
}

// The types of part.
const (
	partNote   = "note" // the bridge's own words
	partError  = "error"
	partFile   = "file"
	partSource = "source"
	partData   = "data"
)

type part struct {
	Type string `json:"type"`
	Name string `json:"name,omitzero"`
	ID   string `json:"id,omitzero"`
}

// What a tool gives that has no name of its own.
const (
	// structuredData names the data part that holds a result's structuredContent.
	structuredData = "structuredContent"
	// progressActivity is the type of the activity that holds a tool's plain progress.
	progressActivity = "progress"
)
