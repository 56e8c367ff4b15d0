// Package bridge is the routing core: agents by name, their threads, the turns
// of each thread, and the log of each turn. It knows no protocol.
//
// A client's codec calls [Bridge.Start] with what the client sent, and follows
// the [Run] that it gets. The bridge decides whether that was a new message, an
// answer, an edit or a retry; calls the agent; and stores every message, ask,
// answer and ending before any client hears of it.
//
// Every error that the package returns is a *model.Error.
package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Options configure a bridge. The zero value keeps threads in memory, logs
// nothing and has no limits.
type Options struct {
	Agents []Agent
	// Store is closed with the bridge.
	Store store.Store
	Log   zerolog.Logger
	// Retention is how long a thread is kept after its last use.
	Retention time.Duration
	// AuditRetention is how long the audit trail and the sums of usage are kept.
	AuditRetention time.Duration
	Limits         Limits
	Hooks          Hooks
}

// Limits bound the work of a bridge. Zero means no bound.
type Limits struct {
	// Runs counts running and queued runs. RunsPerPrincipal applies to named principals.
	Runs, RunsPerPrincipal int
	// TokensPerDay bounds those of one principal, in all processes together.
	TokensPerDay int
	// Queue counts the messages that wait in one thread.
	Queue int
	// RunSize is the number of bytes that an agent may send in one run.
	RunSize int
	// FirstByte and Silence are how long an agent may be quiet before and after its first event.
	FirstByte, Silence time.Duration
	// AskLife is how long an ask stays open.
	AskLife time.Duration
}

// Agent is an agent with its name and its treatment.
type Agent struct {
	model.Agent
	Name string
	// Protocol is what the agent speaks, if anything.
	Protocol string
	// Outlive lets a run go on when its client leaves; see [Request.Tied].
	Outlive bool
	// ClientTools stand in for those of a client that names none.
	ClientTools []model.Tool
	// UI is what a client is taken to draw if it does not say.
	UI model.UIVersion
	// Policy may decide an approval in the user's place. An empty verdict asks the user.
	Policy func(model.ToolCallContext) model.Verdict
	// Rules take the place of Policy, for an agent of a config.
	Rules func(principal string, call model.ToolCallContext) Ruling
	// Shared says that the agent cannot tell its users apart. An option that holds for always then counts for one call.
	Shared bool
}

// ThreadKey names a thread. Principal is empty where nobody signs in.
type ThreadKey struct{ Principal, Agent, ID string }

// A Bridge is safe for concurrent use.
type Bridge struct {
	store          store.Store
	secret         []byte // the store's
	name           string // of this process, which outlasts its leases
	log            zerolog.Logger
	limits         Limits
	retention      time.Duration
	auditRetention time.Duration
	hooks          Hooks
	streams        atomic.Int64
	clients        atomic.Int64 // numbers them

	stop    context.CancelFunc
	life    context.Context
	workers sync.WaitGroup

	mu        sync.Mutex // may be taken inside a thread's lock, and never the other way round
	agents    map[string]*Agent
	threads   map[ThreadKey]*thread // those in use
	runs      int
	runsOf    map[string]int
	draining  bool
	reports   map[string]map[model.ReportCode]int64 // by agent
	unreached map[string]*model.Error               // by agent
	replies   map[string]chan message               // awaited from other processes, by message id
	parked    map[string]parkedRequest              // by ticket
	watchers  map[ThreadKey][]*Watcher              // each list is replaced, never changed
	updates   map[threadHandle]model.Session        // that wait to be stored
	tails     map[*tail]*log                        // those that are feeding
}

// New starts a bridge, which takes up what an earlier one left unfinished.
func New(options Options) (*Bridge, error) {
	b := &Bridge{
		store: options.Store, log: options.Log, limits: options.Limits, retention: options.Retention, hooks: options.Hooks,
		auditRetention: options.AuditRetention, name: rand.Text(),
		threads: map[ThreadKey]*thread{}, runsOf: map[string]int{},
		reports: map[string]map[model.ReportCode]int64{}, unreached: map[string]*model.Error{},
		replies: map[string]chan message{}, parked: map[string]parkedRequest{}, tails: map[*tail]*log{},
		watchers: map[ThreadKey][]*Watcher{}, updates: map[threadHandle]model.Session{},
	}
	b.SetAgents(options.Agents)
	var err error
	if b.store == nil {
		if b.store, err = store.Memory(); err != nil {
			return nil, storeFailed(err)
		}
	}
	if b.secret, err = b.store.Secret(context.Background()); err != nil {
		return nil, storeFailed(errors.Join(err, b.store.Close()))
	}
	b.life, b.stop = context.WithCancel(context.Background())
	b.spawn(b.maintain)
	b.spawn(b.watchLease)
	b.spawn(b.readMessages)
	b.spawn(b.indexWhenIdle)
	return b, nil
}

// SetAgents replaces the agents. Calls in progress keep the ones that they began
// with, and settled waits until those under a name have returned, or ctx is done.
func (b *Bridge) SetAgents(agents []Agent) (settled func(ctx context.Context, name string)) {
	b.mu.Lock()
	b.agents = map[string]*Agent{}
	for _, agent := range agents {
		b.agents[agent.Name] = &agent
	}
	b.mu.Unlock()
	calls := map[string][]chan struct{}{}
	for _, t := range b.threadsInUse() {
		t.update(func() {
			t.findAgent()
			if t.call != nil {
				calls[t.key.Agent] = append(calls[t.key.Agent], t.call.returned)
			}
		})
	}
	return func(ctx context.Context, name string) {
		for _, returned := range calls[name] {
			select {
			case <-returned:
			case <-ctx.Done():
			}
		}
	}
}

// Agents returns the agents in order of name.
func (b *Bridge) Agents() []Agent {
	b.mu.Lock()
	defer b.mu.Unlock()
	var agents []Agent
	for _, agent := range b.agents {
		agents = append(agents, *agent)
	}
	slices.SortFunc(agents, func(a, b Agent) int { return cmp.Compare(a.Name, b.Name) })
	return agents
}

// Agent returns the agent with this name.
func (b *Bridge) Agent(name string) (Agent, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if agent := b.agents[name]; agent != nil {
		return *agent, nil
	}
	return Agent{}, model.Errorf(model.NotFound, "there is no agent named %q", name)
}

// Check returns an error while the bridge cannot take new runs.
func (b *Bridge) Check(ctx context.Context) error {
	if b.isDraining() {
		return errDraining()
	}
	if err := b.store.Check(ctx); err != nil {
		return storeFailed(err)
	}
	return nil
}

func (b *Bridge) isDraining() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.draining
}

// busy is a refusal that is worth trying again soon.
func busy(kind model.ErrorKind, format string, args ...any) *model.Error {
	err := model.Errorf(kind, format, args...)
	err.Phase, err.RetryAfter = model.PhaseAdmit, "1"
	return err
}

func errDraining() *model.Error { return busy(model.Overloaded, "the bridge is shutting down") }

func storeFailed(err error) *model.Error {
	return &model.Error{Kind: model.StoreFailed, Detail: "the conversation store failed: " + err.Error(), RetryAfter: "5"}
}
