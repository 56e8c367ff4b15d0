package acp

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

var _ model.SessionAgent = (*agent)(nil)

// acquire is Acquire for a call. The first local client is the one that the agent is told of.
func (a *agent) acquire(ctx context.Context, call model.Call) (*link, error) {
	if codec.IsLocal(call) && call.Peer.Protocol == protocol && a.Local() {
		a.editor.CompareAndSwap(nil, call.Peer)
	}
	return a.Acquire(ctx)
}

// enter is acquire for a call that needs a session, and also returns the folder for that.
func (a *agent) enter(ctx context.Context, call model.Call, at checkpoint) (l *link, cwd string, err error) {
	if cwd, err = a.target.Folder(call, at.Cwd, a.Local()); err != nil {
		return nil, "", err
	}
	l, err = a.acquire(ctx, call)
	return l, cwd, err
}

// localPeer returns the client whose files and terminals the agent may use, or nil.
func (a *agent) localPeer() *model.Peer { return a.editor.Load() }

func (a *agent) Session(ctx context.Context, call model.Call) (model.Session, error) {
	if call.Peer == nil || call.ThreadID == "" {
		return a.look(ctx, call)
	}
	s, err := a.open(ctx, call)
	if err != nil {
		return model.Session{}, err
	}
	defer a.Release()
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.correct(ctx); err != nil {
		return model.Session{}, err
	}
	change := jsonx.Parse(call.Native.For(protocol)) // see [client.pick]
	if change.String("id") == "" {
		err = s.pickForGood(ctx, call.Picks)
		return s.view(codec.IsLocal(call)), err
	}
	meta, err := s.pickAsAsked(ctx, call.Picks, change.String("id"), change.Value("_meta"))
	session := s.view(codec.IsLocal(call))
	session.Extra = codec.Extra(protocol, jsonx.Open(nil).Raw("changeMeta", meta).Merge(session.Extra.For(protocol)).Close())
	return session, err
}

// open returns the session of a call's thread, whether or not a run has it. Unless it fails, Release must follow.
func (a *agent) open(ctx context.Context, call model.Call) (s *session, err error) {
	at := readCheckpoint(call.Checkpoint)
	l, cwd, err := a.enter(ctx, call, at)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.Release()
		}
	}()
	defer l.sweep()
	unlock, err := l.lockThread(ctx, call.ThreadID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if s := l.sessionOf(call.ThreadID); s != nil {
		if !s.turn.TryLock() { // the run may be newer than the call's checkpoint
			s.attach(call)
			return s, nil
		}
		s.turn.Unlock()
	}
	s, _, err = l.find(ctx, call, cwd, at)
	return s, err
}

// commandsTime is how long after a session was made its commands are awaited, since they come in an update.
const commandsTime = 3 * time.Second

// look returns a thread's session if that is open, and otherwise what a new one has.
func (a *agent) look(ctx context.Context, call model.Call) (model.Session, error) {
	s, err := a.sample(ctx)
	if call.ThreadID != "" {
		if own := a.openSession(call.ThreadID); own != nil {
			return own.view(false), nil
		}
	}
	if err != nil {
		return model.Session{}, err
	}
	for !s.hasListedCommands() && time.Since(s.made) < commandsTime && ctx.Err() == nil {
		time.Sleep(settleTime / 4)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	usual := a.usual
	usual.Commands = s.view(false).Commands
	return usual, nil
}

func (s *session) hasListedCommands() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.own.Commands != nil
}

func (a *agent) openSession(thread string) *session {
	a.mu.Lock()
	l := a.link
	a.mu.Unlock()
	if l == nil || l.Life.Err() != nil {
		return nil
	}
	return l.sessionOf(thread)
}

// sample returns the session that was made last, which may be closed. With none it makes
// one, since only a session has settings. The next new thread gets that.
func (a *agent) sample(ctx context.Context) (*session, error) {
	a.mu.Lock()
	s := a.latest
	a.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s, err := a.open(ctx, model.Call{})
	if err == nil {
		a.Release()
	}
	return s, err
}

