package nonblock_test

import (
	"bytes"
	"errors"
	"net"
	"os"
	"testing"
	"testing/iotest"
	"time"

	"agentbridge/internal/wire/nonblock"
)

func TestReadAheadReadsLikeItsConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	near, err := net.Dial("tcp", listener.Addr().String())
	far, errFar := listener.Accept()
	if err = errors.Join(err, errFar); err != nil {
		t.Fatal(err)
	}
	conn := nonblock.ReadAhead(near)

	_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a quiet connection gave %v", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	sent := bytes.Repeat([]byte("0123456"), 20_000)
	go func() {
		_, _ = far.Write(sent)
		_ = far.Close()
	}()
	if err := errors.Join(iotest.TestReader(conn, sent), conn.Close()); err != nil {
		t.Errorf("%.300v", err)
	}
}
