package codec

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/nonblock"
	"agentbridge/model"
)

// A Stream says how a run is written as the body of a reply.
type Stream struct {
	// NewEncoder makes the encoder, which passes its losses to report.
	NewEncoder func(report func(model.Report)) Encoder
	// Header is laid over the headers of an SSE reply.
	Header http.Header
	// KeepAlive is what a quiet stream is sent. Default: an SSE comment.
	KeepAlive string
	// Replay sends the turn from its start. Otherwise its earlier runs only prime the encoder.
	Replay bool
	// Primed, if set, is called between the priming and the first event that is sent.
	Primed func()
	// Patience is how long the reply waits for the agent to refuse the run. Default: keep_alive.
	Patience time.Duration
	// Refuse writes a refusal, for a protocol that has a form for it. Default: [Refuse].
	Refuse func(http.ResponseWriter, error)
}

// Stream answers a request with a run. If the agent has refused the run with 401,
// 403 or 429, that is the reply's status. It returns when the run has ended or the client has left.
func (s *Server) Stream(w http.ResponseWriter, r *http.Request, run *bridge.Run, stream Stream) {
	keepAlive := s.Config().KeepAlive.Std()
	if refusal := run.Refusal(r.Context(), cmp.Or(stream.Patience, keepAlive)); refusal != nil {
		if stream.Refuse == nil {
			stream.Refuse = Refuse
		}
		run.Sent([]byte(refusal.Error()))
		stream.Refuse(w, refusal)
		return
	}
	from, sink := stream.begin(w, r, run, keepAlive)
	_ = run.Follow(r.Context(), from, sink) // it fails only if the client has left
}

// begin sets the headers and primes the encoder. It returns where the log is to be followed from, and what to do with it.
func (stream *Stream) begin(w http.ResponseWriter, r *http.Request, run *bridge.Run, keepAlive time.Duration) (int, bridge.Sink) {
	header := w.Header()
	header["Content-Type"] = []string{"text/event-stream"}
	header["Cache-Control"] = []string{"no-cache, no-transform"}
	header["X-Accel-Buffering"] = []string{"no"}
	for name, values := range stream.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}

	out := &streamWriter{w: w, control: http.NewResponseController(w), conn: nonblock.Of(r), keepAlive: stream.KeepAlive}
	if out.keepAlive == "" {
		out.keepAlive = frame.KeepAlive
	}
	priming := true
	out.encoder = stream.NewEncoder(func(report model.Report) {
		if !priming {
			run.Report(report)
		}
	})
	events, from := run.Log()
	if stream.Replay {
		from = 0
	}
	var discarded []byte
	if out.gatherer, _ = out.encoder.(Gatherer); out.gatherer != nil {
		out.gatherer.Gather() // all that primes has ended
	}
	for _, event := range events[:from] {
		discarded = out.encoder.Encode(discarded[:0], event)
	}
	if priming = false; stream.Primed != nil {
		stream.Primed()
	}
	if run.Witnessed() {
		if out.gatherer != nil {
			out.gatherer.Flush(nil)
		}
		out.encoder, out.gatherer = witnessed{out.encoder, run}, nil
	}

	sink := bridge.Sink{Write: out.write, KeepAlive: keepAlive}
	if out.conn != nil {
		sink.TryWrite = out.tryWrite
	}
	return from, sink
}

type witnessed struct {
	Encoder
	run *bridge.Run
}

func (w witnessed) Encode(dst []byte, event model.ChatEvent) []byte {
	encoded := w.Encoder.Encode(dst, event)
	w.run.Sent(encoded[len(dst):])
	return encoded
}

type streamWriter struct {
	w         http.ResponseWriter
	control   *http.ResponseController
	conn      *nonblock.Conn
	encoder   Encoder
	gatherer  Gatherer // the same encoder, if it is one
	keepAlive string
	backlog   bool
}

// writeSize is how much is encoded before it is written, which bounds what a
// client that has fallen behind costs.
const writeSize = 32 << 10

// Buffers are borrowed for each write, so an idle stream holds none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *streamWriter) write(events []model.ChatEvent) error {
	if s.backlog {
		if s.backlog = false; len(events) == 0 {
			return s.conn.Drain()
		}
		if err := s.conn.Drain(); err != nil {
			return err
		}
	}
	if len(events) == 0 {
		if _, err := s.w.Write([]byte(s.keepAlive)); err != nil {
			return err
		}
		return s.control.Flush()
	}
	if err := s.encode(events); err != nil {
		return err
	}
	if _, last := events[len(events)-1].(model.End); last {
		return nil // the server flushes as the handler returns, in one write with the end of the body
	}
	return s.control.Flush()
}

func (s *streamWriter) tryWrite(events []model.ChatEvent) bool {
	s.conn.Begin()
	if s.encode(events) == nil {
		_ = s.control.Flush() // no write fails between Begin and End
	}
	s.backlog = !s.conn.End()
	return !s.backlog
}

func (s *streamWriter) encode(events []model.ChatEvent) (err error) {
	borrowed := buffers.Get().(*[]byte)
	buffer := (*borrowed)[:0]
	if s.gatherer != nil {
		s.gatherer.Gather()
	}
	for i, event := range events {
		buffer = s.encoder.Encode(buffer, event)
		if s.gatherer != nil && i == len(events)-1 {
			buffer = s.gatherer.Flush(buffer)
		}
		if len(buffer) >= writeSize || i == len(events)-1 && len(buffer) > 0 {
			if _, err = s.w.Write(buffer); err != nil {
				break
			}
			buffer = buffer[:0]
		}
	}
	if cap(buffer) <= 4*writeSize {
		*borrowed = buffer
		buffers.Put(borrowed)
	}
	return err
}
