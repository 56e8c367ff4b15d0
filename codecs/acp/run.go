package acp

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

const (
	// settleTime is how long the rest of a call's input is awaited.
	settleTime = 100 * time.Millisecond
	// siblingTime is how long a no that would end the turn waits for running calls.
	siblingTime = 2 * time.Second
	// cancelTime is how long an agent gets to end a prompt that is cancelled.
	cancelTime = 5 * time.Second
)

// Once messages come faster than they can be passed on singly, a run looks for more only every burstTime.
// They then share a write to the client, as they do when one read from an HTTP agent brings many.
const (
	burst     = 4
	burstTime = time.Millisecond
)

// ACP marks no end for what comes outside a prompt, so that is over when the agent has been quiet.
const (
	// lingerTime follows a prompt's result, and trailTime any output after that.
	lingerTime = 100 * time.Millisecond
	trailTime  = 500 * time.Millisecond
	// In a turn that the agent began, pauseTime follows its text. thinkTime follows all else, after which a model is usually called.
	pauseTime = 2 * time.Second
	thinkTime = 30 * time.Second
	// yieldTime is how long a running call of such a turn holds up the user's next message.
	yieldTime = 5 * time.Second
)

// A run is one prompt, or one turn that the agent began. It keeps no more of its call than it needs, since it may wait for days.
type run struct {
	agent   *agent
	link    *link
	session *session
	thread  string
	// attached says that the client has the session open, and so is told of its changes in another way.
	attached  bool
	wait      func(context.Context, string) (model.Answer, error)
	setBatch  func(bool)
	overtaken <-chan struct{}
	tap       *capture.Tap
	decoder   decoder
	params    jsonx.Object
	taken     []message
	answers   chan answered
	// held are answers that have not been sent.
	held []answered
	// hurry ends the wait of a no for the calls that were approved beside it.
	hurry   <-chan time.Time
	hurried bool
	batched bool

	// prompted says that the run has a prompt, and response is its answer once that has come.
	prompted bool
	response *response
	// last is the kind of the latest output, heard when that came, and trailed whether any has followed the response.
	last    string
	heard   time.Time
	trailed bool
	// finished says that the agent has marked the end of a turn that it began, and yielding that a message waits.
	finished, yielding bool
	// interrupted are answers from before a restart, and approved those of them that the agent has yet to ask for again.
	interrupted, approved []model.Answer
}

type answered struct {
	key    string
	answer model.Answer
}

type response struct {
	result []byte
	err    error
}

// reply makes a reply of the function that carries out a run.
func (a *agent) reply(ctx context.Context, call model.Call, carryOut func(context.Context, *run) error) iter.Seq2[model.ChatEvent, error] {
	r := &run{agent: a, thread: call.ThreadID, attached: call.Peer != nil, wait: call.Wait, setBatch: call.Batch, overtaken: call.Overtaken, tap: capture.From(ctx)}
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		r.decoder.emit = func(event model.ChatEvent) {
			if ctx.Err() == nil && !yield(event, nil) {
				cancel()
			}
		}
		if err := carryOut(ctx, r); err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}

func (r *run) emitAll(events []model.ChatEvent) {
	for _, event := range events {
		r.decoder.emit(event)
	}
}

// follow reads the session until the turn is over, and cancels that if ctx ends first. A turn that the agent began has no prompt.
func (r *run) follow(ctx context.Context, prompt *rpc.Pending) error {
	waiting, forget := context.WithCancel(context.WithoutCancel(ctx))
	defer forget()
	responded := make(chan response, 1)
	if r.prompted, r.heard = prompt != nil, time.Now(); r.prompted {
		contain.Go(func() {
			result, err := prompt.Wait(waiting)
			responded <- response{result, err}
		})
	}
	d := &r.decoder
	r.prepareDecoder(ctx)
	for _, answer := range r.interrupted {
		if answer.Ask.Call.ID != "" && answer.Verdict == model.Granted {
			d.emit(model.ToolResult{ID: answer.Ask.Call.Key, Error: "The agent was restarted before it ran this call, and has been told to make it again."})
		}
	}
	r.showSession()

	over, err := r.read(ctx, responded)
	r.batch(false)
	if !over {
		r.cancel(responded)
		r.session.leaveRunning(d.unfinished(), true)
		return err
	}
	d.withdraw(func(*question) bool { return true })
	d.settle(true)
	end := model.End{Outcome: model.Finished, Usage: d.usage, Cost: d.cost}
	if r.prompted && r.response.err == nil {
		end = d.end(r.response.result)
	}
	stopped := end.Outcome != model.Finished || d.refused
	r.session.leaveRunning(d.unfinished(), stopped)
	if err == nil && r.prompted && r.response.err != nil {
		err = r.link.explain(r.response.err)
	}
	if err == nil {
		err = r.checkSettings(ctx)
	}
	if err != nil {
		return err
	}
	if !stopped {
		d.leaveRunning()
	}
	d.emit(end)
	return nil
}

