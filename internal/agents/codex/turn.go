package codex

import (
	"context"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A turn follows one turn/start to its end.
type turn struct {
	link    *link
	thread  string
	wait    func(context.Context, string) (model.Answer, error)
	emit    func(model.ChatEvent)
	decoder decoder
	// opening is emitted once the turn has begun.
	opening []model.ChatEvent
	inbox   chan message
	left    chan struct{}
}

// A message is a copy of what Codex sent, or else why the turn cannot go on.
type message struct {
	method string
	id     []byte
	params *jsonx.Object
	err    error
	// lost is news that an answer has not reached Codex whole.
	lost *model.Report
}

// inboxSize is how far reading may run ahead of a turn.
const inboxSize = 128

func (t *turn) about() jsonx.Builder { return jsonx.Open(nil).String("threadId", t.thread) }

func (t *turn) deliver(m message) bool {
	select {
	case t.inbox <- m:
		return true
	case <-t.left:
		return false
	}
}

func (t *turn) run(ctx context.Context, method string, params jsonx.Builder) error {
	l := t.link
	t.inbox, t.left = make(chan message, inboxSize), make(chan struct{})
	l.turns.Store(t.thread, t)
	defer l.turns.CompareAndDelete(t.thread, t)
	defer close(t.left)

	request := params.Close()
	capture.From(ctx).Request(method, request)
	pending := l.Conn.Start(method, request)
	contain.Go(func() {
		// The end of the link comes through the inbox too, behind all that was read before it.
		_, err := pending.Wait(context.Background())
		if err == nil {
			select {
			case <-l.Conn.Done():
			case <-t.left:
				return
			}
		}
		t.deliver(message{err: l.explain(method, err)})
	})
	t.decoder.ask = func(q question) {
		contain.Go(func() {
			if answer, err := t.wait(ctx, q.ask.ID); err == nil {
				if answer.Verdict != model.Granted && answer.Reason != "" {
					t.deliver(message{lost: &codec.LostReason})
				}
				l.Conn.Reply(q.request, q.reply(answer))
			}
		})
	}
	err := t.read(ctx, func() bool { return t.decoder.turn != "" })
	if err == nil {
		for _, event := range t.opening {
			t.emit(event)
		}
		err = t.read(ctx, func() bool { return t.decoder.ended })
	}
	if !t.decoder.ended && (t.decoder.turn != "" || ctx.Err() != nil) {
		t.interrupt(context.WithoutCancel(ctx))
	}
	return err
}

func (t *turn) read(ctx context.Context, enough func() bool) error {
	for tap := capture.From(ctx); !enough(); {
		select {
		case m := <-t.inbox:
			if m.err != nil {
				return m.err
			}
			if m.lost != nil {
				t.emit(*m.lost)
				continue
			}
			if tap != nil {
				tap.Message(m.id, m.method, t.about().Members(m.params).Close())
			}
			if !t.decoder.take(m, t.emit) && m.id != nil {
				t.link.Conn.Fail(m.id, notSupported)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// interrupt waits for the turn's end, since a turn/start before that would join it.
func (t *turn) interrupt(ctx context.Context) {
	d, conn := &t.decoder, t.link.Conn
	ctx, cancel := context.WithTimeout(ctx, coding.CancelTime)
	defer cancel()
	t.link.Suspect()
	t.emit, d.ask = func(model.ChatEvent) {}, nil
	if t.link.Life.Err() != nil || t.read(ctx, func() bool { return d.turn != "" }) != nil {
		return
	}
	conn.Start("turn/interrupt", t.about().String("turnId", d.turn).Close())
	_ = t.read(ctx, func() bool { return d.ended }) // the run has failed or been cancelled already
	// An interrupt leaves a running command alive.
	t.link.turns.CompareAndDelete(t.thread, t)
	_, _ = t.link.call(ctx, "thread/backgroundTerminals/clean", t.about()) // as above
}
