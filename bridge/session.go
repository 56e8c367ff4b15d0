package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"agentbridge/model"
)

// storedSession is the part of a session that is still worth showing once the agent has
// closed it. The rest is long, and the agent says it again.
type storedSession struct {
	ContextUsed, ContextSize int64
	Cost                     float64
	Currency                 string
}

// Session returns the session of a request's thread, which need not have a turn yet. A
// request with a Peer opens it and applies its Picks. The error wraps errors.ErrUnsupported
// for an agent that is no [model.SessionAgent].
func (b *Bridge) Session(ctx context.Context, req Request) (model.Session, error) {
	agent, call, head, err := b.sessionCall(ctx, req)
	if err != nil {
		return model.Session{Title: head.Title}, err
	}
	session, err := agent.Session(ctx, call)
	if head.Renamed || session.Title == "" {
		session.Title = head.Title
	}
	if kept := head.Session; session.ContextSize == 0 {
		session.ContextUsed, session.ContextSize, session.Cost, session.Currency = kept.ContextUsed, kept.ContextSize, kept.Cost, kept.Currency
	}
	return session, err
}

// Relay passes a message from a request's Peer to an agent of the same protocol, and
// returns the result. The error wraps errors.ErrUnsupported for any other agent, and is
// otherwise as the agent gave it.
func (b *Bridge) Relay(ctx context.Context, req Request, message model.PeerMessage) (model.JSON, error) {
	agent, call, _, err := b.sessionCall(ctx, req)
	if err != nil {
		return nil, err
	}
	call.Peer = req.Peer
	return agent.Relay(ctx, call, message)
}

// sessionCall prepares a call that is about a thread's session, and starts no turn.
func (b *Bridge) sessionCall(ctx context.Context, req Request) (agent model.SessionAgent, call model.Call, head threadHead, err error) {
	found, err := b.Agent(req.Agent)
	if err != nil {
		return nil, call, head, err
	}
	call = model.Call{Request: req.Request, Principal: req.Principal}
	if req.ThreadID != "" {
		err = b.visit(ctx, req.key(), func(t *thread) error {
			if len(t.turns) == 0 {
				t.nameAtAgent()
			}
			head, call.ThreadID, call.Checkpoint, call.Thread = t.head, t.agentThreadID(), t.head.Checkpoint, t.handle()
			if t.isElsewhere() {
				call.Peer = nil // the session is open in the owner's agent, and a second copy would fall behind
			}
			return nil
		})
	}
	agent, ok := found.Agent.(model.SessionAgent)
	if !ok && err == nil {
		err = errors.Join(errors.ErrUnsupported, model.Errorf(model.Invalid, "the agent %q keeps no sessions", req.Agent))
	}
	return agent, call, head, err
}

// Fork makes the request's thread, which must be new, a copy of the thread from.
func (b *Bridge) Fork(ctx context.Context, req Request, from string) error {
	source := req
	source.ThreadID = from
	turns, err := b.History(ctx, source.key())
	if err != nil {
		return err
	}
	var start model.RunStart
	for _, turn := range turns {
		if turn.Status != Queued {
			start.Adopted = append(start.Adopted, model.Transcript(turn.Events)...)
		}
	}
	head, err := b.forkSession(ctx, req, source)
	if err != nil {
		return err
	}
	return b.visit(ctx, req.key(), func(t *thread) error {
		if len(t.turns) > 0 {
			return model.Errorf(model.Conflict, "the thread %q exists already", req.ThreadID)
		}
		t.describe(&req, nil)
		t.head.Title, t.head.Checkpoint, t.head.SessionCost = head.Title, head.Checkpoint, head.SessionCost
		u := t.newTurn()
		u.begin(&req, start)
		u.normalizer.Push(model.End{Outcome: model.Finished})
		return nil
	})
}

// forkSession returns the head of the source, with the checkpoint of the copy.
func (b *Bridge) forkSession(ctx context.Context, req, source Request) (threadHead, error) {
	_, _, head, _ := b.sessionCall(ctx, source) // the next call fails as this one does
	agent, call, _, err := b.sessionCall(ctx, req)
	call.Checkpoint, head.Checkpoint = head.Checkpoint, nil
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return head, nil
	case err == nil && call.Checkpoint != nil && !head.Rewound:
		head.Checkpoint, err = agent.Fork(ctx, call)
	}
	return head, err
}

// forgetTime leaves room to start the agent.
const forgetTime = time.Minute

// forgetSession has the agent remove the session of a thread that has just been deleted.
func (t *thread) forgetSession() {
	b, last := t.bridge, t.call
	agent, ok := t.agent.Agent.(model.SessionAgent)
	if !ok {
		return
	}
	call := model.Call{Request: model.Request{ThreadID: t.agentThreadID()}, Principal: t.key.Principal, Checkpoint: t.head.Checkpoint, Replaced: t.head.Replaced}
	b.spawn(func() {
		last.awaitReturn()
		ctx, cancel := context.WithTimeout(context.Background(), forgetTime)
		defer cancel()
		if err := agent.Forget(ctx, call); err != nil {
			b.log.Warn().Str("agent", t.key.Agent).Str("thread", t.key.ID).
				Str("detail", model.AsError(err, model.AgentFailed).Detail).Msg("the agent's session could not be deleted")
		}
	})
}

