// Package codec says what a protocol provides to the bridge, and holds the HTTP
// plumbing that the halves of all protocols share.
package codec

import (
	"context"
	"errors"
	"io"
	"iter"

	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

// A Codec is one kind of agent or client. What a kind cannot do is nil.
type Codec struct {
	// Kind is the name that users type, and the tag on the protocol's extras.
	Kind string
	// Read decodes one recorded reply, with frames of at most limit bytes.
	Read func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error]
	// Writers make encoders that have no request behind them, by the name that
	// translate takes. An encoder passes its losses to report.
	Writers map[string]func(report func(model.Report)) Encoder
	// Dial checks a target and returns its agent, without contacting it.
	// An agent that is an io.Closer is closed when the bridge stops.
	Dial func(Target) (model.Agent, error)
	// Keys are the settings of an agent that Dial reads and checks. Any other kind's get a warning.
	Keys []string
	// Probe finds out whether an agent is up, for a kind whose Describe does not contact it.
	Probe func(ctx context.Context, address string) error
	// Mount adds the routes that serve clients.
	Mount func(*Server)
	// Route is where a client finds an agent, below /agents/NAME.
	Route string
	// Shared says that Route is a whole path, for a protocol whose requests name the agent.
	Shared bool
	// Stdio serves one client on a pair of streams, and writes nothing but protocol
	// to out. It returns nil when in ends, and returns at once when ctx is done.
	Stdio func(ctx context.Context, s *Server, in io.Reader, out io.Writer) error
}

// A Replayer is an agent whose protocol has a way to be told a thread again.
type Replayer interface {
	// Replay asks for the thread at call.Checkpoint, so that [Target.Wire] has the reply.
	// The error wraps errors.ErrUnsupported if the agent does not offer that.
	Replay(ctx context.Context, call model.Call) error
}

// A Decoder turns the frames of one reply into events. It does no I/O, and keeps
// no reference to a frame.
type Decoder interface {
	// Decode returns an error if the reply cannot be read any further.
	Decode(frame []byte, emit func(model.ChatEvent)) error
	// Finish is called when the reply has stopped cleanly.
	Finish(emit func(model.ChatEvent))
}

// An Encoder turns the normalized log of one turn into bytes. It does no I/O and is
// deterministic. To prime it with earlier runs, encode them and discard the result.
type Encoder interface {
	// Encode appends whole frames to dst.
	Encode(dst []byte, event model.ChatEvent) []byte
}

// A Gatherer is an [Encoder] that can say some things once for several events.
type Gatherer interface {
	// Gather lets Encode hold back frames, but not past the end of a run.
	Gather()
	// Flush appends what was held back, and ends the gathering.
	Flush(dst []byte) []byte
}

// Decode feeds a decoder with the frames that next returns until io.EOF.
func Decode(next func() ([]byte, error), decoder Decoder) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		wanted := true
		emit := func(event model.ChatEvent) { wanted = wanted && yield(event, nil) }
		var err error
		for wanted && err == nil {
			var data []byte
			if data, err = next(); err == nil {
				err = decoder.Decode(data, emit)
			} else if errors.Is(err, io.EOF) {
				decoder.Finish(emit)
				return
			} else if _, known := errors.AsType[*model.Error](err); !known && !errors.Is(err, frame.ErrTooLong) {
				err = model.Errorf(model.BadReply, "its reply broke off: %v", err)
			}
		}
		if wanted {
			yield(nil, model.AsError(err, model.BadReply))
		}
	}
}

// Fail is the reply of an agent that could not begin.
func Fail(err error) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) { yield(nil, err) }
}

// Extra tags an object with its protocol. It returns nil for a nil object.
func Extra(protocol string, object []byte) *model.Extra {
	if object == nil {
		return nil
	}
	return &model.Extra{Protocol: protocol, Value: object}
}

// LostView is the report of an encoder whose clients cannot host MCP Apps.
var LostView = Lost("the MCP Apps view of a tool")

// Lost is the report for content that a protocol has no form for.
func Lost(what string) model.Report {
	return model.Report{Kind: model.Loss, Code: model.Unrepresentable, Detail: what}
}

// Malformed is the report for an event that was skipped or mended.
func Malformed(what string) model.Report {
	return model.Report{Kind: model.Repair, Code: model.MalformedEvent, Detail: what}
}
