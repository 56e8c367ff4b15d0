package acp

import (
	"context"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/model"
)

// This file gives an agent the answers to its questions.

// await passes the answer to one question on.
func (r *run) await(ctx context.Context, key string) {
	answer, err := r.wait(ctx, key)
	if err != nil {
		return
	}
	if answer.Verdict == model.Dismissed {
		// A cancel often follows at once, and the agent must hear of that first.
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleTime):
		}
	}
	select {
	case r.answers <- answered{key, answer}:
	case <-ctx.Done():
	}
}

// reply sends the answers that are due. OpenCode takes a no for all of its open
// questions, so a no waits for the answers to the others, and goes last.
func (r *run) reply() {
	if len(r.held) == 0 {
		return
	}
	d := &r.decoder
	var refusals []answered
	for _, a := range r.held {
		if a.answer.Verdict == model.Granted {
			r.answer(a)
		} else {
			refusals = append(refusals, a)
		}
	}
	r.held = refusals
	for _, q := range d.questions {
		if !slices.ContainsFunc(refusals, func(a answered) bool { return a.key == q.ask.ID }) {
			return
		}
	}
	// With codex-acp a no ends the turn, and with it the commands that are running. It
	// reports no end of theirs while a question is open, so they can only be given some time.
	running := slices.ContainsFunc(d.unfinished(), func(c *call) bool { return !c.blocked })
	if len(refusals) > 0 && running && !r.hurried && strings.Contains(d.agent, "codex") {
		if r.hurry == nil {
			r.hurry = time.After(siblingTime)
		}
		return
	}
	for _, a := range refusals {
		r.answer(a)
	}
	r.held, r.hurry, r.hurried = nil, nil, false
}

func (r *run) answer(a answered) {
	request, result := r.decoder.answer(a.key, a.answer)
	if request == nil {
		return
	}
	r.tap.Request("", result)
	r.link.Conn.Reply(request, result)
	if maySwitchMode(a.answer) {
		s := r.session
		s.suspect()
		time.AfterFunc(settleTime, contain.Func(func() { // an agent that tells of its mode has done so by then
			s.correctNow()
			s.suspect() // one that was slow to switch is put right when the turn ends
		}))
	}
}

// maySwitchMode reports whether an answer is of the sort that agents change their mode for.
func maySwitchMode(answer model.Answer) bool {
	always := slices.ContainsFunc(answer.Ask.Options, func(o model.Option) bool { return o.ID == answer.Option && o.Always })
	return answer.Verdict == model.Granted && (always || answer.Ask.Call.Kind == "switch_mode")
}
