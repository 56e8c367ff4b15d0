package acp

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// prompt sends a call as a prompt, and follows that.
func (r *run) prompt(ctx context.Context, call model.Call) error {
	a, at := r.agent, readCheckpoint(call.Checkpoint)
	resumed := len(call.New) == 0
	if resumed && !slices.ContainsFunc(call.Answers, func(answer model.Answer) bool { return answer.Ask.Blocking }) {
		return &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: "it can go on only from a new message"}
	}
	if err := codec.CheckCommand(call); err != nil {
		return err
	}
	l, cwd, err := a.enter(ctx, call, at)
	if err != nil {
		return err
	}
	defer a.Release()
	r.link = l
	from, err := r.takeSession(ctx, call, cwd, at)
	if err != nil {
		return err
	}
	defer r.session.release()
	if resumed {
		if _, mark := r.session.status(); mark == "" {
			return codec.LostAnswer()
		}
		call = r.resume(call)
	} else if err := r.session.settle(ctx, call, from); err != nil {
		return err
	}
	pending, err := r.send(ctx, call, at)
	if pending == nil {
		return err
	}
	return r.follow(ctx, pending)
}

// takeSession finds the thread's session, and locks it for the run.
func (r *run) takeSession(ctx context.Context, call model.Call, cwd string, at checkpoint) (from origin, err error) {
	unlock, err := r.link.lockThread(ctx, call.ThreadID)
	if err != nil {
		return from, err
	}
	defer unlock()
	if known := r.link.sessionOf(call.ThreadID); known != nil { // an earlier run may still be giving it up
		known.turn.Lock()
		known.turn.Unlock() //nolint:staticcheck // it only waits
	}
	if r.session, from, err = r.link.find(ctx, call, cwd, at); err == nil {
		r.session.turn.Lock()
	}
	return from, err
}

// settle gives the session the settings that a call is to run with. A peer has set its own
// as it went, so they are needed only by a session that has been opened since.
func (s *session) settle(ctx context.Context, call model.Call, from origin) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.correct(ctx); err != nil {
		return err
	}
	s.takeCorrections() // they are not of this turn
	if from != wasOpen {
		if err := s.pickForGood(ctx, call.Picks); err != nil {
			return err
		}
	}
	if call.Peer != nil {
		call.Picks = nil
	}
	return s.pickForRequest(ctx, codec.Picks(call))
}

// send returns no request if the run has been cancelled meanwhile.
func (r *run) send(ctx context.Context, call model.Call, at checkpoint) (*rpc.Pending, error) {
	s, emit := r.session, r.decoder.emit
	_, mark := s.status()
	fresh := mark == ""
	preface, err := codec.NewPreface(call, fresh || at.Unseeded, at.Told)
	if err != nil {
		return nil, err
	}
	next := checkpoint{Session: s.id, Cwd: s.cwd, Mark: rand.Text(), Told: preface.Told}
	if name, _ := codec.CommandOf(call); name != "" {
		s.suspect()
		next.Told, next.Unseeded = at.Told, preface.Postpone()
		if fresh {
			next.Told = 0
		}
	}
	var blocks [][]byte
	for _, text := range preface.Texts {
		blocks = append(blocks, textBlock(text))
	}
	files := new(standin.Files)
	own, losses := writePrompt(call, r.link.greeting.Can.Prompt, files)

	s.mu.Lock()
	s.mark, next.Picks = next.Mark, s.picks.clone()
	s.mu.Unlock()
	if emit(model.Checkpoint{Value: jsonx.Marshal(next)}); ctx.Err() != nil {
		if fresh { // it lacks the transcript that the checkpoint promises
			s.abandon()
		}
		return nil, nil
	}
	s.inbox.startReading()
	params := about(s.id).Array("prompt", append(blocks, own...)).Raw("_meta", codec.Traced(ctx, call.Properties)).Close()
	r.tap.Request(methodPrompt, params)
	pending := r.link.Conn.StartWith(methodPrompt, params, files)
	emit(model.Accepted{})
	for _, report := range append(preface.Reports, losses...) {
		emit(report)
	}
	if fresh {
		r.emitAll(r.agent.target.FolderNote(call, s.cwd))
	}
	return &pending, nil
}

// resume words the answers for an agent that was stopped while it waited for them. It is
// expected to make an approved call again, and its request for that gets the answer.
func (r *run) resume(call model.Call) model.Call {
	lines := []string{"You were restarted while you were waiting for the user, so what you had asked was not carried out."}
	for _, answer := range call.Answers {
		ask, approved := answer.Ask, answer.Verdict == model.Granted && !answer.Edited()
		what := strings.TrimSpace(ask.Call.Title + " " + string(ask.Call.Input))
		if ask.Call.ID == "" {
			what = ask.Prompt
		}
		switch {
		case ask.Kind == model.Approval && approved:
			r.approved = append(r.approved, answer)
			lines = append(lines, "The user has now approved this call, so make it again exactly as it was: "+what)
		case approved:
			lines = append(lines, "You asked: "+ask.Prompt+"\nThe user has now answered: "+jsonx.ToText(answer.Value))
		default:
			lines = append(lines, strings.TrimSpace("The user has refused this, so do not do it: "+what+"\n"+answer.Reason))
		}
	}
	text := strings.Join(append(lines, "Go on with your task from there."), "\n\n")
	call.New, call.Native = []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}, nil
	r.interrupted = call.Answers
	return call
}

// takeApproval returns the answer that was given before a restart to this very question, once.
func (r *run) takeApproval(q *question, ask model.Ask) (model.Answer, bool) {
	i := slices.IndexFunc(r.approved, func(answer model.Answer) bool {
		was := answer.Ask
		return ask.Kind == model.Approval && q.call != nil && was.Prompt == ask.Prompt &&
			was.Call.Name == q.call.Name && was.Call.Kind == q.call.Kind && was.Call.Title == q.call.Title && jsonx.Equal(was.Call.Input, q.call.Input)
	})
	if i < 0 {
		return model.Answer{}, false
	}
	answer := ask.Settle(model.Answer{Verdict: model.Granted, Option: r.approved[i].Option})
	r.approved = slices.Delete(r.approved, i, i+1)
	return answer, answer.Verdict == model.Granted
}
