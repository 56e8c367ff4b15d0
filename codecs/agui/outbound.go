package agui

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

type outbound struct {
	endpoint  codec.Endpoint
	eventSize int
	views     *views
	reading   reading
	// strict says that the agent has refused the members that came with AG-UI 1.0.
	strict atomic.Bool
}

func dial(target codec.Target) (model.Agent, error) {
	endpoint, err := target.Endpoint(target.Address)
	if err != nil {
		return nil, err
	}
	settings := target.Settings
	how := reading{
		dropsRaw: settings.Drops(config.RawEvents), dropsState: settings.Drops(config.State), inWords: settings.Approvals == config.InText,
	}
	if settings.ApproveWith != "" || settings.RefuseWith != "" {
		how.approveWith, how.refuseWith = model.JSON(cmp.Or(settings.ApproveWith, "true")), model.JSON(cmp.Or(settings.RefuseWith, "false"))
		if jsonx.Equal(how.approveWith, how.refuseWith) {
			return nil, errors.New("approve_with and refuse_with must differ, or a refusal would approve")
		}
	}
	if how.setting, err = target.Dialect(dialectNames()...); err != nil {
		return nil, err
	}
	return &outbound{endpoint: endpoint, eventSize: target.EventSize, views: &views{agent: target.Name}, reading: how}, nil
}

// Describe can say only what the protocol allows: AG-UI has no route to ask an agent.
func (*outbound) Describe(context.Context) (model.Description, error) {
	yes := model.Capability{Support: model.Available}
	return model.Description{Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Rewind: yes, model.Cancel: yes,
	}}, nil
}

// A checkpoint is what a thread remembers of its agent. Most threads need none.
type checkpoint struct {
	Dialect string `json:"dialect,omitzero"`
	// Thread is the agent's id for the thread, where that is not the client's.
	Thread string `json:"thread,omitzero"`
	// Torn says that a run stopped while the agent's history may have had an open call.
	Torn bool `json:"torn,omitzero"`
	// Diverged says that the agent has had runs which no client saw, so the bridge writes the history.
	Diverged bool `json:"diverged,omitzero"`
}

func readCheckpoint(value model.JSON) (at checkpoint) {
	if value != nil {
		_ = jsonx.Unmarshal(value, &at) // only this codec writes it
	}
	return at
}

func (c checkpoint) event() model.Checkpoint { return model.Checkpoint{Value: jsonx.Marshal(c)} }

// A run is one stay with the agent, which may take several requests.
type run struct {
	*outbound
	yield func(model.ChatEvent, error) bool
	// at is where the thread stands, and stored what the core was last told of that.
	at, stored checkpoint
	// due waits for the agent's first event: an error after any event does not count as a refusal.
	due []model.ChatEvent
	// unseen is the snapshot of a run that the user was not shown.
	unseen model.ChatEvent
}

