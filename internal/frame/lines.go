// Package frame splits byte streams into the lines and server-sent events that
// the protocols are made of.
package frame

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ErrTooLong is wrapped by the error for a line or an event past the limit.
var ErrTooLong = errors.New("is longer than the limit")

// Lines reads lines that end in LF, CRLF or CR, and drops a byte order mark
// before the first. The last line needs no ending.
type Lines struct {
	scanner *bufio.Scanner
	limit   int
	clean   int  // bytes of the unfinished line that are known to hold no ending
	afterCR bool // the last line ended in CR, so an LF may still belong to it
	begun   bool
}

// NewLines reads lines of at most limit bytes from r.
func NewLines(r io.Reader, limit int) *Lines {
	l := &Lines{scanner: bufio.NewScanner(r), limit: limit}
	l.scanner.Buffer(nil, limit+2)
	l.scanner.Split(l.split)
	return l
}

// Next returns a line that is valid until the next call, or io.EOF after the last.
func (l *Lines) Next() ([]byte, error) {
	if !l.scanner.Scan() {
		switch err := l.scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return nil, tooLong("a line", l.limit)
		case err != nil:
			return nil, err
		default:
			return nil, io.EOF
		}
	}
	line := l.scanner.Bytes()
	if len(line) > l.limit {
		return nil, tooLong("a line", l.limit)
	}
	if !l.begun {
		l.begun, line = true, bytes.TrimPrefix(line, []byte("\uFEFF"))
	}
	return line, nil
}

func (l *Lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if l.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, l.clean)
	rest := data[from:]
	end := bytes.IndexByte(rest, '\n')
	if end >= 0 {
		rest = rest[:end]
	}
	if cr := bytes.IndexByte(rest, '\r'); cr >= 0 {
		end = cr
	}
	switch {
	case end >= 0:
		end += from
		l.clean, l.afterCR = 0, data[end] == '\r'
		return end + 1, data[start:end], nil
	case atEOF && len(data) > start:
		l.clean, l.afterCR = 0, false
		return len(data), data[start:], nil
	default:
		l.clean = len(data)
		return 0, nil, nil
	}
}

func tooLong(what string, limit int) error {
	return fmt.Errorf("%s %w of %d bytes", what, ErrTooLong, limit)
}
