package nonblock

import (
	"io"
	"net"
	"sync"
	"syscall"
)

// ReadAhead makes small reads from a TCP connection cheap. It reads into a large
// buffer that it borrows only while there is data, so a quiet connection holds none.
func ReadAhead(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok || !supported {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	r := &aheadConn{Conn: conn, raw: raw}
	r.attempt = r.readOnce
	return r
}

type aheadBuffer [32 << 10]byte

var aheadBuffers = sync.Pool{New: func() any { return new(aheadBuffer) }}

// An aheadConn has one reader at a time.
type aheadConn struct {
	net.Conn
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, so that a read allocates nothing
	buffer  *aheadBuffer
	unread  []byte
	err     error
}

func (c *aheadConn) Read(p []byte) (int, error) {
	if c.buffer == nil {
		if err := c.raw.Read(c.attempt); err != nil {
			return 0, err
		}
		if c.err != nil {
			return 0, c.err
		}
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		aheadBuffers.Put(c.buffer)
		c.buffer, c.unread = nil, nil
	}
	return n, nil
}

// readOnce reports false if there is nothing to read yet.
func (c *aheadConn) readOnce(fd uintptr) bool {
	buffer := aheadBuffers.Get().(*aheadBuffer)
	n, err := read(fd, buffer[:])
	if n > 0 {
		c.buffer, c.unread = buffer, buffer[:n]
		return true
	}
	aheadBuffers.Put(buffer)
	switch err { //nolint:errorlint // it is a bare Errno
	case syscall.EINTR:
		return c.readOnce(fd)
	case syscall.EAGAIN:
		return false
	case nil:
		c.err = io.EOF
	default:
		c.err = &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	}
	return true
}
