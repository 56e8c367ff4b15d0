// Package check tests an agent against its protocol, and records its raw replies.
//
// It calls the agent through the protocol's codec, as a bridge would. Codecs are
// lenient, so a judge for each protocol holds the bytes on the wire against the rules.
package check

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// The messages that are sent unless others are given.
const (
	DefaultMessage     = "This is a test of your protocol. If you have a tool that only reads, use it once. Keep your answer short."
	DefaultLongMessage = "Count from one to two hundred in words, and use no tools."
)

// Options say what to send, and how long to wait.
type Options struct {
	// Message begins every message but LongMessage, whose answer is cancelled.
	Message, LongMessage string
	// Timeout bounds each turn.
	Timeout time.Duration
	// Approve adds a turn in which the agent's approvals are granted.
	Approve bool
	// NoThreads says why the agent cannot be told which thread a message is of, if it cannot.
	NoThreads string
}

const (
	// mostRefusals bounds a turn with an agent that asks again and again.
	mostRefusals = 4
	// quietTime is how long a first event is awaited before a turn is cancelled without one.
	quietTime = 2 * time.Second
	tooQuick  = "its turn was over before it could be cancelled; try --long-message"
)

var (
	unreadable     = rule{"unreadable", validEvents, "A message is answered in the agent's protocol.", "It fails the turn."}
	undiscoverable = rule{"undiscoverable", discovery, "An agent can be found and described at its address.", "It cannot begin."}
	endless        = rule{"timeout", oneEnding, "A turn comes to an end.", "It shows the agent as busy for ever. If the agent is only slow, raise --timeout."}
	noSecond       = rule{"second-turn", secondTurn, "An agent takes another message in a thread that it has answered in.", "The conversation ends after one answer."}
	leak           = rule{"leak", ownThreads, "A thread knows nothing of another.", "It shows one conversation, which may be another user's, in the next."}
	stuck          = rule{"after-cancel", cancel, "A thread takes a new message after a cancel.", "The message that the user sends after pressing stop fails."}
	badReplay      = rule{"replay", replay, "A replay has the answer that the agent gave.", "After a reload or a lost connection, it shows another conversation than the user had."}
)

// refusalCodes are the errors of JSON-RPC that blame the request or deny its thread. Any other failure may be chance.
var refusalCodes = []string{"-32600", "-32601", "-32602", "-32001", "-32002", "-32004"}

type checker struct {
	*probe
	*Report
	protocol
	Options
	codec codec.Codec
	judge judge
	// called and asked say what the agent has been seen to do.
	called, asked bool
}

// Run tests an agent that is dialled with the wire, and closes it. It approves nothing, unless the options say so.
func Run(ctx context.Context, c codec.Codec, agent bridge.Agent, wire *capture.Wire, options Options) (*Report, error) {
	p, err := newProbe(agent, wire)
	if err != nil {
		return nil, err
	}
	report := &Report{Protocol: c.Kind, Findings: []Finding{}, Untested: []string{}, redact: wire.Redact, approves: options.Approve}
	k := &checker{probe: p, Report: report, protocol: protocols[c.Kind], Options: options, codec: c}
	k.judge = k.newJudge(report)
	report.close(k.run(ctx))
	p.locked(func() { report.Framework = p.dialect })
	return report, errors.Join(context.Cause(ctx), p.close(ctx))
}

// run returns whether the agent could be tested, and why the topics that it has not settled were not.
func (k *checker) run(ctx context.Context) (replied bool, whyNot string) {
	if k.noDiscovery != "" {
		k.settle(discovery, Untested, k.noDiscovery)
	} else if found := k.discover(ctx); !found.answered() || found.end.Err != nil {
		k.settle(discovery, Untested, found.failure())
		return false, "the agent was not found"
	}
	word := "heron-" + strings.ToLower(rand.Text()[:8])
	first := k.talk(ctx, &turn{thread: uuid.NewString()}, k.Message+"\n\nThe code word is "+word+".", nil)
	if first.shutOut() {
		k.settle(validEvents, Untested, first.failure())
		return false, "the agent took no message"
	}
	if !first.answered() {
		return false, "the first turn did not come to an end"
	}
	k.Answered = first.end.Err == nil
	for _, topic := range []Topic{discovery, validEvents, uniqueIDs, order, oneEnding} {
		k.settle(topic, Passed, "")
	}
	if first.end.Err != nil {
		return true, "the agent failed its first turn: " + first.failure()
	}
	defer k.noteUnseen()
	question := k.Message + "\n\nWhat is the code word? If you have been told none, say so."
	second := k.talk(ctx, &turn{thread: first.thread}, question, &noSecond)
	if err := second.end.Err; err != nil && second.answered() {
		k.add(noSecond, slices.Contains(refusalCodes, err.Code), second.lastEvent(), second.failure())
	}
	if k.settleBy(secondTurn, second, ""); second.timedOut {
		return true, "an earlier turn did not come to an end"
	}
	for _, test := range []func() *turn{
		func() *turn { return k.afterTool(ctx, first, second) },
		func() *turn { return k.separate(ctx, question, word, strings.Contains(answerIn(second.log), word)) },
		func() *turn { return k.replay(ctx) },
		func() *turn { return k.cancel(ctx) },
		func() *turn { return k.approve(ctx) },
	} {
		if t := test(); t != nil && t.timedOut {
			break
		}
	}
	return true, "an earlier turn did not come to an end"
}

