package bridge_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/audit"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// What a user may tell the agent to do. After "ask" or "block" come the tools of each
// round of questions: "write,read write" asks about two, and then about one more.
var simOrders = []string{
	"say", "slow", "slow", "slow", "hang", "fail", "cut", "panic", "odd",
	"ask write", "ask write write", "ask write write write", "ask write,write", "ask read,write", "ask read wipe write", "open read write",
	"block write", "block write write", "block write,write", "block read,wipe write", "withdraw",
}

// A question is an approval that the agent has asked for.
type question struct {
	tool string
	// rest is the order that the agent goes on with, once it has the answer.
	rest string
	// allowed says that the store has a grant for it, and granted that the agent has had one.
	allowed, granted bool
	// signedIn says that its thread has a principal, and so a trail.
	signedIn bool
	trail    []audit.Entry
}

// A stay is one call of the agent.
type stay struct {
	ctx       context.Context
	process   *process
	principal string
	ended     bool // it has yielded its ending
	returned  bool
}

type simAgent struct {
	w       *world
	process *process
}

func (a simAgent) Describe(context.Context) (model.Description, error) {
	return model.Description{}, nil
}

func (a simAgent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	order, down := "say", false
	a.w.do(func() { down = a.w.agentDown })
	if down {
		return func(yield func(model.ChatEvent, error) bool) {
			yield(nil, &model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect, Detail: "cannot connect"})
		}
	}
	for _, answer := range call.Answers {
		order = a.hear(answer)
	}
	if len(call.New) > 0 {
		order = call.New[len(call.New)-1].Text()
	}
	return a.obey(ctx, call, order)
}

func (a simAgent) obey(ctx context.Context, call model.Call, order string) iter.Seq2[model.ChatEvent, error] {
	return codectest.Script(func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		s := &stay{ctx: ctx, process: a.process, principal: call.Principal}
		a.w.do(func() { a.w.stays = append(a.w.stays, s) })
		defer a.w.do(func() { s.returned = true })
		end := func() {
			a.w.do(func() { s.ended = true })
			emit(finish)
		}
		a.w.do(func() { a.w.sessions = append(a.w.sessions, &session{a, call.Thread, call.Principal}) })
		emit(model.Checkpoint{Value: model.JSON(`"session"`)})
		verb, rounds, _ := strings.Cut(order, " ")
		switch verb {
		case "slow":
			for range 3 {
				emit(say("word "))
				if !linger(ctx, time.Second) {
					return ctx.Err()
				}
			}
		case "hang":
			<-ctx.Done()
			return ctx.Err()
		case "fail":
			return &model.Error{Kind: model.AgentFailed, Detail: "it broke"}
		case "cut":
			return nil
		case "panic":
			panic("as ordered")
		case "odd":
			ask := a.ask(call, "q", "write", "say")
			ask.Expires = time.Date(2030, 1, 1, 0, 0, 0, 0, time.FixedZone("", 24*60*60))
			emit(model.Asked{Ask: ask})
		case "ask", "open":
			round, rest, _ := strings.Cut(rounds, " ")
			for i, tool := range strings.FieldsFunc(round, isComma) {
				emit(model.Asked{Ask: a.ask(call, fmt.Sprint("q", i), tool, verb+" "+rest)})
			}
		case "block":
			for round := range strings.FieldsSeq(rounds) {
				if err := a.block(ctx, call, emit, strings.FieldsFunc(round, isComma)); err != nil {
					return err
				}
			}
		case "withdraw":
			ask := a.ask(call, "q", "write", "say")
			ask.Blocking = true
			emit(model.Asked{Ask: ask})
			linger(ctx, time.Second)
			emit(model.Withdrawn{ID: ask.ID})
		}
		emit(say("done"))
		end()
		if verb == "open" {
			<-ctx.Done()
		}
		return nil
	}).Run(ctx, call)
}

func isComma(c rune) bool { return c == ',' }

// ask makes a question with a prompt of its own. Ids come again and again, as with real agents.
func (a simAgent) ask(call model.Call, id, tool, rest string) (ask model.Ask) {
	a.w.do(func() {
		prompt := a.w.name("Q")
		a.w.questions[prompt] = &question{tool: tool, rest: rest, signedIn: call.Principal != ""}
		ask = model.Ask{ID: id, Kind: model.Approval, Prompt: prompt, Call: model.ToolCallContext{ID: prompt, Name: tool, Input: model.JSON(`{}`)}}
	})
	return ask
}

func (a simAgent) block(ctx context.Context, call model.Call, emit func(...model.ChatEvent), tools []string) error {
	var asks []model.Ask
	for i, tool := range tools {
		ask := a.ask(call, fmt.Sprint("q", i), tool, "say")
		ask.Blocking = true
		asks = append(asks, ask)
		emit(model.Asked{Ask: ask})
	}
	for _, ask := range slices.Backward(asks) {
		answer, err := call.Wait(ctx, ask.ID)
		if err != nil {
			return err
		}
		answer.Ask = ask // the agent takes it for the answer to this question, whatever it says
		a.hear(answer)
	}
	linger(ctx, time.Second)
	return nil
}

// hear checks an answer, and returns what the agent meant to do next.
func (a simAgent) hear(answer model.Answer) (order string) {
	a.w.do(func() {
		q := a.w.questions[answer.Ask.Prompt]
		a.w.checkOnRecord(q, answer)
		if order = q.rest; answer.Verdict == model.Granted && !a.process.dead {
			a.w.checkGrant(answer.Ask.Prompt, q)
		}
	})
	return order
}

func linger(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

type detachableAgent struct{ simAgent }

func (a detachableAgent) Reattach(ctx context.Context, call model.Call, _ []model.ChatEvent) iter.Seq2[model.ChatEvent, error] {
	call.New = []model.Message{{Parts: []model.Part{model.Text{Text: "slow"}}}}
	return a.Run(ctx, call)
}

func (detachableAgent) Abandon(context.Context, model.Call) error { return nil }
