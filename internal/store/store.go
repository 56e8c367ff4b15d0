// Package store keeps threads. It knows their keys, owners and order; what they
// say is opaque bytes that belong to package bridge.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"agentbridge/internal/contain"
)

// ErrConflict means that the thread was changed by someone else since it was read.
var ErrConflict = errors.New("the thread was changed by another process")

var errClosed = errors.New("the store is closed")

func errNewer(version, known int) error {
	return fmt.Errorf("the store has version %d, from a newer release; this one reads up to version %d, and has left it untouched", version, known)
}

// tell gives a write's result to its caller, whose panic must not cost the other writes theirs.
func tell(done func(error), result error) { contain.Func(func() { done(result) })() }

// Store is shared by every process that opens the same data. It is safe for
// concurrent use, and applies one caller's operations on a thread in the order of the calls.
type Store interface {
	Webhooks
	Ledgers
	Asking

	// Thread returns a thread with its turns, as of one moment. One that does not exist has Epoch 0.
	Thread(ctx context.Context, key Key) (Thread, error)
	// KeyOf returns the key of the thread with this Ref, or the zero Key.
	KeyOf(ctx context.Context, ref int64) (Key, error)
	// Records returns the records of turns first to last that were written after
	// an epoch, by turn and then by epoch.
	Records(ctx context.Context, ref int64, first, last int, after int64) ([]Record, error)
	// RecordsSize is about how many bytes Records would return of those turns.
	RecordsSize(ctx context.Context, ref int64, first, last int) (int, error)
	// Blobs returns those of a thread's blobs that it finds, by key.
	Blobs(ctx context.Context, ref int64, keys []string) (map[string][]byte, error)
	// Threads lists threads, the most recently changed first. Those that are searched
	// for by words come by Ref, the highest first.
	Threads(ctx context.Context, query Query) ([]ListedThread, error)
	// Turns lists turns, the most recently changed first, and counts those that match.
	// A query that names its agent and statuses, or its thread, reads only what it returns.
	Turns(ctx context.Context, query Query) (page []ListedTurn, total int, err error)
	// Unindexed returns threads of the query's principal that changed up to a time, and
	// have not been indexed since.
	Unindexed(ctx context.Context, query Query, before time.Time) ([]Key, error)
	// Index replaces the words of threads, unless it has those of a later epoch.
	Index(ctx context.Context, entries []IndexEntry) error
	// OpenAsks adds up, by agent, the Asks of turns that expire after a time.
	OpenAsks(ctx context.Context, now time.Time) (map[string]int, error)

	// Write applies a change whole or not at all, then calls done, which must not
	// block. The change is made only if the thread still has the change's Epoch;
	// otherwise the error is ErrConflict.
	Write(change Change, done func(error))
	// Delete removes a thread that still has this epoch. Like Expire, it works on a full disk.
	Delete(ctx context.Context, ref, epoch int64) error
	// Expire removes threads that have no owner and were last changed before a time.
	Expire(ctx context.Context, before time.Time) (removed int, err error)

	// Self names this process as an owner. If it loses its lease, its writes are
	// refused until it has a new one, with another name.
	Self() string
	// Alive reports whether an owner still holds its lease.
	Alive(ctx context.Context, owner string) (bool, error)
	// Owned returns the keys of the threads that have an owner, by owner. It may
	// leave out those of other processes that are alive.
	Owned(ctx context.Context) (map[string][]Key, error)
	// Send leaves a letter for another process. It is delivered at most once.
	Send(ctx context.Context, owner string, letter []byte) error
	// Receive waits for the next letters to this process.
	Receive(ctx context.Context) ([][]byte, error)

	// Secret returns 32 random bytes, which are the same for every process that opens the data.
	Secret(ctx context.Context) ([]byte, error)

	// Check returns an error while the store cannot be written.
	Check(ctx context.Context) error
	// Close finishes the writes in progress and gives up the lease.
	Close() error
}

// Key names a thread.
type Key struct{ Principal, Agent, ID string }

// Thread is the stored state of a conversation.
type Thread struct {
	Key
	// Ref is a number for the thread, chosen by its first writer.
	Ref int64
	// Epoch counts the writes. Whoever writes fences off every earlier reader.
	Epoch int64
	// Owner is the process that is at work on the thread, if any.
	Owner   string
	Updated time.Time
	Head    []byte
	Turns   []Turn
}

// Queued is the Status of a turn that has not begun.
const Queued = "queued"

// Turn is the stored summary of a turn.
type Turn struct {
	// Seq is its place in the thread, from 0.
	Seq int
	// ID and Status are printable text.
	ID, Status string
	Updated    time.Time
	Head       []byte
	// Asks are open until Expires.
	Asks    int
	Expires time.Time
}

// Record is a stretch of a turn's log.
type Record struct {
	Turn int
	// Epoch is that of the write that added it, and is set by the store.
	Epoch int64
	Data  []byte
}

func joinPieces(pieces []Record) (records []Record) {
	for len(pieces) > 0 {
		record := pieces[0]
		var data [][]byte
		for ; len(pieces) > 0 && pieces[0].Turn == record.Turn && pieces[0].Epoch == record.Epoch; pieces = pieces[1:] {
			data = append(data, pieces[0].Data)
		}
		if len(data) > 1 {
			record.Data = slices.Concat(data...)
		}
		records = append(records, record)
	}
	return records
}

// Change is one write: the thread as it is to be, with the Epoch that it has now
// and only the Turns that are new or changed, and at most one record for each turn.
// A record may be given in pieces, which follow each other.
type Change struct {
	Thread
	Records []Record
	// Blobs that the thread has already are passed over.
	Blobs []Blob
	Ledger
}

// IndexEntry gives the words that a thread had at its Epoch. Each is made of letters and digits.
type IndexEntry struct {
	Thread
	Words []string
}
