package check

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"agentbridge/model"
)

var (
	brokenByTool = rule{"after-tool", afterTool, "An agent takes another message in a thread in which it has called a tool.",
		"The conversation ends with its first tool call."}
	badApproval = rule{"approval", approval, "An agent goes on after an approval, and gives the result of the call.",
		"The user approves, and sees an error or nothing."}
)

func (t *turn) hasCall() bool {
	return slices.ContainsFunc(t.log, func(event model.ChatEvent) bool { _, isCall := event.(model.ToolStart); return isCall })
}

// afterTool tests a turn that follows a call. The second turn is one if the first had a call.
func (k *checker) afterTool(ctx context.Context, first, second *turn) *turn {
	if !first.hasCall() && !second.hasCall() {
		k.settle(afterTool, Untested, "the agent called no tool; ask for one with --message")
		return nil
	}
	t := second
	if !first.hasCall() {
		t = k.talk(ctx, &turn{thread: first.thread}, k.Message, &brokenByTool)
	}
	if t.end.Err != nil && t.answered() { // once may be chance
		t = k.talk(ctx, &turn{thread: first.thread}, k.Message, &brokenByTool)
		if t.end.Err != nil && t.answered() {
			k.broke(brokenByTool, t.lastEvent(), "two turns in a row failed: "+t.failure())
		}
	}
	k.settleBy(afterTool, t, "")
	return t
}

// approve says yes to what the agent asks in a thread of its own, and then sends another message there.
func (k *checker) approve(ctx context.Context) *turn {
	if !k.Approve {
		return nil
	}
	t := k.talk(ctx, &turn{thread: uuid.NewString(), approves: true}, k.Message, nil)
	switch {
	case len(t.approved) == 0:
		k.settle(approval, Untested, "the agent asked for none; name a guarded tool in --message")
		return t
	case t.timedOut:
		return t
	case t.end.Err != nil:
		k.broke(badApproval, t.lastEvent(), t.failure())
		return t
	}
	for _, event := range t.log {
		result, ok := event.(model.ToolResult)
		if ok && result.Error != "" && slices.ContainsFunc(t.approved, func(ask model.Ask) bool { return ask.Call.ID == result.ID }) {
			k.warn(badApproval, t.lastEvent(), result.Error) // the tool itself may have failed
			k.settle(approval, Untested, "the approved call did not succeed")
		}
	}
	t = k.talk(ctx, &turn{thread: t.thread}, k.Message, &brokenByTool)
	k.settleBy(approval, t, "")
	return t
}

// answers refuses every ask, unless the turn is one that approves.
func (t *turn) answers(asks []model.Ask) (answers []model.Answer) {
	for _, ask := range asks {
		answer := model.Answer{Ask: ask, Verdict: model.Declined, Reason: "This is only a test."}
		if t.approves && (ask.Kind == model.Approval || ask.Truthy) {
			answer, t.approved = model.Answer{Ask: ask, Verdict: model.Granted}, append(t.approved, ask)
			if ask.Truthy {
				answer.Value = model.JSON(`"yes"`)
			}
		}
		answers = append(answers, answer)
	}
	return answers
}
