package frame

import "io"

// Reader joins lines into a stream again, each with an LF, for a library that does
// its own reading. It calls next only once the line before has been read.
func Reader(next func() ([]byte, error)) io.Reader { return &lineReader{next: next} }

type lineReader struct {
	next func() ([]byte, error)
	rest []byte
	open bool // the line's LF is still to be read
}

func (r *lineReader) Read(p []byte) (n int, err error) {
	if !r.open {
		if r.rest, err = r.next(); err != nil {
			return 0, err
		}
		r.open = true
	}
	n = copy(p, r.rest)
	if r.rest = r.rest[n:]; n < len(p) {
		p[n], r.open = '\n', false
		n++
	}
	return n, nil
}
