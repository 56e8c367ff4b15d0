package codex

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync"

	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A link is the App Server's protocol on one process of Codex, or one connection to it.
type link struct {
	*uplink.Link
	turns sync.Map // by thread
}

func (l *link) Peer() rpc.Peer { return rpc.Peer{Handle: l.handle, Skipped: l.skipped, Bare: true} }

const hello = `{"clientInfo":{"name":"agentbridge","version":"1"},"capabilities":{"experimentalApi":true}}`

func (l *link) Greet(ctx context.Context) (err error) {
	if _, err = l.call(ctx, "initialize", jsonx.Open(nil).Merge([]byte(hello))); errors.Is(err, context.DeadlineExceeded) {
		return model.Errorf(model.Timeout, "it did not answer initialize within %s; is it `codex app-server`?", uplink.StartTime)
	} else if err == nil {
		l.Conn.Notify("initialized", nil)
	}
	return err
}

// call makes a request that is not the turn itself.
func (l *link) call(ctx context.Context, method string, params jsonx.Builder) (*jsonx.Object, error) {
	result, err := l.Conn.Call(ctx, method, params.Close())
	if err != nil && ctx.Err() != nil {
		l.Suspect()
	}
	if err == nil || ctx.Err() != nil {
		return jsonx.Parse(result), ctx.Err()
	}
	failure := l.explain(method, err)
	failure.Phase = model.PhaseConnect
	return nil, failure
}

// explain turns the error of a call into one for the client.
func (l *link) explain(method string, err error) *model.Error {
	if refusal, ok := errors.AsType[*rpc.Error](err); ok {
		return &model.Error{Kind: model.AgentFailed, Detail: "it refused " + method, Said: refusal.Message, Code: strconv.FormatInt(refusal.Code, 10)}
	}
	l.Stop()
	return l.Broken()
}

// handle routes a message to its thread's turn. A refusal leaves from another
// goroutine, since an agent that is writing may not be reading.
func (l *link) handle(conn *rpc.Conn, m *rpc.Message) {
	copied := message{method: m.Method, id: bytes.Clone(m.ID), params: jsonx.Parse(bytes.Clone(m.Params))}
	t, running := l.turns.Load(copied.params.String("threadId"))
	if taken := running && t.(*turn).deliver(copied); !taken && m.ID != nil {
		contain.Go(func() { conn.Fail(copied.id, notSupported) })
	}
}

var threadMember = regexp.MustCompile(`"threadId"\s*:\s*"([^"]*)"`)

// skipped fails the turn that a long message was for, or all of them if that is not known.
func (l *link) skipped(_ *rpc.Conn, head []byte, why error) {
	if _, isLong := errors.AsType[*rpc.TooLong](why); !isLong {
		return // a line of a log
	}
	found := threadMember.FindSubmatch(head)
	for thread, t := range l.turns.Range {
		if found == nil || thread == string(found[1]) {
			t.(*turn).deliver(message{err: model.Errorf(model.BadReply, "%v (limits.event_size)", why)})
		}
	}
}
