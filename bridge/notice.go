package bridge

import (
	"slices"

	"agentbridge/model"
)

// A Notice is news for a principal who may not be watching. It holds nothing that was said.
//
// Deprecated: this is the bridge's own plumbing. It serves the webhooks of the config.
type Notice struct {
	ThreadKey
	TurnID, RunID string
	// AskID and AskKind are set if an ask has opened. Otherwise a run has ended with Outcome, and nobody followed it.
	AskID   string
	AskKind model.AskKind
	Outcome model.Outcome
}

// notify queues the notices of a run's ending, to be stored with it.
func (u *turn) notify(end model.End) {
	t := u.thread
	address := t.bridge.hooks.Notice
	if address == nil || u.head.Subtask {
		return
	}
	add := func(notice Notice) {
		notice.ThreadKey, notice.TurnID, notice.RunID = t.key, u.id, u.lastRun().ID
		t.pending.ledger.Notices = append(t.pending.ledger.Notices, address(notice)...)
	}
	unattended := len(u.head.Clients) == 0
	for _, ask := range end.Asks {
		// An app that is there runs its own tools, and needs no person for that.
		if !u.wasOpen(ask.ID) && (isQuestion(ask) || unattended) {
			add(Notice{AskID: ask.ID, AskKind: ask.Kind})
		}
	}
	// Whoever stops a run of their own knows that it has ended.
	stoppedByUser := end.Outcome == model.Cancelled && t.operator() == ""
	if unattended && len(end.Asks) == 0 && !stoppedByUser {
		add(Notice{Outcome: end.Outcome})
	}
}

// wasOpen reports whether an earlier run of the turn ended with this ask.
func (u *turn) wasOpen(id string) bool {
	return slices.ContainsFunc(u.events, func(event model.ChatEvent) bool {
		end, ok := event.(model.End)
		return ok && slices.ContainsFunc(end.Asks, func(ask model.Ask) bool { return ask.ID == id })
	})
}
