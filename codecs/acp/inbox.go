package acp

import (
	"sync"
)

// A message is a copy of what the agent sent, or news for the run that reads its session.
type message struct {
	method     string
	id, params []byte
	// update is that member of a session/update, and kind its sort.
	update []byte
	kind   string
	// text is that of a chunk, as it was written. A chunk that is a token may have neither params nor update.
	text  []byte
	token *tokenShape
	// skipped says why a line was passed over, and failure why the run cannot go on.
	skipped, failure error
}

// messageSize is about what a message takes beside its bytes.
const messageSize = 170

// sentParams returns the params of any message.
func (m *message) sentParams() []byte {
	if m.params == nil && m.token != nil {
		return m.token.params.Fill(m.text)
	}
	return m.params
}

// asks reports whether the message is a question for the user.
func (m *message) asks() bool {
	return m.id != nil && (m.method == methodPermission || m.method == methodElicit)
}

// isOutput reports whether the message adds to the conversation, and so needs a turn.
func (m *message) isOutput() bool {
	return m.isChunk() && !isBlank(m.text) || m.kind == "tool_call" || m.kind == "plan" || m.asks()
}

func (m *message) isChunk() bool {
	return m.kind == "agent_message_chunk" || m.kind == "agent_thought_chunk"
}

// isForPeer reports whether the message is no part of the conversation, such as a request for a file.
func (m *message) isForPeer() bool {
	return m.method != "" && m.method != methodUpdate && m.method != methodWithdraw && !m.asks()
}

const (
	// The agent may be so many messages, or bytes, ahead of a run that reads.
	mostAhead, largestAhead = 512, 1 << 20
	// waitingSize bounds the bytes that wait for a turn to begin. Those cannot hold the agent up, since it has other sessions.
	waitingSize = 16 << 20
)

// An inbox keeps a session's messages in order, for the run that reads them or the one that is to begin.
type inbox struct {
	// ready has a value when there may be messages.
	ready chan struct{}

	mu       sync.Mutex
	room     sync.Cond
	messages []message
	size     int
	reading  bool
}

func newInbox() *inbox {
	in := &inbox{ready: make(chan struct{}, 1)}
	in.room.L = &in.mu
	return in
}

// A fate is what became of a message that was offered to an inbox.
type fate int

const (
	taken    fate = iota
	first         // it waits for a turn, and is the first to
	unwanted      // it needs no turn, and none is under way
	overflowed
)

func (in *inbox) offer(m *message) fate {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.reading && (len(in.messages) >= mostAhead || in.size >= largestAhead) {
		in.room.Wait()
	}
	result := taken
	switch {
	case in.reading:
	case in.size > waitingSize:
		return overflowed
	case len(in.messages) > 0:
	case m.isOutput():
		result = first
	default:
		return unwanted
	}
	in.messages, in.size = append(in.messages, *m), in.size+messageSize+max(len(m.params), len(m.text))
	select {
	case in.ready <- struct{}{}:
	default:
	}
	return result
}

// take returns the messages that have come so far. It keeps spare, to fill next.
func (in *inbox) take(spare []message) []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	messages := in.messages
	clear(spare)
	in.messages, in.size = spare[:0], 0
	in.room.Broadcast()
	return messages
}

func (in *inbox) startReading() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reading = true
}

// stopReading returns the messages that have come and need no turn, and whether others are left that do.
func (in *inbox) stopReading() (loose []message, waiting bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.reading {
		return nil, false
	}
	in.reading = false
	in.room.Broadcast()
	for i, m := range in.messages {
		if m.isOutput() {
			loose, in.messages = in.messages[:i:i], in.messages[i:]
			return loose, true
		}
	}
	loose, in.messages, in.size = in.messages, nil, 0
	return loose, false
}

// isWaiting reports whether there are messages that no run reads.
func (in *inbox) isWaiting() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return !in.reading && len(in.messages) > 0
}

// takeWaiting is take, unless a run reads.
func (in *inbox) takeWaiting() (messages []message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.reading {
		messages, in.messages, in.size = in.messages, nil, 0
	}
	return messages
}
