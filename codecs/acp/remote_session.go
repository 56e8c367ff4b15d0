package acp

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// This file is what a remote must remember of the messages that pass, to go on after a cut.

type remoteSession struct {
	cwd string
	at  position
	// cancelled says that the editor has stopped, during a cut, a turn that it did not prompt.
	cancelled bool
}

type remoteRequest struct {
	id, params      []byte
	method, session string
	made            time.Time
	// run makes a prompt safe to send again.
	run             string
	sent, cancelled bool
}

type remoteQuestion struct {
	// shown is its id at the editor. id is the other bridge's, and nil from a cut until it is put again.
	shown, id    []byte
	session, ask string
	// answer is kept until the turn is seen to go on, since it may be lost on its way.
	answer *rpc.Message
}

// ownID is the id of the requests that the remote makes by itself. No editor would choose it.
var ownID = []byte(`"agentbridge:resume"`)

func (r *remote) fromEditor(m *rpc.Message) {
	params := jsonx.Parse(m.Params)
	session := params.String("sessionId")
	switch {
	case m.Method == "":
		r.answered(m)
	case m.ID == nil:
		if m.Method == methodCancel {
			r.noteCancel(session)
		}
		r.toBridge(requestLine(nil, m.Method, m.Params))
	default:
		request := &remoteRequest{id: m.ID, params: m.Params, method: m.Method, session: session, made: time.Now()}
		switch m.Method {
		case methodInitialize:
			request.params = jsonx.Open(nil).Raw("clientCapabilities", withNotes(params.Peek("clientCapabilities"), notes{Resumable: true})).Merge(m.Params).Close()
		case methodPrompt:
			request.run = rand.Text()
			request.params = withNotes(m.Params, notes{Run: request.run})
		case methodNew, methodLoad, methodResume, methodFork: // the other bridge runs none of them, and they may hold secrets
			request.params = jsonx.Open(nil).Array("mcpServers", nil).Merge(m.Params).Close()
		}
		r.requests = append(r.requests, request)
		if m.Method == methodLoad || m.Method == methodResume {
			r.sessions[session] = &remoteSession{cwd: params.String("cwd")}
		}
		r.send(request)
	}
}

// noteCancel keeps a cancel, to be sent after a cut.
func (r *remote) noteCancel(session string) {
	prompted := false
	for _, request := range r.requests {
		if request.session == session && request.run != "" {
			request.cancelled, prompted = true, true
		}
	}
	if s := r.sessions[session]; s != nil && !prompted && r.socket == nil {
		s.cancelled = true
	}
}

func (r *remote) send(request *remoteRequest) {
	if r.socket == nil {
		return
	}
	request.sent = true
	r.toBridge(requestLine(request.id, request.method, request.params))
	if request.cancelled {
		r.toBridge(requestLine(nil, methodCancel, about(request.session).Close()))
	}
}

func (r *remote) answered(m *rpc.Message) {
	for _, q := range r.questions {
		if !bytes.Equal(q.shown, m.ID) {
			continue
		}
		if q.answer = m; q.id != nil {
			r.toBridge(responseLine(q.id, m))
		}
	}
	r.questions = slices.DeleteFunc(r.questions, func(q *remoteQuestion) bool { return q.answer != nil && q.ask == "" })
}

func (r *remote) fromBridge(m *rpc.Message, data []byte) {
	line, params := append(slices.Clip(data), '\n'), jsonx.Parse(m.Params)
	switch {
	case r.batch.at.Lines > 0:
		r.addToBatch(line)
	case m.Method == "":
		r.responded(m, line)
	case m.ID != nil:
		r.ask(m, params)
	case m.Method == methodWithdraw:
		r.withdraw(func(q *remoteQuestion) bool { return bytes.Equal(q.id, params.Peek("requestId")) })
	default:
		at := readNotes(params.Object("update")).Position
		if at == nil {
			r.toEditor(line)
			return
		}
		r.batch.session, r.batch.at, r.batch.lines = params.String("sessionId"), *at, nil
		r.finishBatch()
	}
}

func (r *remote) addToBatch(line []byte) {
	if r.batch.at.Lines > 0 {
		r.batch.lines = append(r.batch.lines, line...)
		r.batch.at.Lines--
		r.finishBatch()
	}
}

// finishBatch passes a batch on once it is whole. A question from before it that has not been put again was answered elsewhere.
func (r *remote) finishBatch() {
	if r.batch.at.Lines > 0 {
		return
	}
	if s := r.sessions[r.batch.session]; s != nil {
		s.at = r.batch.at
	}
	r.withdraw(func(q *remoteQuestion) bool { return q.session == r.batch.session && (q.id == nil || q.answer != nil) })
	if r.batch.lines != nil {
		r.toEditor(r.batch.lines)
	}
	r.batch.lines = nil
}

