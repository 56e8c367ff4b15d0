package a2a

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// cancelTime bounds a request to cancel, and the wait for the task id that it needs.
const cancelTime = 5 * time.Second

type agent struct {
	target   codec.Target
	endpoint codec.Endpoint
	client   atomic.Pointer[client]
	// dialect is the agent's setting, which is empty for auto.
	dialect string
}

var _ model.Detachable = (*agent)(nil)

func dial(target codec.Target) (model.Agent, error) {
	endpoint, err := target.Endpoint(target.Address)
	if err != nil {
		return nil, err
	}
	dialect, err := target.Dialect(convert(dialects, func(d *dialect) string { return d.name })...)
	if err != nil {
		return nil, err
	}
	return &agent{target: target, endpoint: endpoint, dialect: dialect}, nil
}

// Describe reads the agent's card.
func (a *agent) Describe(ctx context.Context) (model.Description, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return model.Description{}, err
	}
	return describe(c.card), nil
}

// Run sends one message, and follows its task until that stops.
func (a *agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return a.run(ctx, call, (*run).start)
}

// Reattach follows a task from its snapshot.
func (a *agent) Reattach(ctx context.Context, call model.Call, earlier []model.ChatEvent) iter.Seq2[model.ChatEvent, error] {
	return a.run(ctx, call, func(r *run, ctx context.Context) error {
		at := readCheckpoint(call.Checkpoint)
		if at.Task == "" || at.Paused {
			return model.Errorf(model.Interrupted, "the bridge stopped before the reply was complete")
		}
		r.decoder = r.newDecoder(at)
		r.decoder.resumed = true
		r.decoder.recall(earlier)
		r.named.Store(true)
		return r.follow(ctx, nil)
	})
}

// Abandon cancels the task, unless it is over.
func (a *agent) Abandon(ctx context.Context, call model.Call) error {
	ctx = codec.WithCaller(ctx, call)
	id := readCheckpoint(call.Checkpoint).Task
	if id == "" {
		return nil
	}
	c, err := a.connect(ctx)
	if err == nil {
		_, err = c.task(ctx, methodCancel, id, a.target.EventSize)
	}
	if hasCode(err, codeNoTask, codeNotCancelable) {
		return nil
	}
	return err
}

// A run is one stay with the agent.
type run struct {
	agent   *agent
	client  *client
	call    model.Call
	files   *standin.Files // call has their stand-ins
	decoder *decoder
	yield   func(model.ChatEvent, error) bool
	// named says that the task's id is known, and stopped that nobody wants more events.
	named   atomic.Bool
	stopped bool
	// due waits for the agent's first event: an error after any event does not count as a refusal.
	due []model.ChatEvent
	// hidden is set during a run that the user is not shown.
	hidden *hiddenRun
	signIn signIn
	hangUp atomic.Pointer[func()] // ends the exchange that waits for a sign-in
}

func (a *agent) run(ctx context.Context, call model.Call, work func(*run, context.Context) error) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, cancel := context.WithCancel(codec.WithCaller(ctx, call))
		defer cancel()
		r := &run{agent: a, call: call, yield: yield, decoder: newDecoder(checkpoint{})}
		r.files = codec.SetFilesAside(&r.call)
		var err error
		if r.client, err = a.connect(ctx); err == nil {
			err = work(r, ctx)
		}
		if failure := asFailure(err); failure != nil && ctx.Err() == nil && !r.stopped {
			if failure.Kind == model.Unreachable || failure.Undelivered() && failure.Kind == model.AgentFailed {
				a.client.Store(nil) // it may have moved
			}
			yield(nil, failure)
		}
		if d := r.decoder; d.at.Task != "" && !d.ended && (d.accepted || d.resumed || ctx.Err() != nil) && !errors.Is(context.Cause(ctx), model.ErrDetached) {
			if err := r.cancelTask(ctx, d.at.Task); err != nil && ctx.Err() != nil {
				a.target.Log.Warn().Str("agent", a.target.Name).Str("detail", asFailure(err).Detail).Msg("the agent's task could not be cancelled")
			}
		}
	}
}

func asFailure(err error) *model.Error {
	if err == nil {
		return nil
	}
	return model.AsError(err, model.BadReply)
}

func hasCode(err error, codes ...int) bool {
	failure := asFailure(err)
	return failure != nil && slices.ContainsFunc(codes, func(code int) bool { return strconv.Itoa(code) == failure.Code })
}

