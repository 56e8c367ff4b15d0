// Package capture keeps, for the latest runs, what the agent sent beside what the
// client got. It keeps them in memory, within bounds, and with secrets taken out.
package capture

import (
	"container/list"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbridge/bridge"
	"agentbridge/model"
)

// These bounds are documented in docs/admin.md.
const (
	maxFrame   = 16 << 10
	maxRequest = 128 << 10
	maxRun     = 1 << 20
	maxReports = 64 << 10 // beyond maxRun, so that a full run still shows its faults
	maxRuns    = 20       // of a thread
	maxAll     = 32 << 20
	// overhead is about what a frame, a run or a secret costs beside its text.
	overhead = 128
)

// The kinds of frame, beside those of reports.
const (
	fromAgent     = "agent"
	toClient      = "client"
	clientRequest = "client_request"
	agentRequest  = "agent_request"
)

// A Frame is one entry of a run's timeline.
type Frame struct {
	// Millis is the time since the run began.
	Millis float64          `json:"ms"`
	Kind   string           `json:"kind"`
	Code   model.ReportCode `json:"code,omitempty"`
	Data   string           `json:"data"`
	// Cut counts the bytes that are missing from the end of Data.
	Cut int `json:"cut,omitzero"`

	// body says that the frame is a whole response in JSON.
	body bool
}

// A Run is the timeline of one run.
type Run struct {
	ID string `json:"id"`
	// Client is the protocol that the run was started in.
	Client  string    `json:"client"`
	Started time.Time `json:"started"`
	Frames  []Frame   `json:"frames"`
	// Dropped counts the frames that came when the run was full.
	Dropped int `json:"dropped"`

	size int
}

// A Recorder is a [bridge.Witness].
type Recorder struct {
	configured func(agent string) Secrets

	mu      sync.Mutex
	threads map[bridge.ThreadKey]*Tap
	byUse   list.List // of *Tap, the latest first
	size    int
}

// New returns a recorder that also keeps out what configured gives for an agent.
func New(configured func(agent string) Secrets) *Recorder {
	return &Recorder{configured: configured, threads: map[bridge.ThreadKey]*Tap{}}
}

// Began opens a run's timeline with the client's request, unless it has one.
func (r *Recorder) Began(key bridge.ThreadKey, run, protocol string, req model.Request) {
	secrets := r.configured(key.Agent)
	secrets.addHeader(req.Header)
	secrets.addProperties(req.Properties)

	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.threads[key]
	if t == nil {
		t = &Tap{recorder: r, key: key}
		r.threads[key], t.place = t, r.byUse.PushFront(t)
	}
	grown := t.filter.add(secrets)
	isNew := t.run(run) == nil
	if isNew {
		if len(t.runs) == maxRuns {
			grown -= t.runs[0].size
			t.runs = slices.Delete(t.runs, 0, 1)
		}
		size := 4*overhead + len(key.ID) + len(run)
		t.runs = append(t.runs, &Run{ID: run, Client: protocol, Started: time.Now(), size: size})
		grown += size
	}
	r.grow(t, grown)
	if isNew && req.Native != nil {
		r.keep(t, t.run(run), requestFrame(clientRequest, req.Native.Value))
	}
}

// Calling directs the agent's frames to a run, and returns a context that has the thread's [Tap].
func (r *Recorder) Calling(ctx context.Context, key bridge.ThreadKey, run string) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.threads[key]
	if t != nil {
		t.current = run
	}
	return context.WithValue(ctx, tapKey{}, t)
}

// Sent records whole frames that a client got.
func (r *Recorder) Sent(key bridge.ThreadKey, run string, frames []byte) {
	s := splitter{emit: func(data []byte, size int) {
		r.record(key, run, Frame{Kind: toClient, Data: string(data), Cut: size - len(data)})
	}}
	s.write(frames)
	s.flush()
}

// Reported records a repair or a loss.
func (r *Recorder) Reported(key bridge.ThreadKey, run string, report model.Report) {
	r.record(key, run, Frame{Kind: string(report.Kind), Code: report.Code, Data: report.Detail})
}

// Deleted forgets a thread.
func (r *Recorder) Deleted(key bridge.ThreadKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.threads[key]; t != nil {
		r.forget(t)
	}
}

// Runs returns what is kept of a thread, the earliest first.
func (r *Recorder) Runs(key bridge.ThreadKey) (runs []Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.threads[key]; t != nil {
		for _, run := range t.runs {
			runs = append(runs, *run) // frames are only appended, so they can be shared
		}
	}
	return runs
}

func (r *Recorder) record(key bridge.ThreadKey, run string, frame Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.threads[key]; t != nil {
		r.keep(t, t.run(run), frame)
	}
}

func (r *Recorder) keep(t *Tap, run *Run, frame Frame) {
	if run == nil {
		return
	}
	limit := maxRun
	if frame.Code != "" {
		limit += maxReports
	}
	if run.size >= limit || t.filter.overflowed {
		run.Dropped++
		return
	}
	frame.Data = t.filter.apply(frame.Data)
	longest := maxFrame
	if frame.Kind == clientRequest || frame.Kind == agentRequest {
		longest = maxRequest
	}
	if extra := len(frame.Data) - longest; extra > 0 {
		frame.Data, frame.Cut = strings.Clone(frame.Data[:longest]), extra
	}
	frame.Data = strings.ToValidUTF8(frame.Data, "\uFFFD")
	frame.Millis = float64(time.Since(run.Started).Microseconds()) / 1000
	run.Frames = append(run.Frames, frame)
	run.size += len(frame.Data) + overhead
	r.grow(t, len(frame.Data)+overhead)
}

// grow counts bytes for a thread, and makes room at the cost of those used longest ago.
func (r *Recorder) grow(t *Tap, size int) {
	t.size, r.size = t.size+size, r.size+size
	for r.byUse.MoveToFront(t.place); r.size > maxAll; {
		r.forget(r.byUse.Back().Value.(*Tap))
	}
}

func (r *Recorder) forget(t *Tap) {
	delete(r.threads, t.key)
	r.byUse.Remove(t.place)
	r.size -= t.size
	t.runs, t.filter = nil, filter{} // a call may hold the tap for long
}
