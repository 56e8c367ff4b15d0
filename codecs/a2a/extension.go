package a2a

import (
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// What neither A2A nor ADK's convention has a form for travels in an A2A
// extension, whose names are public and fixed.
const (
	extensionURI = "urn:agentbridge:a2a:v1"
	noteKey      = "agentbridge"
)

// A note is the extension's entry in a metadata object. Side content is a data
// part that holds a note, with only the Type in its metadata.
type note struct {
	Type        string         `json:"type,omitzero"`
	ID          string         `json:"id,omitzero"`
	Name        string         `json:"name,omitzero"`
	Title       string         `json:"title,omitzero"`
	Description string         `json:"description,omitzero"`
	Kind        string         `json:"kind,omitzero"`
	Executor    model.Executor `json:"executor,omitzero"`
	Subagent    string         `json:"subagent,omitzero"`
	Parent      string         `json:"parent,omitzero"`
	CallID      string         `json:"callId,omitzero"`
	URL         string         `json:"url,omitzero"`
	MediaType   string         `json:"mediaType,omitzero"`
	Protocol    string         `json:"protocol,omitzero"`
	Value       model.JSON     `json:"value,omitzero"`
	Native      *native        `json:"native,omitzero"`

	// Of a piece of reasoning or of a call's input. Offset counts bytes of UTF-8.
	Text   string `json:"text,omitzero"`
	Offset int    `json:"offset,omitzero"`
	Last   bool   `json:"last,omitzero"`

	// Of results, asks, answers and endings.
	Wrapped   bool          `json:"wrapped,omitzero"`
	Error     string        `json:"error,omitzero"`
	Code      string        `json:"code,omitzero"`
	Denied    bool          `json:"denied,omitzero"`
	Suspended bool          `json:"suspended,omitzero"`
	Transient bool          `json:"transient,omitzero"`
	Files     []noteFile    `json:"files,omitzero"`
	Options   []noteOption  `json:"options,omitzero"`
	Option    string        `json:"option,omitzero"`
	Verdict   model.Verdict `json:"verdict,omitzero"`
	Expires   string        `json:"expires,omitzero"`
	Usage     []noteUsage   `json:"usage,omitzero"`
}

// native is what another protocol said beside the content, for that protocol's clients.
type native struct {
	Protocol string     `json:"protocol"`
	Value    model.JSON `json:"value"`
}

type noteFile struct {
	Name      string `json:"filename,omitzero"`
	MediaType string `json:"mediaType,omitzero"`
	Base64    string `json:"raw,omitzero"`
	URL       string `json:"url,omitzero"`
}

type noteOption struct {
	ID     string `json:"id"`
	Name   string `json:"name,omitzero"`
	Allow  bool   `json:"allow,omitzero"`
	Always bool   `json:"always,omitzero"`
}

type noteUsage struct {
	Provider   string `json:"provider,omitzero"`
	Model      string `json:"model,omitzero"`
	Input      int64  `json:"inputTokens,omitzero"`
	Output     int64  `json:"outputTokens,omitzero"`
	Total      int64  `json:"totalTokens,omitzero"`
	Reasoning  int64  `json:"reasoningTokens,omitzero"`
	CacheRead  int64  `json:"cacheReadTokens,omitzero"`
	CacheWrite int64  `json:"cacheWriteTokens,omitzero"`
}

// The types of note that mark a text part as no part of the conversation.
const (
	noteQuestion     = "question"
	noteInstructions = "instructions"
)

// The types of side content.
const (
	noteToolStart     = "tool_start"
	noteToolInput     = "tool_input"
	noteToolProgress  = "tool_progress"
	noteSource        = "source"
	noteState         = "state"
	noteStateDelta    = "state_delta"
	noteActivity      = "activity"
	noteActivityDelta = "activity_delta"
	noteStepStart     = "step_start"
	noteStepEnd       = "step_end"
	noteSubagentStart = "subagent_start"
	noteSubagentEnd   = "subagent_end"
	noteMetadata      = "metadata"
	noteRaw           = "raw"
)

// noteIn reads the note in metadata, and reports whether there is one.
func noteIn(metadata map[string]any) (_ note, ok bool) {
	value := member(metadata, noteKey)
	if value == nil {
		return note{}, false
	}
	var n note // it is allocated here, and so not for each token
	if jsonx.Unmarshal(value, &n) != nil {
		return note{}, false
	}
	return n, true
}

// addTo puts the note into metadata, which may be nil, unless it says nothing.
func (n note) addTo(metadata map[string]any) map[string]any {
	value := jsonx.Marshal(n)
	if string(value) == "{}" {
		return metadata
	}
	return with(metadata, noteKey, value)
}

// part is the note as side content.
func (n note) part() *a2a.Part {
	label := note{Type: n.Type}
	n.Type = ""
	return dataPart(jsonx.Marshal(n), label.addTo(nil))
}

// nativeOf returns another protocol's extra. A2A's own is written out in place.
func nativeOf(extra *model.Extra) *native {
	if extra == nil || extra.Protocol == kind {
		return nil
	}
	return &native{extra.Protocol, extra.Value}
}

func (n *native) extra() *model.Extra {
	if n == nil || !jsonx.IsObject(n.Value) {
		return nil
	}
	return &model.Extra{Protocol: n.Protocol, Value: n.Value}
}

// sideNote returns the note for an event that is side content.
func sideNote(event any) (n note, ok bool) {
	var extra *model.Extra
	switch e := event.(type) {
	case model.ToolProgress:
		n, extra = note{Type: noteToolProgress, ID: e.ID, Value: e.Output}, e.Extra
	case model.Source:
		n, extra = note{Type: noteSource, ID: e.ID, Title: e.Title, URL: e.URL, MediaType: e.MediaType, Name: e.Filename}, e.Extra
	case model.StateSnapshot:
		n, extra = note{Type: noteState, Value: e.Value}, e.Extra
	case model.StateDelta:
		n, extra = note{Type: noteStateDelta, Value: e.Patch}, e.Extra
	case model.Activity:
		n, extra = note{Type: noteActivity, ID: e.ID, Kind: e.Type, Value: e.Content, Subagent: e.Subagent}, e.Extra
	case model.ActivityDelta:
		n, extra = note{Type: noteActivityDelta, ID: e.ID, Kind: e.Type, Value: e.Patch, Subagent: e.Subagent}, e.Extra
	case model.StepStart:
		n, extra = note{Type: noteStepStart, Name: e.Name, Subagent: e.Subagent}, e.Extra
	case model.StepEnd:
		n, extra = note{Type: noteStepEnd, Name: e.Name, Subagent: e.Subagent}, e.Extra
	case model.SubagentStart:
		n, extra = note{Type: noteSubagentStart, ID: e.ID, Name: e.Name, Description: e.Description, Parent: e.Parent, CallID: e.CallID}, e.Extra
	case model.SubagentEnd:
		n, extra = note{Type: noteSubagentEnd, ID: e.ID, Value: e.Result, Error: e.Error, Suspended: e.Suspended}, e.Extra
	case model.Metadata:
		n = note{Type: noteMetadata, Value: e.Value}
	case model.Raw:
		if e.Redundant {
			return n, false
		}
		n = note{Type: noteRaw, Protocol: e.Protocol, Name: e.Name, Value: e.Value}
	default:
		return n, false
	}
	n.Native = nativeOf(extra)
	return n, true
}

// event is the reverse of [sideNote]. It is nil if the note lacks what its type needs.
func (n note) event() model.ChatEvent {
	extra, isPatch := n.Native.extra(), len(n.Value) > 0 && n.Value[0] == '['
	switch {
	case n.Type == noteToolStart:
		return model.ToolStart{Call: n.call(n.ID, n.Name, nil)}
	case n.Type == noteToolProgress:
		return model.ToolProgress{ID: n.ID, Output: n.Value, Extra: extra}
	case n.Type == noteSource:
		return model.Source{ID: n.ID, Title: n.Title, URL: n.URL, MediaType: n.MediaType, Filename: n.Name, Extra: extra}
	case n.Type == noteState && n.Value != nil:
		return model.StateSnapshot{Value: n.Value, Extra: extra}
	case n.Type == noteStateDelta && isPatch:
		return model.StateDelta{Patch: n.Value, Extra: extra}
	case n.Type == noteActivity && jsonx.IsObject(n.Value):
		return model.Activity{ID: n.ID, Type: n.Kind, Content: n.Value, Subagent: n.Subagent, Extra: extra}
	case n.Type == noteActivityDelta && isPatch:
		return model.ActivityDelta{ID: n.ID, Type: n.Kind, Patch: n.Value, Subagent: n.Subagent, Extra: extra}
	case n.Type == noteStepStart:
		return model.StepStart{Name: n.Name, Subagent: n.Subagent, Extra: extra}
	case n.Type == noteStepEnd:
		return model.StepEnd{Name: n.Name, Subagent: n.Subagent, Extra: extra}
	case n.Type == noteSubagentStart:
		return model.SubagentStart{ID: n.ID, Name: n.Name, Description: n.Description, Parent: n.Parent, CallID: n.CallID, Extra: extra}
	case n.Type == noteSubagentEnd:
		return model.SubagentEnd{ID: n.ID, Result: n.Value, Error: n.Error, Suspended: n.Suspended, Extra: extra}
	case n.Type == noteMetadata && n.Value != nil:
		return model.Metadata{Value: n.Value}
	case n.Type == noteRaw && n.Value != nil:
		return model.Raw{Protocol: n.Protocol, Name: n.Name, Value: n.Value}
	default:
		return nil
	}
}

// sideContent reads the note that a data part holds.
func sideContent(part *a2a.Part, label note) (n note) {
	if jsonx.Unmarshal(dataOf(part), &n) != nil {
		return note{}
	}
	n.Type = label.Type
	return n
}

// callNote holds what ADK's function call has no member for.
func callNote(call model.ToolCallContext) note {
	return note{Title: call.Title, Kind: call.Kind, Executor: call.Executor, Subagent: call.Subagent, Native: nativeOf(call.Extra)}
}

func (n note) call(id, name string, input model.JSON) model.ToolCallContext {
	call := model.ToolCallContext{ID: id, Name: name, Title: n.Title, Kind: n.Kind, Input: input, Subagent: n.Subagent, Extra: n.Native.extra()}
	if n.Executor == model.ByAgent || n.Executor == model.ByClient {
		call.Executor = n.Executor
	}
	return call
}

// askNote holds what ADK's requests to the user have no member for.
func askNote(ask model.Ask) note {
	n := note{Kind: string(ask.Kind), CallID: ask.Call.ID, Subagent: ask.Subagent, Native: nativeOf(ask.Extra)}
	n.Options = convert(ask.Options, func(o model.Option) noteOption { return noteOption(o) })
	if !ask.Expires.IsZero() {
		n.Expires = ask.Expires.UTC().Format(time.RFC3339Nano)
	}
	return n
}

func (n note) ask(id string) model.Ask {
	ask := model.Ask{ID: id, Call: model.ToolCallContext{ID: n.CallID}, Subagent: n.Subagent, Extra: n.Native.extra()}
	ask.Options = convert(n.Options, func(o noteOption) model.Option { return model.Option(o) })
	ask.Expires, _ = time.Parse(time.RFC3339Nano, n.Expires) // zero if there is none
	return ask
}

func noteFiles(files []model.File) []noteFile {
	return convert(files, func(f model.File) noteFile { return noteFile{f.Name, f.MediaType, f.Base64, f.URL} })
}

func (n note) files() []model.File {
	return convert(n.Files, func(f noteFile) model.File {
		return model.File{Name: f.Name, MediaType: f.MediaType, Base64: f.Base64, URL: f.URL}
	})
}

// convert maps a slice, and keeps an empty one nil.
func convert[From, To any](from []From, each func(From) To) (to []To) {
	for _, item := range from {
		to = append(to, each(item))
	}
	return to
}
