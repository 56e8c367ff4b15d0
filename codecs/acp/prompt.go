package acp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

const (
	// settleTime is how long the rest of a call's input is awaited.
	settleTime = 100 * time.Millisecond
	// Some agents send the last of their text just after they have answered the prompt. The
	// turn ends once one has been quiet for lingerTime, or after lingerLimit.
	lingerTime  = 100 * time.Millisecond
	lingerLimit = time.Second
	// siblingTime is how long a no that would end the turn waits for running calls.
	siblingTime = 2 * time.Second
	// cancelTime is how long an agent gets to end a prompt that is cancelled.
	cancelTime = 5 * time.Second
)

// A run is one prompt.
type run struct {
	agent   *agent
	call    model.Call
	link    *link
	session *session
	inbox   *inbox
	tap     *capture.Tap
	decoder decoder
	params  jsonx.Object
	answers chan answered
	// held are answers that have not been sent.
	held []answered
	// hurry ends the wait of a no for the calls that were approved beside it.
	hurry   <-chan time.Time
	hurried bool
	batched bool
}

type answered struct {
	key    string
	answer model.Answer
}

type response struct {
	result []byte
	err    error
}

// start finds the thread's session, and sends the prompt.
func (r *run) start(ctx context.Context) error {
	a := r.agent
	if len(r.call.New) == 0 {
		return &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: "it can go on only from a new message"}
	}
	var at checkpoint
	_ = jsonx.Unmarshal(r.call.Checkpoint, &at) // a new thread has none
	cwd, err := a.target.Folder(r.call, at.Cwd, a.Local())
	if err != nil {
		return err
	}
	if r.link, err = a.Acquire(ctx); err != nil {
		return err
	}
	defer a.Release()
	s, fresh, err := r.link.find(ctx, r.call.ThreadID, cwd, at)
	if err != nil {
		return err
	}
	defer r.link.put(s)
	r.session = s

	picked, err := a.target.Model(r.call, s.models.values)
	if err == nil {
		err = r.link.set(ctx, s.id, &s.models, cmp.Or(picked, s.models.initial), methodSetModel, "modelId")
	}
	if err != nil {
		if fresh {
			r.link.disown(s)
		}
		return err
	}
	preface, err := codec.NewPreface(r.call, fresh, at.Told)
	if err != nil {
		return err
	}
	var blocks [][]byte
	for _, text := range preface.Texts {
		blocks = append(blocks, textBlock(text))
	}
	files := new(standin.Files)
	own, losses := writePrompt(r.call, r.link.greeting.Can.Prompt, files)
	s.mark = rand.Text()
	if r.decoder.emit(model.Checkpoint{Value: jsonx.Marshal(checkpoint{s.id, cwd, s.mark, preface.Told})}); ctx.Err() != nil {
		s.abandoned = fresh // it lacks the transcript that the checkpoint promises
		return nil
	}
	r.inbox = r.link.listen(s.id)
	defer r.link.stopListening(s.id, r.inbox)
	params := about(s.id).Array("prompt", append(blocks, own...)).Raw("_meta", codec.Traced(ctx, r.call.Properties))
	pending := r.link.Conn.StartWith(methodPrompt, params.Close(), files)
	r.decoder.emit(model.Accepted{})
	for _, report := range append(preface.Reports, losses...) {
		r.decoder.emit(report)
	}
	return r.follow(ctx, pending)
}

// follow reads the reply until the prompt is answered, and cancels it if ctx ends first.
func (r *run) follow(ctx context.Context, pending rpc.Pending) error {
	waiting, forget := context.WithCancel(context.WithoutCancel(ctx))
	defer forget()
	responded := make(chan response, 1)
	go func() {
		result, err := pending.Wait(waiting)
		responded <- response{result, err}
	}()

	d, emit := &r.decoder, r.decoder.emit
	d.agent, d.stale = r.link.greeting.Info.Name, r.session.stale
	d.drop = func(q *question) { r.link.Conn.Reply(q.request, q.cancelled()) }
	r.answers = make(chan answered)
	d.emit = func(event model.ChatEvent) {
		emit(event)
		if asked, ok := event.(model.Asked); ok {
			go r.await(ctx, asked.Ask.ID)
		}
	}
	defer func() {
		for _, c := range d.unfinished() {
			r.session.stale[c.id] = true
		}
	}()

	reply, err := r.read(ctx, responded)
	if r.batch(false); reply == nil {
		r.cancel(responded)
		return err
	}
	if err == nil && reply.err == nil && d.end(reply.result).Outcome != model.Cancelled {
		err = r.linger(ctx)
	}
	d.withdraw(func(*question) bool { return true })
	d.settle(true)
	switch {
	case err != nil:
		return err
	case reply.err != nil:
		return r.link.explain(reply.err)
	}
	emit(d.end(reply.result))
	return nil
}

