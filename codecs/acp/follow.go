package acp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A follower takes a client through one turn: it sends a run, asks that run's
// questions, and starts the next with the answers.
type follower struct {
	client *client
	thread *thread
	// prompt is the id of the request to answer. A turn that was rejoined has none.
	prompt []byte
	// resent gives that id, if the client has yet to send the request again after a cut.
	resent  chan []byte
	turn    string
	request bridge.Request
	can     clientCapabilities
	encoder *encoder

	run *bridge.Run
	// next is the index in run's log to go on from, and runs how many have begun before it.
	next, runs int
	muted      bool
	usage      []model.Usage
	// at is the follower's [position] in the turn, and had the client's from before a cut.
	at, had int
	// latest is run, and written counts the events that have been sent, for other goroutines.
	latest  atomic.Pointer[bridge.Run]
	written atomic.Int64

	cancelled  atomic.Bool
	wake, done chan struct{}
}

func (c *client) newFollower(t *thread, run *bridge.Run, req bridge.Request) *follower {
	req.ThreadID, req.TurnID = t.id, run.TurnID
	f := &follower{client: c, thread: t, turn: run.TurnID, request: req, can: *c.can, run: run, wake: make(chan struct{}, 1), done: make(chan struct{})}
	f.latest.Store(run)
	f.encoder = &encoder{notices: has(c.can.Session.Notices), report: func(report model.Report) {
		if !f.muted {
			f.run.Report(report)
		}
	}}
	return f
}

// skipEarlierRuns is for a prompt that goes on with a turn, as an answer in words does.
func (f *follower) skipEarlierRuns() {
	events, start := f.run.Log()
	f.muted = true
	_ = f.write(events[:start]) // nothing is sent
	f.muted, f.next, f.usage = false, start, nil
}

func (f *follower) isDone() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// follow starts f once the session's earlier turns have been sent.
func (c *client) follow(t *thread, f *follower) {
	earlier := t.active()
	t.mu.Lock()
	t.followers = append(t.followers, f)
	t.mu.Unlock()
	c.followers.Add(1)
	contain.Go(func() {
		defer c.followers.Add(-1)
		defer close(f.done)
		for _, other := range earlier {
			<-other.done
		}
		var end model.End
		err := contain.Call(func() (err error) {
			end, err = f.loop()
			return err
		})
		if err != nil {
			end = model.End{Outcome: model.Failed, Err: model.AsError(err, model.Internal)}
		}
		if end.Usage = f.usage; f.cancelled.Load() {
			end.Outcome, end.Err = model.Cancelled, nil
		}
		c.flush()
		if f.resent != nil {
			select {
			case f.prompt = <-f.resent:
			case <-time.After(describeTime):
			}
		}
		if c.ctx.Err() == nil && (f.prompt != nil || f.at > f.had) {
			_ = f.send(f.ending(end)) // it fails only if the client has left
		}
	})
}

func (f *follower) ending(end model.End) (lines []byte) {
	if f.prompt != nil {
		return ending(nil, f.prompt, end)
	}
	if end.Err != nil {
		lines = f.encoder.failure(lines, end.Err)
	}
	if end.Outcome == model.Paused {
		return lines
	}
	return f.encoder.note(lines, notes{StopReason: cmp.Or(stopReason(end), "failed")})
}

// failure shows the error of a turn that has no prompt to fail.
func (e *encoder) failure(dst []byte, err *model.Error) []byte {
	if e.notices {
		return shut(e.open(dst, "notice").String("severity", "error").String("title", "This turn failed").String("description", err.Error()))
	}
	return e.block(dst, chunkKind(false), e.turn+"-failure", textBlock("\n\n(This turn failed: "+err.Error()+")"))
}

// refusals is how often in a row an agent is told that the client runs no tools.
const refusals = 8

// loop returns the end of the turn, or of a run whose questions were put in words.
func (f *follower) loop() (model.End, error) {
	c := f.client
	for unasked := 0; ; {
		if err := f.run.Follow(c.ctx, f.next, bridge.Sink{Write: f.write}); err != nil {
			return model.End{}, err
		}
		events, start := f.run.Log()
		end := events[start+slices.IndexFunc(events[start:], isEnd)].(model.End)
		if end.Outcome != model.Paused {
			return end, nil
		}
		f.thread.mu.Lock()
		f.thread.asked = f.turn
		f.thread.mu.Unlock()
		asks := slices.DeleteFunc(slices.Clone(end.Asks), f.cannotAsk)
		if len(asks) == 0 {
			return end, f.askInWords(end)
		}
		if unasked++; slices.ContainsFunc(asks, func(a model.Ask) bool { return a.Kind != model.ClientTool }) {
			unasked = 0
		} else if unasked > refusals {
			_ = c.server.Bridge.Cancel(c.ctx, c.key(f.request.ThreadID), f.turn) // the error below says more
			return end, model.Errorf(model.AgentFailed, "the agent keeps calling tools that an ACP client cannot run")
		}
		run, err := f.ask(asks)
		if err != nil {
			return end, err
		}
		events, _ = run.Log()
		f.run, f.next = run, startOfRun(events, f.runs)
		f.latest.Store(run)
	}
}

// askInWords sends a text that is no part of the log.
func (f *follower) askInWords(end model.End) error {
	var lines []byte
	words := model.InWords(end)
	for _, event := range words[:len(words)-1] {
		lines = f.encoder.Encode(lines, event)
	}
	return f.send(lines)
}

func isEnd(event model.ChatEvent) bool {
	_, ok := event.(model.End)
	return ok
}

// startOfRun returns the index of the run with this number, or else the length.
func startOfRun(events []model.ChatEvent, n int) int {
	for i, event := range events {
		if _, ok := event.(model.RunStart); ok {
			if n--; n < 0 {
				return i
			}
		}
	}
	return len(events)
}