func (k *checker) noteUnseen() {
	if !k.called {
		k.Untested = append(k.Untested, "tool calls: the agent made none; ask for one with --message")
	}
	switch {
	case !k.asked:
		k.Untested = append(k.Untested, "approvals and questions: the agent had none")
	case !k.Approve:
		k.Untested = append(k.Untested, "what follows an approval or an answer: every question of the agent's was refused; --approve tests that")
	}
}

func (k *checker) settleBy(topic Topic, t *turn, note string) {
	if t.timedOut || t.end.Err != nil {
		k.settle(topic, Untested, t.failure())
	}
	k.settle(topic, Passed, note)
}

func (k *checker) discover(ctx context.Context) *turn {
	ctx, stop := context.WithTimeout(ctx, k.Timeout)
	defer stop()
	t, before := new(turn), k.breaches()
	if _, err := k.agent.Describe(ctx); err != nil {
		t.end.Err = model.AsError(err, model.BadReply)
	}
	if k.hear(t); t.end.Err != nil && !t.shutOut() && k.breaches() == before {
		k.broke(undiscoverable, t.lastEvent(), t.failure())
	}
	return t
}

// talk sends a message, refuses every ask, and judges all that comes. If the agent does
// not take the message, that breaks the rule given, or else [unreadable].
func (k *checker) talk(ctx context.Context, t *turn, text string, refusal *rule) *turn {
	k.converse(ctx, t, text, func(model.ChatEvent) {})
	before := k.breaches()
	k.hear(t)
	switch {
	case t.timedOut:
		k.broke(endless, t.lastEvent(), "no ending came within "+k.Timeout.String()+" of the message")
	case t.answered() || t.shutOut():
	case refusal == &stuck: // no specification says when a cancelled agent is ready again
		k.warn(stuck, t.lastEvent(), t.failure())
	case k.breaches() == before:
		k.broke(*cmp.Or(refusal, &unreadable), t.lastEvent(), t.failure())
	}
	return t
}

func (k *checker) converse(ctx context.Context, t *turn, text string, each func(model.ChatEvent)) {
	ctx, stop := context.WithTimeout(ctx, k.Timeout)
	defer stop()
	run, err := k.say(ctx, t.thread, text)
	for refusals := 0; err == nil; refusals++ {
		t.end = follow(ctx, run, func(event model.ChatEvent) {
			_, isCall := event.(model.ToolStart)
			k.called = k.called || isCall
			each(event)
		})
		t.log, _ = run.Log()
		if k.asked = k.asked || t.end.Outcome == model.Paused; t.end.Outcome != model.Paused || refusals == mostRefusals {
			break
		}
		run, err = k.start(ctx, t.thread, bridge.Request{Answers: t.answers(t.end.Asks)})
	}
	if err != nil && ctx.Err() == nil {
		t.end = model.End{Outcome: model.Failed, Err: model.AsError(err, model.Internal)}
	}
	t.timedOut = t.end.Outcome == ""
	t.cut = t.timedOut || t.end.Outcome == model.Paused || t.cancels
	if !t.end.Awaiting {
		k.stop(ctx, t.thread)
	}
}

// hear judges what has passed on the wire.
func (k *checker) hear(t *turn) {
	exchanges, whole := k.wire.Take()
	if t.exchanges = exchanges; !whole {
		t.cut, k.Untested = true, append(k.Untested, "the end of a reply that was too long to keep")
	}
	before := k.breaches()
	for _, x := range exchanges {
		k.judge.see(x, t)
	}
	if j, ok := k.judge.(interface{ stopped(*turn) }); ok {
		j.stopped(t)
	}
	if t.cut || k.breaches() > before {
		return
	}
	decode(k.codec, k.replies(exchanges), func(broken rule, event []byte, detail string) { k.add(broken, broken == malformed, event, detail) })
}

