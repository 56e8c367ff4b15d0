package rpc_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"agentbridge/internal/wire/rpc"
)

// counting counts the writes to its connections.
type counting struct {
	net.Listener
	writes atomic.Int64
}

func (l *counting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countedConn{conn, &l.writes}, err
}

type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestMessagesThatAreSentTogetherShareAWrite(t *testing.T) {
	var messages []string
	for i := range 100 {
		messages = append(messages, strconv.Itoa(i))
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stream, err := rpc.Accept(w, r, 100, rpc.PingTime)
		if err == nil {
			err = stream.Write([]byte(strings.Join(messages, "\n") + "\n"))
			_, _ = stream.Read() // until the client has left
			_ = stream.Close()
		}
		if err != nil {
			t.Error(err)
		}
	}))
	listener := &counting{Listener: server.Listener}
	server.Listener = listener
	server.Start()
	defer server.Close()

	conn, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // the library does
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	for _, want := range messages {
		if _, got, err := conn.Read(t.Context()); string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	if writes := listener.writes.Load(); writes != 2 {
		t.Errorf("the handshake and the messages took %d writes", writes)
	}
}
