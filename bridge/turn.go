package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Status is where a turn stands.
type Status string

// A turn that is not queued or running has the status of its last run's ending.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Paused    Status = "paused"
	Awaiting  Status = "awaiting" // finished, and expects a message; see [model.End]
	Finished  Status = "finished"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

func (s Status) active() bool { return s == Queued || s == Running }

// A turn is one user message and the runs that answer it. Its thread's lock guards it.
type turn struct {
	thread  *thread
	seq     int
	id      string
	status  Status
	updated time.Time
	head    turnHead

	// These are set by open.
	events     []model.ChatEvent // the log, with what is not yet published
	log        *log
	normalizer *model.Normalizer

	saved       int // events
	unsaved     int // bytes
	headChanged bool
	compactor   compactor
	bases       bases
	// usedIDs are those of the thread's other turns, once the run in progress has needed them.
	usedIDs map[string]bool

	// These concern the run in progress.
	request  *Request // while it is queued
	reporter *reporter
	began    time.Time
	size     int
	counted  bool       // against the limits
	inherit  model.JSON // state that was not known when it was queued
}

// turnHead is stored; see record.go. It holds what it takes to place a request
// without reading any log.
type turnHead struct {
	// Client is the protocol that the last run was asked for in.
	Client string
	// ByAgent says that the agent began the turn, which so has no user message.
	ByAgent bool
	Marks   []mark
	Runs    []runHead
	// Calls and Asks are the ids in use, but for client tools, which are calls.
	Calls, Asks []string
	HasState    bool
	HasSurfaces bool
	// Dropped turns are no part of the conversation. A rewind replaced them, unless they were Withdrawn from the queue.
	Dropped, Withdrawn bool
	// Clients follow the run in progress, and Tied is its [Request.Tied].
	Clients []client
	Tied    bool
	// Subtask is the [Request.Subtask] that began it.
	Subtask bool
	// Mixed says that it was answered through another protocol than the one that it had been asked in.
	Mixed bool
	// Unheard says that no client was connected when the last run ended.
	Unheard bool
	// Home is set while it is queued.
	Home home
	// Expires is set while there are open asks, and Open then counts them.
	Expires time.Time
	Open    int
}

type runHead struct {
	ID string
	// Answers are the ids of the asks that it settled.
	Answers     []string
	Undelivered bool
	// Fingerprint is that of its request.
	Fingerprint uint64
}

// newTurn adds a turn whose id holds the thread's ref, so that it can be found
// with no index, and a random part, so that it cannot be guessed.
func (t *thread) newTurn() *turn {
	id := strconv.FormatInt(t.ref, 36) + "-" + strings.ToLower(rand.Text())
	u := &turn{thread: t, seq: len(t.turns), id: id, log: new(log)}
	u.normalizer = model.NewNormalizer(u.record, u.taken)
	t.turns = append(t.turns, u)
	return u
}

func refOf(turnID string) int64 {
	prefix, _, _ := strings.Cut(turnID, "-")
	ref, _ := strconv.ParseInt(prefix, 36, 64) // no thread has ref 0
	return ref
}

// open loads the turn's log, if that has not been done.
func (u *turn) open(ctx context.Context) error {
	if u.log != nil {
		return nil
	}
	loaded, err := loading{bridge: u.thread.bridge, ref: u.thread.ref, essential: true}.log(ctx, u.seq, u.thread.epoch)
	if err != nil {
		return err
	}
	events := loaded.events
	if len(events) == 0 {
		return store.ErrConflict // the thread has been deleted since it was loaded
	}
	u.events, u.saved, u.log = events, len(events), loaded
	u.normalizer = model.NewNormalizer(u.record, u.taken)
	u.normalizer.Restore(events)
	u.reporter = u.thread.newReporter(u.lastRun().ID)
	return nil
}

func (u *turn) active() bool { return u.status.active() }

func (u *turn) waitsForUser() bool { return u.status == Paused || u.status == Awaiting }

func (u *turn) isKept() bool { return !u.head.Dropped }

func (u *turn) isReplaced() bool { return u.head.Dropped && !u.head.Withdrawn }

// firstStart needs the log to be loaded.
func (u *turn) firstStart() model.RunStart { return u.events[0].(model.RunStart) }

func (u *turn) asking() bool { return !u.head.Expires.IsZero() }

