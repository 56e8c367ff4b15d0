package store

import (
	"context"
	"fmt"
	"time"
)

// Both databases have the same columns, and share the ways to read them.

const threadColumns = "principal, agent, id, ref, epoch, owner, updated, head"

func threadFields(t *Thread) []any {
	return append(keyFields(&t.Key), &t.Ref, &t.Epoch, &t.Owner, micros{&t.Updated}, &t.Head)
}

const turnColumns = "u.seq, u.id, u.status, u.updated, u.head, u.asks, u.expires"

func turnFields(t *Turn) []any {
	return []any{&t.Seq, &t.ID, &t.Status, micros{&t.Updated}, &t.Head, &t.Asks, micros{&t.Expires}}
}

func keyFields(k *Key) []any {
	return []any{(*clientText)(&k.Principal), (*clientText)(&k.Agent), (*clientText)(&k.ID)}
}

func recordFields(r *Record) []any { return []any{&r.Turn, &r.Epoch, &r.Data} }

func column[T any](value *T) []any { return []any{value} }

// micros scans a time that is stored as microseconds since 1970.
type micros struct{ *time.Time }

func (m micros) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a stored time is a %T", value)
	}
	*m.Time = time.UnixMicro(n)
	return nil
}

// fenced turns a statement that changed no row into ErrConflict.
func fenced(changed int64, err error) error {
	if err == nil && changed == 0 {
		return ErrConflict
	}
	return err
}

func byOwner(threads []Thread) map[string][]Key {
	owned := map[string][]Key{}
	for _, thread := range threads {
		owned[thread.Owner] = append(owned[thread.Owner], thread.Key)
	}
	return owned
}

type count struct {
	name string
	n    int
}

func byName(counts []count) map[string]int {
	named := map[string]int{}
	for _, c := range counts {
		named[c.name] = c.n
	}
	return named
}

// expiryBatch keeps transactions small, so that runs are not held up.
const expiryBatch = 200

// inBatches calls remove until it finds less than a batch.
func inBatches(ctx context.Context, remove func() (int64, error)) (removed int, err error) {
	for n := int64(expiryBatch); n == expiryBatch && err == nil && ctx.Err() == nil; removed += int(n) {
		n, err = remove()
	}
	return removed, err
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
