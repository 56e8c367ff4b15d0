package llm

import (
	"reflect"
	"slices"
	"sync"

	"agentbridge/bridge"
	"agentbridge/codecs/mcp"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A memory is what a thread's next run needs beside the transcript. It is the agent's checkpoint.
type memory struct {
	mu sync.Mutex
	// Waiting are the calls that have begun and have no result, by id.
	Waiting map[string]wait
	// Drawers are the threads of the tasks that have drawn a surface.
	Drawers []bridge.ThreadKey `json:",omitzero"`
	// View is what the model is shown of the transcript.
	View view `json:",omitzero"`
}

// A wait is where an unfinished call goes on: in a sub-agent's thread, or with the answers to an MCP server's questions.
type wait struct {
	Task  *bridge.ThreadKey `json:",omitzero"`
	Pause *mcp.Pause        `json:",omitzero"`
}

func (m *memory) load(checkpoint model.JSON) {
	if jsonx.Unmarshal(checkpoint, m) != nil || m.Waiting == nil {
		m.Waiting = map[string]wait{}
	}
}

func (m *memory) waiting(call string) wait {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Waiting[call]
}

// wait records where a call goes on. The zero wait forgets the call.
func (m *memory) wait(r *run, call string, w wait) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Waiting[call] = w; w == (wait{}) {
		delete(m.Waiting, call)
	}
	r.emit(model.Checkpoint{Value: jsonx.Marshal(m)})
}

// recoverView takes over what still holds of the view from before a rewind, so that
// regenerating a reply does not have the whole thread summarized again.
func (r *run) recoverView() {
	var before memory
	before.load(r.call.Replaced)
	if reflect.ValueOf(before.View).IsZero() {
		return
	}
	entries := split(r.history)
	r.memory.setView(r, before.View.within(entries[:r.currentTurn(entries)]))
}

func (m *memory) setView(r *run, v view) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.View = v
	r.emit(model.Checkpoint{Value: jsonx.Marshal(m)})
}

func (m *memory) addDrawer(r *run, thread bridge.ThreadKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.Drawers, thread) {
		m.Drawers = append(m.Drawers, thread)
		r.emit(model.Checkpoint{Value: jsonx.Marshal(m)})
	}
}
