package bridge_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"agentbridge/bridge"
	"agentbridge/model"
)

// An action that stands in a list more than once is drawn more often.
var (
	userActions = []func(*world, *rand.Rand){
		(*world).message, (*world).message, (*world).message, (*world).message, (*world).message,
		(*world).answer, (*world).answer, (*world).answer, (*world).answer, (*world).forge,
		(*world).retry, (*world).retry, (*world).retry, (*world).edit, (*world).copyTab, (*world).reconnect,
		(*world).disconnect, (*world).disconnect, (*world).disconnect, (*world).cancel, (*world).remove,
		(*world).wait, (*world).wait, (*world).wait, (*world).agentBegins, (*world).agentBegins, (*world).agentRetitles,
	}
	mishaps = []func(*world, *rand.Rand){
		(*world).armFault, (*world).armFault, (*world).kill, (*world).terminate, (*world).restart, (*world).restart,
		(*world).loseLease, (*world).reload, (*world).toggleAgent,
	}
)

func pick[T any](r *rand.Rand, choices []T) T { return choices[r.IntN(len(choices))] }

// pickRecent prefers the end of a list.
func pickRecent[T any](r *rand.Rand, choices []T) T {
	return choices[len(choices)-1-min(r.IntN(len(choices)), r.IntN(3))]
}

func (w *world) newRequest(from *tab) *request {
	req := &request{name: w.name("R"), thread: from.thread}
	req.Principal, req.Agent, req.ThreadID, req.Protocol = from.thread.key.Principal, "a", from.thread.key.ID, from.protocol
	if from.protocol == "whole" {
		req.Whole, req.Tied, req.Messages = true, true, slices.Clone(from.history)
	}
	if from.runIDs {
		req.RunID = req.name
	}
	w.requests, w.sent[req.name] = append(w.requests, req), req
	return req
}

// write adds a message of the user's to a request and to the tab's history.
func (from *tab) write(req *request, text string) {
	message := model.Message{ID: req.name, Role: model.User, Parts: []model.Part{model.Text{Text: text}}}
	req.Messages = append(req.Messages, message)
	from.history = append(from.history, message, model.Message{Role: model.Assistant, Parts: []model.Part{model.Text{Text: "done"}}})
}

func (w *world) send(r *rand.Rand, req *request, what string) {
	p := pick(r, w.processes)
	w.tell("client %d sends %s to %s, thread %s as %s with %d messages: %s", len(w.clients)+1, req.name, p.view.self, req.ThreadID, req.Protocol, len(req.Messages), what)
	w.connect(p, req.thread, req.Tied, func(ctx context.Context) (*bridge.Run, error) { return p.Start(ctx, req.Request) })
}

func (w *world) message(r *rand.Rand) {
	from, order := pick(r, w.tabs), pick(r, simOrders)
	req := w.newRequest(from)
	from.write(req, order)
	w.send(r, req, order)
}

// edit takes back the end of a tab's history, and sends another message in its place.
func (w *world) edit(r *rand.Rand) {
	if from := pick(r, w.tabs); from.protocol == "whole" && len(from.history) > 0 {
		from.history = slices.Clone(from.history[:2*r.IntN(len(from.history)/2)])
		req, order := w.newRequest(from), pick(r, simOrders)
		from.write(req, order)
		w.send(r, req, "an edit, "+order)
	}
}

// copyTab opens the chat of one tab in the other, which is stale from then on.
func (w *world) copyTab(r *rand.Rand) {
	to := r.IntN(2)
	w.tabs[to].history = slices.Clone(w.tabs[1-to].history)
	w.tell("tab %d copies tab %d", to, 1-to)
}

// answer replies to a pause that some client has seen, which may be long past.
func (w *world) answer(r *rand.Rand) {
	from := pick(r, w.tabs)
	var pauses [][]model.Ask
	for _, c := range w.clients {
		if end := endOf(c.events); end != nil && len(end.Asks) > 0 && c.thread == from.thread && c.thread.has(c.run.TurnID) {
			pauses = append(pauses, end.Asks)
		}
	}
	if len(pauses) == 0 {
		return
	}
	asks, req := pickRecent(r, pauses), w.newRequest(from)
	verdict := pick(r, []model.Verdict{model.Granted, model.Granted, model.Granted, model.Declined})
	what := string(verdict)
	if n := len(from.thread.turns); n > 0 && r.IntN(2) == 0 {
		req.Seen, what = from.thread.turns[n-1].id, what+" with the last turn in view"
	}
	switch form := r.IntN(4); {
	case form == 0:
		req.blank, what = verdict == model.Granted, what+" in words"
		from.write(req, map[bool]string{true: "yes", false: "no"}[req.blank])
	case form == 1 && from.runIDs:
		req.blank, what = verdict == model.Granted, what+" with no id"
		req.Answers = []model.Answer{{Verdict: verdict, Reason: req.name}}
	default:
		for _, ask := range asks[:1+r.IntN(len(asks))] {
			req.Answers = append(req.Answers, model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: verdict, Reason: req.name})
			if what += " " + ask.Prompt; verdict == model.Granted {
				req.consents = append(req.consents, ask.Prompt)
			}
		}
		if r.IntN(6) == 0 {
			what += " with a message"
			from.write(req, "say")
		}
	}
	w.send(r, req, what)
}

func (t *simThread) has(turnID string) bool { return t.turn(turnID) != nil }

func (t *simThread) turn(id string) *simTurn {
	if i := slices.IndexFunc(t.turns, func(turn *simTurn) bool { return turn.id == id }); i >= 0 {
		return t.turns[i]
	}
	return nil
}

