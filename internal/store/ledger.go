package store

import (
	"context"
	"errors"
	"math"
	"time"
)

// A Ledger is what a [Change] records beside its thread, in the same commit. Its rows
// belong to the thread's principal and agent, and outlast the thread.
type Ledger struct {
	Audit   []AuditEntry
	Usage   []Usage
	Notices []Notice
}

// Ledgers reads and prunes what the ledgers of changes have left.
type Ledgers interface {
	// Audit lists entries, the latest first. A page of large entries may end before its limit.
	Audit(ctx context.Context, query LedgerQuery) (page []AuditEntry, more bool, err error)
	// Usage returns the sums by principal, agent, day and currency, the latest day first.
	Usage(ctx context.Context, query LedgerQuery) ([]Usage, error)
	// ExpireLedgers removes the audit entries, the usage and the notices from before a time.
	ExpireLedgers(ctx context.Context, before time.Time) error
	// EraseLedgers removes all those of a principal.
	EraseLedgers(ctx context.Context, principal string) error

	// DueNotices returns some of a recipient's notices whose time has come, the earliest first.
	DueNotices(ctx context.Context, recipient string, now time.Time, limit int) ([]Notice, error)
	// ClaimNotice counts a try, and puts the notice off until a time. It is ErrConflict
	// if another caller has claimed it since it was read.
	ClaimNotice(ctx context.Context, notice Notice, until time.Time) error
	// PostponeNotice sets the time of the next try.
	PostponeNotice(ctx context.Context, notice Notice, until time.Time) error
	// DeleteNotice removes one, if it is there.
	DeleteNotice(ctx context.Context, notice Notice) error
}

// An AuditEntry is one line of the audit trail.
type AuditEntry struct {
	// ID is printable text. An entry with the ID of a stored one replaces its body; a change may hold each ID once.
	ID   string
	Time time.Time
	Body []byte
}

// CostUnits is how many of [Usage.Cost] make one of its currency.
const CostUnits = 1e9

// Usage is tokens and their cost. In a [Ledger] it is added to the sums of its day,
// and the principal and the agent are the thread's.
type Usage struct {
	Principal, Agent string
	// Day is the midnight, in UTC, with which it began.
	Day                  time.Time
	Input, Output, Total int64
	// Cost is in billionths of Currency, so that sums are exact.
	Cost     int64
	Currency string
}

// LedgerQuery selects entries or usage. Empty fields match everything, but for Principal.
type LedgerQuery struct {
	Principal, Agent string
	// Everyone selects those of all principals instead.
	Everyone bool
	// Since is the first moment that matches, and Until the first that no longer does.
	Since, Until time.Time
	// The rest applies to entries. After has the ID and the time of the last one of the page before.
	ThreadID string
	After    *AuditEntry
	Limit    int
}

// These are part of each database's second migration.
const (
	sqliteLedgers = `
CREATE TABLE audit (
	id TEXT PRIMARY KEY, at INTEGER NOT NULL, principal TEXT NOT NULL, agent TEXT NOT NULL, thread TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX audit_by_time ON audit (at, id);
CREATE INDEX audit_by_principal ON audit (principal, at, id);
CREATE TABLE usage (
	principal TEXT NOT NULL, at INTEGER NOT NULL, agent TEXT NOT NULL, currency TEXT NOT NULL,
	input INTEGER NOT NULL, output INTEGER NOT NULL, total INTEGER NOT NULL, cost INTEGER NOT NULL,
	PRIMARY KEY (principal, at, agent, currency));
CREATE INDEX usage_by_time ON usage (at);
CREATE TABLE notices (
	id TEXT NOT NULL, recipient TEXT NOT NULL, at INTEGER NOT NULL, principal TEXT NOT NULL,
	due INTEGER NOT NULL, tries INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (id, recipient));
CREATE INDEX notices_due ON notices (recipient, due);`

	postgresLedgers = `
CREATE TABLE agentbridge_audit (
	id text COLLATE "C" PRIMARY KEY, at bigint NOT NULL, principal bytea NOT NULL, agent bytea NOT NULL, thread bytea NOT NULL, body bytea NOT NULL);
CREATE INDEX agentbridge_audit_by_time ON agentbridge_audit (at, id);
CREATE INDEX agentbridge_audit_by_principal ON agentbridge_audit (principal, at, id);
CREATE TABLE agentbridge_usage (
	principal bytea NOT NULL, at bigint NOT NULL, agent bytea NOT NULL, currency bytea NOT NULL,
	input bigint NOT NULL, output bigint NOT NULL, total bigint NOT NULL, cost bigint NOT NULL,
	PRIMARY KEY (principal, at, agent, currency));
CREATE INDEX agentbridge_usage_by_time ON agentbridge_usage (at);
CREATE TABLE agentbridge_notices (
	id text NOT NULL, recipient text NOT NULL, at bigint NOT NULL, principal bytea NOT NULL,
	due bigint NOT NULL, tries bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (id, recipient));
CREATE INDEX agentbridge_notices_due ON agentbridge_notices (recipient, due);`
)

