package bridge

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"agentbridge/internal/memory"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// A loading reads logs from the store, within the budget of memory.
type loading struct {
	bridge *Bridge
	ref    int64
	depth  depth
	// turns says which turns are wanted. Nil means all.
	turns func(seq int) bool
	// standIn, if set, gives what stands for a file that is left in the store; see [model.Call.DeferFiles].
	standIn model.StandIn
	// essential says that the thread cannot go on without this, so it is not refused for its size alone.
	essential bool
}

// A depth is how much of a log is needed. Large values beyond that are left out.
type depth int

const (
	everything depth = iota
	// conversation leaves out state and progress, and of the agent's own copies all but the last.
	conversation
	words
)

// How many times their size a reader takes of what it has loaded, by the time that it has sent it on.
const (
	textCopies = 5
	jsonCopies = 2
)

// smallestDeferred is the size from which a file is worth a read of its own.
const smallestDeferred = 32 << 10

func (l loading) admit(ctx context.Context, need int) error {
	if l.essential {
		need = min(need, memory.Process.Most())
	}
	_, err := memory.Process.Admit(ctx, need)
	return err
}

// records returns those of turns first to last.
func (l loading) records(ctx context.Context, first, last int) ([]store.Record, error) {
	size, err := l.bridge.store.RecordsSize(ctx, l.ref, first, last)
	if err != nil {
		return nil, storeFailed(err)
	}
	if err := l.admit(ctx, size*textCopies); err != nil {
		return nil, err
	}
	records, err := l.bridge.store.Records(ctx, l.ref, first, last, 0)
	if err != nil {
		return nil, storeFailed(err)
	}
	return records, nil
}

// logs returns the logs of a thread's first n turns.
func (l loading) logs(ctx context.Context, n int) ([][]model.ChatEvent, error) {
	if n == 0 {
		return nil, nil
	}
	stored, err := l.records(ctx, 0, n-1)
	if err != nil {
		return nil, err
	}
	stored = slices.DeleteFunc(stored, func(r store.Record) bool { return l.turns != nil && !l.turns(r.Turn) })
	logs, readers := make([][]model.ChatEvent, n), make([]logReader, n)
	err = l.each(ctx, stored, func(r record, values [][]byte) (err error) {
		logs[r.turn], err = readers[r.turn].read(logs[r.turn], r, values)
		return err
	})
	for i := range logs {
		logs[i] = thin(logs[i])
	}
	return logs, err
}

// log returns the log of one turn as it was at an epoch.
func (l loading) log(ctx context.Context, seq int, until int64) (*log, error) {
	stored, err := l.records(ctx, seq, seq)
	if err != nil {
		return nil, err
	}
	loaded := new(log)
	events, err := l.extend(ctx, loaded, slices.DeleteFunc(stored, func(r store.Record) bool { return r.Epoch > until }))
	loaded.events = slices.Clip(thin(events))
	return loaded, err
}

// extend returns a log's events with those of further records, and notes how far it has been read.
func (l loading) extend(ctx context.Context, to *log, stored []store.Record) ([]model.ChatEvent, error) {
	if len(stored) == 0 {
		return to.events, nil
	}
	events, reader := to.events, to.reader.clone()
	err := l.each(ctx, stored, func(r record, values [][]byte) (err error) {
		events, err = reader.read(events, r, values)
		return err
	})
	if err != nil {
		return nil, err
	}
	to.reader, to.stored = reader, stored[len(stored)-1].Epoch
	return events, nil
}

func (l logReader) clone() logReader {
	l.bases, l.compactor.latest = maps.Clone(l.bases), maps.Clone(l.compactor.latest)
	return l
}

// each calls read with each record and its large values. A value that several have is loaded once.
func (l loading) each(ctx context.Context, stored []store.Record, read func(record, [][]byte) error) (err error) {
	records := make([]record, len(stored))
	for i, r := range stored {
		if records[i], err = openRecord(r.Turn, r.Data); err != nil {
			return err
		}
	}
	loaded, need := l.choose(records)
	if err := l.admit(ctx, need); err != nil {
		return err
	}
	for _, r := range records {
		values := make([][]byte, len(r.Values))
		for i, v := range r.Values {
			value, wanted := loaded[v]
			if wanted && value == nil {
				if value, err = l.value(ctx, v); err != nil {
					return err
				}
				loaded[v] = value
			}
			values[i] = value
		}
		if err := read(r, values); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the large values that are wanted, and the memory that they will take.
func (l loading) choose(records []record) (wanted map[largeValue][]byte, need int) {
	lastCopies := map[use]largeValue{}
	want := func(v largeValue) {
		if wanted == nil {
			wanted = map[largeValue][]byte{}
		}
		_, again := wanted[v]
		wanted[v] = nil
		switch {
		case l.defers(v):
		case v.Use == ofFile: // which is sent as often as it occurs
			need += v.Size * textCopies
		case !again:
			need += v.Size * jsonCopies
		}
	}
	for _, r := range records {
		for _, v := range r.Values {
			switch {
			case l.depth == everything:
				want(v)
			case l.depth == words, v.Use == ofState, v.Use == ofProgress:
			case strings.HasPrefix(string(v.Use), string(ofCopy)):
				lastCopies[v.Use] = v
			default:
				want(v)
			}
		}
	}
	for _, v := range lastCopies {
		want(v)
	}
	return wanted, need
}

func (l loading) defers(v largeValue) bool {
	return l.standIn != nil && v.Decoded && v.Size >= smallestDeferred
}

func (l loading) value(ctx context.Context, v largeValue) ([]byte, error) {
	if l.defers(v) {
		return []byte(l.standIn(v.Size, func() io.Reader { return &valueReader{ctx: ctx, loading: l, value: v, keys: v.keys()} })), nil
	}
	return l.appendBlobs(ctx, make([]byte, 0, v.Size), v, v.keys())
}

func (l loading) appendBlobs(ctx context.Context, value []byte, v largeValue, keys []string) ([]byte, error) {
	for some := range slices.Chunk(keys, 32) {
		blobs, err := l.bridge.store.Blobs(ctx, l.ref, some)
		if err != nil {
			return nil, storeFailed(err)
		}
		for _, key := range some {
			if blobs[key] == nil {
				return nil, storeFailed(errors.New("part of the thread is missing; it may have just been deleted"))
			}
			value = v.appendBlob(value, blobs[key])
		}
	}
	return value, nil
}

// A valueReader reads a large value from the store, one blob at a time.
type valueReader struct {
	ctx            context.Context
	loading        loading
	value          largeValue
	keys           []string
	buffer, unread []byte
}

func (r *valueReader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if len(r.keys) == 0 {
			return 0, io.EOF
		}
		if r.buffer, err = r.loading.appendBlobs(r.ctx, r.buffer[:0], r.value, r.keys[:1]); err != nil {
			return 0, err
		}
		r.keys, r.unread = r.keys[1:], r.buffer
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
