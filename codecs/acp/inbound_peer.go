package acp

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file carries what passes between a client and an ACP agent outside their turns.

// outgoingSize bounds the messages that wait for a client. It holds up no agent by reading slowly.
const outgoingSize = 4096

var errBehind = model.Errorf(model.Overloaded, "the client is not reading its messages")

// later queues a write to the client, and reports whether there was room.
func (c *client) later(write func()) bool {
	select {
	case c.outgoing <- write:
		return true
	default:
		c.server.Log.Warn().Str("agent", c.agent.Name).Msg("a message was dropped, since " + errBehind.Detail)
		return false
	}
}

func (c *client) writeQueued() {
	for {
		select {
		case write := <-c.outgoing:
			contain.Func(write)()
		case <-c.ctx.Done():
			return
		}
	}
}

// flush returns once all that has been queued is written.
func (c *client) flush() {
	flushed := make(chan struct{})
	if c.later(func() { close(flushed) }) {
		select {
		case <-flushed:
		case <-c.ctx.Done():
		}
	}
}

// A gate keeps notifications back until the client has the result that they depend on, such as its session's id.
type gate struct {
	mu     sync.Mutex
	passed bool
	held   []func()
}

func (g *gate) pass(c *client, write func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.passed {
		c.later(write)
	} else if len(g.held) < outgoingSize {
		g.held = append(g.held, write)
	}
}

func (g *gate) open(c *client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, write := range g.held {
		c.later(write)
	}
	g.passed, g.held = true, nil
}

// peer returns the agent's way to the client, in a session or, with a nil thread, outside any.
func (c *client) peer(t *thread, opening []byte) *model.Peer {
	return &model.Peer{
		Protocol: protocol, Local: c.local, Greeting: c.greeting, Opening: opening,
		Send: func(m model.PeerMessage, reply func(model.JSON, error)) { c.send(t, m, reply) },
	}
}

func (c *client) send(t *thread, m model.PeerMessage, reply func(model.JSON, error)) {
	gate, catchUp := &c.greeted, func() {}
	if t != nil && jsonx.Parse(m.Params).Peek("sessionId") != nil {
		gate, catchUp, m.Params = &t.opened, t.catchUp, about(t.id).Merge(m.Params).Close()
	}
	switch {
	case c.ctx.Err() != nil && !m.Notification:
		reply(nil, model.Errorf(model.Unreachable, "the client has left"))
	case c.ctx.Err() != nil:
	case m.Notification:
		gate.pass(c, func() {
			catchUp()
			c.conn.Notify(m.Method, m.Params)
		})
	default:
		queued := c.later(func() {
			catchUp()
			pending := c.conn.Start(m.Method, m.Params)
			contain.Go(func() { reply(pending.Wait(c.ctx)) })
		})
		if !queued {
			reply(nil, errBehind)
		}
	}
}

// catchUpTime bounds how long a message waits for the updates that the agent sent before it.
const catchUpTime = time.Second

func (t *thread) catchUp() {
	followers := t.active()
	if len(followers) == 0 {
		return
	}
	f := followers[0]
	events, _ := f.latest.Load().Log()
	for deadline := time.Now().Add(catchUpTime); f.written.Load() < int64(len(events)) && !f.isDone() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// mostRelayed bounds a client's requests that wait for the agent's own answer.
const mostRelayed = 64

// relay passes on a method that the bridge does not know. The agent's side decides whether this client may call it.
func (c *client) relay(method string, id []byte, params *jsonx.Object) error {
	req := c.base
	req.Peer = c.lobby
	if params.Peek("sessionId") != nil {
		t, err := c.thread(params)
		if err != nil {
			return err
		}
		req = c.request(t)
	}
	m := model.PeerMessage{Method: method, Params: jsonx.Open(nil).Members(params).Close(), Notification: id == nil}
	if m.Notification {
		ctx, cancel := context.WithTimeout(c.ctx, describeTime)
		defer cancel()
		if !strings.HasPrefix(method, "$/") { // those name requests by ids that the agent does not know
			_, _ = c.server.Bridge.Relay(ctx, req, m) // a notification has no answer, not even an error
		}
		return nil
	}
	if c.relayed.Add(1) > mostRelayed {
		c.relayed.Add(-1)
		return model.Errorf(model.RateLimited, "%d requests are waiting for the agent, which is the limit", mostRelayed)
	}
	contain.Go(func() {
		defer c.relayed.Add(-1)
		var result model.JSON
		err := contain.Call(func() (err error) {
			result, err = c.server.Bridge.Relay(c.ctx, req, m)
			return err
		})
		c.flush()
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			c.conn.Fail(id, noMethod(method))
		case err != nil:
			c.conn.Fail(id, refusal(err))
		case req.ThreadID != "" && jsonx.Parse(result).Peek("sessionId") != nil:
			c.conn.Reply(id, about(req.ThreadID).Merge(result).Close())
		default:
			c.conn.Reply(id, result)
		}
	})
	return nil
}
