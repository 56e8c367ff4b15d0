// Package aisdk speaks the AI SDK's chat protocols: the UI Message Stream of
// versions 5 to 7, and the Data Stream of version 4.
//
// Neither side says which version it is. An agent's is told from its reply, and a
// client's from the route that it calls.
package aisdk

import (
	"agentbridge/internal/codec"
	"agentbridge/model"
	"slices"
)

// The two protocols share no fields, so each tags its own extras.
const (
	protocol   = "aisdk"
	protocolV4 = "aisdk-v4"
)

// A version is the oldest major release that can read a stream or a request.
type version int32

const (
	v4 version = 4
	v5 version = 5
	v6 version = 6
)

// Codec is the AI SDK's row in the table of codecs.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind:  protocol,
	Keys:  slices.Concat(codec.EndpointKeys, []string{"dialect"}),
	Probe: codec.ProbeHTTP,
	Read:  read,
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		protocol:   func(report func(model.Report)) codec.Encoder { return newEncoder(v6, report) },
		protocolV4: func(report func(model.Report)) codec.Encoder { return newEncoder(v4, report) },
	},
	Dial:  dial,
	Mount: mount,
	Route: "/aisdk",
}
