package store

import (
	"context"
	"time"
)

// Webhooks keeps who is to be told about a turn. They go when their thread does.
type Webhooks interface {
	// PutWebhook adds one, or replaces the one with its ID. A turn that is not there is ErrConflict.
	PutWebhook(ctx context.Context, hook Webhook) error
	// Webhooks returns those of a turn, by ID.
	Webhooks(ctx context.Context, key Key, turn string) ([]Webhook, error)
	// DeleteWebhook removes one, if it is there.
	DeleteWebhook(ctx context.Context, hook Webhook) error
	// DueWebhooks returns some that nobody has claimed, and whose turn has changed, or
	// has asks that have expired, since they were last settled.
	DueWebhooks(ctx context.Context, now time.Time, limit int) ([]Webhook, error)
	// ClaimWebhook reserves one for this caller until a time. It is ErrConflict if
	// another has it, or has changed Told since it was read.
	ClaimWebhook(ctx context.Context, hook Webhook, now, until time.Time) error
	// SettleWebhook ends the claim, and stores Told. One that is done is never due again.
	SettleWebhook(ctx context.Context, hook Webhook, done bool) error
}

// A Webhook is an address that waits for news of a turn.
type Webhook struct {
	Key
	Turn, ID string
	// Sealed is its address and credentials, encrypted by the caller.
	Sealed []byte
	// Told is printable text that names the last news that it was sent.
	Told string

	ref     int64
	seq     int
	changed int64 // when its turn had last changed as it was read
}

const selectWebhooks = `SELECT t.principal, t.agent, t.id, u.id, h.id, h.sealed, h.told, h.thread, h.seq, u.updated
	FROM {webhooks} h CROSS JOIN {turns} u CROSS JOIN {threads} t WHERE u.thread = h.thread AND u.seq = h.seq AND t.ref = h.thread`

func webhookFields(h *Webhook) []any {
	return append(keyFields(&h.Key), &h.Turn, (*clientText)(&h.ID), &h.Sealed, &h.Told, &h.ref, &h.seq, &h.changed)
}

// ofTurn adds the condition that u is a turn of a thread.
func (s *statement) ofTurn(key Key, turn string) *statement {
	return s.add("u.thread = (SELECT ref FROM {threads} WHERE principal = ? AND agent = ? AND id = ?) AND u.id = ?",
		clientText(key.Principal), clientText(key.Agent), clientText(key.ID), turn)
}

// ofWebhook adds the condition for a webhook that was read from the store.
func (s *statement) ofWebhook(h Webhook) *statement {
	return s.add("thread = ? AND seq = ? AND id = ?", h.ref, h.seq, clientText(h.ID))
}

func (db shared) PutWebhook(ctx context.Context, h Webhook) error {
	s := newStatement("INSERT INTO {webhooks} (thread, seq, id, sealed, told) SELECT u.thread, u.seq, ?, ?, ? FROM {turns} u WHERE",
		clientText(h.ID), h.Sealed, h.Told)
	return fenced(db.change(ctx, s.ofTurn(h.Key, h.Turn).add("ON CONFLICT (thread, seq, id) DO UPDATE SET sealed = excluded.sealed")))
}

func (db shared) Webhooks(ctx context.Context, key Key, turn string) ([]Webhook, error) {
	return readAll(ctx, db, webhookFields, newStatement(selectWebhooks+" AND").ofTurn(key, turn).add("ORDER BY h.id"))
}

func (db shared) DeleteWebhook(ctx context.Context, h Webhook) error {
	_, err := db.change(ctx, newStatement("DELETE FROM {webhooks} WHERE").ofWebhook(h))
	return err
}

func (db shared) DueWebhooks(ctx context.Context, now time.Time, limit int) ([]Webhook, error) {
	return readAll(ctx, db, webhookFields, newStatement(
		selectWebhooks+" AND NOT h.done AND h.claimed < ? AND (h.seen <> u.updated OR u.asks > 0 AND u.expires < ?) LIMIT ?",
		now.UnixMicro(), now.UnixMicro(), limit))
}

func (db shared) ClaimWebhook(ctx context.Context, h Webhook, now, until time.Time) error {
	s := newStatement("UPDATE {webhooks} SET claimed = ? WHERE claimed < ? AND told = ? AND", until.UnixMicro(), now.UnixMicro(), h.Told)
	return fenced(db.change(ctx, s.ofWebhook(h)))
}

func (db shared) SettleWebhook(ctx context.Context, h Webhook, done bool) error {
	s := newStatement("UPDATE {webhooks} SET claimed = 0, told = ?, seen = ?, done = ? WHERE", h.Told, h.changed, done)
	_, err := db.change(ctx, s.ofWebhook(h))
	return err
}
