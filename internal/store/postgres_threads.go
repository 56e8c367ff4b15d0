package store

import (
	"context"
	"time"
)

// binary scans a bytea into a string.
type binary struct{ *string }

func (b binary) ScanBytes(value []byte) error {
	*b.string = string(value)
	return nil
}

func binaryKeyFields(k *Key) []any {
	return []any{binary{&k.Principal}, binary{&k.Agent}, binary{&k.ID}}
}

func binaryThreadFields(t *Thread) []any {
	return append(binaryKeyFields(&t.Key), &t.Ref, &t.Epoch, &t.Owner, micros{&t.Updated}, &t.Head)
}

func (p *postgres) Thread(ctx context.Context, key Key) (Thread, error) {
	type row struct {
		thread Thread
		turn   Turn
	}
	p.awaitWrites()
	// The thread's head comes only with its first turn.
	rows, err := fetch(ctx, p, func(r *row) []any {
		t := &r.thread
		return append(turnFields(&r.turn), &t.Ref, &t.Epoch, &t.Owner, micros{&t.Updated}, &t.Head)
	}, `SELECT `+turnColumns+`, ref, epoch, owner, t.updated, CASE WHEN seq = 0 THEN t.head END
		FROM agentbridge_threads t JOIN agentbridge_turns u ON thread = ref
		WHERE principal = $1 AND agent = $2 AND t.id = $3 ORDER BY seq`, []byte(key.Principal), []byte(key.Agent), []byte(key.ID))
	if len(rows) == 0 {
		return Thread{Key: key}, err
	}
	thread := rows[0].thread
	thread.Key = key
	for _, r := range rows {
		thread.Turns = append(thread.Turns, r.turn)
	}
	return thread, nil
}

func (p *postgres) KeyOf(ctx context.Context, ref int64) (Key, error) {
	found, err := fetch(ctx, p, binaryKeyFields, "SELECT principal, agent, id FROM agentbridge_threads WHERE ref = $1", ref)
	if len(found) == 0 {
		return Key{}, err
	}
	return found[0], nil
}

func (p *postgres) Records(ctx context.Context, ref int64, first, last int, after int64) ([]Record, error) {
	p.awaitWrites()
	return fetch(ctx, p, recordFields, `
		SELECT turn, epoch, data FROM agentbridge_records
		WHERE thread = $1 AND turn BETWEEN $2 AND $3 AND epoch > $4 ORDER BY turn, epoch`, ref, first, last, after)
}

const queriedThreads = "($1::bytea IS NULL OR principal = $1) AND ($2 = ''::bytea OR agent = $2) AND ($3 = ''::bytea OR t.id = $3)"

func (q Query) binaryArgs(more ...any) []any {
	var principal any
	if !q.Everyone {
		principal = []byte(q.Principal)
	}
	return append([]any{principal, []byte(q.Agent), []byte(q.ThreadID)}, more...)
}

func (p *postgres) Threads(ctx context.Context, query Query) ([]Thread, error) {
	return fetch(ctx, p, binaryThreadFields,
		"SELECT "+threadColumns+" FROM agentbridge_threads t WHERE "+queriedThreads+" ORDER BY updated DESC, ref DESC LIMIT $4 OFFSET $5",
		query.binaryArgs(query.Limit, query.Offset)...)
}

func (p *postgres) Turns(ctx context.Context, query Query) ([]Turn, int, error) {
	const from = " FROM agentbridge_threads t JOIN agentbridge_turns u ON thread = ref WHERE " + queriedThreads +
		" AND u.updated >= $4 AND (cardinality($5::text[]) = 0 OR status = ANY ($5))"
	args := query.binaryArgs(query.Since.UnixMicro(), append([]string{}, query.Statuses...))
	count, err := fetch(ctx, p, column[int], "SELECT count(*)"+from, args...)
	if err != nil {
		return nil, 0, err
	}
	page, err := fetch(ctx, p, turnFields, "SELECT "+turnColumns+from+" ORDER BY u.updated DESC, thread DESC, seq DESC LIMIT $6 OFFSET $7",
		append(args, query.Limit, query.Offset)...)
	return page, count[0], err
}

func (p *postgres) OpenAsks(ctx context.Context, now time.Time) (map[string]int, error) {
	counts, err := fetch(ctx, p, func(c *count) []any { return []any{binary{&c.name}, &c.n} }, `
		SELECT agent, sum(asks)::bigint FROM agentbridge_turns JOIN agentbridge_threads ON ref = thread
		WHERE asks > 0 AND expires > $1 GROUP BY agent`, now.UnixMicro())
	return byName(counts), err
}

func (p *postgres) Delete(ctx context.Context, ref, epoch int64) error {
	p.awaitWrites()
	return fenced(p.exec(ctx, "DELETE FROM agentbridge_threads WHERE ref = $1 AND epoch = $2", ref, epoch))
}

func (p *postgres) Expire(ctx context.Context, before time.Time) (int, error) {
	return inBatches(ctx, func() (int64, error) {
		return p.exec(ctx, `
			DELETE FROM agentbridge_threads WHERE ref IN (
				SELECT ref FROM agentbridge_threads WHERE updated < $1 AND owner = '' LIMIT $2 FOR UPDATE SKIP LOCKED)`,
			before.UnixMicro(), expiryBatch)
	})
}
