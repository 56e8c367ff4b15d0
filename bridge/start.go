package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"agentbridge/model"
)

// A Request is what a client sent, in the model's terms. The bridge works out what
// it means; a codec only says what was there.
type Request struct {
	// A missing ThreadID starts a new thread. Set RunID only if the client gave one:
	// with it, a retry has the same run id; without it, the same message id.
	model.Request
	Principal, Agent string
	// Protocol is the client's, for the log.
	Protocol string

	Messages []model.Message
	// Whole says that Messages is the conversation as the client has it, or the
	// end of it. Otherwise they are only what is new.
	Whole bool
	// Rewind asks for a new reply to the last user message, even though it is known.
	Rewind bool
	// TurnID makes the request go on with that turn, which must not be over.
	TurnID string
	// Answers are all that the request holds. Those that fit no open ask are ignored,
	// if there is something else to do. An empty ask id fits the first open question.
	Answers []model.Answer
	// ByModel says that a language model wrote Messages, so their words approve nothing.
	ByModel bool

	// Tied says that leaving is how this client stops a run. Such a run is cancelled
	// when the contexts of all who started or joined it are done; if the agent has
	// Outlive, only when a new message finds it so.
	Tied bool

	home    home                       // set if it came through another process
	replies map[string][]model.Message // see match.replies
}

func (r *Request) key() ThreadKey { return ThreadKey{r.Principal, r.Agent, r.ThreadID} }

// maxID bounds the ids that clients choose, which are keys in the store.
const maxID = 1024

// Start returns the run that a request leads to, which may be a new one, one that
// waits its turn, or, for a retry, one that exists. ctx stands for the client's
// connection; the run has a context of its own.
func (b *Bridge) Start(ctx context.Context, req Request) (run *Run, err error) {
	agent, err := b.Agent(req.Agent)
	if err != nil {
		return nil, err
	}
	if len(req.ThreadID) > maxID || len(req.RunID) > maxID {
		return nil, model.Errorf(model.Invalid, "the id of a thread or a run may have at most %d bytes", maxID)
	}
	if err := req.admitUI(agent); err != nil {
		return nil, err
	}
	if req.TurnID != "" {
		key, err := b.keyOf(ctx, req.Principal, req.Agent, req.TurnID)
		if err != nil {
			return nil, err
		}
		if req.ThreadID != "" && req.ThreadID != key.ID {
			return nil, model.Errorf(model.Invalid, "%q belongs to another thread than %q", req.TurnID, req.ThreadID)
		}
		req.ThreadID = key.ID
	}
	with := b.with
	if req.ThreadID == "" || req.Whole && len(req.Messages)-len(systemMessages(req.Messages)) == 1 && len(req.Answers) == 0 {
		with = b.withNew
	}
	if req.ThreadID == "" {
		req.ThreadID = uuid.NewString()
	}
	// It may be large, and only an agent of the same protocol reads it. A dialect's name begins with its protocol's.
	if req.Native != nil && !strings.HasPrefix(req.Native.Protocol, agent.Protocol) {
		req.Native = nil
	}
	if len(req.Tools) == 0 {
		req.Tools = agent.ClientTools
	}
	for range 8 {
		err = with(ctx, req.key(), func(t *thread) error {
			if err := t.foreign(); err != nil {
				return err
			}
			u, n, err := t.place(ctx, new(req))
			if err == nil {
				run, err = u.handle(ctx, n)
			}
			return err
		})
		if owned, ok := errors.AsType[errOwned](err); ok {
			run, err = b.startAt(ctx, owned.owner, &req)
		}
		if !errors.Is(err, errMoved) {
			break
		}
	}
	if err != nil {
		return nil, model.AsError(err, model.Conflict)
	}
	return run, nil
}

