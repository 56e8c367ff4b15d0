package acp

import (
	"cmp"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A thread is a session that a client has open.
type thread struct {
	id string
	// opened holds notifications back until the client knows the session.
	opened       gate
	stopWatching func()
	// shown belongs to the goroutine that writes what is queued.
	shown sessionForms

	// These belong to the connection's own goroutine.
	cwd      string
	peer     *model.Peer
	reopened bool
	// known are the turns that the client has been sent, or that are none of its business.
	known map[string]bool
	// resent takes the id of a prompt that is sent again after a cut, by its run.
	resent map[string]chan []byte

	mu sync.Mutex // guards all below
	// session is the agent's latest word, and updates counts how often it has given one unasked.
	session   model.Session
	updates   int
	picks     map[string]string
	followers []*follower
	// begun are the agent's own turns that nobody follows yet, and asked the last turn whose questions the client was shown.
	begun []string
	asked string
}

func (t *thread) active() []*follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followers = slices.DeleteFunc(t.followers, (*follower).isDone)
	return slices.Clone(t.followers)
}

func (t *thread) follows(turn string) bool {
	return slices.ContainsFunc(t.active(), func(f *follower) bool { return f.turn == turn })
}

func (t *thread) wakeFollowers() {
	for _, f := range t.active() {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

func (c *client) thread(params *jsonx.Object) (*thread, error) {
	id := params.String("sessionId")
	if t := c.threads[id]; t != nil {
		return t, nil
	}
	return nil, model.Errorf(model.NotFound, "the session %q is not open; call session/new or session/load first", id)
}

// maxSessions bounds what one connection can make the bridge hold.
const maxSessions = 10000

// open opens a session at the agent too, and returns what that says of it.
func (c *client) open(id string, params *jsonx.Object) (*thread, model.Session, error) {
	t, err := c.add(id, params)
	if err != nil {
		return nil, model.Session{}, err
	}
	session, err := c.openAtAgent(t)
	return t, session, err
}

func (c *client) add(id string, params *jsonx.Object) (*thread, error) {
	t, cwd := c.threads[id], params.String("cwd")
	switch {
	case t == nil && len(c.threads) >= maxSessions:
		return nil, model.Errorf(model.RateLimited, "this connection has %d sessions open, which is the limit", maxSessions)
	case cwd == "":
		return nil, model.Errorf(model.Invalid, "cwd is required")
	case t == nil:
		t = &thread{id: id, known: map[string]bool{}, picks: map[string]string{}}
		t.stopWatching = c.server.Bridge.Watch(c.key(id), bridge.Watcher{
			Changed: func(session model.Session) { c.sessionChanged(t, session) },
			Began:   func(turn string) { c.agentBegan(t, turn) },
		})
		c.threadsMu.Lock()
		c.threads[id] = t
		c.threadsMu.Unlock()
	}
	var opening []byte
	if c.local {
		opening = jsonx.Open(nil).Members(params).Close()
	}
	if (!c.local || c.agent.Protocol != protocol) && len(params.Objects("mcpServers")) > 0 {
		c.server.Log.Warn().Str("agent", c.agent.Name).Msg("a client's MCP servers reach only an ACP agent, and only over stdio; name them in the agent's mcp_servers")
	}
	t.cwd, t.peer = cwd, c.peer(t, opening)
	return t, nil
}

// openAtAgent fails only for what the user must put right first; see describeTime.
func (c *client) openAtAgent(t *thread) (model.Session, error) {
	ctx, cancel := c.opening()
	defer cancel()
	session, err := c.fetchSession(ctx, t, c.request(t))
	if err == nil {
		return session, nil
	}
	switch failure := model.AsError(err, model.AgentFailed); {
	case failure.Kind == model.Unauthenticated && c.signsIn:
		err = &rpc.Error{Code: codeSignIn, Message: cmp.Or(failure.Said, failure.Error())}
	case failure.Kind != model.Forbidden || failure.Phase != model.PhaseAdmit || !c.local:
		return session, nil
	}
	c.remove(t)
	return session, err
}

func (c *client) remove(t *thread) {
	t.stopWatching()
	c.threadsMu.Lock()
	defer c.threadsMu.Unlock()
	delete(c.threads, t.id)
}

func (c *client) newSession(id []byte, params *jsonx.Object) ([]byte, error) {
	t, _, err := c.open(uuid.NewString(), params)
	if err == nil {
		c.answerOpening(id, t, about(t.id))
	}
	return nil, err
}

// fork copies a session, which need not be open.
func (c *client) fork(id []byte, params *jsonx.Object) ([]byte, error) {
	from := params.String("sessionId")
	t, err := c.add(uuid.NewString(), params)
	if err != nil {
		return nil, err
	}
	source := c.threads[from]
	if source != nil {
		t.picks = c.request(source).Picks
	}
	ctx, cancel := c.opening()
	defer cancel()
	// A session that has had no prompt is not stored, and there is nothing to copy.
	if err := c.server.Bridge.Fork(ctx, c.request(t), from); err != nil && (source == nil || !isNotFound(err)) {
		c.remove(t)
		return nil, err
	}
	if _, err = c.openAtAgent(t); err == nil {
		c.answerOpening(id, t, about(t.id))
	}
	return nil, err
}

const pageSize = 100

// list takes an offset for its cursor. A thread whose client named no folder is in every folder's list.
func (c *client) list(_ []byte, params *jsonx.Object) ([]byte, error) {
	if err := c.server.MayList(); err != nil {
		return nil, err
	}
	wanted := params.String("cwd")
	home, _ := filepath.Abs(string(c.server.Config().Agents[c.agent.Name].Cwd)) // without one, there is no folder to name
	var sessions [][]byte
	query := bridge.Query{Principal: c.base.Principal, Agent: c.base.Agent, After: params.String("cursor"), Limit: pageSize + 1}
	more := true
	for more && len(sessions) == 0 {
		threads, err := c.server.Bridge.Threads(c.ctx, query)
		if err != nil {
			return nil, err
		}
		more = len(threads) > pageSize
		for _, t := range threads[:min(len(threads), pageSize)] {
			query.After = t.Cursor
			if cwd := cmp.Or(t.Cwd, wanted, home); wanted == "" || cwd == wanted {
				sessions = append(sessions, about(t.ID).String("cwd", cwd).Optional("title", t.Title).String("updatedAt", t.Updated.UTC().Format(time.RFC3339)).Close())
			}
		}
	}
	result := jsonx.Open(nil).Array("sessions", sessions)
	if more {
		result = result.String("nextCursor", query.After)
	}
	return result.Close(), nil
}

func (c *client) closeSession(id []byte, params *jsonx.Object) ([]byte, error) {
	result, err := c.cancel(id, params)
	if err != nil {
		return nil, err
	}
	t := c.threads[params.String("sessionId")]
	c.remove(t)
	_, _ = c.server.Bridge.Relay(c.ctx, c.request(t), model.PeerMessage{Method: methodClose}) // it only frees what the agent holds
	return result, nil
}

// deleteSession succeeds for a session that is gone already.
func (c *client) deleteSession(id []byte, params *jsonx.Object) ([]byte, error) {
	_, _ = c.closeSession(id, params) // it need not be open
	err := c.server.Bridge.Delete(c.ctx, c.key(params.String("sessionId")))
	if err != nil && !isNotFound(err) {
		return nil, err
	}
	return emptyObject, nil
}