// A threadHandle is a [model.Thread]. It holds no thread in memory.
type threadHandle struct {
	bridge *Bridge
	key    ThreadKey
	// ref tells the thread from a later one with its key. It is zero before the first turn.
	ref int64
}

func (t *thread) handle() threadHandle {
	if len(t.turns) == 0 {
		return threadHandle{t.bridge, t.key, 0}
	}
	return threadHandle{t.bridge, t.key, t.ref}
}

func (h threadHandle) isFor(t *thread) bool {
	return len(t.turns) > 0 && (h.ref == 0 || h.ref == t.ref)
}

// Update tells the watchers at once, and the thread in the background. Changes that come meanwhile are stored as one.
func (h threadHandle) Update(session model.Session) {
	b := h.bridge
	for _, w := range b.watchersOf(h.key) {
		w.Changed(session)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining || h.ref == 0 || session.Title == "" && session.ContextSize == 0 {
		return
	}
	if _, waiting := b.updates[h]; !waiting {
		b.spawn(h.storeUpdate)
	}
	b.updates[h] = session
}

func (h threadHandle) takeUpdate() model.Session {
	h.bridge.mu.Lock()
	defer h.bridge.mu.Unlock()
	defer delete(h.bridge.updates, h)
	return h.bridge.updates[h]
}

func (h threadHandle) storeUpdate() {
	var session *model.Session
	_ = h.bridge.visit(h.bridge.life, h.key, func(t *thread) error { // the next update makes up for one that is lost
		if session == nil {
			session = new(h.takeUpdate()) // under the thread's lock, so that updates keep their order
		}
		if h.isFor(t) && t.mayChange() == nil {
			t.keepSession(*session)
		}
		return nil
	})
	if session == nil {
		h.takeUpdate()
	}
}

func (t *thread) keepSession(session model.Session) {
	wasTitle, was := t.head.Title, t.head.Session
	if !t.head.Renamed {
		t.head.Title = cmp.Or(title(session.Title), t.head.Title)
	}
	if session.ContextSize > 0 {
		t.head.Session = storedSession{session.ContextUsed, session.ContextSize, session.Cost, session.Currency}
	}
	if t.head.Title != wasTitle || t.head.Session != was && !t.calling() { // a run's ending stores the head anyway
		t.mustStore()
	}
}

func (h threadHandle) Begin(run func(context.Context, model.Call) reply) error {
	b := h.bridge
	return b.visit(b.life, h.key, func(t *thread) error {
		switch current := t.current(); {
		case !h.isFor(t) || t.head.Rewound:
			return notFound(h.key.ID)
		case b.isDraining():
			return errDraining()
		case t.isElsewhere() || current == nil || current.asking() || slices.ContainsFunc(t.turns, (*turn).active):
			return model.Errorf(model.Conflict, "the thread has a turn under way")
		}
		t.beginForAgent(run)
		return nil
	})
}

// beginForAgent starts a turn that no client has asked for. The agent is at work already, so no limit can refuse it.
func (t *thread) beginForAgent(run func(context.Context, model.Call) reply) {
	u, req := t.newTurn(), new(Request)
	u.head.ByAgent = true
	_ = u.count(false) // with no limit it cannot fail
	u.begin(req, model.RunStart{})
	c := t.newCall(u, req)
	c.underWay, c.overtaken = true, make(chan struct{})
	in := c.input(model.RunStart{})
	in.Overtaken = c.overtaken
	c.start(func(_ model.Agent, ctx context.Context, in model.Call) reply { return run(ctx, in) }, in)
	t.afterStore(func() {
		for _, w := range t.bridge.watchersOf(t.key) {
			w.Began(u.id)
		}
	})
}

// overtake tells an agent that has begun a turn by itself that a message waits behind that.
func (t *thread) overtake() {
	if t.calling() && t.call.overtaken != nil {
		overtaken := t.call.overtaken
		t.call.overtaken = nil
		t.afterStore(func() { close(overtaken) })
	}
}

// hasSeen reports whether the request's client has had a turn's questions in view. That is
// in doubt only for a turn that the agent began, which no request of the client's led to.
func (r *Request) hasSeen(u *turn) bool {
	return u == nil || !u.head.ByAgent || r.Seen == u.id || r.TurnID == u.id || len(u.head.Runs) > 1 && u.head.Client == r.Protocol ||
		slices.ContainsFunc(r.Messages, func(m model.Message) bool { return m.ID == u.id })
}

// A Watcher hears what an agent of this process does in a thread between turns. Its
// functions must not block or call the bridge.
type Watcher struct {
	Changed func(model.Session)
	// Began gets the id of a turn that the agent has begun.
	Began func(turnID string)
}

// Watch adds a watcher to a thread, which need not exist yet, until stop is called.
func (b *Bridge) Watch(key ThreadKey, watcher Watcher) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers[key] = append(slices.Clip(b.watchers[key]), &watcher)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers[key] = slices.DeleteFunc(slices.Clone(b.watchers[key]), func(w *Watcher) bool { return w == &watcher })
		if len(b.watchers[key]) == 0 {
			delete(b.watchers, key)
		}
	}
}

func (b *Bridge) watchersOf(key ThreadKey) []*Watcher {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.watchers[key]
}
