// Package nonblock lets a goroutine write an HTTP response that another one serves,
// with no risk of blocking on a slow client. The goroutine that reads an agent can
// then pass each token on itself, instead of waking the handler for it. It also reads
// from agents in large pieces, with no buffer held while it waits.
//
// With 200 streams of 50 tokens a second, a token costs a quarter less CPU for the
// writes (47 µs against 63), and a seventh less for the reads (47 against 56).
package nonblock

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// Listen wraps the TCP connections of l. The server must also use [ConnContext].
func Listen(l net.Listener) net.Listener { return listener{l} }

// A socket is a TCP connection, or a wrapper of one.
type socket interface {
	syscall.Conn
	CloseWrite() error
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	tcp, ok := conn.(socket)
	if !ok || !supported {
		return conn, err
	}
	c := &Conn{Conn: conn, tcp: tcp}
	c.attempt = c.writeOnce
	c.raw, err = tcp.SyscallConn()
	return c, err
}

type connKey struct{}

// ConnContext is for the field of http.Server.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// Of returns the connection that r has to itself, or nil.
func Of(r *http.Request) *Conn {
	if r.ProtoMajor != 1 {
		return nil
	}
	conn, _ := r.Context().Value(connKey{}).(*Conn)
	return conn
}

// Conn is a connection whose writes can be kept from blocking.
type Conn struct {
	net.Conn
	tcp socket
	raw syscall.RawConn

	mu       sync.Mutex
	gathered *[]byte // is set from Begin to End
	backlog  []byte
	// These pass through attempt, which is made once so that a write allocates nothing.
	attempt func(fd uintptr) bool
	pending []byte
}

// Buffers are borrowed for each write, so an idle connection holds none.
var writeBuffers = sync.Pool{New: func() any { return new([]byte) }}

const largestPooled = 128 << 10

// Begin makes writes return at once, and gathers them: the server cuts a chunk into
// several, and each would cost a system call and a packet.
func (c *Conn) Begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathered = writeBuffers.Get().(*[]byte)
}

// End sends as much as the socket takes, and reports whether that was everything.
// If not, call Drain. Writes block again.
func (c *Conn) End() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending = *c.gathered; len(c.backlog) == 0 && len(c.pending) > 0 {
		_ = c.raw.Write(c.attempt) // Drain meets the same error
	}
	c.backlog = append(c.backlog, c.pending...)
	if *c.gathered = (*c.gathered)[:0]; cap(*c.gathered) <= largestPooled {
		writeBuffers.Put(c.gathered)
	}
	c.gathered, c.pending = nil, nil
	return len(c.backlog) == 0
}

// Drain blocks until what was kept has been sent.
func (c *Conn) Drain() error {
	_, err := c.Write(nil)
	return err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered != nil {
		*c.gathered = append(*c.gathered, p...)
		return len(p), nil
	}
	if backlog := c.backlog; len(backlog) > 0 {
		c.backlog = nil
		if _, err := c.Conn.Write(backlog); err != nil {
			return 0, err
		}
	}
	if len(p) == 0 {
		return 0, nil
	}
	return c.Conn.Write(p)
}

func (c *Conn) writeOnce(fd uintptr) bool {
	c.pending = c.pending[max(0, write(fd, c.pending)):]
	return true
}

// CloseWrite lets the server send an early refusal without the client losing it to a reset.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }
