package acp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A checkpoint finds a thread's session again.
type checkpoint struct {
	Session string `json:"session"`
	Cwd     string `json:"cwd"`
	// Mark differs for each prompt. A session that lacks it has missed a turn that
	// another process of the bridge ran, and is loaded again.
	Mark string `json:"mark"`
	// Told is the hash of the instructions that the session has had.
	Told uint64 `json:"told,omitzero"`
}

// A session is one thread's session on a link.
type session struct {
	id string
	// thread is empty in a spare session. The link's lock guards it.
	thread string

	mu   sync.Mutex // held for the whole of a prompt
	open bool
	cwd  string
	mark string
	// abandoned says that a prompt never ended, so that its output could be taken for another's.
	abandoned bool
	used      time.Time
	models    setting
	stale     map[string]bool
}

// A setting is a mode or a model, in either of the forms that agents offer it in.
type setting struct {
	// option is the id of the config option, if that is the form.
	option           string
	initial, current string
	values           []string
}

// opened is the result of making, loading or resuming a session.
type opened struct {
	ID      string     `json:"sessionId"`
	Options model.JSON `json:"configOptions"`
	Modes   model.JSON `json:"modes"`
	Models  model.JSON `json:"models"`
}

func (o opened) option(category string) (s setting) {
	for _, option := range jsonx.Objects(o.Options) {
		if cmp.Or(option.String("category"), option.String("id")) != category || s.option != "" {
			continue
		}
		s.option, s.current = option.String("id"), option.String("currentValue")
		for _, entry := range option.Objects("options") {
			for _, choice := range append(entry.Objects("options"), entry) { // an entry may be a group
				s.add(choice.String("value"))
			}
		}
	}
	return s
}

func readSetting(state []byte, current, list, id string) (s setting) {
	o := jsonx.Parse(state)
	s.current = o.String(current)
	for _, entry := range o.Objects(list) {
		s.add(entry.String(id))
	}
	return s
}

// add keeps the current value first.
func (s *setting) add(value string) {
	if value != "" && value == s.current {
		s.values = slices.Insert(s.values, 0, value)
	} else if value != "" {
		s.values = append(s.values, value)
	}
}

// set changes a setting, by its config option or else by the older method.
func (l *link) set(ctx context.Context, session string, s *setting, value, method, member string) error {
	if value == "" || value == s.current {
		return nil
	}
	params := about(session).String(member, value)
	if s.option != "" {
		method, params = methodSetOption, about(session).String("configId", s.option).String("value", value)
	}
	s.current = "" // unknown, if the call is cut short
	if err := l.call(ctx, method, params, nil); err != nil {
		return err
	}
	s.current = value
	return nil
}

// find returns a thread's session, locked, and whether that is a new one.
func (l *link) find(ctx context.Context, thread, cwd string, at checkpoint) (s *session, fresh bool, err error) {
	if at.Session != "" && at.Cwd == cwd {
		if s, err = l.restore(ctx, thread, at); s != nil || err != nil {
			return s, false, err
		}
	}
	s, err = l.create(ctx, thread, cwd)
	return s, true, err
}

