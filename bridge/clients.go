package bridge

import (
	"context"
	"errors"
	"slices"
	"time"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// A client is one connection that follows a run. The thread's owner counts them all in
// the turn's head, whichever process they reached, so that the count moves with the thread.
type client struct {
	// Process and N name it.
	Process string
	N       int64
	// Lease is the latest that its process is known to hold.
	Lease string
}

func (c client) is(other client) bool { return c.Process == other.Process && c.N == other.N }

// nobody stands for a caller who starts a run and does not follow it.
var nobody client

func (b *Bridge) newClient() client { return client{b.name, b.clients.Add(1), b.store.Self()} }

// addClient counts a client of run n, unless that is over.
func (u *turn) addClient(n int, who client) {
	if who != nobody && u.active() && n == len(u.head.Runs)-1 && !slices.ContainsFunc(u.head.Clients, who.is) {
		u.head.Clients = append(u.head.Clients, who)
		u.changeHead()
	}
}

// isAbandoned reports whether the turn's run is one that clients stop by leaving, and all
// have left. A client whose process has died counts as gone.
func (u *turn) isAbandoned(ctx context.Context) bool {
	t := u.thread
	return u.head.Tied && !slices.ContainsFunc(u.head.Clients, func(c client) bool {
		if c.Process == t.bridge.name {
			return true
		}
		alive, err := t.bridge.store.Alive(ctx, c.Lease)
		return alive || err != nil
	})
}

// renewClients notes the lease of a process, so that its clients count again if it had lost an earlier one.
func (t *thread) renewClients(process, lease string) {
	for _, u := range t.turns {
		for i, c := range u.head.Clients {
			if c.Process == process && c.Lease != lease {
				u.head.Clients = slices.Clone(u.head.Clients)
				u.head.Clients[i].Lease = lease
				u.changeHead()
			}
		}
	}
}

// A client that stops a run and sends a message at once does so on two connections.
// The message may come first, by up to overtakeTime, and still find the run left.
const overtakeTime = 250 * time.Millisecond

// removeClient follows a disconnect. With stop, the client left of its own will.
func (t *thread) removeClient(ctx context.Context, who client, stop bool) {
	i := slices.IndexFunc(t.turns, func(u *turn) bool { return slices.ContainsFunc(u.head.Clients, who.is) })
	if i < 0 {
		return
	}
	u := t.turns[i]
	u.head.Clients = slices.DeleteFunc(slices.Clone(u.head.Clients), who.is)
	u.changeHead()
	overtaken := slices.ContainsFunc(t.queue(), func(next *turn) bool { return next.seq > u.seq && time.Since(next.began) < overtakeTime })
	if stop && (!t.agent.Outlive || overtaken) && u.isAbandoned(ctx) {
		t.cancel(u)
		t.advance(ctx)
	}
}

// connect finishes the start or the joining of a run: the client is counted until ctx is done.
func (b *Bridge) connect(ctx context.Context, key ThreadKey, who client, run *Run, err error) (*Run, error) {
	if err == nil {
		run.counted = true
		context.AfterFunc(ctx, func() { b.disconnect(ctx, key, who, run) })
		return run, nil
	}
	failure := model.AsError(err, model.Conflict)
	// After these it is not known whether the client was counted.
	if failure.Kind == model.StoreFailed || errors.Is(err, errNoReply) {
		go b.disconnect(ctx, key, who, nil)
	}
	return nil, failure
}

// leaveTries bounds the seconds for which a disconnect outlasts a store that is away.
const leaveTries = 10

// disconnect tells the thread's owner that a client has gone. run is nil if it never got one.
func (b *Bridge) disconnect(ctx context.Context, key ThreadKey, who client, run *Run) {
	// A client that this process failed did not choose to leave, and its run may go on elsewhere.
	failed := run == nil || run.log.hasFailed()
	if !failed && run.isOver() {
		return
	}
	stop := !failed && !errors.Is(context.Cause(ctx), audit.ErrSignedOut)
	b.protect(func() {
		for try := 0; try < leaveTries && b.life.Err() == nil; try++ {
			if b.command(b.life, message{Op: opLeave, Key: key, Client: who, Stop: stop}) == nil {
				return
			}
			sleep(b.life, time.Second)
		}
	})
}

// joinTime is how long a client waits to be counted by an owner that does not answer.
const joinTime = 2 * time.Second

// join counts a client of a run that it has found by the thread's or the turn's id.
func (b *Bridge) join(ctx context.Context, key ThreadKey, who client, run *Run) error {
	ctx, cancel := context.WithTimeout(ctx, joinTime)
	defer cancel()
	err := b.command(ctx, message{Op: opJoin, Key: key, TurnID: run.TurnID, Run: run.number, Client: who})
	if err != nil && model.AsError(err, model.Conflict).Kind == model.StoreFailed {
		return err
	}
	return nil // the run can still be read from the store
}
