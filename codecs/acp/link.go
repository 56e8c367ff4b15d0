package acp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A link is ACP on one process of an agent, or one connection to it.
type link struct {
	*uplink.Link
	agent    *agent
	greeting greeting

	mu       sync.Mutex
	sessions map[string]*session
	inboxes  map[string]*inbox // by session
	swept    time.Time

	// These belong to the goroutine that reads.
	params      jsonx.Object
	lastSession string
}

// greeting is the result of initialize.
type greeting struct {
	Version int            `json:"protocolVersion"`
	Info    implementation `json:"agentInfo"`
	Can     struct {
		Load   bool  `json:"loadSession"`
		Prompt media `json:"promptCapabilities"`
		MCP    struct {
			HTTP bool `json:"http"`
		} `json:"mcpCapabilities"`
		Session struct {
			Resume model.JSON `json:"resume"`
			Close  model.JSON `json:"close"`
		} `json:"sessionCapabilities"`
	} `json:"agentCapabilities"`
	AuthMethods []struct {
		ID   string `json:"id"`
		Type string `json:"type"`
	} `json:"authMethods"`
}

// reopens reports whether a session can be closed with no harm.
func (g *greeting) reopens() bool {
	return has(g.Can.Session.Close) && (g.Can.Load || has(g.Can.Session.Resume))
}

// capabilities leaves out files and terminals, so that the agent uses its own.
// Without notices, codex-acp puts its warnings into the answer.
const capabilities = `{"fs":{"readTextFile":false,"writeTextFile":false},"terminal":false,"elicitation":{"form":{},"url":{}},"session":{"notices":{}}}`

func (a *agent) speak(on *uplink.Link) *link {
	return &link{Link: on, agent: a, sessions: map[string]*session{}, inboxes: map[string]*inbox{}, swept: time.Now()}
}

func (l *link) Peer() rpc.Peer { return rpc.Peer{Handle: l.handle, Skipped: l.skipped} }