func (u *turn) lastRun() *runHead { return &u.head.Runs[len(u.head.Runs)-1] }

// hasAsked reports whether the turn has had an ask with this id.
func (u *turn) hasAsked(id string) bool {
	return slices.Contains(u.head.Asks, id) || slices.ContainsFunc(u.head.Runs, func(run runHead) bool { return slices.Contains(run.Answers, id) })
}

// taken reports whether another turn has used an id. The asks of dropped turns
// count too, so that an old answer never fits a new ask.
func (u *turn) taken(id string) bool {
	if u.usedIDs == nil {
		u.usedIDs = map[string]bool{}
		for _, other := range u.thread.turns {
			if other != u {
				other.addIDs(u.usedIDs)
			}
		}
	}
	return u.usedIDs[id]
}

func (u *turn) addIDs(to map[string]bool) {
	for _, id := range u.head.Asks {
		to[id] = true
	}
	if !u.head.Dropped {
		for _, id := range u.head.Calls {
			to[id] = true
		}
	}
}

// record takes the normalizer's output into the log.
func (u *turn) record(event model.ChatEvent) {
	t := u.thread
	switch e := event.(type) {
	case model.TextDelta:
		u.events = append(u.events, event)
		u.grow(eventOverhead + len(e.Text) + extraWeight(e.Extra))
		return
	case model.Report:
		u.reporter.report(e)
		return
	case model.Checkpoint:
		t.head.Checkpoint, t.head.Replaced = e.Value, nil
		u.touch()
		return
	case model.RunStart:
		u.started(e)
	case model.Accepted:
		if state := u.inherit; state != nil {
			u.inherit = nil
			defer u.record(model.StateSnapshot{Value: state})
		}
	case model.ToolStart:
		u.head.Calls, u.headChanged = append(u.head.Calls, e.Call.ID), true
	case model.StateSnapshot, model.StateDelta:
		u.head.HasState = true
	case model.Surface:
		u.head.HasSurfaces, u.headChanged = true, true
	case model.End:
		event = u.ended(e)
	}
	var replaces int
	u.events, replaces = u.compactor.append(u.events, event)
	u.grow(weight(event) - replaces)
}

func (u *turn) grow(size int) {
	u.size, u.unsaved = u.size+size, u.unsaved+size
	u.touch()
}

func (u *turn) setStatus(status Status) {
	u.status, u.usedIDs = status, nil
	u.changeHead()
}

// changeHead notes a change to the turn's head that must be stored before anyone learns of it.
func (u *turn) changeHead() {
	u.headChanged = true
	u.touch()
	u.thread.mustStore()
}

// begin opens a run of u. The caller has counted it.
func (u *turn) begin(req *Request, start model.RunStart) {
	t := u.thread
	start.ThreadID, start.TurnID, start.Source = t.key.ID, u.id, t.agent.Protocol
	start.RunID = req.RunID
	if start.RunID == "" {
		start.RunID = uuid.NewString()
	}
	start.Adopted, start.Input = admitted(start.Adopted), admitted(start.Input)
	for _, tool := range req.Tools {
		start.ClientTools = append(start.ClientTools, tool.Name)
	}
	if len(u.head.Runs) == 0 {
		u.head.Subtask = req.Subtask
	} else if req.Protocol != "" && req.Protocol != u.head.Client {
		u.head.Mixed = true
	}
	u.head.Client, u.head.Tied = cmp.Or(req.Protocol, u.head.Client), req.Tied
	if witness := t.bridge.hooks.Witness; witness != nil {
		id, protocol, shown := start.RunID, u.head.Client, req.asSent()
		t.afterStore(func() { witness.Began(t.key, id, protocol, shown) })
	}
	u.normalizer.Push(start)
	u.lastRun().Fingerprint = req.fingerprint()
}