func (r *remote) responded(m *rpc.Message, line []byte) {
	if bytes.Equal(m.ID, ownID) {
		if m.Err != nil {
			r.log.Warn().Str("detail", m.Err.Message).Msg("a session could not be resumed")
		}
		return
	}
	i := slices.IndexFunc(r.requests, func(request *remoteRequest) bool { return bytes.Equal(request.id, m.ID) })
	if i >= 0 {
		request, result := r.requests[i], jsonx.Parse(m.Result)
		r.requests = slices.Delete(r.requests, i, i+1)
		switch method := request.method; {
		case method == methodClose, method == methodDelete, m.Err != nil && (method == methodLoad || method == methodResume):
			delete(r.sessions, request.session)
		case m.Err != nil:
		case method == methodInitialize:
			r.greeting, r.resumable = request.params, readNotes(result.Object("agentCapabilities")).Resumable
		case method == methodNew, method == methodFork:
			r.sessions[result.String("sessionId")] = &remoteSession{cwd: jsonx.Parse(request.params).String("cwd")}
		}
	}
	r.toEditor(line)
}

// ask puts a question to the editor, unless that has it already from before a cut.
func (r *remote) ask(m *rpc.Message, params *jsonx.Object) {
	session, ask := params.String("sessionId"), readNotes(params).Ask
	for _, q := range r.questions {
		if q.id == nil && q.session == session && q.ask == ask && ask != "" {
			if q.id = m.ID; q.answer != nil {
				r.toBridge(responseLine(q.id, q.answer))
			}
			return
		}
	}
	r.asked++
	q := &remoteQuestion{shown: strconv.AppendInt(nil, int64(r.asked), 10), id: m.ID, session: session, ask: ask}
	r.questions = append(r.questions, q)
	r.toEditor(requestLine(q.shown, m.Method, m.Params))
}

func (r *remote) withdraw(fits func(*remoteQuestion) bool) {
	r.questions = slices.DeleteFunc(r.questions, func(q *remoteQuestion) bool {
		if fits(q) && q.answer == nil {
			r.toEditor(requestLine(nil, methodWithdraw, jsonx.Open(nil).Raw("requestId", q.shown).Close()))
		}
		return fits(q)
	})
}

// cut follows the end of the connection. Only a prompt can be sent twice, so any other request that was on its way fails.
func (r *remote) cut() {
	r.log.Warn().Msg("the connection to the remote bridge was lost; its turns go on, and are picked up when it is back")
	hangUp(r.socket)
	r.socket, r.batch.at, r.batch.lines = nil, position{}, nil
	for _, q := range r.questions {
		q.id = nil
	}
	r.failRequests(model.Errorf(model.Unreachable, "the connection to the remote bridge was lost; try again"), func(request *remoteRequest) bool {
		return request.sent && (request.run == "" || !r.resumable)
	})
}

// unreached follows a failure to connect. A prompt that the other bridge may have waits for as long as it takes.
func (r *remote) unreached(err error) {
	failure := model.AsError(err, model.Unreachable)
	refused := failure.Kind == model.Unauthenticated || failure.Kind == model.Forbidden
	if refused {
		failure.Detail += "; give a token of the remote bridge's with --token-file or AGENTBRIDGE_TOKEN"
	}
	failure.Detail = "the remote bridge: " + failure.Detail
	r.failRequests(failure, func(request *remoteRequest) bool {
		return refused || r.greeting == nil || request.cancelled && !request.sent || !request.sent && time.Since(request.made) > describeTime
	})
}

func (r *remote) failRequests(err error, fits func(*remoteRequest) bool) {
	r.requests = slices.DeleteFunc(r.requests, func(request *remoteRequest) bool {
		if !fits(request) {
			return false
		}
		if r.fail(request.id, err); request.method == methodLoad || request.method == methodResume {
			delete(r.sessions, request.session)
		}
		return true
	})
}

// connected says again what the other bridge needs to go on, and then sends the requests that wait.
func (r *remote) connected(socket rpc.Stream) {
	r.socket = socket
	if r.greeting != nil {
		r.log.Info().Msg("connected to the remote bridge again")
		r.toBridge(requestLine(ownID, methodInitialize, r.greeting))
	}
	for id, s := range r.sessions {
		noted, opening := notes{Position: &s.at}, false
		for _, request := range r.requests {
			if request.session == id && request.run != "" {
				noted.Runs = append(noted.Runs, request.run)
			}
			opening = opening || request.session == id && (request.method == methodLoad || request.method == methodResume)
		}
		if !opening {
			r.toBridge(requestLine(ownID, methodResume, about(id).String("cwd", s.cwd).Array("mcpServers", nil).Raw("_meta", noted.meta()).Close()))
		}
		if s.cancelled {
			s.cancelled = false
			r.toBridge(requestLine(nil, methodCancel, about(id).Close()))
		}
	}
	for _, request := range r.requests {
		r.send(request)
	}
}