// restore returns nil if the agent no longer has the session.
func (l *link) restore(ctx context.Context, thread string, at checkpoint) (*session, error) {
	l.mu.Lock()
	s := l.sessions[at.Session]
	if s == nil {
		s = &session{id: at.Session, thread: thread, stale: map[string]bool{}}
	}
	taken := s.thread != thread // an agent that counts its sessions gives the same ids after a restart
	l.mu.Unlock()
	if taken {
		return nil, nil
	}
	s.mu.Lock()
	if s.open && s.mark == at.Mark && !s.abandoned {
		return s, nil
	}
	method := methodLoad
	if has(l.greeting.Can.Session.Resume) {
		method = methodResume
	} else if !l.greeting.Can.Load {
		method = ""
	}
	if method == "" || s.abandoned {
		s.mu.Unlock()
		return nil, nil
	}
	l.close(s)
	var result opened
	err := l.signedIn(ctx, method, l.where(about(s.id), at.Cwd), &result)
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Kind == model.AgentFailed { // agents agree on no code for "not found"
		s.mu.Unlock()
		return nil, nil
	}
	if err == nil {
		err = l.prepare(ctx, s, at.Cwd, result)
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	return s, nil
}

func (l *link) create(ctx context.Context, thread, cwd string) (*session, error) {
	if s := l.spare(thread, cwd); s != nil {
		return s, nil
	}
	var result opened
	if err := l.signedIn(ctx, methodNew, l.where(jsonx.Open(nil), cwd), &result); err != nil {
		return nil, err
	}
	if result.ID == "" {
		return nil, &model.Error{Kind: model.BadReply, Phase: model.PhaseConnect, Detail: "its answer to session/new has no sessionId"}
	}
	s := &session{id: result.ID, thread: thread, stale: map[string]bool{}}
	s.mu.Lock()
	if err := l.prepare(ctx, s, cwd, result); err != nil {
		return nil, err
	}
	s.models.initial = s.models.current
	l.agent.mu.Lock()
	defer l.agent.mu.Unlock()
	l.agent.offered = append([]string{}, s.models.values...)
	return s, nil
}

// spare returns a session that has had no prompt.
func (l *link) spare(thread, cwd string) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sessions {
		if s.thread == "" && s.mu.TryLock() {
			if s.open && s.cwd == cwd {
				s.thread = thread
				return s
			}
			s.mu.Unlock()
		}
	}
	return nil
}

// disown makes a session that has had no prompt a spare one.
func (l *link) disown(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.thread = ""
}

func (l *link) where(params jsonx.Builder, cwd string) []byte {
	return params.String("cwd", cwd).Raw("mcpServers", jsonx.Marshal(l.agent.servers)).Close()
}

// prepare takes up a session that the agent has opened. The mode may be what makes
// the agent ask, so a session that cannot be put in it is not used.
func (l *link) prepare(ctx context.Context, s *session, cwd string, result opened) error {
	initial := s.models.initial
	if s.models = result.option("model"); s.models.option == "" {
		s.models = readSetting(result.Models, "currentModelId", "availableModels", "modelId")
	}
	s.models.initial = initial
	modes := readSetting(result.Modes, "currentModeId", "availableModes", "id")
	if option := result.option("mode"); modes.values == nil {
		modes = option
	}
	mode := l.agent.target.Settings.Mode
	if mode != "" && modes.values != nil && !slices.Contains(modes.values, mode) {
		failure := model.Errorf(model.AgentFailed, "it has no mode %q; its modes are %s", mode, strings.Join(modes.values, ", "))
		failure.Phase = model.PhaseConnect
		return failure
	}
	if err := l.set(ctx, s.id, &modes, mode, methodSetMode, "modeId"); err != nil {
		return err
	}
	s.open, s.cwd = true, cwd
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessions[s.id] = s
	return nil
}

// close frees a locked session at the agent, if it can be opened again.
func (l *link) close(s *session) {
	if s.open && (l.greeting.reopens() || s.abandoned && has(l.greeting.Can.Session.Close)) {
		ctx, cancel := context.WithTimeout(l.Life, cancelTime)
		defer cancel()
		_ = l.call(ctx, methodClose, about(s.id), nil) // it is opened again either way
		s.open = false
	}
}

// put gives a session back. Now and then it also closes those that have long been
// idle, since an agent that is never idle as a whole would keep them all.
func (l *link) put(s *session) {
	s.used = time.Now()
	s.mu.Unlock()
	idle := l.agent.target.Settings.Idle()
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.swept) < idle || !l.greeting.reopens() {
		return
	}
	l.swept = time.Now()
	for _, s := range l.sessions {
		if !s.mu.TryLock() {
			continue
		}
		if time.Since(s.used) < idle {
			s.mu.Unlock()
			continue
		}
		go func() {
			defer s.mu.Unlock()
			l.close(s)
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.sessions, s.id)
		}()
	}
}