func (u *turn) started(start model.RunStart) {
	run := runHead{ID: start.RunID}
	for _, answer := range start.Answers {
		run.Answers = append(run.Answers, answer.Ask.ID)
		u.noteDecision(answer, "")
	}
	for _, message := range slices.Concat(start.Adopted, start.Input) {
		if message.Role == model.User {
			u.head.Marks = append(u.head.Marks, mark{
				ID: message.ID, Hash: hash(message), Run: len(u.head.Runs), Spoken: start.Spoken, Client: u.head.Client,
				Action: len(message.Parts) == 1 && message.UI() != nil,
			})
		}
	}
	u.head.Runs, u.head.Expires = append(u.head.Runs, run), time.Time{}
	u.head.HasState = u.head.HasState || start.State != nil
	u.reporter = u.thread.newReporter(start.RunID)
	u.began, u.size = time.Now(), 0
	u.setStatus(Running)
}

func (u *turn) ended(end model.End) model.End {
	t := u.thread
	status := Status(end.Outcome)
	if end.Outcome == model.Finished && end.Awaiting {
		status = Awaiting
	}
	if end.Err != nil {
		end.Err = model.AsError(end.Err, model.Internal)
		end.Err.Agent, end.Err.ID = t.key.Agent, cmp.Or(end.Err.ID, newErrorID())
		end.Err.Op, end.Err.Phase = cmp.Or(end.Err.Op, "run"), cmp.Or(end.Err.Phase, model.PhaseStream)
	}
	if run := len(u.head.Runs) - 1; end.Err.Undelivered() {
		u.lastRun().Undelivered = true
		if run > 0 { // the same words must be able to answer again
			u.head.Marks = slices.DeleteFunc(u.head.Marks, func(m mark) bool { return m.Run == run })
		}
	}
	for _, ask := range end.Asks {
		status = Paused
		if ask.Kind != model.ClientTool && !slices.Contains(u.head.Asks, ask.ID) {
			u.head.Asks = append(u.head.Asks, ask.ID)
		}
		if u.head.Expires.IsZero() {
			u.head.Expires = time.Now().Add(cmp.Or(t.bridge.limits.AskLife, forever))
		}
		if !ask.Expires.IsZero() && ask.Expires.Before(u.head.Expires) {
			u.head.Expires = ask.Expires
		}
	}
	u.notify(end)
	u.head.Open, u.head.Unheard = len(end.Asks), len(u.head.Clients) == 0
	u.head.Clients, u.head.Tied = nil, false
	u.setStatus(status)
	u.uncount()
	u.logRun(end, u.countUsage(end))
	return end
}

// logRun writes the one line that a run gets, once its ending is stored.
func (u *turn) logRun(end model.End, used store.Usage) {
	t := u.thread
	run, client, began := u.lastRun().ID, u.head.Client, u.began
	t.afterStore(func() {
		if hook := t.bridge.hooks.Ended; hook != nil {
			hook(t.key.Agent, client, end.Outcome)
		}
		line := t.bridge.log.Info()
		if end.Err != nil {
			line = t.bridge.log.Warn().Str("error", string(end.Err.Kind)).Str("error_id", end.Err.ID).Str("detail", end.Err.Detail)
		}
		if t.key.Principal != "" {
			line = line.Str("principal", t.key.Principal)
		}
		if !began.IsZero() {
			line = line.Int64("ms", time.Since(began).Milliseconds())
		}
		if used.Total > 0 {
			line = line.Int64("input_tokens", used.Input).Int64("output_tokens", used.Output).Int64("total_tokens", used.Total)
		}
		if used.Cost > 0 {
			line = line.Float64("cost", float64(used.Cost)/store.CostUnits).Str("currency", used.Currency)
		}
		line.Str("agent", t.key.Agent).Str("client", client).Str("thread", t.key.ID).Str("run", run).
			Str("outcome", string(end.Outcome)).Msg("run")
	})
}

func (u *turn) publish() {
	if u.log != nil && u.log.behind(u.events) {
		u.log.publish(u.events)
	}
}

func (u *turn) addTo(change *store.Change, now time.Time) {
	if u.headChanged {
		u.updated, u.headChanged = now, false
		row := store.Turn{Seq: u.seq, ID: u.id, Status: string(u.status), Updated: now, Head: encode(&u.head)}
		if u.asking() {
			row.Asks, row.Expires = u.head.Open, u.head.Expires
		}
		change.Turns = append(change.Turns, row)
	}
	if u.saved < len(u.events) {
		u.size += addRecord(change, u.seq, u.events[u.saved:], &u.bases)
		u.saved, u.unsaved = len(u.events), 0
	}
}

func newErrorID() string { return strings.ToLower(rand.Text()[:8]) }
