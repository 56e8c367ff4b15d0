package bridge

import (
	"slices"
	"strings"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// A Ruling is what the rules of a config make of a call.
//
// Deprecated: this is the bridge's own plumbing. Set [Agent.Policy].
type Ruling struct {
	// Verdict is empty if the user is to be asked. Caveat is then what they should know.
	Verdict model.Verdict
	Caveat  string
	// Rule is the place of the rule that decided, such as policy[2].
	Rule string
}

func (a Agent) rule(principal string, call model.ToolCallContext) Ruling {
	switch {
	case a.Rules != nil:
		return a.Rules(principal, call)
	case a.Policy != nil:
		return Ruling{Verdict: a.Policy(call)}
	default:
		return Ruling{}
	}
}

// applyPolicy lets the policy answer an approval that the agent has just asked for under this id.
func (c *call) applyPolicy(key string) {
	t, u := c.thread, c.turn
	for _, ask := range u.normalizer.Asks() {
		if ask.Key != key || ask.Kind != model.Approval {
			continue
		}
		ruling := t.agent.rule(t.key.Principal, ask.Call)
		if ruling.Verdict == "" {
			u.normalizer.Amend(t.agent.present(ask, ruling.Caveat))
			continue
		}
		answer := model.Answer{Verdict: ruling.Verdict}
		if ruling.Verdict != model.Granted {
			answer.Reason = "The bridge's policy does not allow this call."
		}
		answer = ask.Settle(answer)
		u.normalizer.Push(model.Answered{Answer: answer})
		undo := t.actAs(audit.Actor{Decider: audit.Rule})
		u.noteDecision(answer, ruling.Rule)
		undo()
		t.bridge.log.Info().Str("agent", t.key.Agent).Str("thread", t.key.ID).Str("run", u.lastRun().ID).
			Str("tool", ask.Call.Name).Str("kind", ask.Call.Kind).Str("verdict", string(answer.Verdict)).Msg("policy")
		if ask.Blocking {
			c.post(answer)
		} else {
			t.head.Outbox.add(answer)
		}
	}
}

const onlyOnce = " (here, for this call only)"

// present adds to an approval what the bridge has to say of it.
func (a Agent) present(ask model.Ask, caveat string) model.Ask {
	if caveat != "" && !strings.HasSuffix(ask.Prompt, caveat) {
		ask.Prompt, ask.Caveat = strings.TrimSpace(ask.Prompt+"\n\n"+caveat), caveat
	}
	ask.Options = slices.Clone(ask.Options)
	for i, option := range ask.Options {
		if a.Shared && option.Always && !strings.HasSuffix(option.Name, onlyOnce) {
			ask.Options[i].Name += onlyOnce
		}
	}
	return ask
}

// limitToCall keeps one user's "always" from deciding the calls of others who share the agent.
// It reports whether it has changed an answer.
func (a Agent) limitToCall(answers []model.Answer) (changed bool) {
	for i, answer := range answers {
		lasts := slices.ContainsFunc(answer.Ask.Options, func(o model.Option) bool { return o.Always && o.ID == answer.Option })
		if a.Shared && lasts {
			answer.Option, answer.Extra = "", nil
			answers[i], changed = answer.Ask.Settle(answer), true
		}
	}
	return changed
}
