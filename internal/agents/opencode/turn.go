package opencode

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A turn follows one prompt on an event stream of its own, which cannot be resumed.
type turn struct {
	project project
	session string
	wait    func(context.Context, string) (model.Answer, error)
	decoder *decoder
	emit    func(model.ChatEvent)
	events  chan event
	answers chan model.Answer
	// command says that the prompt is one. The server answers that only when the turn is over, so its refusal comes by a channel.
	command bool
	refused chan error
}

type event struct {
	data []byte
	err  error
}

// run calls sent once the server has the prompt.
func (t *turn) run(ctx context.Context, prompt []byte, sent func()) error {
	// The stream outlives a cancel, to show that the turn has ended.
	lasting, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	t.events, t.answers = make(chan event), make(chan model.Answer)
	contain.Go(func() { t.listen(lasting) })
	if err := t.read(ctx, func() bool { return t.decoder.connected }); err != nil {
		return err
	}
	t.decoder.ask = func(id string) {
		contain.Go(func() {
			if answer, err := t.wait(ctx, id); err == nil {
				select {
				case t.answers <- answer:
				case <-ctx.Done():
				}
			}
		})
	}
	err := t.post(ctx, lasting, prompt)
	if err == nil {
		sent()
		err = t.read(ctx, func() bool { return t.decoder.ended })
	} else if ctx.Err() == nil {
		return err
	}
	if !t.decoder.ended {
		t.abort(lasting)
	}
	return err
}

func (t *turn) post(ctx, lasting context.Context, prompt []byte) error {
	if !t.command {
		_, err := t.project.call(ctx, http.MethodPost, prompt, "session", t.session, "prompt_async")
		return err
	}
	t.refused = make(chan error, 1)
	contain.Go(func() {
		if _, err := t.project.call(lasting, http.MethodPost, prompt, "session", t.session, "command"); err != nil {
			t.refused <- err
		}
	})
	return nil
}

func (t *turn) listen(ctx context.Context) {
	defer close(t.events)
	send := func(e event) {
		select {
		case t.events <- e:
		case <-ctx.Done():
		}
	}
	body, err := t.project.request(ctx, http.MethodGet, nil, "event")
	if err != nil {
		send(event{err: err})
		return
	}
	defer func() { _ = body.Close() }()
	for events := frame.NewEvents(body, t.project.target.EventSize); ; {
		data, err := events.Next()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			send(event{err: model.Errorf(model.BadReply, "its event stream broke off: %v", err)})
			return
		}
		send(event{data: bytes.Clone(data)})
	}
}

func (t *turn) read(ctx context.Context, enough func() bool) error {
	for tap := capture.From(ctx); !enough(); {
		select {
		case e, open := <-t.events:
			if !open || e.err != nil {
				return cmp.Or[error](e.err, model.Errorf(model.BadReply, "its event stream ended before the turn"))
			}
			if tap != nil && t.owns(e.data) {
				tap.Frame(append([]byte("data: "), e.data...))
			}
			_ = t.decoder.Decode(e.data, t.emit) // it skips what it cannot read
		case err := <-t.refused:
			return err
		case answer := <-t.answers:
			if i := slices.IndexFunc(t.decoder.questions, func(q *question) bool { return q.id == answer.Ask.Key }); i >= 0 {
				t.decoder.questions[i].answer = &answer
			}
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := t.reply(ctx); err != nil {
			return err
		}
	}
	return nil
}

// owns tells the turn's events from those of the server's other sessions, which share the stream.
func (t *turn) owns(event []byte) bool {
	session := jsonx.Parse(event).Object("properties").String("sessionID")
	return session == t.session || t.decoder.children[session]
}

// reply sends the answers that are due. OpenCode takes a no for all open approvals, and
// an "always" for all like ones. So those wait for the others' answers, and go last.
func (t *turn) reply(ctx context.Context) error {
	d := t.decoder
	waiting := slices.ContainsFunc(d.questions, func(q *question) bool { return q.answer == nil })
	refused := slices.ContainsFunc(d.questions, func(q *question) bool { return q.word() == "reject" })
	for _, word := range []string{"once", "always", "reject"} {
		for _, q := range slices.Clone(d.questions) {
			if q.word() != word || waiting && word != "once" {
				continue
			}
			d.forget(q.id)
			sent := word
			if word == "always" && refused {
				sent = "once"
			}
			// One that is not found was settled together with another.
			if err := t.send(ctx, q, sent); err != nil && !codec.RefusedWith(err, http.StatusNotFound) {
				return err
			}
		}
	}
	return nil
}

func (t *turn) send(ctx context.Context, q *question, word string) (err error) {
	switch {
	case q.form == nil:
		body := jsonx.Open(nil).String("reply", word)
		if word == "reject" && q.answer != nil && q.answer.Verdict != model.Dismissed { // with no message, the turn ends
			body = body.String("message", cmp.Or(q.answer.Reason, "The user did not approve this call."))
		}
		_, err = t.project.call(ctx, http.MethodPost, body.Close(), "permission", q.id, "reply")
	case word == "reject":
		if q.answer != nil && q.answer.Reason != "" {
			t.emit(codec.LostReason)
		}
		_, err = t.project.call(ctx, http.MethodPost, nil, "question", q.id, "reject")
	default:
		body := jsonx.Open(nil).Raw("answers", jsonx.Marshal(codec.Answers(q.form, q.answer.Value)))
		_, err = t.project.call(ctx, http.MethodPost, body.Close(), "question", q.id, "reply")
	}
	return err
}

// abort stops the turn, and refuses its open questions, which would stay listed.
// Errors are dropped, since the run has failed or been cancelled already.
func (t *turn) abort(ctx context.Context) {
	d := t.decoder
	ctx, cancel := context.WithTimeout(ctx, coding.CancelTime)
	defer cancel()
	open := d.questions
	t.emit, t.answers, d.ask, d.questions = func(model.ChatEvent) {}, nil, nil, nil
	_ = t.read(ctx, func() bool { return d.busy || d.ended }) // an abort before that would miss the turn
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), coding.CancelTime)
	defer cancel()
	_, _ = t.project.call(ctx, http.MethodPost, nil, "session", t.session, "abort")
	_ = t.read(ctx, func() bool { return d.ended })
	for _, q := range append(open, d.questions...) {
		_ = t.send(ctx, q, "reject")
	}
}
