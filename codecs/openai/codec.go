// Package openai speaks OpenAI's Chat Completions. To a client, each agent is a model.
//
// The outbound half is a model-backed agent, in internal/agents/llm/openai, which
// writes and reads with [WriteMessages] and [Decoder].
package openai

import (
	"io"
	"iter"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

const kind = "openai"

// Codec is Chat Completions, less the outbound half.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind: kind,
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewEvents(r, limit).Next, new(Decoder))
	},
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		kind: func(report func(model.Report)) codec.Encoder {
			return &encoder{reply: reply{report: report}, model: "agent", withUsage: true}
		},
	},
	Mount:  mount,
	Route:  "/v1",
	Shared: true,
}

// The reasons for which a choice finishes.
const (
	stop          = "stop"
	toolCalls     = "tool_calls"
	length        = "length"
	contentFilter = "content_filter"
)

type object = map[string]any