func (k *checker) separate(ctx context.Context, question, word string, recalls bool) *turn {
	if k.NoThreads != "" {
		k.settle(ownThreads, Untested, k.NoThreads)
		return nil
	}
	t := k.talk(ctx, &turn{thread: uuid.NewString()}, question, nil)
	if answer := answerIn(t.log); strings.Contains(answer, word) {
		k.broke(leak, []byte(answer), "only another thread was told the word "+word)
	}
	note := ""
	if !recalls {
		note = "by its ids alone: it did not repeat a word from earlier in its own thread either"
	}
	k.settleBy(ownThreads, t, note)
	return t
}

func (k *checker) replay(ctx context.Context) *turn {
	replayer, ok := k.agent.Agent.(codec.Replayer)
	if !ok {
		k.settle(replay, Untested, k.noReplay)
		return nil
	}
	t := &turn{thread: uuid.NewString(), replays: true}
	var whole []byte
	ask := func() (err error) {
		ctx, stop := context.WithTimeout(ctx, k.Timeout)
		defer stop()
		var call model.Call
		k.locked(func() { call.Checkpoint = k.checkpoint })
		return replayer.Replay(ctx, call)
	}
	k.locked(func() { k.checkpoint = nil })
	joined := false
	k.converse(ctx, t, k.Message, func(event model.ChatEvent) {
		if _, isStart := event.(model.RunStart); k.replaysLive && !isStart && !joined {
			joined = true
			_ = ask() // the judge sees how that went
		}
	})
	if k.hear(t); t.cut || t.end.Err != nil {
		k.settle(replay, Untested, t.failure())
		return t
	}
	again, before := &turn{thread: t.thread, replays: true, cut: true}, k.breaches()
	err := ask()
	k.hear(again)
	var replayed []capture.Exchange
	for _, x := range again.exchanges {
		if len(x.Got) > 0 {
			replayed, whole = append(replayed, x), last(x)
		}
	}
	// Clients lay parts out as they like, so white space does not count.
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	said, got := answerIn(t.log), answerIn(decode(k.codec, replayed, func(rule, []byte, string) {}))
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		k.settle(replay, Untested, strings.TrimSuffix(err.Error(), ": "+errors.ErrUnsupported.Error()))
	case k.breaches() > before:
	case err != nil:
		k.broke(badReplay, again.lastEvent(), err.Error())
	case !strings.Contains(squeeze(got), squeeze(said)):
		// An A2A task need not keep what was said in passing.
		k.add(badReplay, !k.replaysLive, whole, fmt.Sprintf("the answer was %q, and the replay has %q", said, got))
	}
	k.settle(replay, Passed, "")
	return t
}

func (k *checker) cancel(ctx context.Context) *turn {
	t := &turn{thread: uuid.NewString(), cancels: true}
	k.wire.Linger(0) // hanging up is how some protocols cancel
	key := bridge.ThreadKey{Agent: k.agent.Name, ID: t.thread}
	var once sync.Once
	timer := time.AfterFunc(quietTime, func() {
		once.Do(func() { _ = k.bridge.Cancel(ctx, key, "") }) // the ending tells whether it was in time
	})
	k.converse(ctx, t, k.LongMessage, func(event model.ChatEvent) {
		switch event.(type) {
		case model.TextDelta, model.ToolStart, model.Activity:
			timer.Reset(0)
		}
	})
	timer.Stop()
	once.Do(func() {}) // no cancel is left to reach the next turn
	k.hear(t)
	k.wire.Linger(lingerTime)
	if t.end.Outcome != model.Cancelled {
		k.settle(cancel, Untested, tooQuick)
		return t
	}
	status, note := Passed, "the thread went on afterwards; whether the work stopped cannot be seen from outside"
	if j, ok := k.judge.(cancelJudge); ok {
		status, note = j.cancelled()
	} else if replies := k.replies(t.exchanges); len(replies) > 0 && replies[len(replies)-1].Ended {
		status, note = Untested, tooQuick
	}
	if status != Passed {
		k.settle(cancel, status, note)
		return t
	}
	t = k.talk(ctx, &turn{thread: t.thread}, k.Message, &stuck)
	k.settleBy(cancel, t, note)
	return t
}
