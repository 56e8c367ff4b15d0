package aisdk

import (
	"cmp"
	"strings"
	"time"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// What the AI SDK has no chunk for travels in data parts, provider metadata and
// message metadata. This file holds those forms, for writing and for reading.
const (
	// namespace is our key in provider metadata and in message metadata.
	namespace = "agentbridge"
	// ownID starts the id of each data part, text and tool call that the bridge made
	// up, so that an app's own "data-state" is never mistaken for ours.
	ownID = namespace + ":"

	approvalTool = "request_approval"
	inputTool    = "request_input"

	// parkedText is the error that a running call shows while its run is paused.
	parkedText = "Paused until you answer."
	// cancelledText ends a cancelled run in v4, which has no abort.
	cancelledText = "The run was cancelled."
	failedText    = "The tool failed."
	deniedText    = "The user did not approve this call."
)

// The names of our data parts.
const (
	statePart    = "state"
	activityPart = "activity"
	subagentPart = "subagent"
	stepPart     = "step"
	askPart      = "ask"
	progressPart = "progress"
	filePart     = "file"
	rawPart      = "raw"
)

// notes is our provider metadata on a text, a call or a file.
type notes struct {
	Subagent   string `json:"subagent,omitzero"`
	Title      string `json:"title,omitzero"`
	Kind       string `json:"kind,omitzero"`
	Unnamed    bool   `json:"unnamed,omitzero"`
	Filename   string `json:"filename,omitzero"`
	ToolCallID string `json:"toolCallId,omitzero"`
}

type activityData struct {
	Type     string     `json:"activityType"`
	Content  model.JSON `json:"content,omitzero"`
	Subagent string     `json:"subagent,omitzero"`
}

// The states of a step or a sub-agent.
const (
	running   = "running"
	suspended = "suspended"
	done      = "done"
	failed    = "failed"
)

type stepData struct {
	Name     string `json:"name"`
	Status   string `json:"status"`
	Subagent string `json:"subagent,omitzero"`
}

type subagentData struct {
	Name        string     `json:"name"`
	Status      string     `json:"status"`
	Description string     `json:"description,omitzero"`
	Parent      string     `json:"parent,omitzero"`
	ToolCallID  string     `json:"toolCallId,omitzero"`
	Result      model.JSON `json:"result,omitzero"`
	Error       string     `json:"error,omitzero"`
}

type fileData struct {
	URL       string `json:"url"`
	MediaType string `json:"mediaType,omitzero"`
	notes
}

type rawData struct {
	Protocol string     `json:"protocol"`
	Name     string     `json:"name"`
	Value    model.JSON `json:"value,omitzero"`
}

type askData struct {
	Kind       model.AskKind `json:"kind"`
	Prompt     string        `json:"prompt,omitzero"`
	Schema     model.JSON    `json:"schema,omitzero"`
	Options    []optionData  `json:"options,omitempty"`
	URL        string        `json:"url,omitzero"`
	Expires    time.Time     `json:"expires,omitzero"`
	ToolCallID string        `json:"toolCallId,omitzero"`
	Subagent   string        `json:"subagent,omitzero"`
}

type optionData struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Allow  bool   `json:"allow"`
	Always bool   `json:"always,omitzero"`
}

func describeAsk(ask model.Ask) askData {
	data := askData{Kind: ask.Kind, Prompt: ask.Prompt, Schema: ask.Schema, URL: ask.URL, ToolCallID: ask.Call.ID, Subagent: ask.Subagent}
	if year := ask.Expires.UTC().Year(); year > 1 && year <= 9999 { // others have no RFC 3339 form
		data.Expires = ask.Expires.UTC()
	}
	for _, option := range ask.Options {
		data.Options = append(data.Options, optionData(option))
	}
	return data
}

func (d askData) ask(id string) model.Ask {
	ask := model.Ask{ID: id, Kind: d.Kind, Prompt: d.Prompt, Schema: d.Schema, URL: d.URL, Expires: d.Expires, Subagent: d.Subagent}
	ask.Call.ID = d.ToolCallID
	for _, option := range d.Options {
		ask.Options = append(ask.Options, model.Option(option))
	}
	return ask
}

// standIn is the tool call on which a client answers an ask that has no call of its own.
func standIn(ask model.Ask, id string) model.ToolCallContext {
	name := inputTool
	if ask.Kind == model.Approval {
		name = approvalTool
	}
	input := jsonx.Open(nil).String("prompt", ask.Prompt).Raw("schema", ask.Schema).Close()
	return model.ToolCallContext{ID: ownID + id, Name: name, Input: input}
}

// ending is our message metadata: what one run returned and used.
type ending struct {
	Usage    []usageData `json:"usage,omitempty"`
	Result   model.JSON  `json:"result,omitzero"`
	Awaiting bool        `json:"awaiting,omitzero"`
}

