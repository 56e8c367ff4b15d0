package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/coder/websocket"

	"agentbridge/internal/contain"
	"agentbridge/internal/memory"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

// stallTime is how long a peer may take nothing, or leave a ping unanswered.
const stallTime = time.Minute

// A Stream carries whole messages.
type Stream interface {
	// Read returns a message that is valid until the next call, or for good if it is longer
	// than keptBuffer. It can be called again after a [*TooLong].
	Read() ([]byte, error)
	// Write sends messages that each end in a line break. Only one call is made at a time.
	Write(lines []byte) error
	// WritePieces is like Write, for one message with no line break.
	WritePieces(pieces [][]byte) error
	Close() error
}

// keptBuffer is the size of the largest message whose memory a stream uses again.
const keptBuffer = 64 << 10

// Keep returns a part of a message in memory that outlasts the next read.
func Keep(part []byte) []byte {
	if len(part) > keptBuffer {
		return part
	}
	return bytes.Clone(part)
}

// Lines is a stream with one message of at most limit bytes to a line. Closing it
// closes w, if that can be closed.
func Lines(r io.Reader, w io.Writer, limit int) Stream {
	return &lines{frame.NewLines(r, limit), w, limit}
}

type lines struct {
	in    *frame.Lines
	out   io.Writer
	limit int
}

func (l *lines) Read() ([]byte, error) {
	line, err := l.in.Next()
	if errors.Is(err, frame.ErrTooLong) {
		full, _ := errors.AsType[frame.NoRoom](err)
		return nil, &TooLong{Limit: l.limit, Head: l.in.Discard(headSize), NoRoom: full.Refusal}
	}
	if len(line) > keptBuffer {
		line = bytes.Clone(line)
	}
	return line, err
}

func (l *lines) Write(lines []byte) error {
	if out, ok := l.out.(interface{ SetWriteDeadline(time.Time) error }); ok {
		_ = out.SetWriteDeadline(time.Now().Add(stallTime)) // not every file can have one
	}
	_, err := l.out.Write(lines)
	return err
}

func (l *lines) WritePieces(pieces [][]byte) error {
	for _, piece := range pieces {
		if err := l.Write(piece); err != nil {
			return err
		}
	}
	return l.Write([]byte("\n"))
}

func (l *lines) Close() error {
	if out, ok := l.out.(io.Closer); ok {
		return out.Close()
	}
	return nil
}

// PingTime is the usual time between the pings of a [WebSocket].
const PingTime = 30 * time.Second

// WebSocket is a stream with one JSON value of at most limit bytes to a text message. It
// pings the peer at an interval, which keeps proxies from closing it and finds a dead one.
func WebSocket(conn *websocket.Conn, limit int, ping time.Duration) Stream {
	return newSocket(conn, limit, ping)
}

func newSocket(conn *websocket.Conn, limit int, ping time.Duration) *socket {
	conn.SetReadLimit(-1) // the library would close the connection, and with it every other session
	s := &socket{conn: conn, limit: limit}
	s.pinger = time.AfterFunc(stallTime, contain.Func(func() {
		ctx, cancel := context.WithTimeout(context.Background(), stallTime)
		defer cancel()
		if conn.Ping(ctx) == nil {
			s.pinger.Reset(ping)
		} else {
			_ = conn.CloseNow()
		}
	}))
	s.stalled = time.AfterFunc(stallTime, contain.Func(func() { _ = conn.CloseNow() }))
	s.stalled.Stop()
	s.pinger.Reset(ping)
	return s
}

type socket struct {
	conn            *websocket.Conn
	limit           int
	pinger, stalled *time.Timer
	buffer          bytes.Buffer
	limited         io.LimitedReader
	budgeted        memory.Reader
	gatherer        *gatherer // is nil on the side that has dialled
}

func (s *socket) Read() ([]byte, error) {
	for {
		if s.buffer.Reset(); s.buffer.Cap() > keptBuffer {
			s.buffer = bytes.Buffer{}
		}
		kind, message, err := s.conn.Reader(context.Background())
		if err != nil {
			return nil, err
		}
		s.budgeted = memory.Reader{Context: context.Background(), From: message}
		s.limited = io.LimitedReader{R: &s.budgeted, N: int64(s.limit) + 1}
		_, noRoom := s.buffer.ReadFrom(&s.limited)
		if _, refused := errors.AsType[*model.Error](noRoom); noRoom != nil && !refused {
			return nil, noRoom
		}
		data := s.buffer.Bytes()
		if len(data) > s.limit || noRoom != nil {
			if _, err := io.Copy(io.Discard, message); err != nil {
				return nil, err
			}
			return nil, &TooLong{Limit: s.limit, Head: bytes.Clone(data[:min(len(data), headSize)]), NoRoom: noRoom}
		}
		if kind == websocket.MessageText {
			return data, nil
		}
	}
}

func (s *socket) Write(lines []byte) (err error) {
	s.stalled.Reset(stallTime)
	defer s.stalled.Stop()
	if s.gatherer != nil {
		s.gatherer.hold()
		defer func() { err = errors.Join(err, s.gatherer.release()) }()
	}
	for line := range bytes.Lines(lines) {
		if err := s.conn.Write(context.Background(), websocket.MessageText, line[:len(line)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *socket) WritePieces(pieces [][]byte) error {
	s.stalled.Reset(stallTime)
	defer s.stalled.Stop()
	message, err := s.conn.Writer(context.Background(), websocket.MessageText)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if _, err := message.Write(piece); err != nil {
			return err
		}
	}
	return message.Close()
}

func (s *socket) Close() error {
	s.pinger.Stop()
	return s.conn.Close(websocket.StatusNormalClosure, "")
}
