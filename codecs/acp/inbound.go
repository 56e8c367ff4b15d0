package acp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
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
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
		if err != nil {
			return // Accept has answered
		}
		c := &client{server: s, agent: agent, base: codec.NewRequest(r, protocol)}
		c.serve(r.Context(), rpc.WebSocket(socket, int(s.Config().Limits.RequestSize), s.Config().KeepAlive.Std()))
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
	c := &client{server: s, agent: agents[0], base: bridge.Request{Agent: agents[0].Name, Protocol: protocol}}
	c.serve(ctx, rpc.Lines(in, struct{ io.Writer }{out}, int(s.Config().Limits.RequestSize))) // out is not ours to close
	return nil
}

// A client is one connection. Its requests are handled one at a time, so that a cancel
// cannot overtake its prompt; only the following of a turn goes on in the background.
type client struct {
	server *codec.Server
	agent  bridge.Agent
	base   bridge.Request
	conn   *rpc.Conn
	// ctx ends with the connection.
	ctx       context.Context
	followers atomic.Int64

	// These belong to the goroutine that reads.
	can     *clientCapabilities
	threads map[string]*thread
}

type clientCapabilities struct {
	Elicitation struct {
		Form model.JSON `json:"form"`
		URL  model.JSON `json:"url"`
	} `json:"elicitation"`
	Session struct {
		Notices model.JSON `json:"notices"`
	} `json:"session"`
	Meta map[string]model.JSON `json:"_meta"`
}

// flushTime is how long a client gets to read the endings of its turns when the bridge stops.
const flushTime = time.Second

// serve returns when the client has left. Its turns go on.
func (c *client) serve(ctx context.Context, stream rpc.Stream) {
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	c.threads = map[string]*thread{}
	opened := make(chan struct{})
	c.conn = rpc.Open(stream, rpc.Peer{Skipped: skipped, Handle: func(_ *rpc.Conn, m *rpc.Message) {
		<-opened
		c.handle(m)
	}})
	close(opened)
	defer c.conn.Close()
	select {
	case <-c.conn.Done():
	case <-ctx.Done():
	case <-c.server.Life.Done():
		for deadline := time.Now().Add(flushTime); c.followers.Load() > 0 && time.Now().Before(deadline); {
			time.Sleep(flushTime / 100)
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
	methodSetOption:  (*client).setOption,
	methodPrompt:     (*client).prompt,
	methodCancel:     (*client).cancel,
}

func (c *client) handle(m *rpc.Message) {
	id, handle := bytes.Clone(m.ID), handlers[m.Method]
	var result []byte
	var failure *rpc.Error
	switch limit := c.server.Config().Limits.JSONDepth; {
	case id == nil && m.Method != methodCancel:
	case handle == nil:
		failure = noMethod(m.Method)
	case c.can == nil && m.Method != methodInitialize:
		failure = &rpc.Error{Code: rpc.CodeInvalidRequest, Message: "the first request must be initialize"}
	case jsonx.Deeper(m.Params, limit):
		failure = refusal(model.Errorf(model.Invalid, "the request nests deeper than the limit of %d (limits.json_depth)", limit))
	default:
		var err error
		if result, err = handle(c, id, jsonx.Parse(m.Params)); err != nil {
			failure = refusal(err)
		}
	}
	switch {
	case id == nil:
	case failure != nil:
		c.conn.Fail(id, failure)
	case result != nil:
		c.conn.Reply(id, result)
	}
}

// describeTime bounds what is asked of the agent on a client's behalf. An agent that
// is down still gets a session, and its error comes with the first prompt.
const describeTime = 20 * time.Second

// initialize answers every version with 1, and leaves it to the client to go on or not.
func (c *client) initialize(_ []byte, params *jsonx.Object) ([]byte, error) {
	if params.Peek("protocolVersion") == nil {
		return nil, model.Errorf(model.Invalid, "protocolVersion is required")
	}
	c.can = new(clientCapabilities)
	_ = jsonx.Unmarshal(params.Peek("clientCapabilities"), c.can) // what cannot be read is not there

	ctx, cancel := context.WithTimeout(c.ctx, describeTime/4)
	defer cancel()
	description, _ := c.server.Describe(ctx, c.agent)
	takes, info := allMedia, self()
	if info.Title = description.Name; description.Capabilities[model.Attachments].Support == model.Unsupported {
		takes = media{}
	}
	sessions := jsonx.Open(nil).Raw("resume", emptyObject).Raw("close", emptyObject).Raw("delete", emptyObject)
	if c.server.MayList() == nil {
		sessions = sessions.Raw("list", emptyObject)
	}
	can := jsonx.Open(nil).Flag("loadSession", true).Raw("promptCapabilities", jsonx.Marshal(takes)).Raw("sessionCapabilities", sessions.Close())
	return jsonx.Open(nil).Int("protocolVersion", version).Raw("agentCapabilities", can.Close()).
		Raw("agentInfo", jsonx.Marshal(info)).Array("authMethods", nil).Close(), nil
}

func (c *client) key(session string) bridge.ThreadKey {
	return bridge.ThreadKey{Principal: c.base.Principal, Agent: c.base.Agent, ID: session}
}

func (c *client) prompt(id []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	prompt := rpc.Keep(params.Peek("prompt"))
	messages, err := standin.Read(prompt, readPrompt)
	if err != nil {
		return nil, err
	}
	req := c.request(t)
	req.Messages, req.Native = messages, codec.Extra(protocol, prompt)
	if meta := params.Value("_meta"); jsonx.IsObject(meta) {
		req.Properties = jsonx.Open(nil).Merge(meta).Merge(req.Properties).Close()
	}
	run, err := c.server.Bridge.Start(c.ctx, req)
	if err != nil {
		return nil, err
	}
	req.Messages, req.Native = nil, nil
	f := c.newFollower(t, run, req)
	f.prompt = id
	f.skipEarlierRuns()
	t.wakeFollowers() // a turn that was waiting for an answer has been passed over
	c.follow(t, f)
	return nil, nil
}

// request begins a request in a session.
func (c *client) request(t *thread) bridge.Request {
	req := c.base
	req.Renderer = c.renderer()
	if req.ThreadID, req.Cwd = t.id, t.cwd; t.model != "" {
		req.Properties = jsonx.Open(nil).String("model", t.model).Close()
	}
	return req
}

// cancel stops the turns that this client follows, the queued ones first, or else the current one.
func (c *client) cancel(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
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
	return emptyObject, nil
}
