package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/audit"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// actAs says who is behind the changes that follow, until undo is called.
func (t *thread) actAs(actor audit.Actor) (undo func()) {
	before := t.actor
	t.actor = actor
	return func() { t.actor = before }
}

// noteDecision adds an answer to the audit trail, in the commit that records the answer.
// rule is the place of the rule that gave it, if that is known.
func (u *turn) noteDecision(answer model.Answer, rule string) {
	t, ask := u.thread, answer.Ask
	if !t.hasTrail() {
		return
	}
	entry := audit.Entry{
		Action: audit.Decision, Turn: u.id, Ask: ask.ID, Kind: string(ask.Kind),
		Tool: ask.Call.Name, Title: ask.Call.Title, Prompt: ask.Prompt, Input: ask.Call.Input,
		Verdict: string(answer.Verdict), Option: answer.Option, Reason: answer.Reason,
		DecidedBy: cmp.Or(t.actor.Decider, audit.Person), Rule: rule, Delivered: audit.No,
	}
	if answer.Edited() {
		entry.EditedInput = answer.Value
	}
	if t.actor.Decider != audit.Expiry {
		entry.Protocol = cmp.Or(t.actor.Protocol, u.head.Client)
	}
	t.keepUnsent(t.note(entry))
}

// noteOperator records what is being done to the thread, if that is not by its own principal.
func (t *thread) noteOperator(action audit.Action) {
	if t.hasTrail() && t.operator() != "" {
		t.note(audit.Entry{Action: action, Protocol: t.actor.Protocol})
	}
}

func (t *thread) operator() string {
	if t.actor.Principal == t.key.Principal {
		return ""
	}
	return t.actor.Principal
}

// hasTrail is false where nobody signs in.
func (t *thread) hasTrail() bool { return t.key.Principal != "" }

// note completes a new entry and has it stored.
func (t *thread) note(entry audit.Entry) audit.Entry {
	// These ids rise, which keeps the entries of one microsecond in order.
	entry.ID, entry.Time = uuid.Must(uuid.NewV7()).String(), time.Now().UTC().Truncate(time.Microsecond)
	entry.Principal, entry.Agent, entry.Thread = t.key.Principal, t.key.Agent, t.key.ID
	entry.Operator, entry.Proxy = t.operator(), t.actor.Proxy
	t.storeEntry(entry)
	return entry
}

// storeEntry adds an entry to the pending change, in place of an earlier form of it.
func (t *thread) storeEntry(entry audit.Entry) {
	ledger := &t.pending.ledger
	ledger.Audit = slices.DeleteFunc(ledger.Audit, func(e store.AuditEntry) bool { return e.ID == entry.ID })
	ledger.Audit = append(ledger.Audit, store.AuditEntry{ID: entry.ID, Time: entry.Time, Body: encode(&entry)})
	t.mustStore()
}

const overdueBatch = 100

// expireOverdue visits threads whose asks have expired, so that the trail says so even if nobody opens them again.
func (b *Bridge) expireOverdue() {
	keys, _ := b.store.Overdue(b.life, time.Now(), overdueBatch) // the next round tries again
	for _, key := range keys {
		_ = b.visit(b.life, ThreadKey(key), func(*thread) error { return nil })
	}
}

func (b *Bridge) pruneLedgers() {
	if err := b.store.ExpireLedgers(b.life, time.Now().Add(-b.auditRetention)); err != nil && b.life.Err() == nil {
		b.log.Error().Msg(storeFailed(err).Detail)
	}
}
