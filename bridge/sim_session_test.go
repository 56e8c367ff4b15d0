package bridge_test

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"

	"agentbridge/model"
)

// A session is what the agent has kept of one call, to reach its thread later. The thread may be gone by then.
type session struct {
	agent     simAgent
	thread    model.Thread
	principal string
}

type sessionAgent struct{ simAgent }

func (sessionAgent) Session(context.Context, model.Call) (model.Session, error) {
	return model.Session{}, nil
}

func (sessionAgent) Fork(context.Context, model.Call) (model.JSON, error) { return nil, nil }

func (sessionAgent) Relay(context.Context, model.Call, model.PeerMessage) (model.JSON, error) {
	return nil, nil
}

// Only the session of a thread that was deleted is forgotten.
func (a sessionAgent) Forget(_ context.Context, call model.Call) error {
	a.w.do(func() {
		if !a.w.threadOf(call.Principal).deleted {
			a.w.breaks("the agent was told to forget thread %s, which nobody deleted", call.ThreadID)
		}
	})
	return nil
}

func (w *world) threadOf(principal string) *simThread {
	return w.threads[slices.IndexFunc(w.threads, func(t *simThread) bool { return t.key.Principal == principal })]
}

// What the agent may do in a turn of its own.
var simOwnOrders = []string{"say", "slow", "hang", "fail", "block write", "block write", "block read,write", "ask write", "withdraw"}

func (w *world) pickSession(r *rand.Rand) *session {
	if !w.setup.Sessions || len(w.sessions) == 0 {
		return nil
	}
	if s := pickRecent(r, w.sessions); !s.agent.process.dead {
		return s
	}
	return nil
}

// agentBegins has the agent begin a turn, and a client that hears of it follow that.
func (w *world) agentBegins(r *rand.Rand) {
	s, order := w.pickSession(r), pick(r, simOwnOrders)
	if s == nil {
		return
	}
	p := s.agent.process
	thread := w.threadOf(s.principal)
	w.tell("the agent begins a turn in thread %s at %s: %s", thread.key.ID, p.view.self, order)
	w.tasks.Go(func() {
		err := s.thread.Begin(func(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
			return s.agent.obey(ctx, call, order)
		})
		w.do(func() {
			if err != nil {
				w.tell("    the agent is refused: %v", err)
				return
			}
			w.follow(p, thread)
		})
	})
}

func (w *world) agentRetitles(r *rand.Rand) {
	if s := w.pickSession(r); s != nil {
		title := w.name("T")
		w.tell("the agent calls thread %s %s at %s", w.threadOf(s.principal).key.ID, title, s.agent.process.view.self)
		w.tasks.Go(func() { s.thread.Update(model.Session{Title: title}) })
	}
}

func (turn *simTurn) byAgent() bool {
	start := turn.events[0].(model.RunStart)
	return len(start.Adopted)+len(start.Input) == 0
}

// wasShown reports whether a request's client can have seen a turn's questions. No tab is
// shown a turn that the agent began, until it has had a run of its own in that.
func (turn *simTurn) wasShown(req *request, run model.RunStart) bool {
	earlier := slices.IndexFunc(turn.events, func(event model.ChatEvent) bool {
		start, ok := event.(model.RunStart)
		return ok && len(start.Answers)+len(start.Input) > 0 && start.RunID != run.RunID
	})
	return !turn.byAgent() || req.Seen == turn.id || earlier >= 0
}