func (a *agent) usualSettings() []model.Setting {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.usual.Settings
}

// remember keeps what a new session offers.
func (a *agent) remember(s *session) {
	usual := s.view(false)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.latest, a.usual, a.offered = s, model.Session{Settings: usual.Settings}, []string{}
	if i := codec.FindSetting(usual.Settings, model.ModelSetting); i >= 0 {
		setting := usual.Settings[i]
		others := slices.DeleteFunc(codec.Values(setting), func(value string) bool { return value == setting.Value })
		a.offered = slices.DeleteFunc(append([]string{setting.Value}, others...), func(value string) bool { return value == "" })
	}
}

func (a *agent) Fork(ctx context.Context, call model.Call) (model.JSON, error) {
	at := readCheckpoint(call.Checkpoint)
	l, cwd, err := a.enter(ctx, call, at)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	if !has(l.greeting.Can.Session.Fork) {
		return nil, nil
	}
	s, err := l.make(ctx, call, cwd, methodFork, about(at.Session))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Some agents only copy a session, and open it when they are asked to resume it.
	s.mark, s.open = at.Mark, s.state.Settings != nil || !l.greeting.reopens()
	at.Session, at.Cwd = s.id, cwd
	return jsonx.Marshal(at), nil
}

// Forget starts the agent if it must.
func (a *agent) Forget(ctx context.Context, call model.Call) error {
	id := readCheckpoint(call.Checkpoint).Session
	if id == "" {
		id = readCheckpoint(call.Replaced).Session
	}
	a.mu.Lock()
	known := a.link
	a.mu.Unlock()
	if id == "" || known != nil && !has(known.greeting.Can.Session.Delete) && !a.Running() {
		return nil
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return err
	}
	defer a.Release()
	l.mu.Lock()
	s := l.sessions[id]
	taken := s != nil && s.thread != call.ThreadID // as in restore
	l.mu.Unlock()
	if taken {
		return nil
	}
	deletes := has(l.greeting.Can.Session.Delete)
	if s != nil {
		defer l.drop(s)
		if s.abandon(); !deletes {
			s.close()
		}
	}
	if !deletes {
		return nil
	}
	return l.call(ctx, methodDelete, about(id).Close(), nil)
}

func (a *agent) Relay(ctx context.Context, call model.Call, m model.PeerMessage) (model.JSON, error) {
	switch {
	case call.Peer.Protocol != protocol:
		return nil, errors.ErrUnsupported
	case m.Method == methodClose:
		if s := a.openSession(call.ThreadID); s != nil {
			s.link.closeIf(call.ThreadID, func(*session) bool { return true })
		}
		return emptyObject, nil
	case m.Method != methodInitialize && !call.Peer.Local && !a.allowsExtension(m.Method):
		refused := noMethod(m.Method)
		if isExtension(m.Method) {
			refused.Message += " (a client on the network may call only those that the agent's `extensions` names)"
		}
		return nil, refused
	}
	l, err := a.acquire(ctx, call)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	if m.Method == methodInitialize {
		return l.greeted, nil
	}
	if call.ThreadID != "" {
		s, err := a.open(ctx, call)
		if err != nil {
			return nil, err
		}
		defer a.Release()
		defer s.suspect()
		m.Params = about(s.id).Merge(m.Params).Close()
	}
	if m.Notification {
		l.Conn.Notify(m.Method, m.Params)
		return nil, nil
	}
	result, err := l.Conn.Call(ctx, m.Method, m.Params)
	if errors.Is(err, rpc.ErrClosed) {
		return nil, l.Broken()
	}
	return orNull(result), err
}

func isExtension(method string) bool { return strings.HasPrefix(method, "_") }

// allowsExtension goes by the config, since the bridge cannot tell what a method does: one may run a command, or read another user's session.
func (a *agent) allowsExtension(method string) bool {
	return isExtension(method) && slices.ContainsFunc(a.target.Settings.Extensions, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(method)
	})
}
