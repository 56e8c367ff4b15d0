package acp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

func mount(s *codec.Server) {
	s.Mux.HandleFunc("GET /agents/{agent}/acp", func(w http.ResponseWriter, r *http.Request) {
		agent, err := s.Agent(r)
		if err != nil {
			codec.Refuse(w, err)
			return
		}
		// The daemon has checked the origin, by its own settings.
		socket, err := rpc.Accept(w, r, int(s.Config().Limits.RequestSize), s.Config().KeepAlive.Std())
		if err != nil {
			return // Accept has answered
		}
		c := &client{server: s, agent: agent, base: codec.NewRequest(r, protocol)}
		c.serve(r.Context(), socket)
	})
}

func stdio(ctx context.Context, s *codec.Server, in io.Reader, out io.Writer) error {
	agents := s.Bridge.Agents()
	if len(agents) != 1 {
		var names []string
		for _, agent := range agents {
			names = append(names, agent.Name)
		}
		return errors.New("an ACP client talks to one agent; pick it with --only NAME, from: " + strings.Join(names, ", "))
	}
	stream := rpc.Lines(in, struct{ io.Writer }{out}, int(s.Config().Limits.RequestSize)) // out is not ours to close
	if r := newRemote(s, agents[0]); r != nil {
		r.serve(ctx, stream)
		return nil
	}
	c := &client{server: s, agent: agents[0], local: true, base: bridge.Request{Agent: agents[0].Name, Protocol: protocol}}
	c.serve(ctx, stream)
	return nil
}

// A client is one connection. Its requests are handled one at a time, so that a cancel cannot
// overtake its prompt. That is not done where they are read, since one may wait for an agent that waits for the client.
type client struct {
	server *codec.Server
	agent  bridge.Agent
	base   bridge.Request
	// local says that the client started the bridge, and so shares its machine and its user.
	local bool
	conn  *rpc.Conn
	// ctx ends with the connection.
	ctx                context.Context
	followers, relayed atomic.Int64
	outgoing           chan func()
	// news has a value when the agent may have begun a turn.
	news    chan struct{}
	greeted gate
	// prompts counts those that have been read, and not yet handled.
	prompts atomic.Int64
	// threadsMu is held to change threads, and to read them on another goroutine.
	threadsMu sync.Mutex

	// These belong to the goroutine that handles requests. The first four are set by initialize.
	can      *clientCapabilities
	greeting []byte
	lobby    *model.Peer
	signsIn  bool
	threads  map[string]*thread
}

// flushTime is how long a client gets to read the endings of its turns when the bridge stops.
const flushTime = time.Second

// waitingRequests is how far reading may run ahead of the handling of requests.
const waitingRequests = 16

// serve returns when the client has left. Its turns go on.
func (c *client) serve(ctx context.Context, stream rpc.Stream) {
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	c.threads, c.outgoing, c.news = map[string]*thread{}, make(chan func(), outgoingSize), make(chan struct{}, 1)
	requests := make(chan message, waitingRequests)
	c.conn = rpc.Open(stream, rpc.Peer{Skipped: skipped, Handle: func(_ *rpc.Conn, m *rpc.Message) {
		if m.Method == methodPrompt {
			c.prompts.Add(1)
		} else if c.cancelAtOnce(m) {
			return
		}
		select {
		case requests <- message{method: m.Method, id: bytes.Clone(m.ID), params: rpc.Keep(m.Params)}:
		case <-c.ctx.Done():
		}
	}})
	defer c.conn.Close()
	contain.Go(c.writeQueued)
	handled := make(chan struct{})
	contain.Go(func() {
		defer close(handled)
		c.handleAll(requests)
	})
	select {
	case <-handled:
	case <-c.conn.Done(): // what it sent last is still carried out
		select {
		case <-handled:
		case <-time.After(describeTime / 4):
		}
	case <-ctx.Done():
	case <-c.server.Life.Done():
		for deadline := time.Now().Add(flushTime); c.followers.Load() > 0 && time.Now().Before(deadline); {
			time.Sleep(flushTime / 100)
		}
	}
}

func (c *client) handleAll(requests <-chan message) {
	defer func() {
		for _, t := range c.threads {
			c.remove(t)
		}
	}()
	for looks := time.Tick(lastLook); ; {
		select {
		case m := <-requests:
			c.handle(m)
		case <-c.news:
			for _, t := range c.threads {
				c.followBegun(t)
			}
		case <-looks:
			c.lookElsewhere()
		case <-c.conn.Done():
			for len(requests) > 0 {
				c.handle(<-requests)
			}
			return
		}
	}
}

func skipped(conn *rpc.Conn, data []byte, why error) {
	id, err := []byte("null"), &rpc.Error{Code: rpc.CodeInvalidRequest, Message: "Invalid request: " + why.Error()}
	if long, ok := errors.AsType[*rpc.TooLong](why); ok {
		if err.Message += " (limits.request_size)"; long.ID() != nil {
			id = long.ID()
		}
	} else if !jsonx.Valid(data) {
		err = &rpc.Error{Code: rpc.CodeParse, Message: "Parse error: " + why.Error()}
	} else if given := jsonx.Parse(data).Value("id"); given != nil {
		id = given
	}
	conn.Fail(id, err)
}

