package bridge_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// The limits are short, so that sequences reach them.
var simLimits = bridge.Limits{Queue: 3, FirstByte: 5 * time.Second, Silence: 10 * time.Second, AskLife: 20 * time.Second}

const simRetention = 60 * time.Second

// A world is the processes of one sequence, with all that they have stored, told and been told.
type world struct {
	t     *testing.T
	setup setup
	store store.Store
	began time.Time
	tasks sync.WaitGroup

	mu        sync.Mutex // guards all below, and all that it leads to
	outcome   outcome
	processes []*process // the latest in each place
	leases    map[string]*process
	threads   []*simThread
	tabs      []*tab
	clients   []*client
	stays     []*stay
	sessions  []*session
	questions map[string]*question // by prompt
	requests  []*request           // that may be sent again
	sent      map[string]*request  // all, by name
	serial    int
	agentDown bool
	noAgent   bool      // a reload has removed it
	disturbed time.Time // when a process or the store last failed
}

// A process is one life of a bridge.
type process struct {
	*bridge.Bridge
	view     *storeView
	stopping bool
	dead     bool
	// leaseLost is when it last lost its lease, which it takes a moment to notice.
	leaseLost time.Time
	// terminated is when it got SIGTERM, and graced are the clients that followed a running run then.
	terminated time.Time
	graced     []*client
}

// A simThread is what has been written under one key since it was last removed.
type simThread struct {
	key     bridge.ThreadKey
	ref     int64
	turns   []*simTurn
	updated time.Time
	dirty   bool
	// stops counts the cancels and deletes under way, and stopped is when the last was over.
	stops   int
	stopped time.Time
	deletes int
	deleted bool // ever
}

type simTurn struct {
	id       string
	status   bridge.Status
	events   []model.ChatEvent
	ran      bool // it has been more than queued
	replaced bool
	spent    *request // the blank request that began its last run
}

// A tab is a user's app. One of the protocol "whole" sends its history each time.
type tab struct {
	thread   *simThread
	protocol string
	runIDs   bool
	history  []model.Message
}

// A request is one act of a user's, however often it is sent.
type request struct {
	bridge.Request
	name   string
	thread *simThread
	// consents are the prompts that it approves by id. With blank, it approves whatever is open when it first arrives.
	consents []string
	blank    bool
	spentOn  string // what a blank one has approved
}

// A client is one connection.
type client struct {
	process *process
	thread  *simThread
	tied    bool
	leave   context.CancelFunc
	run     *bridge.Run
	joined  time.Time // is zero unless the run was still going then
	left    time.Time
	ended   time.Time
	events  []model.ChatEvent
	done    bool
	checked bool
}

func newWorld(t *testing.T, s setup) *world {
	kept, err := store.Memory()
	if err != nil {
		t.Fatal(err)
	}
	w := &world{
		t: t, setup: s, store: kept, began: time.Now(),
		leases: map[string]*process{}, questions: map[string]*question{}, sent: map[string]*request{},
	}
	// The agent tells them apart by their principals, since it gets another id for a thread that has one.
	w.threads = []*simThread{{key: bridge.ThreadKey{Principal: "alice", Agent: "a", ID: "t"}}, {key: bridge.ThreadKey{Agent: "a", ID: "u"}}}
	busy, other := w.threads[0], w.threads[1]
	w.tabs = []*tab{
		{thread: busy, protocol: "whole", runIDs: true}, {thread: busy, protocol: "whole"}, {thread: busy, protocol: "news", runIDs: true},
		{thread: other, protocol: "whole"},
	}
	w.do(func() {
		for range s.Processes {
			w.processes = append(w.processes, w.startProcess())
		}
	})
	return w
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) tell(format string, args ...any) {
	if w.outcome.broken == "" {
		w.outcome.story = append(w.outcome.story, fmt.Sprintf("%8s  ", time.Since(w.began))+fmt.Sprintf(format, args...))
	}
}

func (w *world) breaks(format string, args ...any) {
	if w.outcome.broken == "" {
		w.outcome.broken = fmt.Sprintf(format, args...)
	}
}

