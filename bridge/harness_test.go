package bridge_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

var key = bridge.ThreadKey{Agent: "a", ID: "t"}

// scripted is an agent whose reply depends on the first word of the user's message.
type scripted struct {
	mu      sync.Mutex
	calls   []seenCall
	actions []string // the guarded ones that it has carried out
	down    bool
	// proceed lets a "slow" reply finish, and stopped gets the cause of one that is cancelled.
	proceed chan struct{}
	stopped chan error
}

type seenCall struct {
	model.Call
	history string
}

func newScripted() *scripted {
	return &scripted{proceed: make(chan struct{}), stopped: make(chan error, 10)}
}

var finish = model.End{Outcome: model.Finished}

func say(text string) model.ChatEvent { return model.TextDelta{Text: text} }

func approval(id string, blocking bool) model.ChatEvent {
	call := model.ToolCallContext{ID: "call-" + id, Name: id, Input: model.JSON(`{}`)}
	return model.Asked{Ask: model.Ask{ID: id, Kind: model.Approval, Call: call, Blocking: blocking}}
}

func (s *scripted) run(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	history, err := call.History()
	if err != nil {
		return err
	}
	s.mu.Lock()
	down := s.down
	if !down {
		s.calls = append(s.calls, seenCall{call, outline(history)})
	}
	s.mu.Unlock()
	if down {
		return &model.Error{Kind: model.RateLimited, Phase: model.PhaseConnect, RetryAfter: "7"}
	}
	if len(call.New) == 0 {
		for _, answer := range call.Answers {
			s.act(answer, emit)
		}
		emit(say("done"), finish)
		return nil
	}
	text := call.New[len(call.New)-1].Text()
	emit(model.Checkpoint{Value: model.JSON(`"session"`)})
	switch words := strings.Fields(text); words[0] {
	case "ask":
		for _, id := range words[1:] {
			emit(approval(id, false))
		}
	case "block":
		for _, id := range words[1:] {
			emit(approval(id, true))
		}
		for _, id := range words[1:] {
			answer, err := call.Wait(ctx, id)
			if err != nil {
				return err
			}
			s.act(answer, emit)
		}
		emit(say("done"))
	case "slow":
		emit(say("first "))
		select {
		case <-s.proceed:
			emit(say("second"))
		case <-ctx.Done():
			s.stopped <- context.Cause(ctx)
			return ctx.Err()
		}
	case "count":
		emit(model.StateDelta{Patch: model.JSON(`[{"op":"add","path":"/` + words[1] + `","value":1}]`)})
	default:
		emit(say("re: " + text))
	}
	emit(finish)
	return nil
}

func (s *scripted) act(answer model.Answer, emit func(...model.ChatEvent)) {
	if answer.Verdict == model.Granted {
		s.mu.Lock()
		s.actions = append(s.actions, answer.Ask.Key)
		s.mu.Unlock()
		emit(model.ToolResult{ID: answer.Ask.Call.Key, Output: model.JSON(`"ok"`)})
	}
}

func (s *scripted) seen() (calls []seenCall, actions string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls, strings.Join(s.actions, " ")
}

func (s *scripted) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// outline writes a history as "user|reply|user", with calls in brackets.
func outline(messages []model.Message) string {
	var lines []string
	for _, message := range messages {
		line := []byte(message.Text())
		for _, part := range message.Parts {
			if use, ok := part.(model.ToolUse); ok {
				state := "open"
				if use.Answer != nil {
					state = string(use.Answer.Verdict)
				} else if use.Result != nil {
					state = "closed"
				}
				line = fmt.Appendf(line, "[%s %s]", use.Call.Name, state)
			}
		}
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "|")
}

type rig struct {
	*testing.T
	*bridge.Bridge
	agent *scripted
}

func newRig(t *testing.T, configure ...func(*bridge.Options)) rig {
	t.Helper()
	t.Parallel()
	return startRig(t, newScripted(), configure...)
}

func startRig(t *testing.T, agent *scripted, configure ...func(*bridge.Options)) rig {
	t.Helper()
	options := bridge.Options{Agents: []bridge.Agent{{Name: "a", Agent: codectest.Script(agent.run)}}}
	for _, change := range configure {
		change(&options)
	}
	b, err := bridge.New(options)
	if err != nil {
		t.Fatal(err)
	}
	r := rig{t, b, agent}
	t.Cleanup(r.stop)
	return r
}

