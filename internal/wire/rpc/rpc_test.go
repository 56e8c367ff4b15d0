package rpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

const limit = 2000

// untidy is what a peer sends in reply to two calls.
var untidy = []string{
	"Starting up...",
	"",
	`{"level":"info","method":"GET","id":1}`,
	`[{"jsonrpc":"2.0","method":"batch"}]`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}`,
	`{"jsonrpc":"2.0","id":-5,"result":1}`,
	`{"jsonrpc":"2.0","method":"a","params":{"z":1,"a":12345678901234567890}}`,
	`{"jsonrpc":"2.0","id":"x","method":"long","params":"` + strings.Repeat("x", 40*limit) + `"}`,
	`{"jsonrpc":"2.0","id":-1,"method":"b"}`,
	`{"jsonrpc":"2.0","id":2,"result":"` + strings.Repeat("x", limit) + `"}`,
	`{"jsonrpc":"2.0","id":1,"result":{"ok":true},"error":null}`,
}

func checkUntidy(t *testing.T, stream Stream) {
	t.Helper()
	var got []string
	c := Open(stream, Peer{
		Handle: func(_ *Conn, m *Message) { got = append(got, fmt.Sprintf("%s %s %s", m.Method, m.ID, m.Params)) },
		Skipped: func(_ *Conn, _ []byte, why error) {
			if long, ok := errors.AsType[*TooLong](why); ok {
				got = append(got, "too long "+string(long.ID()))
			} else {
				got = append(got, "skipped")
			}
		},
	})
	defer c.Close()
	first, second := c.Start("first", []byte(`{}`)), c.Start("second", []byte(`{}`))
	if _, err := second.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "longer than the limit") {
		t.Errorf("a long response gave %v", err)
	}
	if result, err := first.Wait(t.Context()); string(result) != `{"ok":true}` {
		t.Errorf("the result is %s, %v", result, err)
	}
	want := []string{"skipped", "skipped", "skipped", `a  {"z":1,"a":12345678901234567890}`, `too long "x"`, "b -1 "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	<-c.Done()
	if _, err := c.Call(t.Context(), "late", []byte(`{}`)); !errors.Is(err, ErrClosed) {
		t.Errorf("a call after the end gave %v", err)
	}
}

func TestLines(t *testing.T) {
	fromPeer, peerOut := io.Pipe()
	peerIn, toPeer := io.Pipe()
	go func() {
		requests := bufio.NewScanner(peerIn)
		_, _ = requests.Scan(), requests.Scan()
		_, _ = io.WriteString(peerOut, strings.Join(untidy, "\r\n"))
		_ = peerOut.Close()
	}()
	checkUntidy(t, Lines(fromPeer, toPeer, limit))
}

func TestWebSocket(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		peer := WebSocket(conn, limit, time.Hour)
		_, _ = peer.Read()
		_, _ = peer.Read()
		_ = conn.Write(r.Context(), websocket.MessageBinary, []byte("ignored"))
		_ = peer.Write([]byte(strings.Join(untidy, "\n") + "\n"))
		_ = peer.Close()
	}))
	defer server.Close()
	conn, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // the connection owns the body
	if err != nil {
		t.Fatal(err)
	}
	checkUntidy(t, WebSocket(conn, limit, time.Millisecond))
}

// Whatever comes, and wherever the limit cuts it, the line after it is read.
func FuzzLines(f *testing.F) {
	for _, line := range untidy {
		f.Add(line[:min(len(line), 300)], uint8(40))
	}
	f.Fuzz(func(t *testing.T, before string, limit uint8) {
		const last = `{"method":"last"}`
		var method string
		c := Open(Lines(strings.NewReader(before+"\n"+last), io.Discard, len(last)+int(limit)), Peer{
			Bare: true, Handle: func(_ *Conn, m *Message) { method = m.Method }, Skipped: func(*Conn, []byte, error) {},
		})
		if <-c.Done(); method != "last" {
			t.Errorf("the last method is %q", method)
		}
	})
}

func TestLargeMessagesOnLines(t *testing.T) {
	fromPeer, peerOut := io.Pipe()
	peerIn, toPeer := io.Pipe()
	var kept [][]byte
	peer := Open(Lines(peerIn, peerOut, 1<<21), Peer{Handle: func(c *Conn, m *Message) {
		kept = append(kept, Keep(m.Params))
		c.Reply(m.ID, []byte("{}"))
	}})
	c := Open(Lines(fromPeer, toPeer, limit), Peer{})
	defer peer.Close()
	defer c.Close()

	contents := []string{strings.Repeat("A", 1<<20), "BBBB", strings.Repeat("C", 1<<20), strings.Repeat("D", 1<<20)}
	for _, content := range contents {
		var files standin.Files
		if _, err := c.StartWith("m", jsonx.Quote(files.File(model.File{Base64: content}).Base64), &files).Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	for i, content := range contents {
		if string(kept[i]) != `"`+content+`"` {
			t.Errorf("message %d became %.50s", i, kept[i])
		}
	}
}

func TestAHandlerThatPanicsEndsOnlyItsConnection(t *testing.T) {
	in, peer := io.Pipe()
	defer func() { _ = peer.Close() }()
	c := Open(Lines(in, io.Discard, limit), Peer{Handle: func(*Conn, *Message) { panic("odd data") }})
	pending := c.Start("first", []byte(`{}`))
	_, _ = io.WriteString(peer, `{"jsonrpc":"2.0","method":"a"}`+"\n")
	if _, err := pending.Wait(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("the call that was waiting gave %v", err)
	}
}
