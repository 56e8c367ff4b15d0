package bridge

import (
	"slices"

	"agentbridge/model"
)

// An outbox holds the answers that are recorded and not yet delivered. Only these
// methods change it. An answer is delivered at most once because it is taken out in
// a commit, and reaches the agent only after that commit.
type outbox []model.Answer

func (o *outbox) add(answers ...model.Answer) { *o = append(*o, answers...) }

// take empties the outbox. The caller must use the answers only in afterStore.
func (o *outbox) take() []model.Answer {
	answers := *o
	*o = nil
	return answers
}

// clear forgets answers that the agent has no more use for.
func (o *outbox) clear() { *o = nil }

// putBack restores answers that certainly never reached the agent, but for those whose asks are open again.
func (o *outbox) putBack(answers []model.Answer, reopened []model.Ask) {
	*o = slices.DeleteFunc(slices.Clone(answers), func(answer model.Answer) bool {
		return slices.ContainsFunc(reopened, func(ask model.Ask) bool { return ask.ID == answer.Ask.ID })
	})
}

// revokeApprovals takes out the approvals that were granted, and returns their asks.
func (o *outbox) revokeApprovals() (asks []model.Ask) {
	*o = slices.DeleteFunc(*o, func(answer model.Answer) bool {
		granted := answer.Ask.Kind == model.Approval && answer.Verdict == model.Granted
		if granted {
			asks = append(asks, answer.Ask)
		}
		return granted
	})
	return asks
}

// dropBlocking forgets the answers for a call that is over.
func (o *outbox) dropBlocking() { *o = slices.DeleteFunc(*o, isBlocking) }

func (o *outbox) hasBlocking() bool { return slices.ContainsFunc(*o, isBlocking) }

func isBlocking(answer model.Answer) bool { return answer.Ask.Blocking }
