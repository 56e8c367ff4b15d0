package model

import "strings"

// Role is who wrote a message.
type Role string

// There is no tool role: a result sits beside its call, in a [ToolUse].
const (
	User      Role = "user"
	Assistant Role = "assistant"
	System    Role = "system"
)

// A Message is one entry of a transcript. An assistant's holds its whole reply.
type Message struct {
	ID       string
	Role     Role
	Parts    []Part
	Metadata JSON
	Extra    *Extra
}

// Text joins the message's text, without reasoning.
func (m Message) Text() string {
	var b strings.Builder
	for _, part := range m.Parts {
		if text, ok := part.(Text); ok && !text.Reasoning {
			b.WriteString(text.Text)
		}
	}
	return b.String()
}

// A Part is a piece of a message. Those that need no streaming are events as well.
type Part interface{ part() }

// Text is a finished piece of an answer, of reasoning, or of what the user wrote.
type Text struct {
	ID        string
	Text      string
	Reasoning bool
	Subagent  string
	Extra     *Extra
}

// File is a file or an image, by value or by address. The bridge never fetches the address.
type File struct {
	MediaType, Name string
	// Base64 holds the bytes, encoded as every protocol carries them. If it is empty, URL is set.
	Base64   string
	URL      string
	Subagent string
	Extra    *Extra
}

// Source is a page or a document that the answer draws on.
type Source struct {
	ID, Title string
	// URL is empty for a document, which has MediaType and Filename instead.
	URL                 string
	MediaType, Filename string
	Extra               *Extra
}

// Data is a structured value whose meaning the app and the agent agree on.
type Data struct {
	Name string
	// ID, if set, makes this replace the earlier Data with the same Name and ID.
	ID    string
	Value JSON
	// Transient data is shown as it passes, and is no part of the transcript.
	Transient bool
	Subagent  string
	Extra     *Extra
}

// Activity shows work in progress. It replaces the earlier one with the same ID.
type Activity struct {
	ID, Type string
	// Content is an object.
	Content  JSON
	Subagent string
	Extra    *Extra
}

// PlanActivity is the Type of a plan, whose content is
// {"entries": [{"content": …, "priority": …, "status": …}]}.
const PlanActivity = "plan"

// Raw is an event or a part that the model has no place for. The encoder of its
// protocol writes it back out; any other uses its extension point or reports a loss.
type Raw struct {
	Protocol string
	// Name is what the protocol calls it.
	Name  string
	Value JSON
	// Redundant says that other events tell all that matters of it, so the encoders
	// of other protocols leave it out.
	Redundant bool
}

// ToolUse is a call together with what became of it.
type ToolUse struct {
	Call ToolCallContext
	// Ask is the approval that the call needed, and Answer the reply to it.
	Ask    *Ask
	Answer *Answer
	Result *ToolResult
}

// Executor is who runs a tool.
type Executor string

// A call whose executor is not known is the client's if its run finishes without a result.
const (
	ByAgent  Executor = "agent"
	ByClient Executor = "client"
)

// ToolCallContext is all that is known of one call.
type ToolCallContext struct {
	ID string
	// Key is the agent's own id, set by the normalizer. It differs from ID only
	// if the agent used it before.
	Key string
	// Name is empty if the agent did not say. Title is for people.
	Name, Title string
	// Kind is the sort of action, in ACP's words: read, edit, delete, move,
	// search, execute, think, fetch, switch_mode or other.
	Kind     string
	Input    JSON
	Executor Executor
	Subagent string
	Extra    *Extra
}

// Label is a name for protocols that need one for every call.
func (c ToolCallContext) Label() string {
	for _, label := range []string{c.Name, c.Kind} {
		if label != "" {
			return label
		}
	}
	return "tool"
}

func (Text) part()      {}
func (File) part()      {}
func (Source) part()    {}
func (Data) part()      {}
func (Activity) part()  {}
func (Raw) part()       {}
func (ToolUse) part()   {}
func (StepStart) part() {}
