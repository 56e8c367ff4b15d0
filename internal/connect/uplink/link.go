package uplink

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// StartTime bounds connecting and greeting. It leaves room for npx to fetch the agent.
const StartTime = 3 * time.Minute

// A Link is one process of an agent, or one connection to it.
type Link struct {
	Conn *rpc.Conn
	// Life is done once the link is ending, which Stop brings about.
	Life context.Context
	Stop context.CancelFunc
	// Gone is closed when nothing is left of the link.
	Gone chan struct{}

	ready   chan struct{} // closed when the greeting is over
	err     *model.Error
	process *child.Process

	// These are for [Link.Suspect].
	heard         atomic.Int64
	probing, hung atomic.Bool
	replace       func()
}

func newLink() *Link {
	l := &Link{Gone: make(chan struct{}), ready: make(chan struct{})}
	l.Life, l.Stop = context.WithCancel(context.Background())
	return l
}

// serve is the link's whole life, which begins once the previous link is gone.
func (l *Link) serve(to address, speaker Speaker, previous *Link) {
	defer close(l.Gone)
	if previous != nil {
		previous.Stop()
		<-previous.Gone
	}
	if err := contain.Call(func() error { return l.open(to, speaker) }); err != nil {
		l.err = model.AsError(err, model.Unreachable)
		l.err.Phase = model.PhaseConnect
		l.Stop()
	}
	if close(l.ready); l.Conn == nil {
		return
	}
	select {
	case <-l.Life.Done():
	case <-l.Conn.Done():
		l.Stop()
	}
	if l.Conn.Close(); l.process != nil {
		_ = l.process.Close() // the connection may have begun that, and not waited
	}
}

func (l *Link) open(to address, speaker Speaker) (err error) {
	ctx, cancel := context.WithTimeout(l.Life, StartTime)
	defer cancel()
	var stream rpc.Stream
	if to.command != nil {
		if l.process, err = to.command.Start(); err != nil {
			return err
		}
		stream = rpc.Lines(l.process, l.process, to.target.EventSize)
	} else {
		if stream, err = DialSocket(ctx, to.endpoint, to.target.EventSize, rpc.PingTime); err != nil {
			return err
		}
	}
	if to.target.Wire != nil {
		stream = wired{stream, to.target.Wire}
	}
	l.Conn = rpc.Open(counted{stream, l}, speaker.Peer())
	return speaker.Greet(ctx)
}

// DialSocket opens a WebSocket to an agent; see [rpc.WebSocket].
func DialSocket(ctx context.Context, to codec.Endpoint, limit int, ping time.Duration) (rpc.Stream, error) {
	socket, resp, err := websocket.Dial(ctx, to.URL.String(), &websocket.DialOptions{HTTPClient: to.Client})
	if err != nil && resp != nil {
		failure := model.Errorf(model.BadReply, "it answered HTTP %d, and not with a WebSocket", resp.StatusCode)
		failure.Said = codec.Refusal(resp).Said
		return nil, failure
	} else if err != nil {
		return nil, codec.Unreached(err)
	}
	return rpc.WebSocket(socket, limit, ping), nil
}

func (l *Link) ended() bool {
	if l.Life.Err() != nil {
		return true
	}
	select {
	case <-l.ready:
	default:
		return false
	}
	if l.err != nil {
		return true
	}
	select {
	case <-l.Conn.Done():
		return true
	default:
		return false
	}
}

// Broken says why a call failed that the agent did not refuse.
func (l *Link) Broken() *model.Error {
	if l.hung.Load() {
		return errHung()
	}
	if l.process == nil {
		return model.Errorf(model.Unreachable, "the connection to it has closed")
	}
	if failure := l.process.Err(); failure != nil {
		return failure
	}
	return model.Errorf(model.Unreachable, "it has closed its standard input or output")
}

// A wired stream shows its messages to a wire.
type wired struct {
	rpc.Stream
	wire *capture.Wire
}

func (w wired) Read() ([]byte, error) {
	message, err := w.Stream.Read()
	w.wire.Got(message)
	return message, err
}

func (w wired) WritePieces(pieces [][]byte) error {
	return w.Write(append(bytes.Join(pieces, nil), '\n'))
}

func (w wired) Write(lines []byte) error {
	w.wire.Sent(lines)
	return w.Stream.Write(lines)
}
