package acp

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A thread is a session that a client has open.
type thread struct {
	id, cwd string
	// model is the client's pick among models, if it has made one.
	model     string
	models    []string
	followers []*follower
}

func (t *thread) active() []*follower {
	t.followers = slices.DeleteFunc(t.followers, (*follower).isDone)
	return t.followers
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

func (c *client) open(id string, params *jsonx.Object) (*thread, error) {
	t := cmp.Or(c.threads[id], &thread{id: id})
	if c.threads[id] == nil && len(c.threads) >= maxSessions {
		return nil, model.Errorf(model.RateLimited, "this connection has %d sessions open, which is the limit", maxSessions)
	}
	if t.cwd = params.String("cwd"); t.cwd == "" {
		return nil, model.Errorf(model.Invalid, "cwd is required")
	}
	if len(params.Objects("mcpServers")) > 0 { // they are commands, which no client may have this machine run
		c.server.Log.Warn().Str("agent", c.agent.Name).Msg("a client's MCP servers are not passed on; name them in the agent's mcp_servers")
	}
	ctx, cancel := context.WithTimeout(c.ctx, describeTime)
	defer cancel()
	t.models, _ = codec.Models(ctx, c.agent) // see describeTime
	c.threads[id] = t
	return t, nil
}

// options adds the session's config options, of which there is one if the agent has models.
func (t *thread) options(b jsonx.Builder) []byte {
	if len(t.models) == 0 {
		return b.Close()
	}
	var choices [][]byte
	for _, name := range t.models {
		choices = append(choices, jsonx.Open(nil).String("value", name).String("name", name).Close())
	}
	option := jsonx.Open(nil).String("id", "model").String("name", "Model").String("category", "model").String("type", "select").
		String("currentValue", cmp.Or(t.model, t.models[0])).Array("options", choices)
	return b.Array("configOptions", [][]byte{option.Close()}).Close()
}

func (c *client) setOption(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	if id := params.String("configId"); id != "model" || len(t.models) == 0 {
		return nil, model.Errorf(model.Invalid, "there is no config option %q", id)
	}
	picked := params.String("value")
	if !slices.Contains(t.models, picked) {
		return nil, model.Errorf(model.Invalid, "there is no model %q%s", picked, config.Suggest(picked, t.models))
	}
	t.model = picked
	return t.options(jsonx.Open(nil)), nil
}

func (c *client) newSession(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.open(uuid.NewString(), params)
	if err != nil {
		return nil, err
	}
	return t.options(about(t.id)), nil
}

func (c *client) load(id []byte, params *jsonx.Object) ([]byte, error) {
	return nil, c.reopen(id, params, true)
}

func (c *client) resume(id []byte, params *jsonx.Object) ([]byte, error) {
	return nil, c.reopen(id, params, false)
}

// reopen answers once any replay has been sent, and then follows the turns that are not over.
func (c *client) reopen(id []byte, params *jsonx.Object, replay bool) error {
	session := params.String("sessionId")
	turns, err := c.server.Bridge.History(c.ctx, c.key(session))
	// A session is stored only from its first prompt on.
	if err != nil && (c.threads[session] == nil || model.AsError(err, model.Internal).Kind != model.NotFound) {
		return err
	}
	t, err := c.open(session, params)
	if err != nil {
		return err
	}
	var rejoined []*follower
	for _, turn := range turns {
		followed := slices.ContainsFunc(t.active(), func(f *follower) bool { return f.turn == turn.ID })
		if followed || !slices.Contains([]bridge.Status{bridge.Queued, bridge.Running, bridge.Paused}, turn.Status) {
			if replay {
				c.replay(turn.Events)
			}
			continue
		}
		run, err := c.server.Bridge.Turn(c.ctx, c.base.Principal, c.base.Agent, turn.ID)
		if err != nil {
			return err
		}
		f := c.newFollower(t, run, c.request(t))
		if f.encoder.replay = replay; len(rejoined) == 0 { // a queued turn is shown when its time comes
			events, _ := run.Log()
			f.muted = !replay
			_ = f.write(events) // it fails only if the client has left
			f.muted, f.next = false, len(events)
		}
		rejoined = append(rejoined, f)
	}
	c.conn.Reply(id, t.options(jsonx.Open(nil)))
	for _, f := range rejoined {
		c.follow(t, f)
	}
	return nil
}

// replay sends a turn as history. Its losses were reported when it ran.
func (c *client) replay(events []model.ChatEvent) {
	f := &follower{client: c, encoder: &encoder{report: func(model.Report) {}, notices: has(c.can.Session.Notices), replay: true}}
	if end, over := events[len(events)-1].(model.End); f.write(events) == nil && over {
		_ = c.conn.Send(f.ending(end)) // as in reopen
	}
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
	delete(c.threads, params.String("sessionId"))
	return result, err
}

// deleteSession succeeds for a session that is gone already.
func (c *client) deleteSession(id []byte, params *jsonx.Object) ([]byte, error) {
	_, _ = c.closeSession(id, params) // it need not be open
	err := c.server.Bridge.Delete(c.ctx, c.key(params.String("sessionId")))
	if err != nil && model.AsError(err, model.Internal).Kind != model.NotFound {
		return nil, err
	}
	return emptyObject, nil
}
