package bridge

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// A message goes to another process through the store, at most once. It names a
// turn by its id, since the thread may have moved by the time that it is read.
type message struct {
	// ID and From are set if a reply is wanted.
	ID, From string
	Op       op
	Key      ThreadKey
	Actor    audit.Actor

	TurnID  string
	Run     int
	Client  client
	Stop    bool
	Title   string
	Request *Request

	// These are for replies.
	Err           *model.Error
	Moved, Joined bool
}

type op string

const (
	opStart    op = "start"
	opJoin     op = "join"
	opLeave    op = "leave"
	opCancel   op = "cancel"
	opWithdraw op = "withdraw"
	opStop     op = "stop"
	opDelete   op = "delete"
	opRename   op = "rename"
	opWatch    op = "watch" // someone follows the thread from the store
	opWake     op = "wake"  // the thread has been handed over
	opReply    op = "reply"
)

const (
	replyTime = 20 * time.Second
	// alivePeriod is how often a process that waits for a reply makes sure that the other lives.
	alivePeriod = 250 * time.Millisecond
)

var (
	// errMoved says that the thread changed hands, so the caller should look again.
	errMoved   = errors.New("the thread is moving between processes")
	errNoReply = busy(model.Overloaded, "the process that runs this thread does not answer")
)

// notify sends a message that may be lost with no harm but a delay.
func (b *Bridge) notify(ctx context.Context, peer string, m message) {
	_ = b.store.Send(ctx, peer, encode(&m))
}

// request sends a message and waits for the reply, for as long as the peer lives.
func (b *Bridge) request(ctx context.Context, peer string, m message) (message, error) {
	m.ID, m.From = cmp.Or(m.ID, uuid.NewString()), b.store.Self()
	replies := make(chan message, 1)
	b.mu.Lock()
	b.replies[m.ID] = replies
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.replies, m.ID)
	}()
	if err := b.store.Send(ctx, peer, encode(&m)); err != nil {
		return message{}, storeFailed(err)
	}
	ctx, cancel := context.WithTimeout(ctx, replyTime)
	defer cancel()
	for check := time.Tick(alivePeriod); ; {
		select {
		case reply := <-replies:
			return reply, reply.failure()
		case <-check:
			if alive, err := b.store.Alive(ctx, peer); err == nil && !alive {
				return message{}, errMoved
			}
		case <-ctx.Done():
			return message{}, errNoReply
		case <-b.life.Done():
			return message{}, errNoReply
		}
	}
}

func (m message) failure() error {
	switch {
	case m.Moved:
		return errMoved
	case m.Err != nil:
		return m.Err
	default:
		return nil
	}
}

func (b *Bridge) readMessages() {
	for b.life.Err() == nil {
		bodies, err := b.store.Receive(b.life)
		if err != nil {
			sleep(b.life, watchPeriod)
		}
		for _, body := range bodies {
			b.protect(func() { b.dispatch(body) })
		}
	}
}

func (b *Bridge) dispatch(body []byte) {
	var m message
	if err := decode(body, &m); err != nil {
		b.log.Error().Msg(err.Error())
		return
	}
	if m.Op != opReply {
		b.spawn(func() { b.servePeer(m) })
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if waiting := b.replies[m.ID]; waiting != nil {
		delete(b.replies, m.ID)
		waiting <- m
	}
}

func (b *Bridge) servePeer(m message) {
	reply, err := b.carryOut(b.life, m)
	if m.ID == "" {
		return
	}
	reply.ID, reply.Op = m.ID, opReply
	if _, owned := errors.AsType[errOwned](err); owned || errors.Is(err, errMoved) {
		reply.Moved = true
	} else if err != nil {
		reply.Err = model.AsError(err, model.Internal)
	}
	b.notify(b.life, m.From, reply) // the sender gives up by itself
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
