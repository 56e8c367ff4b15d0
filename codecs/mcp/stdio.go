package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
)

// drainTime is how long the requests in progress get once the host has closed its end.
const drainTime = 2 * time.Second

func serveStdio(ctx context.Context, server *codec.Server, stdin io.Reader, stdout io.Writer) error {
	in := &inbound{Server: server}
	in.setUp()
	h := in.newHost(ctx, "")
	h.life, h.leave = context.WithCancelCause(ctx)
	defer h.leave(nil)
	p := &pipe{lines: frame.NewLines(stdin, int(server.Config().Limits.RequestSize)), depth: server.Config().Limits.JSONDepth, out: stdout, replied: make(chan struct{}, 1)}
	transport := &sdk.IOTransport{Reader: io.NopCloser(frame.Reader(p.next)), Writer: p, MaxLineLength: -1}
	stopped := make(chan error, 1)
	contain.Go(func() { stopped <- in.server.Run(context.WithValue(h.life, hostKey{}, h), transport) })
	select {
	case err := <-stopped:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-ctx.Done():
		return nil
	}
}

// A pipe stands between a host and the SDK, which would hang up at a line that it
// cannot read, and at the end of its input drop the replies that are due.
type pipe struct {
	lines   *frame.Lines
	depth   int
	due     atomic.Int64 // requests with no reply yet
	replied chan struct{}

	mu  sync.Mutex
	out io.Writer
}

func (p *pipe) next() ([]byte, error) {
	for {
		line, err := p.lines.Next()
		if errors.Is(err, io.EOF) {
			p.drain()
		}
		if err != nil {
			return nil, err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if !jsonx.Valid(line) {
			p.refuse(jsonrpc.CodeParseError, "the line is not JSON")
			continue
		}
		if jsonx.Deeper(line, p.depth) {
			p.refuse(jsonrpc.CodeInvalidRequest, "the message nests deeper than the limit (limits.json_depth)")
			continue
		}
		message, err := jsonrpc.DecodeMessage(line)
		if err != nil {
			p.refuse(jsonrpc.CodeInvalidRequest, "the line is not one JSON-RPC 2.0 message")
			continue
		}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			p.due.Add(1)
		}
		return line, nil
	}
}

func (p *pipe) drain() {
	for late := time.After(drainTime); p.due.Load() > 0; {
		select {
		case <-p.replied:
		case <-late:
			return
		}
	}
}

func (p *pipe) refuse(code int64, message string) {
	p.due.Add(1)
	reply := jsonx.Open(nil).String("jsonrpc", "2.0").Raw("id", []byte("null")).Raw("error", jsonx.Marshal(jsonrpc.Error{Code: code, Message: message}))
	_, _ = p.Write(append(reply.Close(), '\n')) // the SDK's next write fails too
}

// Write takes one whole message.
func (p *pipe) Write(message []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := p.out.Write(message)
	if jsonx.Parse(message).Peek("method") == nil {
		p.due.Add(-1)
		select {
		case p.replied <- struct{}{}:
		default:
		}
	}
	return n, err
}

func (*pipe) Close() error { return nil }
