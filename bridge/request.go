package bridge

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"agentbridge/internal/audit"
	"agentbridge/internal/memory"
	"agentbridge/model"
)

// A Request is what a client sent, in the model's terms. The bridge works out what
// it means; a codec only says what was there.
type Request struct {
	// A missing ThreadID starts a new thread. Set RunID only if the client gave one:
	// with it, a retry has the same run id; without it, the same message id.
	model.Request
	Principal, Agent string
	// Protocol is the client's. A rewind spares the turns of other protocols that the request does not hold.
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
	// Subtask says that another agent's run makes the request. That run shows the asks, and counts the tokens.
	Subtask bool
	// Seen is a turn that the agent began and that the client has been shown. Words answer no question of any other such turn.
	Seen string

	// Tied says that leaving is how this client stops a run. Such a run is cancelled
	// when the contexts of all who started or joined it are done; if the agent has
	// Outlive, only when a new message finds it so.
	Tied bool

	actor   audit.Actor
	home    home                       // set if it came through another process
	replies map[string][]model.Message // see match.replies
	sent    *model.Extra               // Native, kept for the witness
}

func (r *Request) key() ThreadKey { return ThreadKey{r.Principal, r.Agent, r.ThreadID} }

// maxID bounds the ids that clients choose, which are keys in the store.
const maxID = 1024

// Start returns the run that a request leads to, which may be a new one, one that
// waits its turn, or, for a retry, one that exists. ctx stands for the client's
// connection; the run has a context of its own.
func (b *Bridge) Start(ctx context.Context, req Request) (*Run, error) {
	who := b.newClient()
	run, err := b.startAs(ctx, &req, who)
	return b.connect(ctx, req.key(), who, run, err)
}

// startAs places a request, here or at its thread's owner, and has who counted among the run's clients.
func (b *Bridge) startAs(ctx context.Context, req *Request, who client) (run *Run, err error) {
	probablyNew := req.ThreadID == "" && req.TurnID == "" || req.isFirstMessage()
	if err := b.admit(ctx, req); err != nil {
		return nil, err
	}
	ctx = memory.Arriving(ctx)
	visit := b.visit
	if probablyNew {
		visit = b.visitNew
	}
	for range maxTries {
		err = visit(ctx, req.key(), func(t *thread) error {
			u, n, err := t.place(ctx, new(*req), who)
			if err == nil {
				run, err = u.view(ctx, n)
			}
			return err
		})
		if owned, ok := errors.AsType[errOwned](err); ok {
			run, err = b.startAt(ctx, owned.owner, req, who)
		}
		if !errors.Is(err, errMoved) {
			break
		}
	}
	return run, err
}

func (r *Request) isFirstMessage() bool {
	return r.Whole && len(r.Messages)-len(systemMessages(r.Messages)) == 1 && len(r.Answers) == 0
}

// admit checks a request, and fills in its thread and what its agent's settings imply.
func (b *Bridge) admit(ctx context.Context, req *Request) error {
	agent, err := b.Agent(req.Agent)
	if err != nil {
		return err
	}
	if len(req.ThreadID) > maxID || len(req.RunID) > maxID {
		return model.Errorf(model.Invalid, "the id of a thread or a run may have at most %d bytes", maxID)
	}
	if err := req.admitUI(agent); err != nil {
		return err
	}
	if req.TurnID != "" {
		key, err := b.keyOf(ctx, req.Principal, req.Agent, req.TurnID)
		if err != nil {
			return err
		}
		if req.ThreadID != "" && req.ThreadID != key.ID {
			return model.Errorf(model.Invalid, "%q belongs to another thread than %q", req.TurnID, req.ThreadID)
		}
		req.ThreadID = key.ID
	}
	req.actor = audit.ActorOf(ctx)
	req.actor.Protocol = req.Protocol
	if req.Subtask {
		req.actor.Decider = audit.Agent
	}
	if req.ThreadID == "" {
		req.ThreadID = uuid.NewString()
	}
	if b.hooks.Witness != nil {
		req.sent = req.Native
	}
	// It may be large, and only an agent of the same protocol reads it. A dialect's name begins with its protocol's.
	if req.Native != nil && !strings.HasPrefix(req.Native.Protocol, agent.Protocol) {
		req.Native = nil
	}
	if len(req.Tools) == 0 {
		req.Tools = agent.ClientTools
	}
	return nil
}

// asSent returns the request for the witness, with its Native whatever the agent's protocol.
func (r *Request) asSent() model.Request {
	shown := r.Request
	shown.Native = r.sent
	return shown
}

// place acts on a request. It returns the turn and the number of the run that the
// client is to follow, and counts the client among that run's.
func (t *thread) place(ctx context.Context, req *Request, who client) (u *turn, run int, err error) {
	if err := t.mayChange(); err != nil {
		return nil, 0, err
	}
	s, err := t.situation(ctx, req)
	if err != nil {
		return nil, 0, err
	}
	d := classify(s, req)
	req.replies = d.replies
	if err := t.checkTokens(ctx, req, d); err != nil {
		return nil, 0, err
	}
	if t.agent.limitToCall(d.start.Answers) {
		req.Native = nil // it has the answer as it was given
	}
	defer t.actAs(req.actor)()
	switch d.action {
	case refuse:
		if d.report != nil {
			t.newReporter(req.RunID).report(*d.report)
		}
		return nil, 0, d.err
	case join:
		u, run = d.turn, d.run
	case answer, goOn:
		u = d.turn
		run, err = t.resume(ctx, req, d)
	case queue, rewind:
		u, err = t.enqueue(ctx, req, d)
	}
	if err != nil {
		return nil, 0, err
	}
	u.addClient(run, who)
	return u, run, nil
}

// situation gathers what classify needs. Only an answer or a request with no new
// message is judged by the current turn's log, so no other pays for reading it.
func (t *thread) situation(ctx context.Context, req *Request) (situation, error) {
	s := situation{turns: t.turns, blocked: t.calling()}
	current := t.current()
	if current == nil || !current.asking() && endsWithUser(req.Messages) {
		return s, nil
	}
	if err := current.open(ctx); err != nil {
		return s, err
	}
	if current.asking() {
		s.open = current.normalizer.Asks()
	}
	return s, nil
}

func endsWithUser(messages []model.Message) bool {
	n := len(messages)
	return n > 0 && messages[n-1].Role == model.User && len(messages[n-1].Parts) > 0
}

func notFound(id string) *model.Error { return model.Errorf(model.NotFound, "%q was not found", id) }
