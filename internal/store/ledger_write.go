package store

import (
	"context"
	"errors"
	"slices"
	"strings"
)

const amendEntry = " ON CONFLICT (id) DO UPDATE SET body = excluded.body"

const addToUsage = ` ON CONFLICT (principal, at, agent, currency) DO UPDATE SET
	input = l.input + excluded.input, output = l.output + excluded.output, total = l.total + excluded.total, cost = l.cost + excluded.cost`

func (s *sqlite) writeLedger(c Change) error {
	for _, e := range c.Audit {
		if _, err := s.exec("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)"+amendEntry, e.ID, e.Time.UnixMicro(), c.Principal, c.Agent, c.ID, e.Body); err != nil {
			return err
		}
	}
	for _, u := range c.Usage {
		if _, err := s.exec("INSERT INTO usage AS l VALUES (?, ?, ?, ?, ?, ?, ?, ?)"+addToUsage,
			c.Principal, u.Day.UnixMicro(), c.Agent, u.Currency, u.Input, u.Output, u.Total, u.Cost); err != nil {
			return err
		}
	}
	for _, n := range c.Notices {
		if _, err := s.exec("INSERT INTO notices VALUES (?1, ?2, ?3, ?4, ?3, 0, ?5)", n.ID, n.Recipient, n.Time.UnixMicro(), c.Principal, n.Body); err != nil {
			return err
		}
	}
	return nil
}

// writeLedgers goes on from writeThreads, and takes the arguments of ledgerArrays after those of that.
// Sums are changed in the order of their keys, so that replicas do not deadlock over them.
const writeLedgers = `, audit AS (
	INSERT INTO agentbridge_audit SELECT e.id, at, principal, agent, change.id, body
	FROM unnest($26::bigint[], $27::bigint[], $28::text[], $29::bytea[]) AS e (thread, at, id, body) JOIN change ON ref = thread
	WHERE thread IN (TABLE won)` + amendEntry + `
), usage AS (
	INSERT INTO agentbridge_usage AS l SELECT principal, at, agent, currency, sum(input), sum(output), sum(total), sum(cost)
	FROM unnest($30::bigint[], $31::bigint[], $32::bigint[], $33::bigint[], $34::bigint[], $35::bigint[], $36::bytea[])
		AS u (thread, at, input, output, total, cost, currency) JOIN change ON ref = thread
	WHERE thread IN (TABLE won) GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4` + addToUsage + `
), notices AS (
	INSERT INTO agentbridge_notices SELECT n.id, recipient, at, principal, at, 0, body
	FROM unnest($37::bigint[], $38::bigint[], $39::text[], $40::text[], $41::bytea[]) AS n (thread, at, id, recipient, body) JOIN change ON ref = thread
	WHERE thread IN (TABLE won)
)`

// ledgerArrays returns nil if no write has a ledger.
func ledgerArrays(writes []pendingWrite) []any {
	if !slices.ContainsFunc(writes, func(w pendingWrite) bool { return len(w.Audit)+len(w.Usage)+len(w.Notices) > 0 }) {
		return nil
	}
	audit, usage, notices := newArrays(2, 1, 1), newArrays(6, 0, 1), newArrays(2, 2, 1)
	for _, w := range writes {
		for _, e := range w.Audit {
			audit.add([]int64{w.Ref, e.Time.UnixMicro()}, []string{e.ID}, e.Body)
		}
		for _, u := range w.Usage {
			usage.add([]int64{w.Ref, u.Day.UnixMicro(), u.Input, u.Output, u.Total, u.Cost}, nil, []byte(u.Currency))
		}
		for _, n := range w.Notices {
			notices.add([]int64{w.Ref, n.Time.UnixMicro()}, []string{n.ID, n.Recipient}, n.Body)
		}
	}
	return slices.Concat(audit.args(), usage.args(), notices.args())
}

// copyLedgers adds the rows that PostgreSQL lacks.
func copyLedgers(ctx context.Context, from *sqlite, to *postgres) error {
	return errors.Join(
		copyTable(ctx, from, to, "{audit}", "id", "at", "principal", "agent", "thread", "body"),
		copyTable(ctx, from, to, "{usage}", "principal", "at", "agent", "currency", "input", "output", "total", "cost"),
		copyTable(ctx, from, to, "{notices}", "id", "recipient", "at", "principal", "due", "tries", "body"),
	)
}

func copyTable(ctx context.Context, from *sqlite, to *postgres, table string, columns ...string) error {
	names := strings.Join(columns, ", ")
	insert := "INSERT INTO " + table + " (" + names + ") VALUES (?" + strings.Repeat(", ?", len(columns)-1) + ") ON CONFLICT DO NOTHING"
	for last := int64(0); ; {
		rows, err := readAll(ctx, from, func(row *[]any) []any {
			*row = make([]any, len(columns))
			fields := []any{&last}
			for i := range *row {
				fields = append(fields, &(*row)[i])
			}
			return fields
		}, newStatement("SELECT rowid, "+names+" FROM "+table+" WHERE rowid > ? ORDER BY rowid LIMIT ?", last, expiryBatch))
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			for i, value := range row {
				if text, ok := value.(string); ok && columns[i] != "id" && columns[i] != "recipient" {
					row[i] = clientText(text)
				}
			}
			if _, err := to.change(ctx, newStatement(insert, row...)); err != nil {
				return err
			}
		}
	}
}
