package bridge

import "agentbridge/model"

// applyPolicy lets the policy answer an approval that the agent has just asked for under this id.
func (c *call) applyPolicy(key string) {
	t, u := c.thread, c.turn
	if t.agent.Policy == nil {
		return
	}
	for _, ask := range u.normalizer.Asks() {
		if ask.Key != key || ask.Kind != model.Approval {
			continue
		}
		verdict := t.agent.Policy(ask.Call)
		if verdict == "" {
			continue
		}
		answer := model.Answer{Verdict: verdict}
		if verdict != model.Granted {
			answer.Reason = "The bridge's policy does not allow this call."
		}
		answer = ask.Settle(answer)
		u.normalizer.Push(model.Answered{Answer: answer})
		t.bridge.log.Info().Str("agent", t.key.Agent).Str("thread", t.key.ID).Str("run", u.lastRun().ID).
			Str("tool", ask.Call.Name).Str("kind", ask.Call.Kind).Str("verdict", string(answer.Verdict)).Msg("policy")
		if ask.Blocking {
			c.post(answer)
		} else {
			t.head.Outbox.add(answer)
		}
	}
}