func (r *run) cancelTask(ctx context.Context, id a2a.TaskID) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
	defer cancel()
	_, err := r.client.task(ctx, methodCancel, id, r.agent.target.EventSize)
	return err
}

func (r *run) emit(event model.ChatEvent) {
	if r.hidden == nil || r.hidden.passes(event) {
		r.stopped = r.stopped || !r.yield(event, nil)
	}
	switch event.(type) {
	case model.Checkpoint:
		r.named.Store(r.decoder.at.Task != "")
	case model.Accepted:
		for _, event := range r.due {
			r.emit(event)
		}
	}
}

func (r *run) sendMessage(ctx context.Context, send *a2a.SendMessageRequest) error {
	m := methodStream
	if send.Tenant = r.client.tenant; !r.client.card.Capabilities.Streaming {
		// A new task is polled, so that it can be cancelled. One that goes on is waited
		// for, since a poll cannot tell the old pause from a new one.
		m, send.Config.ReturnImmediately, send.Config.HistoryLength = methodSend, send.Message.TaskID == "", nil
	}
	var extensions []string
	if r.call.Native.For(kind) != nil {
		extensions = slices.Concat(r.call.Header.Values(a2a.SvcParamExtensions), r.call.Header.Values(legacyExtensionsHeader))
	}
	if r.client.bridged() {
		extensions = append(extensions, extensionURI)
	}
	if ui := r.offerUI(send.Message); ui != "" && !slices.Contains(extensions, ui) {
		extensions = append(extensions, ui)
	}
	// An A2A client's configuration goes on as it was sent, unless the bridge has had to write its own.
	asSent := r.call.Native.For(kind) != nil && m == methodStream
	return r.client.try(func(at route) error {
		if at.legacy && !asSent {
			return r.exchangeAt(ctx, at, m, r.client.withOutputModes(*send), extensions...)
		}
		return r.exchangeAt(ctx, at, m, send, extensions...)
	})
}

func (r *run) exchange(ctx context.Context, m method, params any, extensions ...string) error {
	return r.client.try(func(at route) error { return r.exchangeAt(ctx, at, m, params, extensions...) })
}

// exchangeAt calls a method, and decodes its reply until that stops or the run has ended.
func (r *run) exchangeAt(ctx context.Context, at route, m method, params any, extensions ...string) error {
	// A task can be cancelled only by its id, so the request outlives ctx until that has come.
	reading, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, contain.Func(func() {
		if r.named.Load() {
			hangUp()
		} else {
			time.AfterFunc(cancelTime/2, hangUp)
		}
	}))()
	body, err := r.client.post(reading, at, m, params, r.files, extensions...)
	if err != nil {
		return err
	}
	body = codec.Batched(body, r.call)
	defer func() { _ = body.Close() }()

	next, emit := frames(body, r.agent.target.EventSize), r.emit
	for !r.done(ctx) {
		data, err := next()
		switch {
		case errors.Is(err, io.EOF):
			r.decoder.Finish(emit)
			return nil
		case err != nil:
			return broken(err)
		}
		err = r.decoder.Decode(data, emit)
		if err != nil && !r.decoder.accepted {
			return unheard(err)
		} else if err != nil {
			return err
		}
		r.watchSignIn(ctx, hangUp)
	}
	if r.decoder.ended && !r.stopped { // reading to the end keeps the connection for the next call
		defer time.AfterFunc(100*time.Millisecond, hangUp).Stop()
		_, _ = io.CopyN(io.Discard, body, 4096)
	}
	return nil
}

func (r *run) done(ctx context.Context) bool {
	return r.decoder.ended || r.stopped || ctx.Err() != nil && r.named.Load()
}

// describe puts a card into the model's terms.
func describe(card *a2a.AgentCard) model.Description {
	streaming := model.Capability{Support: model.Available}
	if !card.Capabilities.Streaming {
		streaming = model.Capability{Support: model.Degraded, Reason: "the agent cannot stream, so its task is polled"}
	}
	return model.Description{
		Name: card.Name, Description: card.Description, Version: card.Version, Extra: keptCard(card),
		Skills: convert(card.Skills, func(s a2a.AgentSkill) model.Skill {
			return model.Skill{ID: s.ID, Name: cmp.Or(s.Name, s.ID), Description: s.Description, Tags: s.Tags, Examples: s.Examples}
		}),
		Capabilities: map[model.Feature]model.Capability{
			model.Streaming: streaming,
			model.Rewind:    {Support: model.Degraded, Reason: "a new context gets the transcript as text"},
		},
	}
}
