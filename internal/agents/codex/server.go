package codex

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"agentbridge/internal/child"
	"agentbridge/internal/codec"
	"agentbridge/internal/jsonx"
	"agentbridge/internal/rpc"
	"agentbridge/model"
)

const (
	// startTime leaves room for npx to fetch the agent.
	startTime = 3 * time.Minute
	pingTime  = 30 * time.Second
)

// A server has at most one link, which all threads share. The link is made when first
// needed, and closed when it has had no use for the idle time.
type server struct {
	target codec.Target
	// Either command or endpoint is set.
	command  *child.Command
	endpoint codec.Endpoint
	life     context.Context
	stop     context.CancelFunc
	links    sync.WaitGroup

	mu    sync.Mutex
	link  *link
	users int
	idle  *time.Timer
}

func newServer(target codec.Target) (s *server, err error) {
	s = &server{target: target}
	s.life, s.stop = context.WithCancel(context.Background())
	switch scheme, rest, _ := strings.Cut(target.Address, "://"); scheme {
	case "ws", "wss":
		if s.endpoint, err = target.Endpoint("http" + scheme[len("ws"):] + "://" + rest); err != nil {
			err = errors.New("the target is not a valid ws:// or wss:// URL")
		}
	case "http", "https":
		err = errors.New("the target must be a command line, or a URL that starts with ws:// or wss://")
	default:
		s.command = new(child.Command)
		*s.command, err = target.Command(target.Address)
	}
	return s, err
}

// acquire returns a link that is ready. Unless it fails, release must follow.
func (s *server) acquire(ctx context.Context) (*link, error) {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, model.Errorf(model.Interrupted, "the bridge is stopping")
	}
	if s.link == nil || s.link.life.Err() != nil {
		l := &link{ready: make(chan struct{})}
		l.life, l.stop = context.WithCancel(s.life)
		s.link = l
		s.links.Go(func() { l.serve(s) })
	}
	l := s.link
	if s.users++; s.idle != nil {
		s.idle.Stop()
	}
	s.mu.Unlock()
	select {
	case <-l.ready:
		if l.err == nil {
			return l, nil
		}
		s.release()
		return nil, l.err
	case <-ctx.Done():
		s.release()
		return nil, ctx.Err()
	}
}

func (s *server) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	s.idle = time.AfterFunc(s.target.Settings.Idle(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users == 0 {
			s.link.stop()
		}
	})
}

// Close returns when the agent's process is gone.
func (s *server) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.links.Wait()
	return nil
}

// A link is one process of Codex, or one connection to it.
type link struct {
	life context.Context
	stop context.CancelFunc
	// ready is closed when err or conn is set.
	ready   chan struct{}
	err     error
	conn    *rpc.Conn
	process *child.Process
	turns   sync.Map // by thread
}

func (l *link) serve(s *server) {
	if l.err = l.open(s); l.err != nil {
		l.stop()
	}
	if close(l.ready); l.conn == nil {
		return
	}
	select {
	case <-l.life.Done():
	case <-l.conn.Done():
		l.stop()
	}
	if l.conn.Close(); l.process != nil {
		_ = l.process.Close() // the connection may have begun that, and not waited
	}
}

const hello = `{"clientInfo":{"name":"agentbridge","version":"1"},"capabilities":{"experimentalApi":true}}`

func (l *link) open(s *server) (err error) {
	ctx, cancel := context.WithTimeout(l.life, startTime)
	defer cancel()
	var stream rpc.Stream
	if s.command != nil {
		if l.process, err = s.command.Start(); err != nil {
			return err
		}
		stream = rpc.Lines(l.process, l.process, s.target.EventSize)
	} else {
		socket, _, err := websocket.Dial(ctx, s.endpoint.URL.String(), &websocket.DialOptions{HTTPClient: s.endpoint.Client})
		if err != nil {
			return codec.Unreached(err)
		}
		stream = rpc.WebSocket(socket, s.target.EventSize, pingTime)
	}
	l.conn = rpc.Open(stream, rpc.Peer{Handle: l.handle, Skipped: l.skipped, Bare: true})
	if _, err = l.call(ctx, "initialize", jsonx.Open(nil).Merge([]byte(hello))); errors.Is(err, context.DeadlineExceeded) {
		return model.Errorf(model.Timeout, "it did not answer initialize within %s; is it `codex app-server`?", startTime)
	} else if err == nil {
		l.conn.Notify("initialized", nil)
	}
	return err
}

// call makes a request that is not the turn itself.
func (l *link) call(ctx context.Context, method string, params jsonx.Builder) (*jsonx.Object, error) {
	result, err := l.conn.Call(ctx, method, params.Close())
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
	if l.stop(); l.process != nil {
		if failure := l.process.Err(); failure != nil {
			return failure
		}
	}
	return model.Errorf(model.Unreachable, "the connection to it has closed")
}

// handle routes a message to its thread's turn. A refusal leaves from another
// goroutine, since an agent that is writing may not be reading.
func (l *link) handle(conn *rpc.Conn, m *rpc.Message) {
	copied := message{method: m.Method, id: bytes.Clone(m.ID), params: jsonx.Parse(bytes.Clone(m.Params))}
	t, running := l.turns.Load(copied.params.String("threadId"))
	if taken := running && t.(*turn).deliver(copied); !taken && m.ID != nil {
		go conn.Fail(copied.id, notSupported)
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