// Run cancels by dropping the connection, which is AG-UI's only way.
func (o *outbound) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		r := &run{outbound: o, yield: yield, stored: readCheckpoint(call.Checkpoint)}
		placed, err := r.prepare(ctx, &call)
		if err == nil {
			err = r.send(ctx, placed, r.show)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// prepare returns the call as the agent is to get it. A call is large, so it goes by
// pointer in the functions that stay on an open stream's stack.
func (r *run) prepare(ctx context.Context, given *model.Call) (_ *model.Call, err error) {
	call := r.place(*given)
	call.Answers = r.withoutEdits(call.Answers)
	if r.passesOver(call) {
		call, err = r.passOver(ctx, call)
	}
	return &call, err
}

// place decides which of the agent's threads a call belongs to. An agent that keeps its
// own history cannot take any of it back, so it gets a new thread with the history as it is now.
func (r *run) place(call model.Call) model.Call {
	r.at = r.stored
	rewound := call.Checkpoint == nil && call.Replaced != nil
	if rewound {
		r.at = readCheckpoint(call.Replaced)
	}
	if r.reading.setting != "" {
		r.at.Dialect = dialectNamed(r.reading.setting).name
	}
	if dialectNamed(r.at.Dialect).keepsHistory && (rewound || r.at.Torn && len(call.New) > 0) {
		r.newThread()
		call.Answers = nil
	}
	return call
}

func (r *run) newThread() {
	r.at = checkpoint{Dialect: r.at.Dialect, Thread: uuid.NewString(), Diverged: r.at.Diverged || r.at.Torn}
}

// withoutEdits refuses each call that the agent would run as it was, and not as the user changed it.
func (r *run) withoutEdits(answers []model.Answer) []model.Answer {
	answers = slices.Clone(answers)
	for i, answer := range answers {
		if answer.Edited() && !takesEdits(answer.Ask) {
			var due []model.ChatEvent
			answers[i], due = codec.RefuseEdit(answer)
			r.due = append(r.due, due...)
		}
	}
	return answers
}

// send makes one run, and gives its events to take until that returns false.
func (r *run) send(ctx context.Context, call *model.Call, take func(model.ChatEvent) bool) error {
	files := codec.SetFilesAside(call)
	for {
		resp, body, err := r.post(ctx, call, files) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		if again, err := r.read(resp, call, body, take); !again {
			return err
		}
	}
}

// post makes a request. One that the agent turns down for its form alone is made again in a form that it takes.
func (r *run) post(ctx context.Context, call *model.Call, files *standin.Files) (resp *http.Response, body []byte, err error) {
	for {
		strict := r.strict.Load()
		if body, err = writeRequest(call, r.at, strict); err != nil {
			return nil, nil, err
		}
		resp, err = r.endpoint.Post(ctx, call, body, files, "text/event-stream")
		switch {
		case err == nil:
			return resp, body, nil
		case !strict && codec.RefusedWith(err, http.StatusBadRequest, http.StatusUnprocessableEntity) && strings.Contains(err.Error(), "protocolVersion"):
			r.strict.Store(true)
		case !codec.RefusedWith(err, http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError) || !r.triesUUID(call, err):
			return nil, nil, err
		}
	}
}

// read decodes a reply. again says that the agent did nothing, and is to be called once more.
func (r *run) read(resp *http.Response, call *model.Call, request []byte, take func(model.ChatEvent) bool) (again bool, err error) {
	defer func() { _ = resp.Body.Close() }()
	d := &decoder{request: request, reading: r.reading, dialect: r.at.Dialect}
	d.foreign = call.Native.For(protocol) == nil
	events := codec.Decode(frame.NewEvents(resp.Body, r.eventSize).Next, d)
	if d.foreign {
		events = r.views.translate(events)
	}
	acted := false
	for event, err := range events {
		if err != nil {
			return false, err
		}
		r.at.Dialect = d.dialect
		switch e := event.(type) {
		case model.Accepted:
			r.tear(slices.ContainsFunc(call.Answers, isQuestion))
		case model.Report:
		case model.ToolStart, model.ToolInput:
			acted = true
			r.tear(true)
		case model.End:
			if e.Err != nil && !acted && r.triesUUID(call, e.Err) {
				return true, nil
			}
			r.at.Torn = r.at.Torn && e.Outcome != model.Finished
		default:
			acted = true
		}
		if !take(event) {
			break
		}
	}
	return false, nil
}

// tear notes that the agent's history is of no use unless this run finishes.
func (r *run) tear(open bool) {
	r.at.Torn = r.at.Torn || open && dialectNamed(r.at.Dialect).tears
}

// triesUUID gives the thread an id that is a UUID if the agent has failed for want of one.
// The client's own id comes first, since most agents take any, and apps look threads up by it.
func (r *run) triesUUID(call *model.Call, failure error) bool {
	if r.at.Thread != "" || slices.ContainsFunc(call.Answers, isQuestion) || uuid.Validate(call.ThreadID) == nil || !strings.Contains(strings.ToLower(failure.Error()), "uuid") {
		return false
	}
	r.at.Thread = uuid.NewString()
	return true
}

// show passes an event on, behind any change to the checkpoint.
func (r *run) show(event model.ChatEvent) bool {
	if r.at != r.stored {
		r.stored = r.at
		if !r.yield(r.at.event(), nil) {
			return false
		}
	}
	// A client adds to its end whatever a snapshot has that is new to it, and so needs them all in order.
	if raw, ok := event.(model.Raw); ok && isSnapshot(raw) && r.unseen != nil {
		if !r.yield(r.unseen, nil) {
			return false
		}
		r.unseen = nil
	}
	if !r.yield(event, nil) {
		return false
	}
	if r.due == nil {
		return true
	}
	due := r.due
	r.due = nil
	return !slices.ContainsFunc(due, func(event model.ChatEvent) bool { return !r.yield(event, nil) })
}

func isQuestion(answer model.Answer) bool { return answer.Ask.Kind != model.ClientTool }
