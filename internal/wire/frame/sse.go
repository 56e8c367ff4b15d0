package frame

import (
	"bytes"
	"context"
	"errors"
	"io"

	"agentbridge/internal/memory"
)

// KeepAlive is an SSE comment, which every client ignores.
const KeepAlive = ": keep-alive\n\n"

// Events reads the data of server-sent events. No protocol here gives meaning to
// an event's name or id, so those are skipped, like comments.
type Events struct {
	lines *Lines
	data  []byte
	room  memory.Growth // for an event of many lines
}

// NewEvents reads events of at most limit bytes from r.
func NewEvents(r io.Reader, limit int) *Events {
	return &Events{lines: NewLines(r, limit)}
}

// Next returns data that is valid until the next call, or io.EOF after the last.
// An event that lacks only its closing blank line counts, since editors trim it.
func (e *Events) Next() ([]byte, error) {
	e.room.Release()
	if e.data = e.data[:0]; cap(e.data) > memory.Small {
		e.data = nil
	}
	for {
		line, err := e.lines.Next()
		if len(line) == 0 && len(e.data) > 1 && (err == nil || errors.Is(err, io.EOF)) {
			return e.data[:len(e.data)-1], nil
		}
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			e.data = e.data[:0]
		}
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			if err := e.room.Reach(context.Background(), len(e.data), memory.Copies); err != nil {
				return nil, NoRoom{err}
			}
			e.data = append(append(e.data, bytes.TrimPrefix(value, []byte(" "))...), '\n')
		}
		if len(e.data) > e.lines.limit {
			return nil, tooLong("an event", e.lines.limit)
		}
	}
}
