// Package stall cuts off a client that stops sending its request or reading its reply,
// and so would hold memory and a place for good. A client that is only slow goes on.
package stall

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

// Listen returns a listener whose connections fail a write that makes no headway for this long.
func Listen(l net.Listener, patience time.Duration) net.Listener { return listener{l, patience} }

type listener struct {
	net.Listener
	patience time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(*net.TCPConn); ok {
		return &conn{Conn: tcp, tcp: tcp, patience: l.patience}, nil
	}
	return accepted, err
}

type conn struct {
	net.Conn
	tcp      *net.TCPConn
	patience time.Duration
}

// checks is how often within its patience a write looks whether anything has left.
const checks = 4

func (c *conn) Write(p []byte) (written int, err error) {
	defer func() { _ = c.SetWriteDeadline(time.Time{}) }()
	for inVain := 0; inVain < checks; inVain++ {
		_ = c.SetWriteDeadline(time.Now().Add(c.patience / checks)) // the write reports a closed connection
		var n int
		n, err = c.Conn.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n > 0 {
			inVain = -1
		}
	}
	_ = c.tcp.SetLinger(0) // or the system would keep what is unsent
	return written, err
}

func (c *conn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *conn) SyscallConn() (syscall.RawConn, error) { return c.tcp.SyscallConn() }

// Guard gives a request's body the time first to begin, or to end if nobody reads it, and then
// patience for each further step. It also guards the writes of HTTP/2, which can stall on a healthy connection.
func Guard(w http.ResponseWriter, r *http.Request, first, patience time.Duration) (http.ResponseWriter, *http.Request) {
	control := http.NewResponseController(w)
	if r.ContentLength != 0 && control.SetReadDeadline(time.Now().Add(first)) == nil {
		r = r.WithContext(r.Context()) // the server looks at the body of its own
		r.Body = &body{ReadCloser: r.Body, control: control, patience: patience}
	}
	if r.ProtoMajor > 1 {
		w = &writer{ResponseWriter: w, control: control, patience: patience}
	}
	return w, r
}

// step is how many bytes count as headway.
const step = 32 << 10

type body struct {
	io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
	owed     int // bytes until the next step
	ended    bool
}

func (b *body) Read(p []byte) (int, error) {
	// Past the end, a deadline would cut the server's watch for a client that leaves.
	if b.owed <= 0 && !b.ended {
		b.owed = step
		_ = b.control.SetReadDeadline(time.Now().Add(b.patience)) // it has worked once
	}
	n, err := b.ReadCloser.Read(p)
	b.owed, b.ended = b.owed-n, err != nil
	return n, err
}

type writer struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) within(write func() error) error {
	_ = w.control.SetWriteDeadline(time.Now().Add(w.patience)) // every HTTP/2 server of Go's can
	defer func() { _ = w.control.SetWriteDeadline(time.Time{}) }()
	return write()
}

func (w *writer) Write(p []byte) (written int, err error) {
	for first := true; err == nil && (first || written < len(p)); first = false {
		err = w.within(func() error {
			n, err := w.ResponseWriter.Write(p[written:min(len(p), written+step)])
			written += n
			return err
		})
	}
	return written, err
}

func (w *writer) FlushError() error { return w.within(w.control.Flush) }

func (w *writer) Flush() { _ = w.FlushError() }
