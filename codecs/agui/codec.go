// Package agui speaks AG-UI 1.x, and the 0.x that came before it.
//
// The protocol's Go SDK predates 1.0, so the wire forms are written here. A client
// says which version it is in its request; an agent's events are read in any form.
package agui

import (
	"io"
	"iter"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

const (
	protocol = "agui"
	version  = "1.0"
)

// Codec is AG-UI's row in the table of codecs.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind:  protocol,
	Keys:  slices.Concat(codec.EndpointKeys, config.KeysOf[config.Framework]()),
	Probe: codec.ProbeHTTP,
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewEvents(r, limit).Next, new(decoder))
	},
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		protocol: func(report func(model.Report)) codec.Encoder { return &encoder{report: report} },
	},
	Dial:  dial,
	Mount: mount,
	Route: "/agui",
}