func (w *world) name(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func (w *world) startProcess() *process {
	p := new(process)
	p.view = newStoreView(w, p)
	var err error
	if p.Bridge, err = bridge.New(bridge.Options{Agents: w.agents(p), Store: p.view, Limits: simLimits, Retention: simRetention}); err != nil {
		w.t.Fatal(err)
	}
	return p
}

func (w *world) agents(p *process) []bridge.Agent {
	if w.noAgent {
		return nil
	}
	agent := bridge.Agent{Name: "a", Agent: simAgent{w, p}, Outlive: w.setup.Outlive}
	if w.setup.Detachable {
		agent.Agent = detachableAgent{simAgent{w, p}}
	}
	if w.setup.Sessions {
		agent.Agent = sessionAgent{simAgent{w, p}}
	}
	if w.setup.Policy {
		agent.Policy = func(call model.ToolCallContext) model.Verdict { return simPolicy[call.Name] }
	}
	return []bridge.Agent{agent}
}

var simPolicy = map[string]model.Verdict{"read": model.Granted, "wipe": model.Declined}

// stop shuts a process down, as SIGTERM does.
func (w *world) stop(p *process, grace time.Duration) {
	if p.stopping {
		return
	}
	p.stopping, w.disturbed = true, time.Now().Add(grace)
	w.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = p.Shutdown(ctx) // the view's Close cannot fail
		w.do(func() { w.cutClients(p) })
	})
}

// crash cuts a process off from the store, its clients and the agent, as kill -9 does.
func (w *world) crash(p *process) {
	p.dead, w.disturbed = true, time.Now()
	w.cutClients(p)
	w.stop(p, 0)
}

func (w *world) cutClients(p *process) {
	for _, c := range w.clients {
		if c.process == p {
			c.leave()
		}
	}
}

// connect has a client get a run in some way, and follow it.
func (w *world) connect(p *process, thread *simThread, tied bool, get func(context.Context) (*bridge.Run, error)) {
	ctx, leave := context.WithCancel(context.Background())
	c := &client{process: p, thread: thread, tied: tied, leave: leave}
	w.clients = append(w.clients, c)
	n := len(w.clients)
	w.tasks.Go(func() {
		defer leave()
		defer w.do(func() { c.done = true })
		run, err := get(ctx)
		if err != nil {
			w.do(func() { w.tell("    client %d is refused: %v", n, err) })
			return
		}
		events, start := run.Log()
		w.do(func() {
			if c.run = run; endOf(events[start:]) == nil {
				c.joined = time.Now()
			}
		})
		for event := range run.Events(ctx, start) {
			w.do(func() {
				if p.dead && ctx.Err() != nil {
					return
				}
				c.events = append(c.events, event)
				if end, ok := event.(model.End); ok {
					c.ended = time.Now()
					w.tell("    client %d hears %s%s", n, end.Outcome, describeEnd(end))
				}
			})
		}
	})
}

func describeEnd(end model.End) (text string) {
	if end.Err != nil {
		text = ": " + end.Err.Detail
	}
	for _, ask := range end.Asks {
		text += " " + ask.Prompt
	}
	return text
}

// endOf returns the first ending among events, or nil.
func endOf(events []model.ChatEvent) *model.End {
	for _, event := range events {
		if end, ok := event.(model.End); ok {
			return &end
		}
	}
	return nil
}

// pass lets time go by, for a step that holds the world's lock.
func (w *world) pass(d time.Duration) {
	w.mu.Unlock()
	defer w.mu.Lock()
	time.Sleep(d)
	synctest.Wait()
}

// comeToRest mends every fault, and waits until all work and every ask must be over.
func (w *world) comeToRest() {
	w.do(func() {
		w.tell("rest")
		w.agentDown = false
		for _, p := range w.processes {
			p.view.fault = fault{}
		}
		w.pass(2 * shutdownGrace)
		for i, p := range w.processes {
			if p.stopping {
				w.processes[i] = w.startProcess()
			}
		}
	})
	for range 3 { // a full queue of agents that hang, an ask, and retention twice over
		time.Sleep(simRetention)
		w.settleAndCheck()
	}
	w.checkRest()
}

func (w *world) close() outcome {
	var got outcome
	w.do(func() {
		got = w.outcome
		for _, p := range w.processes {
			w.stop(p, 0)
		}
	})
	w.tasks.Wait()
	time.Sleep(simRetention) // for agents that are slow to stop
	if err := w.store.Close(); err != nil {
		w.t.Error(err)
	}
	return got
}
