package agui

import (
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// What AG-UI has no event for travels as a CUSTOM event, and what it has no field
// for under our key in an event's metadata. This file holds those forms.

const (
	namespace = "agentbridge"
	// resultKey is where AG-UI's own middleware marks a failed tool call.
	resultKey = "ag-ui:tool-result"
)

// notes is the value under our key in metadata.
type notes struct {
	// Own tells a CUSTOM event of ours from an app's event of the same name.
	Own       bool   `json:"own,omitzero"`
	ID        string `json:"id,omitzero"`
	Transient bool   `json:"transient,omitzero"`

	Title    string         `json:"title,omitzero"`
	Kind     string         `json:"kind,omitzero"`
	Unnamed  bool           `json:"unnamed,omitzero"`
	Executor model.Executor `json:"executor,omitzero"`
	Denied   bool           `json:"denied,omitzero"`

	URL     string       `json:"url,omitzero"`
	Options []optionNote `json:"options,omitempty"`
	// Input is that of an interrupt's call, if it has changed since it was streamed.
	Input model.JSON `json:"input,omitzero"`
}

type optionNote struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Allow  bool   `json:"allow"`
	Always bool   `json:"always,omitzero"`
}

// metadata returns nil if there is nothing to note.
func (n notes) metadata() []byte {
	value := jsonx.Marshal(n)
	if string(value) == "{}" {
		return nil
	}
	return jsonx.Open(nil).Raw(namespace, value).Close()
}

func readNotes(o *jsonx.Object) (n notes) {
	if metadata := o.Peek("metadata"); metadata != nil {
		_ = jsonx.Unmarshal(jsonx.Parse(metadata).Peek(namespace), &n) // someone else's value is no note
	}
	return n
}

// The names of our CUSTOM events.
const (
	fileEvent         = "file"
	sourceEvent       = "source"
	progressEvent     = "tool_progress"
	revisionEvent     = "tool_revised"
	metadataEvent     = "metadata"
	rawEvent          = "raw"
	subagentEvent     = "subagent_started" // for 0.x clients, like the next
	subagentDoneEvent = "subagent_finished"
)

func fileValue(file model.File, callID string) []byte {
	return jsonx.Open(nil).String("url", codec.FileURL(file)).Optional("mediaType", file.MediaType).
		Optional("filename", file.Name).Optional("toolCallId", callID).Close()
}

func sourceValue(source model.Source) []byte {
	return jsonx.Open(nil).Optional("id", source.ID).Optional("url", source.URL).Optional("title", source.Title).
		Optional("mediaType", source.MediaType).Optional("filename", source.Filename).Close()
}

// readOwn returns the event that a CUSTOM event of ours stands for, or nil.
func readOwn(name string, value []byte, subagent string) model.ChatEvent {
	o := jsonx.Parse(value)
	switch name {
	case fileEvent:
		file := codec.FileAt(o.String("url"), o.String("mediaType"))
		file.Name, file.Subagent = o.String("filename"), subagent
		return file
	case sourceEvent:
		return model.Source{ID: o.String("id"), URL: o.String("url"), Title: o.String("title"), MediaType: o.String("mediaType"), Filename: o.String("filename")}
	case progressEvent:
		return model.ToolProgress{ID: o.String("toolCallId"), Output: o.Raw("output")}
	case revisionEvent:
		return model.ToolInput{Call: model.ToolCallContext{
			ID: o.String("toolCallId"), Name: o.String("name"), Title: o.String("title"), Kind: o.String("kind"), Input: o.Raw("input"),
		}}
	case metadataEvent:
		return model.Metadata{Value: value}
	case rawEvent:
		return model.Raw{Protocol: o.String("protocol"), Name: o.String("name"), Value: o.Raw("value")}
	case subagentEvent:
		return readSubagentStart(o)
	case subagentDoneEvent:
		return readSubagentEnd(o)
	default:
		return nil
	}
}

// rest returns the unread members of an event as an extra.
func rest(o *jsonx.Object) *model.Extra { return codec.Extra(protocol, withoutNulls(o.Rest())) }

// withoutNulls is for 0.x peers, which write null where 1.x clients refuse it.
func withoutNulls(object []byte) []byte {
	if object == nil {
		return nil
	}
	o := jsonx.Parse(object)
	o.SkipNulls()
	return o.Rest()
}

func orNull(value []byte) []byte {
	if len(value) == 0 {
		return []byte("null")
	}
	return value
}
