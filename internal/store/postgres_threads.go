package store

import (
	"context"
	"time"
)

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
		WHERE t.principal = $1 AND t.agent = $2 AND t.id = $3 ORDER BY seq`, []byte(key.Principal), []byte(key.Agent), []byte(key.ID))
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
	found, err := fetch(ctx, p, keyFields, "SELECT principal, agent, id FROM agentbridge_threads WHERE ref = $1", ref)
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

func (p *postgres) OpenAsks(ctx context.Context, now time.Time) (map[string]int, error) {
	counts, err := fetch(ctx, p, func(c *count) []any { return []any{(*clientText)(&c.name), &c.n} }, `
		SELECT t.agent, sum(asks)::bigint FROM agentbridge_turns JOIN agentbridge_threads t ON ref = thread
		WHERE asks > 0 AND expires > $1 GROUP BY t.agent`, now.UnixMicro())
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