// writeSize bounds what a client that has fallen behind costs.
const writeSize = 32 << 10

func (f *follower) write(events []model.ChatEvent) error {
	var lines []byte
	for i, event := range events {
		switch e := event.(type) {
		case model.RunStart:
			f.runs++
		case model.End:
			f.usage = append(f.usage, e.Usage...)
		}
		before := len(lines)
		event, isNew := f.pass(event)
		if lines = f.encoder.Encode(lines, event); f.muted || !isNew {
			lines = lines[:before]
		}
		if len(lines) >= writeSize || i == len(events)-1 {
			if err := f.sendBatch(lines); err != nil {
				return err
			}
			lines = lines[:0]
		}
	}
	f.written.Add(int64(len(events)))
	return nil
}

func (f *follower) sendBatch(lines []byte) error {
	if f.can.resumable && f.at > f.had {
		lines = append(f.encoder.note(nil, notes{Position: &position{f.turn, f.at, bytes.Count(lines, []byte("\n"))}}), lines...)
	}
	return f.send(lines)
}

func (f *follower) send(lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	if f.run != nil { // the replay of a loaded session has none
		f.run.Sent(lines)
	}
	return f.client.conn.Send(lines)
}

// cannotAsk reports whether an ask must be put in words, and answered by the next prompt.
func (f *follower) cannotAsk(ask model.Ask) bool {
	inWords := f.client.server.Config().Agents[f.request.Agent].Approvals == config.InText
	switch ask.Kind {
	case model.Input:
		return inWords || !has(f.can.Elicitation.Form)
	case model.SignIn:
		return inWords || !has(f.can.Elicitation.URL) || ask.URL == ""
	default:
		return inWords && ask.Kind == model.Approval
	}
}

// While a client thinks, another may answer, or the agent withdraw its question. The
// turn is looked at again after a time that grows from firstLook to lastLook.
const (
	firstLook = 100 * time.Millisecond
	lastLook  = 2 * time.Second
)

// ask puts the asks to the client all at once, and returns the run that comes next.
func (f *follower) ask(asks []model.Ask) (*bridge.Run, error) {
	c, req := f.client, f.request
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	answers := make(chan model.Answer, len(asks))
	for _, ask := range asks {
		if ask.Kind == model.ClientTool {
			f.run.Report(model.Report{Kind: model.Loss, Code: model.AskDismissed, Detail: "an ACP client cannot run the tool of " + ask.ID})
			answers <- model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: model.Declined, Reason: noClientTools}
		} else if !f.cancelled.Load() {
			method, params := request(req.ThreadID, ask, f.notesOn(ask))
			pending := c.conn.Start(method, params)
			if f.run.Witnessed() {
				f.run.Sent(rpc.End(rpc.Begin(nil, pending.ID).String("method", method).Raw("params", params)))
			}
			contain.Go(func() { f.await(ctx, ask, pending, answers) })
		}
	}
	for look := firstLook; ; look = min(2*look, lastLook) {
		select {
		case answer := <-answers:
			req.Answers = append(req.Answers, answer)
			if len(req.Answers) < len(asks) {
				continue
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-f.wake:
		case <-time.After(look):
		}
		run, err := f.movedOn()
		if run == nil && err == nil && len(req.Answers) == len(asks) {
			run, err = f.deliver(req)
		}
		if run != nil || err != nil && !isPassing(err) {
			return run, err
		}
	}
}

// deliver starts a run with the answers, unless another client has been quicker.
func (f *follower) deliver(req bridge.Request) (*bridge.Run, error) {
	run, err := f.client.server.Bridge.Start(f.client.ctx, req)
	if err != nil {
		if run, _ := f.movedOn(); run != nil {
			return run, nil
		}
	}
	return run, err
}

// isPassing reports whether an error leaves an ask open, to be answered a little later, as a shutdown or a failover does.
func isPassing(err error) bool {
	kind := model.AsError(err, model.Internal).Kind
	return kind == model.Overloaded || kind == model.StoreFailed
}

func (f *follower) notesOn(ask model.Ask) notes {
	if f.can.resumable {
		return notes{Ask: ask.ID}
	}
	return notes{}
}

// movedOn returns the turn's last run, if that is not the one that has asked.
func (f *follower) movedOn() (*bridge.Run, error) {
	c := f.client
	run, err := c.server.Bridge.Turn(c.ctx, f.request.Principal, f.request.Agent, f.turn)
	if err != nil || run.ID == f.run.ID {
		return nil, err
	}
	return run, nil
}

// await passes a client's answer on. If the client leaves instead, the ask stays open.
func (f *follower) await(ctx context.Context, ask model.Ask, pending rpc.Pending, answers chan<- model.Answer) {
	conn := f.client.conn
	result, err := pending.Wait(ctx)
	if _, refused := errors.AsType[*rpc.Error](err); err != nil && !refused {
		if f.client.ctx.Err() == nil && !f.cancelled.Load() {
			conn.Notify(methodWithdraw, jsonx.Open(nil).Raw("requestId", pending.ID).Close())
		}
		return
	}
	answer := readAnswer(ask, result)
	session := f.request.ThreadID
	switch {
	case ask.Kind == model.SignIn && answer.Verdict == model.Granted:
		conn.Notify(methodElicited, jsonx.Open(nil).String("elicitationId", elicitationID(session, ask)).Close())
	case ask.Kind == model.Approval && ask.Call.ID == "":
		status := "failed"
		if answer.Verdict == model.Granted {
			status = "completed"
		}
		_ = conn.Send(shut((&encoder{session: session}).patch(nil, standIn(ask), status))) // it fails only if the client has left
	}
	answers <- answer
}
