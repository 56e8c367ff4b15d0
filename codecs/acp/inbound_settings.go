package acp

import (
	"context"
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file keeps a client's view of its session's commands and settings.

// fetchSession opens the thread's session with the request's picks.
func (c *client) fetchSession(ctx context.Context, t *thread, req bridge.Request) (model.Session, error) {
	t.mu.Lock()
	updates := t.updates
	t.mu.Unlock()
	session, err := codec.Session(ctx, c.server.Bridge, c.agent, req)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && t.updates == updates { // otherwise the agent has said more since
		t.take(session)
	}
	return session, err
}

// take needs the thread's lock. What the agent has switched to counts as picked, so that a session that is opened again gets it too.
func (t *thread) take(session model.Session) {
	for _, was := range t.session.Settings {
		i := slices.IndexFunc(session.Settings, func(s model.Setting) bool { return s.ID == was.ID })
		switch {
		case i >= 0 && session.Settings[i].Value == was.Value:
		case i >= 0 && codec.CheckPick(session.Settings[i], session.Settings[i].Value) == nil:
			t.picks[was.ID] = session.Settings[i].Value
		default:
			delete(t.picks, was.ID)
		}
	}
	t.session = session
}

// view returns the session with the client's picks, which an agent may apply only when it is prompted.
func (t *thread) view() model.Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	session := t.session
	session.Settings = slices.Clone(session.Settings)
	for i, setting := range session.Settings {
		if value, picked := t.picks[setting.ID]; picked {
			session.Settings[i].Value = value
		}
	}
	return session
}

func (c *client) forms(t *thread) sessionForms {
	return writeSession(t.view(), has(c.can.Session.Options.Boolean))
}

// sessionChanged follows an update from the agent.
func (c *client) sessionChanged(t *thread, session model.Session) {
	t.mu.Lock()
	news := !sameOffer(t.session, session)
	t.updates++
	t.take(session)
	t.mu.Unlock()
	if news {
		t.opened.pass(c, func() { c.showChanges(t) })
	}
}

// showChanges runs on the goroutine that writes what is queued.
func (c *client) showChanges(t *thread) {
	now := c.forms(t)
	if lines := (&encoder{session: t.id}).changes(nil, t.shown, now); lines != nil {
		_ = c.conn.Send(lines) // it fails only if the client has left
	}
	t.shown = now
}

// answerOpening answers a request that opens a session, and lets through what has waited for that.
func (c *client) answerOpening(id []byte, t *thread, result jsonx.Builder) {
	forms := c.forms(t)
	c.conn.Reply(id, forms.result(result))
	forms.commands = nil // the result has no place for them
	c.later(func() {
		t.shown = forms
		c.showChanges(t)
	})
	t.opened.open(c)
}

// answerRejoining is answerOpening after a cut. The result reaches no editor, so all that may have changed follows in updates.
func (c *client) answerRejoining(id []byte, t *thread) {
	c.conn.Reply(id, emptyObject)
	c.later(func() { c.showChanges(t) })
	t.opened.open(c)
}

func (c *client) setOption(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	id, settings := params.String("configId"), t.view().Settings
	i := slices.IndexFunc(settings, func(s model.Setting) bool { return s.ID == id })
	if i < 0 {
		return nil, codec.NoSuchSetting(settings, id)
	}
	result, err := c.pick(t, settings[i], params, "value")
	if err != nil {
		return nil, err
	}
	return jsonx.Open(nil).Raw("configOptions", c.forms(t).options).Merge(result).Close(), nil
}

func (c *client) setMode(_ []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	mode, found := modeOf(t.view())
	if !found {
		return nil, model.Errorf(model.Invalid, "the agent has no modes")
	}
	return c.pick(t, mode, params, modeList.member)
}

func (c *client) setModel(id []byte, params *jsonx.Object) ([]byte, error) {
	t, err := c.thread(params)
	if err != nil {
		return nil, err
	}
	settings, value := t.view().Settings, jsonx.ToText(params.Peek(modelList.member))
	i := codec.FindSetting(settings, model.ModelSetting)
	switch {
	case i >= 0 && (!c.local || codec.CheckPick(settings[i], value) == nil):
		return c.pick(t, settings[i], params, modelList.member)
	case c.local: // codex-acp lists other names for this method than for its config option
		return nil, c.relay(methodSetModel, id, params)
	default:
		return nil, model.Errorf(model.Invalid, "the agent has no models")
	}
}

// pick changes a setting to a member of params at once, even during a turn. It returns a result with the agent's _meta.
func (c *client) pick(t *thread, setting model.Setting, params *jsonx.Object, member string) ([]byte, error) {
	value := jsonx.ToText(params.Peek(member))
	if err := codec.CheckPick(setting, value); err != nil {
		return nil, err
	}
	ctx, cancel := c.opening()
	defer cancel()
	req := c.request(t)
	req.Picks[setting.ID] = value
	req.Native = codec.Extra(protocol, jsonx.Open(nil).String("id", setting.ID).Raw("_meta", foreignMeta(params)).Close())
	session, err := c.fetchSession(ctx, t, req)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	if now := t.picks[setting.ID]; now == "" || now == setting.Value { // unless the agent has named the value in its own way
		t.picks[setting.ID] = value
	}
	t.mu.Unlock()
	c.later(func() { c.showChanges(t) })
	c.flush()
	return jsonx.Open(nil).Raw("_meta", jsonx.Parse(session.Extra.For(protocol)).Peek("changeMeta")).Close(), nil
}