// where adds the query's conditions on the columns that the audit trail and usage share.
func (q LedgerQuery) where(s *statement) *statement {
	until := int64(math.MaxInt64)
	if !q.Until.IsZero() {
		until = q.Until.UnixMicro()
	}
	s.add("WHERE l.at >= ? AND l.at < ?", q.Since.UnixMicro(), until)
	Query{Principal: q.Principal, Agent: q.Agent, Everyone: q.Everyone}.owners(s, "l")
	return s
}

func (q LedgerQuery) entries(columns string) *statement {
	s := q.where(newStatement("SELECT " + columns + " FROM {audit} l"))
	if q.ThreadID != "" {
		s.add("AND l.thread = ?", clientText(q.ThreadID))
	}
	if q.After != nil {
		s.add("AND (l.at, l.id) < (?, ?)", q.After.Time.UnixMicro(), q.After.ID)
	}
	return s
}

// auditPageSize is the number of bytes after which a page ends. An entry holds a tool's whole input.
const auditPageSize = 8 << 20

func (db shared) Audit(ctx context.Context, q LedgerQuery) (page []AuditEntry, more bool, err error) {
	const order = "ORDER BY l.at DESC, l.id DESC"
	type place struct {
		id       string
		at, size int64
	}
	places, err := readAll(ctx, db, func(p *place) []any { return []any{&p.id, &p.at, &p.size} },
		q.entries("l.id, l.at, length(l.body)").add(order+" LIMIT ?", q.Limit+1))
	n := 0
	for size := int64(0); n < min(len(places), q.Limit) && size < auditPageSize; n++ {
		size += places[n].size
	}
	if n == 0 {
		return nil, false, err
	}
	first, last := places[0], places[n-1]
	page, err = readAll(ctx, db, func(e *AuditEntry) []any { return []any{&e.ID, micros{&e.Time}, &e.Body} },
		q.entries("l.id, l.at, l.body").add("AND (l.at, l.id) <= (?, ?) AND (l.at, l.id) >= (?, ?) "+order, first.at, first.id, last.at, last.id))
	return page, n < len(places), err
}

func (db shared) Usage(ctx context.Context, q LedgerQuery) ([]Usage, error) {
	s := q.where(newStatement("SELECT principal, at, agent, currency, input, output, total, cost FROM {usage} l"))
	return readAll(ctx, db, func(u *Usage) []any {
		return []any{(*clientText)(&u.Principal), micros{&u.Day}, (*clientText)(&u.Agent), (*clientText)(&u.Currency), &u.Input, &u.Output, &u.Total, &u.Cost}
	}, s.add("ORDER BY at DESC, principal, agent, currency"))
}

func (db shared) ExpireLedgers(ctx context.Context, before time.Time) error {
	// A day's sum goes only when all of that day is past.
	return db.pruneLedgers(ctx, "at < ?", before.UnixMicro(), before.Add(-24*time.Hour).UnixMicro())
}

func (db shared) EraseLedgers(ctx context.Context, principal string) error {
	return db.pruneLedgers(ctx, "principal = ?", clientText(principal), clientText(principal))
}

// pruneLedgers removes the rows that meet a condition with one argument. Usage has an argument of its own.
func (db shared) pruneLedgers(ctx context.Context, condition string, arg, usageArg any) error {
	entries, errAudit := inBatches(ctx, func() (int64, error) {
		return db.remove(ctx, newStatement("DELETE FROM {audit} WHERE id IN (SELECT id FROM {audit} WHERE "+condition+" LIMIT ?)", arg, expiryBatch))
	})
	sums, errUsage := db.remove(ctx, newStatement("DELETE FROM {usage} WHERE "+condition, usageArg))
	notices, errNotices := db.remove(ctx, newStatement("DELETE FROM {notices} WHERE "+condition, arg))
	if int64(entries)+sums+notices > 0 {
		db.tidy()
	}
	return errors.Join(errAudit, errUsage, errNotices, ctx.Err())
}
