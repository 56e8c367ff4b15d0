package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A link is ACP on one process of an agent, or one connection to it.
type link struct {
	*uplink.Link
	agent    *agent
	greeting greeting

	// greeted is greeting as it was sent.
	greeted model.JSON
	gemini  atomic.Bool

	mu sync.Mutex
	// sessions are by the agent's id, and threads has those that are ready, by thread.
	sessions, threads map[string]*session
	locked            map[string]chan struct{} // see lockThread
	// making counts the requests for a session that are under way, and early has what came for unknown ones meanwhile.
	making int
	early  map[string][]message
	swept  time.Time

	// These belong to the goroutine that reads.
	params, update, content            jsonx.Object
	lastSession, lastKind, lastMessage string
	lastToken                          *tokenShape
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
			Delete model.JSON `json:"delete"`
			Fork   model.JSON `json:"fork"`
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

// hello is the parameters of initialize. With no local client, they leave out files and
// terminals, so that the agent uses its own. Without notices, codex-acp puts its warnings into the answer.
func hello(editor *model.Peer) []byte {
	const (
		questions = `{"elicitation":{"form":{},"url":{}}}`
		alone     = `{"fs":{"readTextFile":false,"writeTextFile":false},"terminal":false,"session":{"notices":{},"configOptions":{"boolean":{}}}}`
	)
	given, can := jsonx.Parse(nil), jsonx.Parse([]byte(alone))
	if editor != nil {
		given = jsonx.Parse(editor.Greeting)
		can = given.Object("clientCapabilities")
		// A sub-agent's session would be no thread's, and a sign-in in a terminal would run the bridge's command.
		can.Skip("subagents", "auth")
	}
	capabilities := jsonx.Open(nil).Merge([]byte(questions)).Members(can).Close()
	return jsonx.Open(nil).Int("protocolVersion", version).Raw("clientCapabilities", withUI(capabilities)).Members(given).
		Merge(jsonx.Open(nil).Raw("clientInfo", jsonx.Marshal(self())).Close()).Close()
}

// showsTerminals reports whether a client, by its initialize, draws the output that agents send in _meta.
func showsTerminals(greeting []byte) bool {
	return jsonx.Parse(greeting).Object("clientCapabilities").Object("_meta").Bool("terminal_output")
}

func (a *agent) speak(on *uplink.Link) *link {
	l := &link{
		Link: on, agent: a, swept: time.Now(),
		sessions: map[string]*session{}, threads: map[string]*session{}, locked: map[string]chan struct{}{}, early: map[string][]message{},
	}
	l.params.Nest("update", &l.update)
	l.update.Nest("content", &l.content)
	return l
}

func (l *link) isGemini() bool { return l.gemini.Load() }

func (l *link) Peer() rpc.Peer {
	return rpc.Peer{Handle: l.handle, Shortcut: l.handleToken, Skipped: l.skipped, Params: &l.params}
}

func (l *link) Greet(ctx context.Context) error {
	a := l.agent
	if err := l.call(ctx, methodInitialize, hello(a.localPeer()), &l.greeted); errors.Is(err, context.DeadlineExceeded) {
		return model.Errorf(model.Timeout, "it did not answer initialize within %s; does it speak ACP?", uplink.StartTime)
	} else if err != nil {
		return err
	}
	if err := jsonx.Unmarshal(l.greeted, &l.greeting); err != nil {
		return model.Errorf(model.BadReply, "in its answer to %s, %v", methodInitialize, err)
	}
	l.gemini.Store(isGemini(l.greeting.Info.Name))
	if l.greeting.Version != version {
		return model.Errorf(model.BadReply, "it speaks version %d of ACP, and the bridge version %d", l.greeting.Version, version)
	}
	if i := slices.IndexFunc(a.servers, func(s mcpServer) bool { return s.URL != "" }); i >= 0 && !l.greeting.Can.MCP.HTTP {
		return model.Errorf(model.AgentFailed, "it cannot use MCP servers over HTTP, such as mcp_servers.%s", a.servers[i].Name)
	}
	context.AfterFunc(l.Life, contain.Func(l.dropWork))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.link = l
	return nil
}

// dropWork follows the end of the link, which ends all that its sessions were doing.
func (l *link) dropWork() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sessions {
		s.dropWork()
	}
}

// call makes a request that is not a prompt, and keeps its result unless that is nil.
func (l *link) call(ctx context.Context, method string, params []byte, result *model.JSON) error {
	data, err := l.Conn.Call(ctx, method, params)
	switch {
	case err != nil && ctx.Err() != nil:
		l.Suspect()
		return ctx.Err()
	case err != nil:
		failure := l.explain(err)
		failure.Phase, failure.Detail = model.PhaseConnect, cmp.Or(failure.Detail, "it refused "+method)
		return failure
	case result != nil:
		*result = data
	}
	return nil
}

// where ends the parameters that open a session. A local client's own are passed on, with its MCP
// servers beside those of the config. Another's are not, since servers and _meta may name commands.
func (l *link) where(params jsonx.Builder, cwd string, call model.Call) []byte {
	a, given := l.agent, jsonx.Parse(nil)
	if codec.IsLocal(call) && a.Local() {
		given = jsonx.Parse(call.Peer.Opening)
	}
	var servers [][]byte
	for _, server := range a.servers {
		servers = append(servers, jsonx.Marshal(server))
	}
	for _, server := range items(given.Value("mcpServers")) {
		if name := jsonx.Parse(server).String("name"); !slices.ContainsFunc(a.servers, func(s mcpServer) bool { return s.Name == name }) {
			servers = append(servers, server)
		}
	}
	if given.Skip("sessionId"); a.target.LimitsFolders() {
		given.Skip("additionalDirectories")
	}
	return params.String("cwd", cwd).Array("mcpServers", servers).Members(given).Close()
}

// explain turns the error of a call into one for the client.
func (l *link) explain(err error) *model.Error {
	if refusal, ok := errors.AsType[*rpc.Error](err); ok {
		return readError(refusal)
	}
	return l.Broken()
}

// signedIn makes a call, and if the agent asks for a sign-in, makes it again after that.
func (l *link) signedIn(ctx context.Context, method string, params []byte, result *model.JSON) error {
	try := func() error { return l.call(ctx, method, params, result) }
	err := try()
	failure, _ := errors.AsType[*model.Error](err)
	if failure == nil || failure.Code != fmt.Sprint(codeSignIn) || len(l.greeting.AuthMethods) == 0 {
		return err
	}
	if id := l.authMethod(); id != "" {
		if err = l.call(ctx, methodAuthenticate, jsonx.Open(nil).String("methodId", id).Close(), nil); err == nil {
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