// place decides what a request means, acts on it, and returns the turn and the
// number of the run that the client is to follow.
func (t *thread) place(ctx context.Context, req *Request) (*turn, int, error) {
	current := t.current()
	var open []model.Ask
	if current != nil && current.asking() {
		if err := current.open(ctx); err != nil {
			return nil, 0, err
		}
		open = current.normalizer.Asks()
	}
	m := t.match(req)
	req.replies = m.replies()
	answers, open := settle(open, req.Answers)

	if adopted, input := m.split(); len(adopted)+len(input) == 0 && (len(answers) == 0 || req.Rewind) && current != nil {
		if u, n, err := t.placeKnown(ctx, req, m); u != nil || err != nil {
			return u, n, err
		}
	}
	adopted, input := m.split()
	if m.rewindTo() != nil || len(adopted) > 0 {
		return t.enqueue(ctx, req, m.rewindTo(), adopted, input, answers)
	}

	start := model.RunStart{Input: input}
	if len(input) == 1 && !slices.ContainsFunc(input[0].Parts, isNotText) {
		if req.ByModel {
			open = slices.DeleteFunc(open, func(ask model.Ask) bool { return ask.Kind == model.Approval })
		}
		spoken := model.ReadReply(open, input[0].Text())
		answers, start.Spoken = append(answers, spoken...), len(spoken) > 0
	}
	start.Answers = answers
	named := t.turn(req.TurnID)
	switch {
	case req.TurnID != "" && (named == nil || named.head.Dropped):
		return nil, 0, notFound(req.TurnID)
	case named != nil && !named.active() && (named != current || named.status != Paused && named.status != Awaiting):
		return nil, 0, model.Errorf(model.Conflict, "%q is over, and takes no more messages", req.TurnID)
	case len(answers) > 0 && (len(input) == 0 || start.Spoken):
		return t.resume(ctx, current, req, start)
	case slices.ContainsFunc(answers, grants) && t.calling():
		// An agent that waits inside its call can take the message only afterwards.
		u, n, err := t.resume(ctx, current, req, model.RunStart{Answers: answers})
		if err == nil {
			next := *req
			next.RunID, next.Tied = "", false
			if _, _, err := t.enqueue(ctx, &next, nil, nil, input, nil); err != nil {
				u.reporter.report(model.Report{Kind: model.Loss, Code: model.QueuePromotionDropped, Detail: err.Error()})
			}
		}
		return u, n, err
	case slices.ContainsFunc(answers, grants), named != nil && !named.active():
		return t.resume(ctx, current, req, start)
	default:
		return t.enqueue(ctx, req, nil, nil, input, answers)
	}
}

// placeKnown handles a request with no new message and no answer that counts. It
// returns no turn if it has made the request's last message new again.
func (t *thread) placeKnown(ctx context.Context, req *Request, m *match) (*turn, int, error) {
	current, known := t.current(), m.known()
	if req.Rewind && known == nil {
		return t.regenerate(ctx, req, current)
	}
	if req.Rewind && m.endsWithUser() {
		m.redo()
		return nil, 0, nil
	}
	if u, n := t.findRun(func(_ *turn, r runHead) bool { return r.ID == req.RunID }); u != nil {
		return u, n, nil
	}

	// Answers that were given before lead to the run that they started.
	claims := slices.DeleteFunc(slices.Clone(req.Answers), func(a model.Answer) bool { return isToolOutput(req, a) })
	repeated := claims
	if len(m.messages) == 0 || lastToolUse(m.messages) != nil {
		repeated = req.Answers
	}
	answered := func(ids []string) bool {
		return slices.ContainsFunc(repeated, func(a model.Answer) bool { return slices.Contains(ids, a.Ask.ID) })
	}
	if u, n := t.findRun(func(u *turn, r runHead) bool { return u == current && answered(r.Answers) }); u != nil {
		return u, n, nil
	}
	switch {
	case answered(current.head.Asks): // the agent took the question back, and went on
		return current, len(current.head.Runs) - 1, nil
	case len(claims) > 0:
		(&reporter{bridge: t.bridge, key: &t.key, run: req.RunID}).report(
			model.Report{Kind: model.Repair, Code: model.UnrecordedAnswer, Detail: "an answer fits no open ask"})
		return nil, 0, model.Errorf(model.Conflict, "there is no open question with the id %q", claims[0].Ask.ID)
	case known != nil && m.endsWithUser():
		sameID := known.ID == m.user(len(m.users)-1).ID
		if retry := req.RunID == "" && sameID; retry && (known.turn != current || !current.head.Runs[known.Run].Undelivered) {
			return known.turn, known.Run, nil
		}
		m.redo()
		return nil, 0, nil
	}
	if err := current.open(ctx); err != nil {
		return nil, 0, err
	}
	if current.active() || req.RunID == "" && current.goesOnAfter(lastToolUse(m.messages)) {
		return current, len(current.head.Runs) - 1, nil
	}
	return t.resume(ctx, current, req, model.RunStart{})
}

