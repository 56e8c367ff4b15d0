// Package acp speaks version 1 of the Agent Client Protocol, on stdio and WebSocket,
// to agents and to clients.
//
// A session is a thread, and a prompt is a turn. Both sides block on a question, so
// the outbound half waits inside its call, and the inbound half loops over runs.
//
// The wire forms are written here, since the Go SDK's types fail on an update of an
// unknown kind, and drop the members that real agents put their output in.
package acp

import (
	"io"
	"iter"
	"runtime/debug"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	protocol = "acp"
	version  = 1
)

// Codec is ACP's row in the table of codecs.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind: protocol,
	Keys: slices.Concat(codec.EndpointKeys, codec.ProcessKeys, codec.ChoiceKeys, []string{"auth_method", "extensions", "mcp_servers"}),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewLines(r, limit).Next, new(recording))
	},
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		protocol: func(report func(model.Report)) codec.Encoder {
			return recorder{&encoder{report: report, notices: true}}
		},
	},
	Dial:  dial,
	Mount: mount,
	Route: "/acp",
	Stdio: stdio,
}

const (
	methodInitialize   = "initialize"
	methodAuthenticate = "authenticate"
	methodNew          = "session/new"
	methodLoad         = "session/load"
	methodResume       = "session/resume"
	methodFork         = "session/fork"
	methodList         = "session/list"
	methodClose        = "session/close"
	methodDelete       = "session/delete"
	methodPrompt       = "session/prompt"
	methodCancel       = "session/cancel"
	methodSetMode      = "session/set_mode"
	methodSetOption    = "session/set_config_option"
	methodSetModel     = "session/set_model" // of older agents
	methodUpdate       = "session/update"
	methodPermission   = "session/request_permission"
	methodElicit       = "elicitation/create"
	methodElicited     = "elicitation/complete"
	methodWithdraw     = "$/cancel_request"
)

// ACP's own error codes.
const (
	codeSignIn   = -32000
	codeNotFound = -32002
)

// implementation is how either side names itself.
type implementation struct {
	Name    string `json:"name"`
	Title   string `json:"title,omitzero"`
	Version string `json:"version"`
}

func self() implementation {
	me := implementation{Name: "agentbridge", Version: "(devel)"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		me.Version = build.Main.Version
	}
	return me
}

// about begins the parameters of a message about a session.
func about(session string) jsonx.Builder { return jsonx.Open(nil).String("sessionId", session) }

var emptyObject = []byte(`{}`)

// items returns the values of an array, or none if it is anything else.
func items(array []byte) (list [][]byte) {
	var values []model.JSON
	_ = jsonx.Unmarshal(array, &values) // what cannot be read has none
	for _, value := range values {
		list = append(list, value)
	}
	return list
}

// has reports whether a capability that is stated as an object is there.
func has(capability model.JSON) bool { return !jsonx.IsNull(capability) }
