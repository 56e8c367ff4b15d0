package model

import (
	"context"
	"net/http"
	"slices"
)

// UIData is the Name of [Data] that holds a list of A2UI messages, in any version.
// An agent yields such data to draw, and the log gets a [Surface] in its place. In
// a user's message it is an action or an error, in the version that the agent drew in.
const UIData = "a2ui"

// UIVersion is a version of A2UI, spelled as its messages spell it.
type UIVersion string

// The versions. 0.8 is only read.
const (
	UI10 UIVersion = "1.0"
	UI09 UIVersion = "v0.9"
	UI08 UIVersion = "v0.8"
	// NoUI stands for a client that is known not to draw surfaces.
	NoUI UIVersion = "none"
)

// A Surface is a piece of UI as it stands after a change. It belongs to the thread,
// and replaces the one with the same ID in any turn. The bridge writes it; agents do not.
type Surface struct {
	ID string
	// Whole is a list of messages that draws it from nothing, and Change one that leads
	// here from its last state. Whole is nil once it is deleted.
	Whole, Change JSON
	// Version is the agent's. The messages are in it, except that 0.8 is held as 0.9.
	Version UIVersion
	// For is what the client draws. It is empty if the client has not said.
	For   UIVersion
	Extra *Extra
}

func (Surface) chatEvent() {}
func (Surface) part()      {}

// Renderer is what a client can do with surfaces.
type Renderer struct {
	// Version is empty if the client has not said.
	Version UIVersion
	// Catalogs is the object with supportedCatalogIds, and DataModels holds the data of surfaces by id.
	Catalogs, DataModels JSON
	// Forms says that the client can put an input with a schema to its user.
	Forms bool
}

// UI returns the message's A2UI messages, or nil.
func (m Message) UI() JSON {
	if i := slices.IndexFunc(m.Parts, IsUI); i >= 0 {
		return m.Parts[i].(Data).Value
	}
	return nil
}

// IsUI reports whether a part is [UIData].
func IsUI(part Part) bool {
	data, ok := part.(Data)
	return ok && data.Name == UIData
}

// A View is an MCP App: a page that shows the result of a tool.
type View struct {
	// URI names the page among the resources of Server, which is the agent's name for an MCP server.
	URI, Server string
	// Result is the whole CallToolResult.
	Result JSON
}

// A SideCall is an MCP request of a view to its server. It is no turn: it waits in no
// queue, and leaves nothing in the thread.
type SideCall struct {
	// Server is that of the [View], or its MD5 in hex. If it is empty, the server is the
	// only one that has the tool or the page.
	Server string
	Method string
	Params JSON
	// Header is as in [Request].
	Header http.Header
	// Native is the request as it was sent, for an agent of the same protocol.
	Native *Extra
	// Permit returns an error unless policy lets the tool with this name run unasked. The bridge sets it.
	Permit func(tool string) error
}

// A Viewable agent has tools with views.
type Viewable interface {
	Agent
	// Side returns the result of a view's request. Beside the methods that views use, it
	// answers tools/list and resources/list with what they may use.
	Side(ctx context.Context, call SideCall) (JSON, error)
}
