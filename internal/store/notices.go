package store

import (
	"context"
	"time"
)

// A Notice is news that waits to be sent to one recipient.
type Notice struct {
	// ID and Recipient are printable text, and together unique.
	ID, Recipient string
	Time          time.Time
	Body          []byte
	// Tries is set by the store.
	Tries int
}

func (s *statement) ofNotice(n Notice) *statement {
	return s.add("WHERE id = ? AND recipient = ?", n.ID, n.Recipient)
}

func (db shared) DueNotices(ctx context.Context, recipient string, now time.Time, limit int) ([]Notice, error) {
	return readAll(ctx, db, func(n *Notice) []any { return []any{&n.ID, &n.Recipient, micros{&n.Time}, &n.Body, &n.Tries} },
		newStatement("SELECT id, recipient, at, body, tries FROM {notices} WHERE recipient = ? AND due <= ? ORDER BY due LIMIT ?", recipient, now.UnixMicro(), limit))
}

func (db shared) ClaimNotice(ctx context.Context, n Notice, until time.Time) error {
	s := newStatement("UPDATE {notices} SET due = ?, tries = tries + 1", until.UnixMicro()).ofNotice(n)
	return fenced(db.change(ctx, s.add("AND tries = ?", n.Tries)))
}

func (db shared) PostponeNotice(ctx context.Context, n Notice, until time.Time) error {
	_, err := db.change(ctx, newStatement("UPDATE {notices} SET due = ?", until.UnixMicro()).ofNotice(n))
	return err
}

func (db shared) DeleteNotice(ctx context.Context, n Notice) error {
	_, err := db.change(ctx, newStatement("DELETE FROM {notices}").ofNotice(n))
	return err
}
