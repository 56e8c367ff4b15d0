package acp

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// This file takes what an agent sends to the session that it is for. Replies leave from
// another goroutine than the one that reads, since an agent that is writing may not be reading.

func (l *link) handle(_ *rpc.Conn, sent *rpc.Message) {
	switch m := l.copyOf(sent); m.method {
	case methodWithdraw:
		l.broadcast(m)
	case methodElicited: // the user has said so already, by answering
	default:
		session := l.params.Intern("sessionId", &l.lastSession)
		if m.isChunk() {
			m.token = l.shapeOf(&m, sent.Data, session)
			l.lastToken = m.token
		}
		l.route(session, &m)
	}
}

// copyOf needs the message's params in l.params.
func (l *link) copyOf(sent *rpc.Message) message {
	m := message{method: sent.Method, id: bytes.Clone(sent.ID), params: rpc.Keep(sent.Params)}
	if m.method == methodUpdate {
		m.update, m.kind = within(m.params, l.params.Peek("update")), l.update.Intern("sessionUpdate", &l.lastKind)
	}
	if m.isChunk() {
		m.text = within(m.update, l.content.Peek("text"))
	}
	return m
}

// within returns the bytes of a copy that equal a part of its original.
func within(copied, part []byte) []byte {
	start := bytes.Index(copied, part)
	return copied[start : start+len(part)]
}

// mostEarly bounds the notifications that are kept for sessions that are still being made.
const mostEarly = 256

func (l *link) route(id string, m *message) {
	l.mu.Lock()
	s := l.sessions[id]
	// An agent speaks of a new session before its id has been read from the result.
	early := s == nil && id != "" && m.id == nil && l.making > 0 && len(l.early[id]) < mostEarly
	if early {
		l.early[id] = append(l.early[id], *m)
	}
	l.mu.Unlock()
	switch {
	case early:
	case s != nil:
		s.receive(m)
	case m.method == methodUpdate:
	default:
		l.pass(l.agent.localPeer(), *m)
	}
}

// pass gives a message that no turn takes to a client, which may be nil.
func (l *link) pass(peer *model.Peer, m message) {
	switch {
	case m.method == "" || m.method == methodWithdraw:
	case peer != nil && m.id == nil:
		peer.Send(model.PeerMessage{Method: m.method, Params: m.sentParams(), Notification: true}, nil)
	case m.id == nil:
	case m.method == methodPermission || m.asks() && peer == nil: // an approval counts only in a turn, where policy sees it
		l.agent.target.Log.Warn().Str("method", m.method).Msg("a question that belongs to no thread was cancelled")
		contain.Go(func() { l.Conn.Reply(m.id, cancelledResult(m.method)) })
	case peer == nil || !peer.Local && !m.asks() && !isExtension(m.method):
		// OpenCode asks for fs/write_text_file unbidden, and on this error writes the file itself.
		contain.Go(func() { l.Conn.Fail(m.id, noMethod(m.method)) })
	default:
		peer.Send(model.PeerMessage{Method: m.method, Params: m.params}, func(result model.JSON, err error) {
			if err != nil {
				contain.Go(func() { l.Conn.Fail(m.id, refusal(err)) })
			} else {
				contain.Go(func() { l.Conn.Reply(m.id, orNull(result)) })
			}
		})
	}
}

func orNull(value []byte) []byte {
	if len(value) == 0 {
		return []byte("null")
	}
	return value
}

func (l *link) broadcast(m message) {
	l.mu.Lock()
	sessions := slices.Collect(maps.Values(l.sessions))
	l.mu.Unlock()
	for _, s := range sessions {
		s.inbox.offer(&m)
	}
}

func noMethod(method string) *rpc.Error {
	return &rpc.Error{Code: rpc.CodeNoMethod, Message: "Method not found: " + method}
}

var sessionMember = regexp.MustCompile(`"sessionId"\s*:\s*("(?:[^"\\]|\\.)*")`)

// skipped tells the run that a lost message was for, or all of them if that is not known.
func (l *link) skipped(conn *rpc.Conn, data []byte, why error) {
	long, isLong := errors.AsType[*rpc.TooLong](why)
	if !isLong && !isBroken(data) {
		l.agent.target.Log.Debug().Int("bytes", len(data)).Msg("skipped a line that is not JSON-RPC")
		return
	}
	if isLong && long.ID() != nil {
		contain.Go(func() { conn.Fail(long.ID(), &rpc.Error{Code: rpc.CodeInvalidRequest, Message: long.Error()}) })
	}
	if found := sessionMember.FindSubmatch(data); found != nil {
		l.route(jsonx.ToText(found[1]), &message{skipped: why})
	} else {
		l.broadcast(message{skipped: why})
	}
}
