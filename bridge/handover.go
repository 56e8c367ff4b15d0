package bridge

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
)

// The app's properties and the caller's headers are never stored, so they stay with the
// process that took the request. Another owner only queues its turn, and hands the thread
// over when the turn's time has come. Until then the request is parked at its home.

// home says which process holds the unstored parts of a request, and under which ticket.
type home struct {
	Owner  string
	Ticket string `json:"Letter"`
}

type parkedRequest struct {
	request *Request
	// placed says that the owner has dealt with it, so the thread shows whether it is still needed.
	placed bool
}

// startAt has the owner place a request, and returns the run that it chose.
func (b *Bridge) startAt(ctx context.Context, owner string, req *Request, who client) (*Run, error) {
	stored := *req
	stored.Properties, stored.Header, stored.Native = nil, nil, nil
	m := message{ID: uuid.NewString(), Op: opStart, Key: req.key(), Request: &stored, Client: who, Actor: req.actor}
	b.park(m.ID, parkedRequest{request: req})
	reply, err := b.request(ctx, owner, m)
	b.markPlaced(m.ID)
	if err != nil {
		return nil, err
	}
	run, err := b.lookUp(ctx, req.key(), reply.TurnID, reply.Run)
	if err != nil {
		return nil, err
	}
	run.Joined = reply.Joined
	return run, nil
}

// placeForPeer is the owner's half of startAt.
func (t *thread) placeForPeer(ctx context.Context, m message) (reply message, err error) {
	if !t.owned.Load() {
		return reply, errMoved // the sender can call the agent itself
	}
	req := *m.Request
	req.home, req.actor = home{m.From, m.ID}, m.Actor
	u, n, err := t.place(ctx, &req, m.Client)
	if err != nil {
		return reply, err
	}
	run, err := u.view(ctx, n)
	if err != nil {
		return reply, err
	}
	t.watch()
	return message{TurnID: u.id, Run: n, Joined: run.Joined}, nil
}

// handOver gives the thread to the home of u's request, if that is another process and lives.
func (t *thread) handOver(ctx context.Context, u *turn) bool {
	b, owner := t.bridge, u.head.Home.Owner
	if owner == "" || owner == t.lease {
		return false
	}
	if alive, err := b.store.Alive(ctx, owner); err != nil || !alive {
		return false
	}
	t.owner = owner
	t.afterStore(func() {
		for _, waiting := range t.queue() {
			waiting.uncount()
			waiting.parkRequest()
			// Clients that wait here follow the turn from the store from now on.
			waiting.log.stored = t.epoch
			tail := waiting.newTail()
			b.spawn(func() { tail.feed(b.life, waiting.log) })
		}
		// If the message is lost, the new owner finds the thread on its next round.
		b.spawn(func() { b.notify(b.life, owner, message{Op: opWake, Key: t.key}) })
	})
	return true
}

// parkRequest keeps the request of a queued turn while its thread is not in memory.
func (u *turn) parkRequest() {
	if u.request != nil && u.request.home == (home{}) {
		u.thread.bridge.park(u.head.Home.Ticket, parkedRequest{request: u.request, placed: true})
	}
}

// takeRequest returns as much of a queued turn's request as this process has.
func (u *turn) takeRequest() *Request {
	b, ticket, req := u.thread.bridge, u.head.Home.Ticket, u.request
	u.request, u.head.Home = nil, home{}
	if req != nil {
		return req
	}
	u.thread.afterStore(func() { b.unpark(ticket) })
	b.mu.Lock()
	defer b.mu.Unlock()
	if parked, ok := b.parked[ticket]; ok {
		return parked.request
	}
	return &Request{}
}

func (b *Bridge) park(ticket string, parked parkedRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parked[ticket] = parked
}

func (b *Bridge) markPlaced(ticket string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if parked, ok := b.parked[ticket]; ok {
		b.parked[ticket] = parkedRequest{request: parked.request, placed: true}
	}
}

func (b *Bridge) unpark(ticket string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.parked, ticket)
}

// sweepParked lets go of the requests that no queued turn waits for: they were
// refused, answered at once, withdrawn or deleted.
func (b *Bridge) sweepParked() {
	b.mu.Lock()
	all := maps.Clone(b.parked)
	b.mu.Unlock()
	for ticket, parked := range all {
		if !parked.placed {
			continue
		}
		_ = b.visit(b.life, parked.request.key(), func(t *thread) error { // the next round tries again
			if !slices.ContainsFunc(t.queue(), func(u *turn) bool { return u.head.Home.Ticket == ticket }) {
				b.unpark(ticket)
			}
			return nil
		})
	}
}