// forge sends an approval for a question that was never asked, with the claims of a real one.
func (w *world) forge(r *rand.Rand) {
	req := w.newRequest(pick(r, w.tabs))
	ask := model.Ask{ID: "made-up", Key: "q0", Kind: model.Approval, Prompt: "Q1"}
	req.Answers = []model.Answer{{Ask: ask, Verdict: model.Granted, Reason: req.name}}
	w.send(r, req, "a forged answer")
}

func (w *world) retry(r *rand.Rand) {
	if len(w.requests) > 0 {
		w.send(r, pickRecent(r, w.requests), "a retry")
	}
}

// reconnect follows a thread's latest run, as a page does after a reload.
func (w *world) reconnect(r *rand.Rand) {
	w.follow(pick(r, w.processes), pick(r, w.tabs).thread)
}

func (w *world) follow(p *process, thread *simThread) {
	w.tell("client %d follows thread %s at %s", len(w.clients)+1, thread.key.ID, p.view.self)
	w.connect(p, thread, false, func(ctx context.Context) (*bridge.Run, error) { return p.Latest(ctx, thread.key) })
}

func (w *world) disconnect(r *rand.Rand) {
	connected := slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return c.done || c.run == nil || !c.left.IsZero() })
	if len(connected) > 0 {
		c := pick(r, connected)
		w.tell("client %d leaves", slices.Index(w.clients, c)+1)
		c.left = time.Now()
		c.leave()
	}
}

// cancel stops the current turn or a named one, or withdraws it.
func (w *world) cancel(r *rand.Rand) {
	p, thread := pick(r, w.processes), pick(r, w.tabs).thread
	stop, verb, turnID := p.Cancel, "cancel", ""
	if len(thread.turns) > 0 && r.IntN(2) == 0 {
		turnID = pickRecent(r, thread.turns).id
		if r.IntN(2) == 0 {
			stop, verb = p.Withdraw, "withdraw"
		}
	}
	w.tell("%s turn %d of thread %s at %s", verb, slices.Index(thread.turns, thread.turn(turnID)), thread.key.ID, p.view.self)
	w.stopping(thread, func() { _ = stop(context.Background(), thread.key, turnID) })
}

// remove deletes a thread. Nothing else is under way meanwhile, since a
// thread that is made again under the same key is rightly taken for a new one.
func (w *world) remove(r *rand.Rand) {
	p, thread := pick(r, w.processes), pick(r, w.tabs).thread
	if r.IntN(2) == 0 {
		return
	}
	w.pass(settling)
	w.tell("delete thread %s at %s", thread.key.ID, p.view.self)
	thread.deletes, thread.deleted = thread.deletes+1, true
	w.stopping(thread, func() { _ = p.Delete(context.Background(), thread.key) })
	for thread.stops > 0 {
		w.pass(settling)
	}
	w.mu.Unlock()
	defer w.mu.Lock()
	w.settleAndCheck()
	w.do(func() { thread.deletes-- })
}

func (w *world) stopping(thread *simThread, stop func()) {
	thread.stops++
	w.tasks.Go(func() {
		stop()
		w.do(func() { thread.stops, thread.stopped = thread.stops-1, time.Now() })
	})
}

func (w *world) wait(r *rand.Rand) {
	d := pick(r, []time.Duration{200 * time.Millisecond, 200 * time.Millisecond, time.Second, time.Second, 4 * time.Second, 4 * time.Second, 25 * time.Second})
	w.tell("wait %s", d)
	w.pass(d)
}

func (w *world) armFault(r *rand.Rand) {
	p := pick(r, w.processes)
	p.view.fault = fault{n: 1 + r.IntN(4), applied: r.IntN(2) == 0, crash: r.IntN(2) == 0, outage: time.Duration(r.IntN(3)) * time.Second}
	w.tell("%s will fail at write %d (made: %t, crash: %t, away for %s)", p.view.self, p.view.fault.n, p.view.fault.applied, p.view.fault.crash, p.view.fault.outage)
}

func (w *world) kill(r *rand.Rand) {
	p := pick(r, w.processes)
	w.tell("kill %s", p.view.self)
	w.crash(p)
}

const shutdownGrace = 6 * time.Second

func (w *world) terminate(r *rand.Rand) {
	p := pick(r, w.processes)
	w.tell("SIGTERM to %s", p.view.self)
	if p.stopping {
		return
	}
	w.pass(settling)
	for _, c := range w.clients {
		if c.process == p && c.run != nil && !c.done && c.thread.has(c.run.TurnID) && c.thread.turn(c.run.TurnID).status == bridge.Running {
			p.graced = append(p.graced, c)
		}
	}
	p.terminated = time.Now()
	w.stop(p, shutdownGrace)
}

func (w *world) restart(*rand.Rand) {
	for i, p := range w.processes {
		if p.stopping {
			w.processes[i] = w.startProcess()
			w.tell("%s takes the place of %s", w.processes[i].view.self, p.view.self)
		}
	}
}

func (w *world) loseLease(r *rand.Rand) {
	if p := pick(r, w.processes); !p.dead {
		w.pass(settling)
		lost := p.view.self
		p.view.newLease()
		p.leaseLost, w.disturbed, p.graced = time.Now(), time.Now(), nil
		w.tell("%s loses its lease, and is now %s", lost, p.view.self)
	}
}

// reload removes the agent, or brings it back.
func (w *world) reload(*rand.Rand) {
	w.noAgent, w.disturbed = !w.noAgent, time.Now()
	w.tell("reload, with the agent: %t", !w.noAgent)
	for _, p := range w.processes {
		agents := w.agents(p)
		w.tasks.Go(func() { p.SetAgents(agents) })
	}
	w.pass(0)
}

func (w *world) toggleAgent(*rand.Rand) {
	w.agentDown = !w.agentDown
	w.tell("the agent is down: %t", w.agentDown)
}
