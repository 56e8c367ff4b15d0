package codectest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// A Socket is a JSON-RPC client on a WebSocket that shows what it gets as text.
type Socket struct {
	t    testing.TB
	conn *websocket.Conn
	last int
}

// Connect opens a socket until the test ends. Headers are names and values in turn.
func Connect(t testing.TB, url string, headers ...string) *Socket {
	t.Helper()
	header := http.Header{}
	for i := 0; i < len(headers); i += 2 {
		header.Set(headers[i], headers[i+1])
	}
	conn, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // the connection owns the body
	if err != nil {
		t.Fatal(err)
	}
	s := &Socket{t: t, conn: conn}
	t.Cleanup(s.Close)
	return s
}

// Close drops the connection.
func (s *Socket) Close() { _ = s.conn.CloseNow() }

// Send writes one message.
func (s *Socket) Send(message string) {
	s.t.Helper()
	if err := s.conn.Write(s.t.Context(), websocket.MessageText, []byte(message)); err != nil {
		s.t.Fatal(err)
	}
}

// Start sends a request, and returns how its response will name it.
func (s *Socket) Start(method, params string) string {
	s.t.Helper()
	s.last++
	id := fmt.Sprintf(`"id":"r%d"`, s.last)
	s.Send(fmt.Sprintf(`{"jsonrpc":"2.0",%s,"method":%q,"params":%s}`, id, method, params))
	return id
}

// Call sends a request, and returns all that comes until its response has.
func (s *Socket) Call(method, params string) string {
	s.t.Helper()
	return s.Until(s.Start(method, params))
}

// Until returns the messages up to the first that has this text, one to a line.
func (s *Socket) Until(text string) (lines string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 30*time.Second)
	defer cancel()
	for !strings.Contains(lines, text) {
		_, message, err := s.conn.Read(ctx)
		if err != nil {
			s.t.Fatalf("%v, with no %s in:\n%s", err, text, lines)
		}
		lines += string(message) + "\n"
	}
	return lines
}