func (r *run) prepareDecoder(ctx context.Context) {
	d, s := &r.decoder, r.session
	s.mu.Lock()
	peer := s.peer
	s.mu.Unlock()
	d.agent, d.stale, d.native = r.link.greeting.Info.Name, s.stale, peer != nil
	d.terminals = peer != nil && showsTerminals(peer.Greeting)
	d.drop = func(q *question) { r.link.Conn.Reply(q.request, q.cancelled()) }
	r.answers = make(chan answered)
	d.show = func(q *question, ask model.Ask) {
		if answer, given := r.takeApproval(q, ask); given {
			r.held = append(r.held, answered{ask.ID, answer})
			return
		}
		d.emit(model.Asked{Ask: ask})
		contain.Go(func() { r.await(ctx, ask.ID) })
	}
}

// showSession tells clients that keep no session of its commands and settings, if those are news.
func (r *run) showSession() {
	s := r.session
	if now := s.view(false); !r.attached && !sameOffer(now, s.shown) {
		s.shown = now
		r.decoder.emit(codec.SessionEvent(now))
	}
}

// checkSettings ends a turn with the session as the config allows it, and says what had to be put back.
func (r *run) checkSettings(ctx context.Context) error {
	s := r.session
	s.stopReading() // the agent must be able to answer, whatever else it sends
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.correct(ctx); err != nil {
		return err
	}
	for i, correction := range s.takeCorrections() {
		if r.decoder.endText(); i == 0 && r.last == "agent_message_chunk" {
			r.decoder.emit(model.TextDelta{Text: "\n\n"})
		}
		r.emitAll(codec.Note("correction-"+strconv.Itoa(i), correction))
	}
	r.showSession()
	return nil
}