// stop shuts the bridge down with no grace.
func (r rig) stop() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := r.Shutdown(ctx); err != nil {
		r.Error(err)
	}
}

func onDisk(t *testing.T, dir string) func(*bridge.Options) {
	return func(options *bridge.Options) {
		var err error
		if options.Store, err = store.Open(dir, false); err != nil {
			t.Fatal(err)
		}
	}
}

// chat builds a request from a history such as "1:hi", "=reply", "2:next". A user
// message is ID:TEXT, and its id may be empty.
func chat(history ...string) bridge.Request {
	req := bridge.Request{Agent: key.Agent, Whole: true, Request: model.Request{ThreadID: key.ID}}
	for _, line := range history {
		message := model.Message{Role: model.Assistant}
		text, isReply := strings.CutPrefix(line, "=")
		if !isReply {
			message.Role = model.User
			message.ID, text, _ = strings.Cut(line, ":")
		}
		message.Parts = []model.Part{model.Text{Text: text}}
		req.Messages = append(req.Messages, message)
	}
	return req
}

// answering adds answers, each an ask's id, with "!" before it for a no.
func answering(req bridge.Request, ids ...string) bridge.Request {
	for _, id := range ids {
		answer := model.Answer{Ask: model.Ask{ID: strings.TrimPrefix(id, "!")}, Verdict: model.Granted}
		if id[0] == '!' {
			answer.Verdict = model.Declined
		}
		req.Answers = append(req.Answers, answer)
	}
	return req
}

type result struct {
	model.End
	text   string
	events []model.ChatEvent
}

func (r rig) start(req bridge.Request) *bridge.Run {
	r.Helper()
	run, err := r.Start(r.Context(), req)
	if err != nil {
		r.Fatal(err)
	}
	return run
}

func (r rig) follow(run *bridge.Run) (got result) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), wait.Patience)
	defer cancel()
	_, start := run.Log()
	for event := range run.Events(ctx, start) {
		got.events = append(got.events, event)
		switch e := event.(type) {
		case model.TextDelta:
			got.text += e.Text
		case model.End:
			got.End = e
		}
	}
	if got.Outcome == "" {
		r.Fatalf("the run never ended: %s", codectest.Show(got.events))
	}
	return got
}

func (r rig) send(req bridge.Request) result {
	r.Helper()
	return r.follow(r.start(req))
}

// firstText waits until a run has begun to answer.
func (r rig) firstText(run *bridge.Run) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), wait.Patience)
	defer cancel()
	for event := range run.Events(ctx, 0) {
		if _, ok := event.(model.TextDelta); ok {
			return
		}
	}
	r.Fatal("no text came")
}

func (r rig) expect(got result, outcome model.Outcome, text string) {
	r.Helper()
	if got.Outcome != outcome || got.text != text {
		r.Fatalf("got %s %q (%v), want %s %q", got.Outcome, got.text, got.Err, outcome, text)
	}
}

func (r rig) expectAgent(calls int, actions string) {
	r.Helper()
	if seen, done := r.agent.seen(); len(seen) != calls || done != actions {
		r.Fatalf("the agent had %d calls and did %q, want %d and %q", len(seen), done, calls, actions)
	}
}

func (r rig) lastCall() seenCall {
	calls, _ := r.agent.seen()
	return calls[len(calls)-1]
}

func (r rig) expectKind(err error, kind model.ErrorKind) {
	r.Helper()
	if err == nil || model.AsError(err, "").Kind != kind {
		r.Fatalf("got %v, want %s", err, kind)
	}
}

func (r rig) refused(req bridge.Request, kind model.ErrorKind) {
	r.Helper()
	_, err := r.Start(r.Context(), req)
	r.expectKind(err, kind)
}

func (r rig) agentStopped() error {
	r.Helper()
	select {
	case cause := <-r.agent.stopped:
		return cause
	case <-time.After(wait.Patience):
		r.Fatal("the agent was never stopped")
		return nil
	}
}

func (r rig) stored() string {
	r.Helper()
	turns, err := r.History(r.Context(), key)
	if err != nil {
		r.Fatal(err)
	}
	var lines []string
	for _, turn := range turns {
		lines = append(lines, outline(model.Transcript(turn.Events))+" ("+string(turn.Status)+")")
	}
	return strings.Join(lines, "; ")
}

func (r rig) expectStored(want string) {
	r.Helper()
	if got := r.stored(); got != want {
		r.Fatalf("stored: %s\n  want: %s", got, want)
	}
}
