package acp

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A remote gives an editor the sessions of another bridge. That one keeps the threads, so
// their turns outlive the editor; this one keeps only the connection, and mends it after a cut.
// All its fields belong to the goroutine that runs serve.
type remote struct {
	log      zerolog.Logger
	endpoint codec.Endpoint
	limit    int
	editor   rpc.Stream
	// socket is nil during a cut, and resumable says that its far end can go on after one.
	socket    rpc.Stream
	resumable bool
	// greeting is the editor's initialize, once that has been answered.
	greeting []byte

	sessions map[string]*remoteSession
	// requests are the editor's that have no answer yet, in order, and questions those of the other bridge.
	requests  []*remoteRequest
	questions []*remoteQuestion
	asked     int
	// batch has the updates that have come of those that a position has announced.
	batch struct {
		session string
		at      position
		lines   []byte
	}
}

var bridgeRoute = regexp.MustCompile(`/agents/[^/]+/acp/?$`)

// newRemote returns nil unless the agent is another bridge's, and this one has no settings of its own to apply to it.
func newRemote(s *codec.Server, served bridge.Agent) *remote {
	a, ok := served.Agent.(*agent)
	if !ok || a.Local() || !bridgeRoute.MatchString(a.Endpoint().URL.Path) {
		return nil
	}
	if decides(a.target.Settings) {
		s.Log.Warn().Msg("this config has its own policy, mode, model or folders for the remote agent, so its threads are kept here, " +
			"and their turns end when the editor quits; move those keys to the remote bridge to share its sessions")
		return nil
	}
	return &remote{log: a.target.Log, endpoint: a.Endpoint(), limit: a.target.EventSize, sessions: map[string]*remoteSession{}}
}

func decides(a config.Agent) bool {
	return len(a.Policy)+len(a.Models)+len(a.AllowCwd)+len(a.ClientTools) > 0 || a.Mode != "" || a.Model != "" || a.Cwd != "" || a.Approvals == config.InText
}

// An arrival is what one read of a stream gave.
type arrival struct {
	from rpc.Stream
	data []byte
	err  error
}

func readAll(ctx context.Context, stream rpc.Stream, arrivals chan<- arrival) {
	for {
		data, err := stream.Read()
		select {
		case arrivals <- arrival{stream, rpc.Keep(data), err}:
		case <-ctx.Done():
			return
		}
		if _, isLong := errors.AsType[*rpc.TooLong](err); err != nil && !isLong {
			return
		}
	}
}

const (
	// A connection is made again after a pause that grows from firstRedial to lastRedial.
	firstRedial = 100 * time.Millisecond
	lastRedial  = 2 * time.Second
	dialTime    = 15 * time.Second
	// remotePing is short, so that a laptop that wakes soon finds its connection dead.
	remotePing = 5 * time.Second
)

// serve returns when the editor has left. It cancels nothing.
func (r *remote) serve(ctx context.Context, editor rpc.Stream) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.editor = editor
	arrivals, dialled := make(chan arrival), make(chan arrival)
	contain.Go(func() { readAll(ctx, editor, arrivals) })
	dialling, pause := false, time.Duration(0)
	for {
		if r.socket == nil && !dialling && (r.greeting != nil || len(r.requests) > 0) {
			dialling = true
			after := pause
			contain.Go(func() { r.dial(ctx, after, dialled) })
			pause = min(max(2*pause, firstRedial), lastRedial)
		}
		select {
		case d := <-dialled:
			if dialling = false; d.err != nil {
				r.unreached(d.err)
				continue
			}
			contain.Go(func() { readAll(ctx, d.from, arrivals) })
			r.connected(d.from)
		case a := <-arrivals:
			if a.from != editor && a.err == nil {
				pause = firstRedial
			}
			if !r.take(a) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r *remote) dial(ctx context.Context, after time.Duration, dialled chan<- arrival) {
	time.Sleep(after)
	limited, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	socket, err := uplink.DialSocket(limited, r.endpoint, r.limit, remotePing)
	select {
	case dialled <- arrival{from: socket, err: err}:
	case <-ctx.Done():
	}
}

// take reports whether the editor is still there.
func (r *remote) take(a arrival) bool {
	var m rpc.Message
	long, isLong := errors.AsType[*rpc.TooLong](a.err)
	switch {
	case isLong && a.from == r.editor:
		r.fail(orNull(long.ID()), model.Errorf(model.TooLarge, "%v (limits.request_size)", long))
	case isLong:
		r.log.Warn().Msgf("%v (limits.event_size), and was dropped", long)
		r.addToBatch(nil)
	case a.err != nil && a.from == r.editor:
		return false
	case a.err != nil:
		r.cut()
	case len(bytes.TrimSpace(a.data)) == 0:
	case m.Parse(a.data, false) != nil:
		if a.from == r.editor {
			r.fail([]byte("null"), &rpc.Error{Code: rpc.CodeParse, Message: "Parse error: the line is not a JSON-RPC message"})
		}
	case a.from == r.editor:
		r.fromEditor(&m)
	default:
		r.fromBridge(&m, a.data)
	}
	return true
}

// toEditor and toBridge leave a failure to the reading of the stream, which ends too.
func (r *remote) toEditor(lines []byte) { _ = r.editor.Write(lines) }

func (r *remote) toBridge(line []byte) {
	if r.socket != nil && r.socket.Write(line) != nil {
		hangUp(r.socket)
	}
}

// hangUp does not wait for the other side, which may be out of reach.
func hangUp(socket rpc.Stream) { contain.Go(func() { _ = socket.Close() }) }

func (r *remote) fail(id []byte, err error) { r.toEditor(rpc.AppendError(nil, id, refusal(err))) }

func requestLine(id []byte, method string, params []byte) []byte {
	return rpc.End(rpc.Begin(nil, id).String("method", method).Raw("params", params))
}

// responseLine writes a response again, under another id.
func responseLine(id []byte, m *rpc.Message) []byte {
	if m.Err != nil {
		return rpc.AppendError(nil, id, m.Err)
	}
	return rpc.End(rpc.Begin(nil, id).Raw("result", m.Result))
}

// withNotes returns params with our notes in their _meta.
func withNotes(params []byte, noted notes) []byte {
	return jsonx.Open(nil).Raw("_meta", mergeMeta(noted.meta(), jsonx.Parse(params).Peek("_meta"))).Merge(params).Close()
}
