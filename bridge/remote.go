package bridge

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"agentbridge/model"
)

// Processes that share a store reach a thread's owner by letters, which go
// through the store. What is never stored (properties, headers) therefore stays
// with the process that took the request: the owner only queues the turn, and
// hands the thread over when the turn's time has come.

const (
	opStart    = "start"
	opCancel   = "cancel"
	opWithdraw = "withdraw"
	opDelete   = "delete"
	opWatch    = "watch" // someone follows the thread from the store
	opWake     = "wake"  // the thread has been handed over
	opReply    = "reply"
)

const (
	replyTime   = 20 * time.Second
	followPoll  = 40 * time.Millisecond
	watchPeriod = time.Second
)

type letter struct {
	ID, From, Op string
	Key          ThreadKey
	TurnID       string
	Request      *Request
	// These are for replies.
	Run           int
	Err           *model.Error
	Moved, Joined bool
}

// errMoved says that the thread changed hands, so the caller should look again.
var errMoved = errors.New("the thread is moving between processes")

// atOwner carries out a letter here, or at the process that owns its thread.
func (b *Bridge) atOwner(ctx context.Context, l letter) (err error) {
	for range 8 {
		_, err = b.carryOut(ctx, l)
		if owned, ok := errors.AsType[errOwned](err); ok {
			_, err = b.ask(ctx, owned.owner, l)
		}
		if !errors.Is(err, errMoved) {
			return err
		}
	}
	return busy(model.Conflict, "%v", err)
}

func (b *Bridge) carryOut(ctx context.Context, l letter) (reply letter, err error) {
	err = b.with(ctx, l.Key, func(t *thread) error {
		if err := t.foreign(); err != nil {
			return err
		}
		switch l.Op {
		case opCancel, opWithdraw:
			return t.cancelTurn(ctx, l.TurnID, l.Op == opWithdraw)
		case opDelete:
			return t.remove(ctx)
		case opWatch:
			t.watched = time.Now()
			t.flush()
		case opStart:
			if !t.held {
				return errMoved
			}
			req := *l.Request
			req.home = home{l.From, l.ID}
			u, n, err := t.place(ctx, &req)
			if err != nil {
				return err
			}
			reply.TurnID, reply.Run, reply.Joined, t.watched = u.id, n, !u.headChanged, time.Now()
		}
		return nil
	})
	return reply, err
}

func (t *thread) isWatched() bool {
	return !t.watched.IsZero() && time.Since(t.watched) < 3*watchPeriod
}

// ask sends a letter and waits for the reply, for as long as the owner lives.
func (b *Bridge) ask(ctx context.Context, owner string, l letter) (letter, error) {
	l.ID, l.From = cmp.Or(l.ID, uuid.NewString()), b.store.Self()
	replies := make(chan letter, 1)
	b.mu.Lock()
	b.replies[l.ID] = replies
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.replies, l.ID)
	}()
	if err := b.store.Send(ctx, owner, encode(&l)); err != nil {
		return letter{}, storeFailed(err)
	}
	ctx, cancel := context.WithTimeout(ctx, replyTime)
	defer cancel()
	for check := time.Tick(watchPeriod / 4); ; {
		select {
		case reply := <-replies:
			switch {
			case reply.Moved:
				return reply, errMoved
			case reply.Err != nil:
				return reply, reply.Err
			}
			return reply, nil
		case <-check:
			if alive, err := b.store.Alive(ctx, owner); err == nil && !alive {
				return letter{}, errMoved
			}
		case <-ctx.Done():
			return letter{}, busy(model.Overloaded, "the process that runs this thread does not answer")
		}
	}
}

func (b *Bridge) readLetters() {
	for b.life.Err() == nil {
		bodies, err := b.store.Receive(b.life)
		if err != nil {
			sleep(b.life, watchPeriod)
		}
		for _, body := range bodies {
			var l letter
			if err := decode(body, &l); err != nil {
				b.log.Error().Msg(err.Error())
				continue
			}
			if l.Op != opReply {
				b.workers.Go(func() { b.answer(l) })
				continue
			}
			b.mu.Lock()
			if waiting := b.replies[l.ID]; waiting != nil {
				delete(b.replies, l.ID)
				waiting <- l
			}
			b.mu.Unlock()
		}
	}
}

func (b *Bridge) answer(l letter) {
	reply, err := b.carryOut(b.life, l)
	if l.ID == "" {
		return
	}
	reply.ID, reply.Op = l.ID, opReply
	if _, owned := errors.AsType[errOwned](err); owned || errors.Is(err, errMoved) {
		reply.Moved = true
	} else if err != nil {
		reply.Err = model.AsError(err, model.Internal)
	}
	_ = b.store.Send(b.life, l.From, encode(&reply)) // the sender gives up by itself
}