// read reports whether the agent's side of the turn is over. If not, it has to be stopped.
func (r *run) read(ctx context.Context, responded <-chan response) (over bool, err error) {
	d := &r.decoder
	var settle <-chan time.Time
	quiet, lost := time.NewTimer(0), r.link.Conn.Done()
	if r.prompted {
		lost = nil // the response tells of that
	}
	for {
		if r.reply(); d.unsettled && settle == nil {
			settle = time.After(settleTime)
		}
		var ended <-chan time.Time
		if patience, ends := r.patience(); ends {
			quiet.Reset(time.Until(r.heard.Add(patience)))
			ended = quiet.C
		}
		r.batch(false)
		if len(r.taken) >= burst {
			time.Sleep(burstTime)
		}
		select {
		case <-r.session.inbox.ready:
			asked := len(d.questions)
			if err = r.drain(); len(d.questions) > asked {
				settle = nil // its input gets the whole time to come
			}
		case <-settle:
			settle, err = nil, r.drain()
			d.settle(false)
		case a := <-r.answers:
			err = r.drain() // the call may have changed since it was approved
			r.held, r.heard = append(r.held, a), time.Now()
		case <-r.hurry:
			r.hurried = true
		case reply := <-responded:
			if over, err = r.responded(reply); over {
				return true, err
			}
		case <-r.overtaken:
			r.overtaken, r.yielding = nil, true
		case <-ended:
			heard := r.heard
			err = r.drain()
			if r.heard.Equal(heard) {
				return true, err
			}
		case <-lost:
			if err = r.drain(); err == nil {
				err = r.link.Broken()
			}
			return true, err
		case <-ctx.Done():
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
}

// responded takes the answer to the prompt, and reports whether nothing can trail it.
func (r *run) responded(reply response) (over bool, err error) {
	d := &r.decoder
	err = r.drain()
	r.tap.Result(model.JSON(reply.result), reply.err)
	r.response, r.heard = &reply, time.Now()
	// A question that has not been shown yet may have come after the answer, and then is still open.
	d.withdraw(func(q *question) bool { return q.ask.ID != "" })
	d.earlier = d.begun
	return err != nil || reply.err != nil || jsonx.Parse(reply.result).String("stopReason") == "cancelled", err
}

// patience says how long a quiet ends the turn, if any does.
func (r *run) patience() (quiet time.Duration, ends bool) {
	d := &r.decoder
	if r.prompted && r.response == nil || len(d.questions) > 0 {
		return 0, false
	}
	running := slices.ContainsFunc(d.unfinished(), func(c *call) bool { return c.number > d.earlier && !c.blocked })
	switch {
	case r.prompted && running:
		return yieldTime, true
	case r.prompted && r.trailed:
		return trailTime, true
	case r.prompted, r.finished:
		return lingerTime, true
	case running:
		return yieldTime, r.yielding
	case r.yielding:
		return trailTime, true
	case r.last == "agent_message_chunk":
		return pauseTime, true
	default:
		return thinkTime, true
	}
}

// drain takes the messages that have come so far.
func (r *run) drain() (err error) {
	r.taken = r.session.inbox.take(r.taken)
	r.batch(len(r.taken) > 1)
	output := false
	for i := range r.taken {
		m := &r.taken[i]
		if m.isOutput() || m.kind == "tool_call_update" && r.decoder.calls[jsonx.Parse(m.update).String("toolCallId")] != nil {
			output, r.last, r.finished = true, m.kind, false
		}
		if failure := r.take(m); err == nil {
			err = failure
		}
	}
	if output {
		r.heard, r.trailed = time.Now(), r.response != nil
	}
	return err
}

func (r *run) take(m *message) error {
	d := &r.decoder
	if m.method != "" && r.tap != nil {
		r.tap.Message(m.id, m.method, m.sentParams())
	}
	switch _, isLong := errors.AsType[*rpc.TooLong](m.skipped); {
	case m.token != nil:
		d.say(m.kind, m.token.message, m.text, "", nil)
	case m.method == methodUpdate:
		if !r.prompted && marksEnd(m) {
			r.finished = true
		}
		d.readUpdate(m.update)
	case isLong:
		return model.Errorf(model.BadReply, "%v (limits.event_size)", m.skipped)
	case m.skipped != nil:
		d.emit(brokenMessage)
	case m.failure != nil:
		return m.failure
	case m.kind == kindSettings:
		r.showSession()
	case m.isForPeer():
		d.settleCalls(false) // it may be about a call, as the release of its terminal is
		r.batch(false)
		r.session.passOn(*m)
	case r.params.Parse(m.params) == nil:
		d.take(m.method, m.id, &r.params)
	}
	return nil
}

// marksEnd reports whether an update ends a turn that has no prompt, as Claude's adapter and another bridge say it.
func marksEnd(m *message) bool {
	return m.kind == "usage_update" && originOf(m) != "" || m.kind == "session_info_update" && readNotes(jsonx.Parse(m.update)).StopReason != ""
}

func (r *run) batch(hold bool) {
	if r.setBatch != nil && hold != r.batched {
		r.batched = hold
		r.setBatch(hold)
	}
}

// cancel stops the turn, and waits for its end so that none of its output can fall into the next.
func (r *run) cancel(responded <-chan response) {
	d, s := &r.decoder, r.session
	d.emit, d.show, r.setBatch = func(model.ChatEvent) {}, func(*question, model.Ask) {}, nil
	doubt := time.AfterFunc(settleTime, contain.Func(r.link.Suspect))
	defer doubt.Stop()
	r.link.Conn.Notify(methodCancel, about(s.id).Close())
	for late := time.After(cancelTime); ; {
		d.withdraw(func(*question) bool { return true })
		var quiet <-chan time.Time
		if !r.prompted || r.response != nil {
			doubt.Stop()
			quiet = time.After(lingerTime)
		}
		select {
		case <-s.inbox.ready:
			_ = r.drain() // the run has failed or been cancelled already
			continue
		case <-late:
			r.giveUp()
			return
		case <-responded:
		case <-quiet:
		}
		_ = r.drain() // as above
		d.withdraw(func(*question) bool { return true })
		// codex-acp leaves a command running until its session is closed.
		if usable, _ := s.status(); !usable || slices.ContainsFunc(d.unfinished(), func(c *call) bool { return c.Kind == "execute" && !c.blocked }) {
			r.closeSession()
		}
		return
	}
}

func (r *run) giveUp() {
	r.agent.target.Log.Warn().Str("thread", r.thread).Msg("the agent ignored a cancel, so its session is given up")
	r.session.abandon()
	r.link.Suspect()
	r.closeSession()
	r.agent.StopIfAlone()
}

// closeSession discards what comes meanwhile, which is the end of the turn that was stopped.
func (r *run) closeSession() {
	s := r.session
	s.mu.Lock()
	s.replaying = true
	s.mu.Unlock()
	s.stopReading()
	closed := s.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaying = closed
}
