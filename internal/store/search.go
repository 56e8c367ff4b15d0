package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The search index is written apart from the threads, so that a run does not pay for
// it. A thread's column index_epoch is the epoch that the index has of it.

func (db shared) Unindexed(ctx context.Context, q Query, before time.Time) ([]Key, error) {
	s := newStatement("SELECT principal, agent, id FROM {threads} t WHERE (t.index_epoch < t.epoch) = TRUE AND t.updated + 0 <= ?", before.UnixMicro())
	// The comparison, the sum and the order keep the planner to the unindexed threads in its index.
	q.Agent = ""
	q.owners(s, "t")
	return readAll(ctx, db, keyFields, s.add("ORDER BY t.principal LIMIT ?", q.Limit))
}

// scope is a word that only the threads of a principal, or of a principal with an
// agent, are indexed under. No word of a text has its first character.
func scope(principal, agent string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", principal, agent))
	return fmt.Sprintf("§%x", sum[:8])
}

func (t Thread) scoped(words []string) []string {
	return append(slices.Clip(words), scope(t.Principal, ""), scope(t.Principal, t.Agent))
}

func (q Query) scoped() []string {
	if q.Everyone {
		return q.Words
	}
	return append(slices.Clip(q.Words), scope(q.Principal, q.Agent))
}

func (s *sqlite) Index(_ context.Context, entries []IndexEntry) error {
	return s.do(job{kind: grows, run: func() error {
		for _, e := range entries {
			changed, err := s.exec(`UPDATE threads SET index_epoch = ?1 WHERE ref = ?2 AND index_epoch < ?1`, e.Epoch, e.Ref)
			if err == nil && changed > 0 {
				_, err = s.exec("REPLACE INTO words (rowid, text) VALUES (?, ?)", e.Ref, strings.Join(e.scoped(e.Words), " "))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}})
}

func (*sqlite) hasWords(q Query) (*statement, string) {
	var quoted []string
	for _, word := range q.scoped() {
		quoted = append(quoted, `"`+strings.ReplaceAll(word, `"`, `""`)+`"`)
	}
	return newStatement("words w CROSS JOIN threads t ON t.ref = w.rowid WHERE w.words MATCH ?", strings.Join(quoted, " ")), "w.rowid"
}

func (p *postgres) Index(ctx context.Context, entries []IndexEntry) error {
	for _, e := range entries {
		_, err := p.exec(ctx, `
			WITH newer AS (UPDATE agentbridge_threads SET index_epoch = $1 WHERE ref = $2 AND index_epoch < $1 RETURNING ref)
			INSERT INTO agentbridge_words SELECT ref, $3::text[] FROM newer
			ON CONFLICT (thread) DO UPDATE SET words = excluded.words`, e.Epoch, e.Ref, e.scoped(e.Words))
		if err != nil {
			return err
		}
	}
	return nil
}

func (*postgres) hasWords(q Query) (*statement, string) {
	return newStatement("{words} w JOIN {threads} t ON t.ref = w.thread WHERE w.words @> ?::text[]", q.scoped()), "w.thread"
}