// startAt has the owner place a request, and returns the run that it chose.
func (b *Bridge) startAt(ctx context.Context, owner string, req *Request) (run *Run, err error) {
	stored := *req
	stored.Properties, stored.Header, stored.Native = nil, nil, nil
	l := letter{ID: uuid.NewString(), Op: opStart, Key: req.key(), Request: &stored}
	b.mu.Lock()
	b.parked[l.ID] = req
	b.mu.Unlock()
	reply, err := b.ask(ctx, owner, l)
	waits := false
	if err == nil {
		err = b.with(ctx, req.key(), func(t *thread) (err error) {
			u := t.turn(reply.TurnID)
			if u == nil {
				return notFound(reply.TurnID)
			}
			waits = u.head.Home.Letter == l.ID
			run, err = u.handle(ctx, reply.Run)
			return err
		})
	}
	if !waits {
		b.unpark(l.ID)
	}
	if err != nil {
		return nil, err
	}
	run.Joined = reply.Joined
	if agent, _ := b.Agent(req.Agent); run.remote != nil && req.Tied && !agent.Outlive {
		context.AfterFunc(ctx, func() {
			if events, start := run.Log(); !slices.ContainsFunc(events[start:], isEnd) {
				b.unpark(l.ID)
				_ = b.Cancel(b.life, req.key(), run.TurnID) // nobody is left to tell
			}
		})
	}
	return run, nil
}

// home says which process holds the unstored parts of a request, and under which id.
type home struct{ Owner, Letter string }

func (b *Bridge) unpark(id string) *Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	req := b.parked[id]
	delete(b.parked, id)
	return req
}

// handOver gives the thread to the process that took u's request, if that is another and lives.
func (t *thread) handOver(ctx context.Context, u *turn) bool {
	b, owner := t.bridge, u.head.Home.Owner
	if owner == "" || owner == b.store.Self() {
		return false
	}
	if alive, err := b.store.Alive(ctx, owner); err != nil || !alive {
		return false
	}
	t.owner = owner
	u.touch()
	t.onCommit = append(t.onCommit, func() {
		for _, waiting := range t.queue() {
			waiting.uncount()
			waiting.feedFromStore(owner)
		}
		// If the letter is lost, the new owner finds the thread on its next round.
		b.workers.Go(func() { _ = b.store.Send(b.life, owner, encode(&letter{Op: opWake, Key: t.key})) })
	})
	return true
}

// feedFromStore lets those who wait here for a queued turn follow it at its new
// owner, and keeps its request for the day that the thread comes back.
func (u *turn) feedFromStore(owner string) {
	t := u.thread
	b := t.bridge
	if u.head.Home.Owner != b.store.Self() {
		return
	}
	if u.request != nil {
		b.mu.Lock()
		b.parked[u.head.Home.Letter] = u.request
		b.mu.Unlock()
	}
	u.log.stored = t.epoch
	remote := &remoteLog{bridge: b, key: t.key, ref: t.ref, seq: u.seq, owner: owner}
	b.workers.Go(func() { remote.poll(b.life, u.log) })
}

// remoteLog is where to find a log that another process writes.
type remoteLog struct {
	bridge *Bridge
	key    ThreadKey
	ref    int64
	seq    int
	owner  string
	busy   sync.Mutex // one poller at a time
}

// feed keeps l up to date until stop is called.
func (r *remoteLog) feed(l *log) (stop func()) {
	ctx, stop := context.WithCancel(r.bridge.life)
	go r.poll(ctx, l)
	return stop
}

// poll returns when l has reached an ending.
func (r *remoteLog) poll(ctx context.Context, l *log) {
	r.busy.Lock()
	defer r.busy.Unlock()
	b := r.bridge
	for watched := (time.Time{}); ctx.Err() == nil; sleep(ctx, followPoll) {
		gone := false
		if time.Since(watched) > watchPeriod {
			// Looking at the thread also takes it over if its owner has died.
			watched = time.Now()
			_ = b.with(ctx, r.key, func(t *thread) error {
				r.owner, gone = t.owner, t.ref != r.ref
				return nil
			})
			if r.owner != "" {
				_ = b.store.Send(ctx, r.owner, encode(&letter{Op: opWatch, Key: r.key})) // without it, news is only slower
			}
		}
		if events, last, err := b.readLog(ctx, r.ref, r.seq, l.stored, math.MaxInt64); err == nil && len(events) > 0 {
			l.stored = last
			l.publish(append(l.events, events...))
		}
		if gone {
			l.fail(model.Errorf(model.NotFound, "the thread was deleted"))
		}
		if isEnd(l.events[len(l.events)-1]) {
			return
		}
	}
	if b.life.Err() != nil {
		l.fail(errStopped())
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