// usageData has the names of the AI SDK's LanguageModelUsage.
type usageData struct {
	Provider   string `json:"provider,omitzero"`
	Model      string `json:"model,omitzero"`
	Input      int64  `json:"inputTokens,omitzero"`
	Output     int64  `json:"outputTokens,omitzero"`
	Total      int64  `json:"totalTokens,omitzero"`
	Reasoning  int64  `json:"reasoningTokens,omitzero"`
	CacheRead  int64  `json:"cachedInputTokens,omitzero"`
	CacheWrite int64  `json:"cacheWriteTokens,omitzero"`
}

func (u *usageData) add(usages []model.Usage) {
	for _, more := range usages {
		u.Input += more.Input
		u.Output += more.Output
		u.Total += cmp.Or(more.Total, more.Input+more.Output)
		u.Reasoning += more.Reasoning
		u.CacheRead += more.CacheRead
		u.CacheWrite += more.CacheWrite
	}
}

// readUsage reads a LanguageModelUsage of any version.
func readUsage(o *jsonx.Object) []model.Usage {
	input, output := o.Object("inputTokenDetails"), o.Object("outputTokenDetails")
	usage := model.Usage{
		Input:      cmp.Or(o.Int("inputTokens"), o.Int("promptTokens")),
		Output:     cmp.Or(o.Int("outputTokens"), o.Int("completionTokens")),
		Total:      o.Int("totalTokens"),
		Reasoning:  cmp.Or(o.Int("reasoningTokens"), output.Int("reasoningTokens")),
		CacheRead:  cmp.Or(o.Int("cachedInputTokens"), input.Int("cacheReadTokens")),
		CacheWrite: input.Int("cacheWriteTokens"),
	}
	if usage == (model.Usage{}) {
		return nil
	}
	return []model.Usage{usage}
}

// usageIn finds usage where the AI SDK's guides put it in message metadata.
func usageIn(metadata []byte) []model.Usage {
	o := jsonx.Parse(metadata)
	if usage := readUsage(o.Object("usage")); usage != nil {
		return usage
	}
	return readUsage(o.Object("totalUsage"))
}

// ownData is a data part of ours.
func ownData(name, id string, value any) model.Data {
	return model.Data{Name: name, ID: ownID + id, Value: jsonx.Marshal(value), Transient: name == stepPart || name == rawPart}
}

// readOwnData returns the event that a data part of ours stands for, or nil if the
// part is the app's.
func readOwnData(data model.Data) model.ChatEvent {
	id, own := strings.CutPrefix(data.ID, ownID)
	if !own {
		return nil
	}
	switch data.Name {
	case statePart:
		return model.StateSnapshot{Value: data.Value}
	case progressPart:
		return model.ToolProgress{ID: id, Output: data.Value}
	case activityPart:
		return readAs(data, func(d activityData) model.ChatEvent {
			return model.Activity{ID: id, Type: d.Type, Content: d.Content, Subagent: d.Subagent}
		})
	case askPart:
		return readAs(data, func(d askData) model.ChatEvent { return model.Asked{Ask: d.ask(id)} })
	case rawPart:
		return readAs(data, func(d rawData) model.ChatEvent { return model.Raw{Protocol: d.Protocol, Name: d.Name, Value: d.Value} })
	case stepPart:
		return readAs(data, func(d stepData) model.ChatEvent {
			if d.Status == running {
				return model.StepStart{Name: d.Name, Subagent: d.Subagent}
			}
			return model.StepEnd{Name: d.Name, Subagent: d.Subagent}
		})
	case subagentPart:
		return readAs(data, func(d subagentData) model.ChatEvent {
			if d.Status == running {
				return model.SubagentStart{ID: id, Name: d.Name, Description: d.Description, Parent: d.Parent, CallID: d.ToolCallID}
			}
			return model.SubagentEnd{ID: id, Result: d.Result, Error: d.Error, Suspended: d.Status == suspended}
		})
	default:
		return nil
	}
}

func readAs[T any](data model.Data, event func(T) model.ChatEvent) model.ChatEvent {
	var value T
	if jsonx.Unmarshal(data.Value, &value) != nil {
		return nil
	}
	return event(value)
}

// without returns an object less some members, or nil if none is left.
func without(object []byte, names ...string) []byte {
	if object == nil {
		return nil
	}
	o := jsonx.Parse(object)
	o.Skip(names...)
	return o.Rest()
}

// only returns some members of an object, or nil if it has none of them.
func only(object []byte, names ...string) []byte {
	if object == nil {
		return nil
	}
	o, b := jsonx.Parse(object), jsonx.Open(nil)
	for _, name := range names {
		b = b.Raw(name, o.Peek(name))
	}
	if kept := b.Close(); len(kept) > len("{}") {
		return kept
	}
	return nil
}

// orNull is for members that the clients require.
func orNull(value []byte) []byte {
	if len(value) == 0 {
		return []byte("null")
	}
	return value
}
