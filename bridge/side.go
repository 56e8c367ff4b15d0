package bridge

import (
	"context"

	"agentbridge/internal/audit"
	"agentbridge/model"
)

// Side passes a view's request to an agent. Nobody can be asked during one, so a tool
// runs only if the agent's policy allows it.
func (b *Bridge) Side(ctx context.Context, name string, call model.SideCall) (model.JSON, error) {
	agent, err := b.Agent(name)
	if err != nil {
		return nil, err
	}
	viewable, ok := agent.Agent.(model.Viewable)
	if !ok {
		return nil, model.Errorf(model.NotFound, "the agent %q has no views", name)
	}
	call.Permit = func(tool string) error {
		verdict := model.Declined
		if agent.rule(audit.ActorOf(ctx).Principal, model.ToolCallContext{Name: tool}).Verdict == model.Granted {
			verdict = model.Granted
		}
		if call.Method != "tools/list" {
			b.log.Info().Str("agent", name).Str("tool", tool).Str("verdict", string(verdict)).Msg("policy on a view's call")
		}
		if verdict != model.Granted {
			return model.Errorf(model.Forbidden, "a view may use %q only if the agent's policy allows it by name", tool)
		}
		return nil
	}
	if b.limits.FirstByte > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, b.limits.FirstByte)
		defer cancel()
	}
	result, err := viewable.Side(ctx, call)
	if err != nil {
		return nil, model.AsError(err, model.AgentFailed)
	}
	return result, nil
}
