package bridge

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/audit"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// A thread is in memory only while it is in use. Changes are made here first and
// then committed. If that fails the value is closed, and the next visit loads what the store has.
type thread struct {
	bridge *Bridge
	key    ThreadKey
	users  int // guarded by bridge.mu
	// owned says that this process is the owner, so what is in memory is the truth. It is set under mu.
	owned atomic.Bool

	mu     sync.Mutex // is taken only by enter; it guards all below, and the thread's turns and calls
	loaded bool
	closed bool
	agent  Agent
	ref    int64
	epoch  int64  // the fencing token: the store refuses a write that names an old one
	owner  string // as stored
	lease  string // this process's name when it loaded the thread
	// orphaned says that the owner is gone, and that this process is stopping and so cannot take over.
	orphaned bool
	head     threadHead
	turns    []*turn
	call     *call // the latest, which may be over

	// actor is who is behind the change that is being made.
	actor   audit.Actor
	pending pending
	flusher flusher
}

// threadHead is stored; see record.go.
type threadHead struct {
	Title, Cwd string
	// Renamed says that the title is the user's, which the agent's does not replace.
	Renamed    bool
	Session    storedSession
	Checkpoint model.JSON
	// Rewound says that the agent's session holds turns that were replaced, so the next turn needs a new one.
	Rewound bool
	// Replaced is the checkpoint of the session that was given up, until there is another.
	Replaced model.JSON
	Outbox   outbox `json:"Owed"`
	// Unsent are the audit entries of the answers in the outbox; see delivery.go.
	Unsent []audit.Entry
	// System is the hash of the system messages that were stored last.
	System uint64
	// AgentThread is the thread's id at the agent, if it has a principal; see agentThreadID.
	AgentThread string
	// SessionCost is what the agent last said that its session has cost.
	SessionCost float64
}

// refresh brings the thread up to date: with the store, with the death of its owner, and with the clock.
func (t *thread) refresh(ctx context.Context) error {
	t.checkLease()
	if t.closed {
		return store.ErrConflict
	}
	t.findAgent()
	if !t.owned.Load() {
		if err := t.load(ctx); err != nil {
			return err
		}
		if err := t.takeOver(ctx); err != nil {
			return err
		}
		if err := t.commit(); err != nil {
			return err
		}
	}
	if t.isElsewhere() {
		return nil
	}
	if err := t.expireAsks(ctx); err != nil {
		return err
	}
	return t.commit()
}

// findAgent looks the agent up again. A thread outlasts its agent's entry in the
// config, and one that is at work then keeps the agent that it has.
func (t *thread) findAgent() {
	agent, err := t.bridge.Agent(t.key.Agent)
	switch {
	case err == nil:
		t.agent = agent
	case !t.owned.Load():
		t.agent = Agent{Name: t.key.Agent, Agent: removedAgent{}}
	}
}

var errLeaseLost = errors.New("this process lost its lease, and another has taken over its threads")

// checkLease gives up a thread that was owned under a lease that is gone.
func (t *thread) checkLease() {
	if t.owned.Load() && t.lease != t.bridge.store.Self() {
		t.discard(errLeaseLost)
	}
}

// reset makes the thread that of a row, as yet with no head and no turns.
func (t *thread) reset(row store.Thread) {
	t.ref, t.epoch, t.owner, t.lease = row.Ref, row.Epoch, row.Owner, t.bridge.store.Self()
	t.loaded, t.orphaned, t.head, t.turns = true, false, threadHead{}, nil
	if row.Epoch == 0 {
		// In order of time, so that the store's trees grow at their ends.
		t.ref = time.Now().UnixMicro()<<10 | rand.Int64N(1<<10)
	}
}

func (t *thread) load(ctx context.Context) error {
	row, err := t.bridge.store.Thread(ctx, store.Key(t.key))
	if err != nil {
		return storeFailed(err)
	}
	t.reset(row)
	if row.Epoch == 0 {
		return nil
	}
	if err := decode(row.Head, &t.head); err != nil {
		return err
	}
	for _, stored := range row.Turns {
		u := &turn{thread: t, seq: stored.Seq, id: stored.ID, status: Status(stored.Status), updated: stored.Updated}
		if err := decode(stored.Head, &u.head); err != nil {
			return err
		}
		t.turns = append(t.turns, u)
	}
	return nil
}

// errOwned says that another live process is at work on the thread.
type errOwned struct{ owner string }

func (errOwned) Error() string { return "the thread belongs to another process" }

// isElsewhere reports whether the thread has an owner that is not this value.
func (t *thread) isElsewhere() bool { return t.owner != "" && !t.owned.Load() }

// mayChange returns an error, such as errOwned, unless this process may change the thread.
func (t *thread) mayChange() error {
	switch {
	case t.orphaned:
		return errDraining()
	case t.isElsewhere():
		return errOwned{t.owner}
	default:
		return nil
	}
}

// current returns the turn that the conversation has reached, or nil.
func (t *thread) current() *turn { return currentOf(t.turns) }

func currentOf(turns []*turn) *turn {
	for _, u := range slices.Backward(turns) {
		if !u.head.Dropped && u.status != Queued {
			return u
		}
	}
	return nil
}

func (t *thread) queue() (waiting []*turn) {
	for _, u := range t.turns {
		if u.status == Queued {
			waiting = append(waiting, u)
		}
	}
	return waiting
}

// unfinished returns the queued turns and the current one, with their logs loaded.
func (t *thread) unfinished(ctx context.Context) ([]*turn, error) {
	turns := t.queue()
	if current := t.current(); current != nil {
		turns = append(turns, current)
	}
	for _, u := range turns {
		if err := u.open(ctx); err != nil {
			return nil, err
		}
	}
	return turns, nil
}

func turnByID(turns []*turn, id string) *turn {
	if i := slices.IndexFunc(turns, func(u *turn) bool { return u.id == id }); i >= 0 {
		return turns[i]
	}
	return nil
}

// calling reports whether the agent is inside a call: running, or blocked on an ask.
func (t *thread) calling() bool { return t.call != nil && t.call.phase != lingering }

// agentThreadID keeps two principals who pick the same id apart at the agent too.
func (t *thread) agentThreadID() string {
	switch {
	case t.key.Principal == "":
		return t.key.ID
	case t.head.AgentThread != "":
		return t.head.AgentThread
	default: // a thread that 0.1.0 began keeps the id that the agent knows
		return uuid.NewSHA1(uuid.NewSHA1(uuid.NameSpaceOID, []byte(t.key.Principal)), []byte(t.key.ID)).String()
	}
}

// nameAtAgent chooses the id at the agent for a thread that has no turn yet.
func (t *thread) nameAtAgent() {
	if t.key.Principal != "" {
		t.head.AgentThread = deriveAgentThread(t.bridge.secret, t.key)
	}
}

// deriveAgentThread makes an id that nobody can work out without the store's secret.
func deriveAgentThread(secret []byte, key ThreadKey) string {
	space := uuid.NewSHA1(uuid.NameSpaceOID, []byte(key.Principal))
	const version = 5 // which every reader of UUIDs takes
	return uuid.NewHash(hmac.New(sha256.New, secret), space, []byte(key.ID), version).String()
}
