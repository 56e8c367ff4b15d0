package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"agentbridge/internal/contain"
)

// A pendingWrite takes a thread from its change's epoch to another, under a lease.
type pendingWrite struct {
	Change
	epoch int64
	lease string
	done  func(error)
}

func (p *postgres) Write(change Change, done func(error)) {
	change.Records = joinPieces(change.Records)
	for i := range change.Records {
		change.Records[i].Epoch = change.Epoch + 1
	}
	p.submit(pendingWrite{Change: change, epoch: change.Epoch + 1, done: done})
}

// submit adds a write to the group that follows the one in progress.
func (p *postgres) submit(w pendingWrite) {
	w.lease = p.Self()
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		w.done(errClosed)
		return
	}
	defer p.mu.Unlock()
	if p.waiting = append(p.waiting, w); len(p.waiting) > 1 {
		return
	}
	previous, written := p.written, make(chan struct{})
	p.written = written
	contain.Go(func() {
		defer close(written)
		if previous != nil {
			<-previous
		}
		p.mu.Lock()
		group := p.waiting
		p.waiting = nil
		p.mu.Unlock()
		for len(group) > 0 {
			n := oneStatement(group)
			p.commit(group[:n])
			group = group[n:]
		}
	})
}

// awaitWrites lets a read see every write that was handed in before it.
func (p *postgres) awaitWrites() {
	p.mu.Lock()
	written := p.written
	p.mu.Unlock()
	if written != nil {
		<-written
	}
}

// oneStatement returns how many of the writes a statement can take: it changes a
// thread only once, and should stay far below the protocol's limit on size.
func oneStatement(writes []pendingWrite) int {
	const largest = 16 << 20
	refs, size := map[int64]bool{}, 0
	for n, w := range writes {
		if refs[w.Ref] || size > largest {
			return n
		}
		refs[w.Ref] = true
		for _, record := range w.Records {
			size += len(record.Data)
		}
		size += len(w.Blobs) * LargestBlob
		for _, entry := range w.Audit {
			size += len(entry.Body)
		}
	}
	return len(writes)
}

// A statement's result is the threads whose write was made.
const (
	writeStatement       = writeThreads + " TABLE won"
	writeLedgerStatement = writeThreads + writeLedgers + " TABLE won"
)

const writeThreads = `
WITH change AS (
	SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::text[], $7::bytea[], $8::bytea[], $9::bytea[], $10::bytea[])
		AS change (ref, was, epoch, updated, lease, owner, principal, agent, id, head)
	WHERE lease IN (SELECT owner FROM agentbridge_leases)
), made AS (
	INSERT INTO agentbridge_threads SELECT ref, principal, agent, id, epoch, owner, updated, head FROM change WHERE was = 0
	ON CONFLICT DO NOTHING RETURNING ref
), changed AS (
	UPDATE agentbridge_threads t SET epoch = c.epoch, owner = c.owner, updated = c.updated, head = c.head
	FROM change c WHERE t.ref = ANY ($1) AND t.ref = c.ref AND t.epoch = c.was RETURNING t.ref
), won AS (
	TABLE made UNION ALL TABLE changed
), turns AS (
	INSERT INTO agentbridge_turns SELECT thread, seq, u.id, status, u.updated, u.head, asks, expires, principal, agent
	FROM unnest($11::bigint[], $12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], $16::text[], $17::text[], $18::bytea[])
		AS u (thread, seq, updated, asks, expires, id, status, head) JOIN change ON ref = thread
	WHERE thread IN (TABLE won)
	ON CONFLICT (thread, seq) DO UPDATE SET (id, status, updated, head, asks, expires) =
		(excluded.id, excluded.status, excluded.updated, excluded.head, excluded.asks, excluded.expires)
), records AS (
	INSERT INTO agentbridge_records SELECT *
	FROM unnest($19::bigint[], $20::bigint[], $21::bigint[], $22::bytea[]) AS r (thread, turn, epoch, data)
	WHERE thread IN (TABLE won)
), blobs AS (
	INSERT INTO agentbridge_blobs SELECT *
	FROM unnest($23::bigint[], $24::text[], $25::bytea[]) AS b (thread, key, data)
	WHERE thread IN (TABLE won) ON CONFLICT DO NOTHING
)`

// commit gives writes one statement. If the server refuses that, as in a deadlock
// with another replica, or one of them panics, each is tried alone.
func (p *postgres) commit(writes []pendingWrite) {
	var won []int64
	err := contain.Call(func() (err error) {
		won, err = p.write(writes)
		return err
	})
	_, refused := errors.AsType[*pgconn.PgError](err)
	slices.Sort(won)
	for i, w := range writes {
		switch _, found := slices.BinarySearch(won, w.Ref); {
		case len(writes) > 1 && (refused || errors.Is(err, contain.ErrPanicked)):
			p.commit(writes[i : i+1])
		case err == nil && !found:
			tell(w.done, ErrConflict)
		default:
			tell(w.done, err)
		}
	}
}

func (p *postgres) write(writes []pendingWrite) (won []int64, err error) {
	threads, turns, records, blobs := newArrays(4, 2, 4), newArrays(5, 2, 1), newArrays(3, 0, 1), newArrays(1, 1, 1)
	for _, w := range writes {
		threads.add([]int64{w.Ref, w.Epoch, w.epoch, w.Updated.UnixMicro()}, []string{w.lease, w.Owner}, []byte(w.Principal), []byte(w.Agent), []byte(w.ID), w.Head)
		for _, t := range w.Turns {
			turns.add([]int64{w.Ref, int64(t.Seq), t.Updated.UnixMicro(), int64(t.Asks), t.Expires.UnixMicro()}, []string{t.ID, t.Status}, t.Head)
		}
		for _, r := range w.Records {
			records.add([]int64{w.Ref, int64(r.Turn), r.Epoch}, nil, r.Data)
		}
		for _, b := range w.Blobs {
			blobs.add([]int64{w.Ref}, []string{b.Key}, b.Data())
		}
	}
	text, ledgers := writeStatement, ledgerArrays(writes)
	if ledgers != nil {
		text = writeLedgerStatement
	}
	return fetch(context.Background(), p, column[int64], text, slices.Concat(threads.args(), turns.args(), records.args(), blobs.args(), ledgers)...)
}

// arrays holds rows by column, as unnest takes them: numbers, then texts, then bytes.
type arrays struct {
	numbers [][]int64
	texts   [][]string
	bytes   [][][]byte
}

func newArrays(numbers, texts, bytes int) arrays {
	return arrays{make([][]int64, numbers), make([][]string, texts), make([][][]byte, bytes)}
}

func (a arrays) add(numbers []int64, texts []string, bytes ...[]byte) {
	addRow(a.numbers, numbers)
	addRow(a.texts, texts)
	addRow(a.bytes, bytes)
}

func addRow[T any](columns [][]T, row []T) {
	for i, value := range row {
		columns[i] = append(columns[i], value)
	}
}

func (a arrays) args() []any {
	return appendEach(appendEach(appendEach(nil, a.numbers), a.texts), a.bytes)
}

func appendEach[T any](args []any, values []T) []any {
	for _, value := range values {
		args = append(args, value)
	}
	return args
}