// goesOnAfter reports whether the last run has a part after this call. A client whose
// history ends with the call then wants the rest of that run, and not another.
func (u *turn) goesOnAfter(use *model.ToolUse) bool {
	later := false
	for _, event := range slices.Backward(u.events) {
		switch e := event.(type) {
		case model.RunStart:
			return false
		case model.ToolStart:
			if use != nil && e.Call.ID == use.Call.ID {
				return later
			}
			later = true
		case model.TextStart:
			later = true
		}
	}
	return false
}

// regenerate answers the current turn's stored message again.
func (t *thread) regenerate(ctx context.Context, req *Request, current *turn) (*turn, int, error) {
	if err := current.open(ctx); err != nil {
		return nil, 0, err
	}
	first := current.events[0].(model.RunStart)
	return t.enqueue(ctx, req, current, first.Adopted, first.Input, nil)
}

// findRun returns the latest run that fits and that reached the agent.
func (t *thread) findRun(fits func(*turn, runHead) bool) (*turn, int) {
	for _, u := range slices.Backward(t.turns) {
		for n, run := range slices.Backward(u.head.Runs) {
			if !run.Undelivered && fits(u, run) {
				return u, n
			}
		}
	}
	return nil, 0
}

// settle pairs a client's answers with open asks, each once, and returns the asks that stay open.
func settle(open []model.Ask, given []model.Answer) (answers []model.Answer, left []model.Ask) {
	for _, answer := range given {
		i := slices.IndexFunc(open, func(ask model.Ask) bool {
			return ask.ID == answer.Ask.ID && (answer.Ask.Kind != model.ClientTool || ask.Kind != model.Approval) ||
				answer.Ask.ID == "" && ask.Kind != model.ClientTool
		})
		if i >= 0 {
			answers, open = append(answers, open[i].Settle(answer)), slices.Delete(open, i, i+1)
		}
	}
	return answers, open
}

// grants reports whether an answer lets the agent go on with what it asked about.
func grants(answer model.Answer) bool {
	return answer.Verdict == model.Granted && answer.Ask.Kind != model.ClientTool
}

func isNotText(part model.Part) bool {
	_, ok := part.(model.Text)
	return !ok
}

// isToolOutput tells a result that stands in the history from an answer to a question.
func isToolOutput(req *Request, answer model.Answer) bool {
	return answer.Ask.Kind == model.ClientTool || slices.ContainsFunc(req.Messages, func(message model.Message) bool {
		return slices.ContainsFunc(message.Parts, func(part model.Part) bool {
			use, ok := part.(model.ToolUse)
			return ok && use.Result != nil && use.Call.ID == answer.Ask.ID
		})
	})
}

// lastToolUse returns the call that the messages end with, or nil.
func lastToolUse(messages []model.Message) *model.ToolUse {
	if len(messages) == 0 {
		return nil
	}
	if parts := messages[len(messages)-1].Parts; len(parts) > 0 {
		if use, ok := parts[len(parts)-1].(model.ToolUse); ok {
			return &use
		}
	}
	return nil
}

// begin opens a run of u. The caller has counted it.
func (u *turn) begin(req *Request, start model.RunStart) {
	t := u.thread
	start.ThreadID, start.TurnID, start.Source = t.key.ID, u.id, t.agent.Protocol
	start.RunID = cmp.Or(req.RunID, uuid.NewString())
	start.Adopted, start.Input = admitted(start.Adopted), admitted(start.Input)
	for _, tool := range req.Tools {
		start.ClientTools = append(start.ClientTools, tool.Name)
	}
	u.head.Client, u.tied = cmp.Or(req.Protocol, u.head.Client), req.Tied
	if witness := t.bridge.hooks.Witness; witness != nil {
		id, client := start.RunID, u.head.Client
		t.onCommit = append(t.onCommit, func() { witness.Began(t.key, id, client, req.Request) })
	}
	u.normalizer.Push(start)
}

func notFound(id string) *model.Error { return model.Errorf(model.NotFound, "%q was not found", id) }