// A handler returns no result if it has answered, or will, by itself.
type handler func(c *client, id []byte, params *jsonx.Object) (result []byte, err error)

var handlers = map[string]handler{
	methodInitialize: (*client).initialize,
	methodNew:        (*client).newSession,
	methodLoad:       (*client).load,
	methodResume:     (*client).resume,
	methodList:       (*client).list,
	methodClose:      (*client).closeSession,
	methodDelete:     (*client).deleteSession,
	methodFork:       (*client).fork,
	methodSetMode:    (*client).setMode,
	methodSetModel:   (*client).setModel,
	methodSetOption:  (*client).setOption,
	methodPrompt:     (*client).prompt,
	methodCancel:     (*client).cancel,
}

func (c *client) handle(m message) {
	if m.method == methodPrompt {
		defer c.prompts.Add(-1)
	}
	var result []byte
	err := contain.Call(func() (err error) {
		result, err = c.dispatch(m)
		return err
	})
	switch {
	case m.id == nil:
	case err != nil:
		c.conn.Fail(m.id, refusal(err))
	case result != nil:
		c.conn.Reply(m.id, result)
	}
}

func (c *client) dispatch(m message) (result []byte, err error) {
	switch handle, limit := handlers[m.method], c.server.Config().Limits.JSONDepth; {
	case m.id == nil && handle != nil && m.method != methodCancel:
		return nil, nil
	case c.can == nil && handle == nil:
		return nil, noMethod(m.method)
	case c.can == nil && m.method != methodInitialize:
		return nil, &rpc.Error{Code: rpc.CodeInvalidRequest, Message: "the first request must be initialize"}
	case jsonx.Deeper(m.params, limit):
		return nil, model.Errorf(model.Invalid, "the request nests deeper than the limit of %d (limits.json_depth)", limit)
	case handle == nil:
		return nil, c.relay(m.method, m.id, jsonx.Parse(m.params))
	default:
		return handle(c, m.id, jsonx.Parse(m.params))
	}
}

func (c *client) key(session string) bridge.ThreadKey {
	return bridge.ThreadKey{Principal: c.base.Principal, Agent: c.base.Agent, ID: session}
}

func (c *client) prompt(id []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	runID := readNotes(params).Run
	if resent := t.resent[runID]; resent != nil {
		delete(t.resent, runID)
		resent <- id
		return nil, nil
	}
	prompt := rpc.Keep(params.Peek("prompt"))
	messages, err := standin.Read(prompt, readPrompt)
	if err != nil {
		return nil, err
	}
	req := c.request(t)
	req.RunID, req.Messages, req.Native = runID, messages, codec.Extra(protocol, prompt)
	if meta := foreignMeta(params); meta != nil {
		req.Properties = jsonx.Open(nil).Merge(meta).Merge(req.Properties).Close()
	}
	run, err := c.server.Bridge.Start(c.ctx, req)
	if err != nil {
		return nil, err
	}
	req.RunID, req.Messages, req.Native = "", nil, nil
	c.followBegun(t) // they come before this turn
	t.known[run.TurnID] = true
	f := c.newFollower(t, run, req)
	f.prompt = id
	f.skipEarlierRuns()
	t.wakeFollowers() // a turn that was waiting for an answer has been passed over
	c.follow(t, f)
	return nil, nil
}

// request begins a request in a session.
func (c *client) request(t *thread) bridge.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	req := c.base
	req.ThreadID, req.Cwd, req.Renderer, req.Peer, req.Picks, req.Seen = t.id, t.cwd, c.renderer(), t.peer, maps.Clone(t.picks), t.asked
	if _, keepsSessions := c.agent.Agent.(model.SessionAgent); !keepsSessions && t.picks[model.ModelSetting] != "" {
		req.Properties = jsonx.Open(nil).String(model.ModelSetting, t.picks[model.ModelSetting]).Close()
	}
	return req
}

// cancelAtOnce lets a cancel pass the requests that wait for the agent, such as a session/new
// that takes a minute. It reports false for any other message, and if a prompt must go first.
func (c *client) cancelAtOnce(m *rpc.Message) bool {
	if m.Method != methodCancel || m.ID != nil || c.prompts.Load() > 0 {
		return false
	}
	c.threadsMu.Lock()
	t := c.threads[jsonx.Parse(m.Params).String("sessionId")]
	c.threadsMu.Unlock()
	if t != nil {
		c.stop(t)
	}
	return t != nil
}

func (c *client) cancel(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	c.stop(t)
	return emptyObject, nil
}

// stop cancels the turns that this client follows, the queued ones first, or else the current one.
func (c *client) stop(t *thread) {
	turns := []string{""}
	if followers := t.active(); len(followers) > 0 {
		turns = nil
		for _, f := range followers {
			f.cancelled.Store(true)
			turns = append([]string{f.turn}, turns...)
		}
	}
	for _, turn := range turns {
		_ = c.server.Bridge.Cancel(c.ctx, c.key(t.id), turn) // it may have ended just now
	}
	t.wakeFollowers()
}
