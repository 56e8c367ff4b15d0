package capture

import (
	"bytes"
	"container/list"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Tap takes what an agent sends for one thread. A nil tap does nothing, and that
// is all there is when capture is off. Give it only what is that thread's own: a
// connection that threads share must be tapped after its messages have been routed.
type Tap struct {
	recorder *Recorder
	key      bridge.ThreadKey

	// The recorder's lock guards these.
	place   *list.Element
	runs    []*Run
	current string
	filter  filter
	size    int
}

type tapKey struct{}

// From returns the tap of the call that ctx belongs to.
func From(ctx context.Context) *Tap {
	t, _ := ctx.Value(tapKey{}).(*Tap)
	return t
}

// Without returns a context with no tap, for traffic that is not one thread's own.
func Without(ctx context.Context) context.Context {
	return context.WithValue(ctx, tapKey{}, (*Tap)(nil))
}

func (t *Tap) run(id string) *Run {
	for _, run := range t.runs {
		if run.ID == id {
			return run
		}
	}
	return nil
}

// Frame records one frame.
func (t *Tap) Frame(data []byte) {
	if t != nil {
		t.record(Frame{Kind: fromAgent, Data: string(data)})
	}
}

func (t *Tap) record(frame Frame) {
	t.recorder.mu.Lock()
	defer t.recorder.mu.Unlock()
	t.recorder.keep(t, t.run(t.current), frame)
}

// Message records a JSON-RPC request or notification that has been taken apart.
func (t *Tap) Message(id []byte, method string, params []byte) {
	if t != nil {
		t.Frame(jsonx.Open(nil).String("jsonrpc", "2.0").Raw("id", id).String("method", method).Raw("params", params).Close())
	}
}

// Result records the answer to a JSON-RPC call. The connection keeps the call's id to itself, so it is given as 0.
func (t *Tap) Result(result any, err error) {
	if t != nil {
		answer := jsonx.Open(nil).String("jsonrpc", "2.0").Raw("id", []byte("0"))
		if err != nil {
			answer = answer.Raw("error", jsonx.Open(nil).String("message", err.Error()).Close())
		} else {
			data, _ := json.Marshal(result) // it came from JSON
			answer = answer.Raw("result", data)
		}
		t.Frame(answer.Close())
	}
}

// Event stands for a frame of an agent that runs in this process, and so sends none.
func (t *Tap) Event(event model.ChatEvent) {
	if t == nil || event == nil {
		return
	}
	data, _ := json.Marshal(event) // what has no JSON is shown by its name alone
	var fields map[string]any
	_ = json.Unmarshal(data, &fields)
	data, _ = json.Marshal(withoutZeros(fields))
	t.Frame(jsonx.Open(nil).String("event", reflect.TypeOf(event).Name()).Merge(data).Close())
}

// withoutZeros leaves the agent's own JSON as it is.
func withoutZeros(fields map[string]any) map[string]any {
	maps.DeleteFunc(fields, func(name string, value any) bool {
		if slices.Contains([]string{"Value", "Input", "Output", "Content", "Schema"}, name) {
			return value == nil
		}
		if object, ok := value.(map[string]any); ok {
			return len(withoutZeros(object)) == 0
		}
		return value == nil || value == "" || value == false || value == "0001-01-01T00:00:00Z"
	})
	return fields
}

// Hide keeps the credentials of a request to the agent out of all later frames.
func (t *Tap) Hide(req *http.Request) {
	if t == nil || req == nil {
		return
	}
	secrets := secretsOf(req)
	t.recorder.mu.Lock()
	defer t.recorder.mu.Unlock()
	if t.runs != nil {
		t.recorder.grow(t, t.filter.add(secrets))
	}
}

// Body records the frames of a reply as they are read.
func (t *Tap) Body(resp *http.Response) {
	if t == nil {
		return
	}
	whole := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json")
	emit := func(data []byte, size int) {
		t.record(Frame{Kind: fromAgent, Data: string(data), Cut: size - len(data), body: whole})
	}
	resp.Body = &body{ReadCloser: resp.Body, splitter: splitter{whole: whole, emit: emit}}
}

type body struct {
	io.ReadCloser
	mu       sync.Mutex // Close may come during a Read
	splitter splitter
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.splitter.write(p[:n]); err != nil {
		b.splitter.flush()
	}
	return n, err
}

func (b *body) Close() error {
	b.mu.Lock()
	b.splitter.flush()
	b.mu.Unlock()
	return b.ReadCloser.Close()
}

// A splitter cuts a stream into server-sent events, or else into lines.
type splitter struct {
	// whole makes it all one frame.
	whole bool
	// emit gets no data of a frame longer than maxRun, since a secret could lie across any cut.
	emit func(data []byte, size int)

	frame []byte
	size  int
	// line is the length of the last line so far, without carriage returns.
	line int
}

func (s *splitter) write(p []byte) {
	for piece := range bytes.Lines(p) {
		if s.size += len(piece); len(s.frame) <= maxRun {
			s.frame = append(s.frame, piece...)
		}
		if s.line += len(bytes.TrimRight(piece, "\r\n")); piece[len(piece)-1] != '\n' || s.whole {
			continue
		}
		if s.line == 0 || !s.inEvent() {
			s.flush()
		}
		s.line = 0
	}
}

func (s *splitter) inEvent() bool { return isEvent(string(s.frame[:min(len(s.frame), len("retry:"))])) }

func (s *splitter) flush() {
	if frame := bytes.TrimSpace(s.frame); s.size > maxRun {
		s.emit(nil, s.size)
	} else if len(frame) > 0 && frame[0] != ':' { // a comment only keeps the stream alive
		s.emit(frame, len(frame))
	}
	s.frame, s.size = s.frame[:0], 0
}