// read returns no response if the prompt is still open.
func (r *run) read(ctx context.Context, responded <-chan response) (*response, error) {
	d := &r.decoder
	var settle <-chan time.Time
	for {
		if r.reply(); d.unsettled && settle == nil {
			settle = time.After(settleTime)
		}
		r.batch(len(r.inbox.messages) > 0)
		select {
		case m := <-r.inbox.messages:
			if err := r.take(m); err != nil {
				return nil, err
			}
			if m.method == methodPermission {
				settle = nil // its input gets the whole time to come
			}
		case <-settle:
			settle = nil
			if err := r.drain(); err != nil {
				return nil, err
			}
			d.settle(false)
		case a := <-r.answers:
			if err := r.drain(); err != nil { // the call may have changed since it was approved
				return nil, err
			}
			r.held = append(r.held, a)
		case <-r.hurry:
			r.hurried = true
		case reply := <-responded:
			err := r.drain()
			if r.tap != nil {
				r.tap.Result(model.JSON(reply.result), reply.err)
			}
			return &reply, err
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// reply sends the answers that are due. OpenCode takes a no for all of its open
// questions, so a no waits for the answers to the others, and goes last.
func (r *run) reply() {
	if len(r.held) == 0 {
		return
	}
	d := &r.decoder
	send := func(a answered) {
		if request, result := d.answer(a.key, a.answer); request != nil {
			r.link.Conn.Reply(request, result)
		}
	}
	var refusals []answered
	for _, a := range r.held {
		if a.answer.Verdict == model.Granted {
			send(a)
		} else {
			refusals = append(refusals, a)
		}
	}
	r.held = refusals
	for _, q := range d.questions {
		if !slices.ContainsFunc(refusals, func(a answered) bool { return a.key == q.ask.ID }) {
			return
		}
	}
	// With codex-acp a no ends the turn, and with it the commands that are running. It
	// reports no end of theirs while a question is open, so they can only be given some time.
	running := slices.ContainsFunc(d.unfinished(), func(c *call) bool { return !c.blocked })
	if len(refusals) > 0 && running && !r.hurried && strings.Contains(d.agent, "codex") {
		if r.hurry == nil {
			r.hurry = time.After(siblingTime)
		}
		return
	}
	for _, a := range refusals {
		send(a)
	}
	r.held, r.hurry, r.hurried = nil, nil, false
}

// drain takes the messages that have come so far.
func (r *run) drain() error {
	for range len(r.inbox.messages) {
		if err := r.take(<-r.inbox.messages); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) take(m message) error {
	if _, isLong := errors.AsType[*rpc.TooLong](m.skipped); isLong {
		return model.Errorf(model.BadReply, "%v (limits.event_size)", m.skipped)
	}
	if m.skipped != nil {
		r.decoder.emit(brokenMessage)
	} else if r.tap.Message(m.id, m.method, m.params); r.params.Parse(m.params) == nil {
		r.decoder.take(m.method, m.id, &r.params)
	}
	return nil
}

func (r *run) batch(hold bool) {
	if r.call.Batch != nil && hold != r.batched {
		r.batched = hold
		r.call.Batch(hold)
	}
}

func (r *run) linger(ctx context.Context) error {
	quiet, limit := time.NewTimer(lingerTime), time.After(lingerLimit)
	for {
		select {
		case m := <-r.inbox.messages:
			if err := r.take(m); err != nil {
				return err
			}
			quiet.Reset(lingerTime)
		case <-quiet.C:
			return r.drain()
		case <-limit:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// await passes the answer to one question on.
func (r *run) await(ctx context.Context, key string) {
	answer, err := r.call.Wait(ctx, key)
	if err != nil {
		return
	}
	if answer.Verdict == model.Dismissed {
		// A cancel often follows at once, and the agent must hear of that first.
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleTime):
		}
	}
	select {
	case r.answers <- answered{key, answer}:
	case <-ctx.Done():
	}
}

// cancel stops the prompt, and waits for its end so that none of its output can fall into the next.
func (r *run) cancel(responded <-chan response) {
	d, conn := &r.decoder, r.link.Conn
	d.emit = func(model.ChatEvent) {}
	conn.Notify(methodCancel, about(r.session.id).Close())
	for late := time.After(cancelTime); ; {
		d.withdraw(func(*question) bool { return true })
		select {
		case m := <-r.inbox.messages:
			_ = r.take(m) // the run has failed or been cancelled already
		case <-responded:
			_ = r.drain() // as above
			d.withdraw(func(*question) bool { return true })
			// codex-acp leaves a command running until its session is closed.
			if slices.ContainsFunc(d.unfinished(), func(c *call) bool { return c.Kind == "execute" && !c.blocked }) {
				r.closeSession()
			}
			return
		case <-late:
			r.agent.target.Log.Warn().Str("thread", r.call.ThreadID).Msg("the agent ignored a cancel, so its session is given up")
			r.session.abandoned = true
			r.closeSession()
			r.agent.StopIfAlone()
			return
		}
	}
}

// closeSession discards what comes meanwhile, which would otherwise keep the response from being read.
func (r *run) closeSession() {
	r.link.stopListening(r.session.id, r.inbox)
	r.link.close(r.session)
}
