// Package rpc is JSON-RPC 2.0 in both directions, over lines or a WebSocket, with
// peers that are not always tidy.
//
// Calls are made and matched with their responses by sourcegraph/jsonrpc2. What the
// peer sends unasked goes to the handler without passing through that library, which
// would decode each token of a stream three times, and close on a line that it cannot read.
package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"strconv"
	"sync"

	"github.com/sourcegraph/jsonrpc2"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
)

// ErrClosed is the error of a call whose connection has ended.
var ErrClosed = jsonrpc2.ErrClosed

// A Peer takes what the other side sends. Its functions are called on the goroutine
// that reads, in order, so all that came before a response has been handled when its
// call returns. They must not wait for a call, or hold data without [Keep].
type Peer struct {
	// Handle takes a request or a notification.
	Handle func(*Conn, *Message)
	// Shortcut, if set, sees each message before that is parsed, and reports whether it has taken it.
	Shortcut func(data []byte) bool
	// Skipped is told of what was passed over, and why: a [*TooLong], or the error of
	// [Message.Parse]. It is not told of blank lines.
	Skipped func(c *Conn, data []byte, why error)
	// Bare accepts messages without the member "jsonrpc".
	Bare bool
	// Params, if set, has the members of a message's params while that is handled.
	Params *jsonx.Object
}

// A Conn is one connection. It is safe for concurrent use.
type Conn struct {
	stream  Stream
	peer    Peer
	calls   *jsonrpc2.Conn
	ready   chan struct{}
	message Message
	writing sync.Mutex

	starting sync.Mutex
	lastID   uint64
	// These are of the request that is being started.
	request []byte
	files   *standin.Files
}

// Open starts to read a stream, and closes it when that ends.
func Open(stream Stream, peer Peer) *Conn {
	c := &Conn{stream: stream, peer: peer, ready: make(chan struct{})}
	defer close(c.ready)
	if peer.Params != nil {
		c.message.object.Nest("params", peer.Params)
	}
	c.calls = jsonrpc2.NewConn(context.Background(), objects{c}, nil, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	return c
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.calls.DisconnectNotify() }

// Close ends the connection and its calls.
func (c *Conn) Close() { _ = c.calls.Close() }

// Send writes messages that each end in a line break. If that fails, the connection ends.
func (c *Conn) Send(lines []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.wrote(c.stream.Write(lines))
}

func (c *Conn) wrote(err error) error {
	if err != nil {
		contain.Go(c.Close)
		return ErrClosed
	}
	return nil
}

// Notify sends a notification. Like a reply, it is lost if the connection has ended.
func (c *Conn) Notify(method string, params []byte) {
	_ = c.Send(End(Begin(nil, nil).String("method", method).Raw("params", params)))
}

// Reply answers a request.
func (c *Conn) Reply(id, result []byte) { _ = c.Send(End(Begin(nil, id).Raw("result", result))) }

// Fail answers a request with an error.
func (c *Conn) Fail(id []byte, err *Error) { _ = c.Send(AppendError(nil, id, err)) }

// Call sends a request and returns its result. The peer's own error is an [*Error].
func (c *Conn) Call(ctx context.Context, method string, params []byte) ([]byte, error) {
	return c.Start(method, params).Wait(ctx)
}

// A Pending call has been sent.
type Pending struct {
	ID     []byte
	waiter jsonrpc2.Waiter
	err    error
}

// Start sends a request.
func (c *Conn) Start(method string, params []byte) Pending { return c.StartWith(method, params, nil) }

// StartWith sends a request whose params have stand-ins. The library is not given the
// params, which it would copy four times and hold until the response.
func (c *Conn) StartWith(method string, params []byte, files *standin.Files) Pending {
	c.starting.Lock()
	defer c.starting.Unlock()
	c.lastID++
	id := strconv.AppendUint(nil, c.lastID, 10)
	c.request, c.files = Begin(nil, id).String("method", method).Raw("params", params).Close(), files
	defer func() { c.request, c.files = nil, nil }()
	waiter, err := c.calls.DispatchCall(context.Background(), method, nil, jsonrpc2.PickID(jsonrpc2.ID{Num: c.lastID}))
	return Pending{id, waiter, err}
}

// Wait returns the result. The peer is not told if ctx ends first.
func (p Pending) Wait(ctx context.Context) ([]byte, error) {
	if p.err != nil {
		return nil, p.err
	}
	var result json.RawMessage
	err := p.waiter.Wait(ctx, &result)
	return result, err
}

// objects is the connection as the library sees it.
type objects struct{ *Conn }

func (o objects) Close() error { return o.stream.Close() }

// WriteObject is called only from within StartWith.
func (o objects) WriteObject(any) error {
	pieces := o.files.Fill(o.request)
	if len(pieces) == 1 {
		return o.Send(append(o.request, '\n'))
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	return o.wrote(o.stream.WritePieces(pieces))
}

// ReadObject runs on the library's goroutine. A handler that panics ends the connection, and so its calls.
func (o objects) ReadObject(into any) error {
	<-o.ready
	return contain.Call(func() error { return o.readResponse(into) })
}

// readResponse reads the next response, and hands all else to the peer's handler.
func (o objects) readResponse(into any) error {
	for {
		data, err := o.stream.Read()
		long, isLong := errors.AsType[*TooLong](err)
		var response []byte
		switch {
		case isLong && long.IsResponse():
			response = AppendError(nil, long.ID(), &Error{Code: CodeInternal, Message: long.Error()})
		case isLong:
			o.peer.Skipped(o.Conn, long.Head, long)
		case err != nil:
			return err
		case o.peer.Shortcut != nil && o.peer.Shortcut(data):
		case len(bytes.TrimSpace(data)) > 0:
			response = o.dispatch(data)
		}
		// The library refuses only an id that none of its calls can have.
		if response != nil && json.Unmarshal(response, into) == nil {
			return nil
		}
	}
}

// dispatch returns a response in the one form that the library reads.
func (o objects) dispatch(data []byte) (response []byte) {
	m := &o.message
	switch err := m.Parse(data, o.peer.Bare); {
	case err != nil:
		o.peer.Skipped(o.Conn, data, err)
	case m.Method != "":
		o.peer.Handle(o.Conn, m)
	case jsonx.IsNull(m.ID):
	case m.Err != nil:
		return AppendError(nil, m.ID, m.Err)
	default:
		return Begin(nil, m.ID).Raw("result", m.Result).Close()
	}
	return nil
}
