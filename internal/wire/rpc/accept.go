package rpc

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// Accept answers a request with a [WebSocket], or else with why it cannot. It does not check the origin.
func Accept(w http.ResponseWriter, r *http.Request, limit int, ping time.Duration) (Stream, error) {
	out := new(gatherer)
	conn, err := websocket.Accept(upgrade{w, out}, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	s := newSocket(conn, limit, ping)
	s.gatherer = out
	return s, nil
}

// An upgrade puts a gatherer between the library and the connection.
type upgrade struct {
	http.ResponseWriter
	out *gatherer
}

func (u upgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if gin, ok := u.ResponseWriter.(interface{ WriteHeaderNow() }); ok { // as the library would, if it saw that writer
		gin.WriteHeaderNow()
	}
	conn, buffers, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err == nil {
		u.out.conn = conn
		buffers.Writer.Reset(u.out)
	}
	return conn, buffers, err
}

// A gatherer sends several messages in one write. The library makes a system call for each.
type gatherer struct {
	conn io.Writer
	mu   sync.Mutex // the library writes pings and pongs from other goroutines
	held *bufio.Writer
}

var heldBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held != nil {
		return g.held.Write(p)
	}
	return g.conn.Write(p)
}

func (g *gatherer) hold() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = heldBuffers.Get().(*bufio.Writer)
	g.held.Reset(g.conn)
}

func (g *gatherer) release() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.held.Flush()
	g.held.Reset(nil)
	heldBuffers.Put(g.held)
	g.held = nil
	return err
}