func (l *link) Greet(ctx context.Context) error {
	a := l.agent
	hello := jsonx.Open(nil).Int("protocolVersion", version).Raw("clientCapabilities", withUI(capabilities)).Raw("clientInfo", jsonx.Marshal(self()))
	if err := l.call(ctx, methodInitialize, hello, &l.greeting); errors.Is(err, context.DeadlineExceeded) {
		return model.Errorf(model.Timeout, "it did not answer initialize within %s; does it speak ACP?", uplink.StartTime)
	} else if err != nil {
		return err
	}
	if l.greeting.Version != version {
		return model.Errorf(model.BadReply, "it speaks version %d of ACP, and the bridge version %d", l.greeting.Version, version)
	}
	if i := slices.IndexFunc(a.servers, func(s mcpServer) bool { return s.URL != "" }); i >= 0 && !l.greeting.Can.MCP.HTTP {
		return model.Errorf(model.AgentFailed, "it cannot use MCP servers over HTTP, such as mcp_servers.%s", a.servers[i].Name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.greeting = &l.greeting
	return nil
}

// call makes a request that comes before a prompt, and decodes its result unless that is nil.
func (l *link) call(ctx context.Context, method string, params jsonx.Builder, result any) error {
	data, err := l.Conn.Call(ctx, method, params.Close())
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	var failure *model.Error
	if err != nil {
		if failure = l.explain(err); failure.Detail == "" {
			failure.Detail = "it refused " + method
		}
	} else if result == nil {
		return nil
	} else if err := jsonx.Unmarshal(data, result); err != nil {
		failure = model.Errorf(model.BadReply, "in its answer to %s, %v", method, err)
	} else {
		return nil
	}
	failure.Phase = model.PhaseConnect
	return failure
}

// explain turns the error of a call into one for the client.
func (l *link) explain(err error) *model.Error {
	if refusal, ok := errors.AsType[*rpc.Error](err); ok {
		return readError(refusal)
	}
	return l.Broken()
}

// signedIn makes a call, and if the agent asks for a sign-in, makes it again after that.
func (l *link) signedIn(ctx context.Context, method string, params []byte, result any) error {
	try := func() error { return l.call(ctx, method, jsonx.Open(nil).Merge(params), result) }
	err := try()
	failure, _ := errors.AsType[*model.Error](err)
	if failure == nil || failure.Code != fmt.Sprint(codeSignIn) || len(l.greeting.AuthMethods) == 0 {
		return err
	}
	if id := l.authMethod(); id != "" {
		if err = l.call(ctx, methodAuthenticate, jsonx.Open(nil).String("methodId", id), nil); err == nil {
			err = try()
		}
		if failure, _ = errors.AsType[*model.Error](err); failure == nil || failure.Code == "" {
			return err
		}
	}
	var ids []string
	for _, way := range l.greeting.AuthMethods {
		ids = append(ids, way.ID)
	}
	failure.Kind = model.Unauthenticated
	failure.Detail = "it needs a sign-in: use its own command for that, or set auth_method to one of " + strings.Join(ids, ", ")
	return failure
}

var apiKey = regexp.MustCompile(`(?i)api.?key`)

// authMethod picks a way that needs nobody at the machine, if it can tell one.
func (l *link) authMethod() string {
	if id := l.agent.target.Settings.AuthMethod; id != "" {
		return id
	}
	var ids []string
	for _, way := range l.greeting.AuthMethods {
		if way.Type != "terminal" { // that one is a program for a person to run
			ids = append(ids, way.ID)
		}
	}
	if i := slices.IndexFunc(ids, apiKey.MatchString); i >= 0 {
		return ids[i]
	}
	if len(ids) == 1 {
		return ids[0]
	}
	return ""
}

// An inbox takes the messages of one session while its prompt runs.
type inbox struct {
	messages chan message
	closed   <-chan struct{}
	close    func()
}

// A message is a copy of what the agent sent, or the news that something was skipped.
type message struct {
	method     string
	id, params []byte
	skipped    error
}

// inboxSize is how far reading may run ahead of a run.
const inboxSize = 128

func (l *link) listen(session string) *inbox {
	open, cancel := context.WithCancel(context.Background())
	in := &inbox{make(chan message, inboxSize), open.Done(), cancel}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inboxes[session] = in
	return in
}

func (l *link) stopListening(session string, in *inbox) {
	l.mu.Lock()
	if l.inboxes[session] == in {
		delete(l.inboxes, session)
	}
	l.mu.Unlock()
	in.close()
	for len(in.messages) > 0 {
		if m := <-in.messages; m.id != nil {
			l.Conn.Reply(m.id, cancelledResult(m.method))
		}
	}
}

// deliver reports whether a run of the session has taken the message.
func (l *link) deliver(session string, m message) bool {
	l.mu.Lock()
	in := l.inboxes[session]
	l.mu.Unlock()
	if in == nil {
		return false
	}
	select {
	case in.messages <- m:
		return true
	case <-in.closed:
		return false
	}
}

func (l *link) broadcast(m message) {
	l.mu.Lock()
	var sessions []string
	for session := range l.inboxes {
		sessions = append(sessions, session)
	}
	l.mu.Unlock()
	for _, session := range sessions {
		l.deliver(session, m)
	}
}

// handle routes what the agent sends. Nobody listens between prompts, which is how
// the replay of a loaded session is kept from being output. Replies leave from
// another goroutine, since an agent that is writing may not be reading.
func (l *link) handle(conn *rpc.Conn, m *rpc.Message) {
	copied := message{method: m.Method, id: bytes.Clone(m.ID)}
	switch m.Method {
	case methodUpdate, methodPermission, methodElicit:
		var session string
		if l.params.Parse(m.Params) == nil {
			session = l.params.Intern("sessionId", &l.lastSession)
		}
		if copied.params = rpc.Keep(m.Params); !l.deliver(session, copied) && m.ID != nil {
			go conn.Reply(copied.id, cancelledResult(m.Method))
		}
	case methodWithdraw:
		l.broadcast(message{method: m.Method, params: rpc.Keep(m.Params)})
	default: // OpenCode asks for fs/write_text_file, and on this error writes the file itself
		if m.ID != nil {
			go conn.Fail(copied.id, noMethod(m.Method))
		}
	}
}

func noMethod(method string) *rpc.Error {
	return &rpc.Error{Code: rpc.CodeNoMethod, Message: "Method not found: " + method}
}

var sessionMember = regexp.MustCompile(`"sessionId"\s*:\s*("(?:[^"\\]|\\.)*")`)

// skipped tells the run that a lost message was for, or all of them if that is not known.
func (l *link) skipped(conn *rpc.Conn, data []byte, why error) {
	long, isLong := errors.AsType[*rpc.TooLong](why)
	if !isLong && !isBroken(data) {
		l.agent.target.Log.Debug().Int("bytes", len(data)).Msg("skipped a line that is not JSON-RPC")
		return
	}
	if isLong && long.ID() != nil {
		go conn.Fail(long.ID(), &rpc.Error{Code: rpc.CodeInvalidRequest, Message: long.Error()})
	}
	if found := sessionMember.FindSubmatch(data); found != nil {
		l.deliver(jsonx.ToText(found[1]), message{skipped: why})
	} else {
		l.broadcast(message{skipped: why})
	}
}
