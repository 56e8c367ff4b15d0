// Package frame splits byte streams into the lines and server-sent events that
// the protocols are made of.
package frame

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"agentbridge/internal/memory"
)

// ErrTooLong is wrapped by the error for a line or an event past the limit.
var ErrTooLong = errors.New("is longer than the limit")

// NoRoom is the error for a line that the budget of memory refuses. It counts as [ErrTooLong].
type NoRoom struct{ Refusal error }

func (e NoRoom) Error() string { return e.Refusal.Error() }

func (e NoRoom) Unwrap() []error { return []error{e.Refusal, ErrTooLong} }

// The buffer starts small, since most streams are idle or slow, and grows while
// reads fill it. Only a long line takes it past busyBuffer.
const (
	firstBuffer = 512
	busyBuffer  = 32 << 10
)

// Lines reads lines that end in LF, CRLF or CR, and drops a byte order mark
// before the first. The last line needs no ending.
type Lines struct {
	reader io.Reader
	limit  int
	buffer []byte
	// The next line begins at start, and has no ending before searched.
	start, searched int
	afterCR         bool // the last line ended in CR, so an LF may still belong to it
	begun           bool
	err             error
	room            memory.Growth // for a long line
}

// NewLines reads lines of at most limit bytes from r.
func NewLines(r io.Reader, limit int) *Lines { return &Lines{reader: r, limit: limit} }

// Next returns a line that is valid until the next call, or io.EOF after the last.
// A line that another error cuts short is not returned.
func (l *Lines) Next() ([]byte, error) {
	l.room.Release()
	for {
		if l.afterCR && l.start < len(l.buffer) {
			if l.afterCR = false; l.buffer[l.start] == '\n' {
				l.start, l.searched = l.start+1, l.start+1
			}
		}
		end := lineEnd(l.buffer[l.searched:])
		l.searched += end
		line := l.buffer[l.start:l.searched]
		switch {
		case len(line) > l.limit:
			return nil, tooLong("a line", l.limit)
		case l.searched < len(l.buffer):
			l.afterCR = l.buffer[l.searched] == '\r'
			l.searched++
		case l.err == nil:
			if err := l.room.Reach(context.Background(), len(line), memory.Copies); err != nil {
				return nil, NoRoom{err}
			}
			l.fill()
			continue
		case len(line) == 0 || !errors.Is(l.err, io.EOF):
			return nil, l.err
		}
		if l.start = l.searched; !l.begun {
			l.begun, line = true, bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		return line, nil
	}
}

// Discard follows [ErrTooLong]: it drops that line, and returns a copy of its first n bytes.
func (l *Lines) Discard(n int) (head []byte) {
	head = bytes.Clone(l.buffer[l.start:min(l.start+n, l.searched)])
	for l.searched == len(l.buffer) && l.err == nil {
		l.start = l.searched
		l.fill()
		l.searched += lineEnd(l.buffer[l.searched:])
	}
	if l.searched < len(l.buffer) {
		l.afterCR = l.buffer[l.searched] == '\r'
		l.searched++
	}
	l.start, l.begun = l.searched, true
	return head
}

// lineEnd returns the index of the first CR or LF, or else the length.
func lineEnd(data []byte) int {
	if lf := bytes.IndexByte(data, '\n'); lf >= 0 {
		data = data[:lf]
	}
	if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
		return cr
	}
	return len(data)
}

func (l *Lines) fill() {
	rest, size := l.buffer[l.start:], cap(l.buffer)
	switch filled := len(l.buffer) == size; {
	case filled && size < busyBuffer:
		size = max(4*size, firstBuffer)
	case len(rest) == size:
		size = min(2*size, l.limit+1)
	case size > busyBuffer && len(rest) < firstBuffer:
		size = busyBuffer // the long line is over
	}
	if size != cap(l.buffer) {
		l.buffer = append(make([]byte, 0, size), rest...)
	} else if l.start > 0 {
		l.buffer = append(l.buffer[:0], rest...)
	}
	l.start, l.searched = 0, len(l.buffer)
	n, err := l.reader.Read(l.buffer[len(l.buffer):size])
	l.buffer, l.err = l.buffer[:len(l.buffer)+n], err
}

func tooLong(what string, limit int) error {
	return fmt.Errorf("%s %w of %d bytes", what, ErrTooLong, limit)
}
