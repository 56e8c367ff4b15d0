package a2a

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// refusalTime is how long a send that asked not to wait gives the agent to refuse it.
const refusalTime = 500 * time.Millisecond

type server struct {
	*codec.Server
	pushes *pushes
}

func mount(shared *codec.Server) {
	s := &server{Server: shared, pushes: newPushes(shared)}
	s.Mux.Handle("POST /agents/{agent}/a2a", s)
	// Clients add the well-known path to whichever address they are given.
	for _, path := range []string{cardPath, "/agents/{agent}", "/agents/{agent}/{$}", "/agents/{agent}" + cardPath, "/agents/{agent}/a2a" + cardPath} {
		s.Public("GET "+path, s.serveCard)
	}
}

// An exchange is one request and its reply.
type exchange struct {
	*server
	reply
	w http.ResponseWriter
	r *http.Request
}

// A fault is a refusal that has a JSON-RPC code of its own.
type fault struct {
	code, status int
	message      string
}

func (f *fault) Error() string { return f.message }

// ServeHTTP serves both versions. The method's name tells them apart, since many clients send no version.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, w: w, r: r}
	if err := x.serve(); err != nil {
		x.refuse(err)
	}
}

var (
	knownVersion = regexp.MustCompile(`^(1|(1\.0|0\.3)(\.\d+)?)?$`)
	validID      = regexp.MustCompile(`^(["\d-]|null$|$)`)
)

func (x *exchange) serve() error {
	if _, err := x.Agent(x.r); err != nil {
		return &fault{codeInvalidRequest, http.StatusNotFound, err.Error()}
	}
	body, err := x.Body(x.w, x.r)
	if err != nil {
		return err
	}
	var request jsonx.Object
	if err := request.Parse(body); err != nil {
		if jsonx.Valid(body) {
			return &fault{codeInvalidRequest, http.StatusBadRequest, "the request must be one JSON-RPC object"}
		}
		return &fault{codeParse, http.StatusBadRequest, "the request is " + err.Error()}
	}
	if !validID.Match(request.Peek("id")) {
		return &fault{codeInvalidRequest, http.StatusBadRequest, "id must be a string or a number"}
	}
	name, params := request.String("method"), request.Peek("params")
	x.reply = reply{id: request.Raw("id"), legacy: strings.Contains(name, "/")}
	is := func(methods ...method) bool {
		return slices.ContainsFunc(methods, func(m method) bool { return name == m.current || name == m.legacy })
	}
	switch version := cmp.Or(x.r.Header.Get(a2a.SvcParamVersion), x.r.URL.Query().Get(a2a.SvcParamVersion)); {
	case request.String("jsonrpc") != "2.0":
		return &fault{codeInvalidRequest, http.StatusBadRequest, `jsonrpc must be "2.0"`}
	case name == "":
		return &fault{codeInvalidRequest, http.StatusBadRequest, "method must be a string"}
	case !knownVersion.MatchString(version):
		return &fault{codeVersion, http.StatusOK, "this A2A-Version is not supported; use 1.0 or 0.3"}
	case jsonx.IsNull(params):
		params = []byte("{}")
		body = jsonx.Open(nil).Raw("params", params).Merge(body).Close()
	case !jsonx.IsObject(params):
		return model.Errorf(model.Invalid, "params must be an object")
	}

	switch {
	case is(methodSend, methodStream):
		return x.send(params, is(methodStream))
	case is(methodGet, methodCancel, methodSubscribe) && jsonx.Parse(params).String("id") == "":
		return model.Errorf(model.Invalid, "params.id must be the id of a task")
	case is(methodSubscribe):
		return x.subscribe(a2a.TaskID(jsonx.Parse(params).String("id")))
	}
	newHandler := a2asrv.NewJSONRPCHandler
	if x.legacy {
		newHandler = a2av0.NewJSONRPCHandler
	}
	x.r.Body = io.NopCloser(bytes.NewReader(body))
	newHandler(tasks{exchange: x}).ServeHTTP(x.w, x.r)
	return nil
}

// refuse answers with a JSON-RPC error. A2A's own errors have status 200, as its clients expect.
func (x *exchange) refuse(err error) {
	f, ok := errors.AsType[*fault](err)
	if !ok {
		failure := model.AsError(err, model.Internal)
		f = &fault{codeInternal, failure.HTTPStatus(), failure.Error()}
		switch failure.Kind {
		case model.Invalid:
			f.code = codeInvalidParams
		case model.TooLarge:
			f.code = codeInvalidRequest
		case model.NotFound:
			f.code, f.status = codeNoTask, http.StatusOK
		case model.Conflict:
			f.code, f.status = codeUnsupported, http.StatusOK
		default:
		}
		if failure.RetryAfter != "" {
			x.w.Header().Set("Retry-After", failure.RetryAfter)
		}
	}
	problem := jsonx.Open(nil).Int("code", int64(f.code)).String("message", f.message).Close()
	writeJSON(x.w, f.status, x.open(nil).Raw("error", problem).Close())
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has left
}

func (x *exchange) send(params []byte, streams bool) error {
	var send *a2a.SendMessageRequest
	req := codec.NewRequest(x.r, kind)
	_, err := standin.Read(params, func(params []byte) (_ []model.Message, err error) {
		if send, err = readSend(params); err == nil {
			req.Request, req.Messages, req.Answers, err = received(send)
		}
		return req.Messages, err
	})
	if err != nil {
		return err
	}
	options := send.Config
	if options.PushConfig != nil {
		if err := x.pushes.check(options.PushConfig); err != nil {
			return err
		}
	}
	run, err := x.start(req, send, params)
	if err != nil {
		return err
	}
	x.pushes.wake(run.TurnID)
	if options.PushConfig != nil {
		if err := x.pushes.add(codec.Key(x.r, run.ThreadID), run.TurnID, options.PushConfig, x.legacy); err != nil {
			run.Report(codec.Lost("a push notification config: " + err.Error()))
		}
	}
	// Echoing an attachment would double its cost, and some clients cap an event's size.
	if options.HistoryLength == nil && len(params) > 1<<20 {
		options.HistoryLength = new(0)
	}
	if streams {
		x.stream(run, options.HistoryLength, func(log []model.ChatEvent, start int) int { return min(len(log), start+2) })
		return nil
	}

	if !options.ReturnImmediately {
		if awaitEnd(x.r.Context(), run) != nil {
			return nil //nolint:nilerr // the client has left, and the task goes on
		}
		run.Updated = time.Now()
	}
	if refusal := run.Refusal(x.r.Context(), refusalTime); refusal != nil {
		return refusal
	}
	body, err := x.appendEvent(nil, taskOf(run, x.Settings(x.r), options.HistoryLength, run.Report))
	if err == nil {
		run.Sent(body)
		writeJSON(x.w, http.StatusOK, body)
	}
	return err
}

func (x *exchange) start(req bridge.Request, send *a2a.SendMessageRequest, params []byte) (*bridge.Run, error) {
	req.Renderer = rendererOf(send.Message, x.r.Header)
	req.Header, req.Native, req.TurnID = x.r.Header, codec.Extra(kind, params), string(send.Message.TaskID)
	if req.ThreadID == "" && req.TurnID == "" {
		req.ThreadID = threadFor(req.Messages)
	}
	if answer, ok := x.filledForm(send.Message); ok && req.Answers == nil {
		req.Messages, req.Answers = req.Messages[:len(req.Messages)-1], []model.Answer{answer}
	}
	return x.Bridge.Start(x.r.Context(), req)
}

// threadFor names the thread of a message that names none. A retry must find its thread,
// and strangers who number their messages alike must not share one.
func threadFor(messages []model.Message) string {
	var identity []byte
	for _, message := range messages {
		identity = fmt.Appendf(identity, "%q %q", message.ID, message.Text())
		for _, content := range message.Parts {
			switch part := content.(type) {
			case model.File:
				identity = fmt.Appendf(identity, " %q %x", part.URL, xxhash.Sum64String(part.Base64))
			case model.Data:
				identity = fmt.Appendf(identity, " %x", digest(dataPart(part.Value, nil)))
			}
		}
	}
	return uuid.NewSHA1(uuid.NameSpaceOID, identity).String()
}

// filledForm reads a message that is one data part as the answer to its task's
// open input, which is how a client that does not know ADK's convention replies.
func (x *exchange) filledForm(message *a2a.Message) (answer model.Answer, ok bool) {
	if answer.Value = dataOf(message.Parts[0]); message.TaskID == "" || len(message.Parts) > 1 || answer.Value == nil || isUI(message.Parts[0]) {
		return answer, false
	}
	run, err := x.turn(message.TaskID)
	if err != nil {
		return answer, false
	}
	log, _ := run.Log()
	end, _ := log[len(log)-1].(model.End)
	for _, ask := range end.Asks {
		if ask.Kind == model.Input {
			answer.Ask.ID = ask.ID
			return answer, true
		}
	}
	return answer, false
}

func (x *exchange) subscribe(id a2a.TaskID) error {
	run, err := x.turn(id)
	if err != nil {
		return err
	}
	if isOver(run) {
		return model.Errorf(model.Conflict, "task %q is over; get it instead", id)
	}
	x.stream(run, nil, func(log []model.ChatEvent, _ int) int { return len(log) })
	return nil
}

// stream sends the task as it stands after so many events of its log, and then the run's updates.
func (x *exchange) stream(run *bridge.Run, historyLength *int, known func(log []model.ChatEvent, start int) int) {
	x.Stream(x.w, x.r, run, codec.Stream{NewEncoder: func(report func(model.Report)) codec.Encoder {
		e := newEncoder(x.reply, report)
		e.historyLength, e.inWords = historyLength, x.Settings(x.r).Approvals == config.InText
		e.joinAfter(known(run.Log()))
		return e
	}})
}

func (x *exchange) turn(id a2a.TaskID) (*bridge.Run, error) {
	key := codec.Key(x.r, "")
	return x.Bridge.Turn(x.r.Context(), key.Principal, key.Agent, string(id))
}

func awaitEnd(ctx context.Context, run *bridge.Run) error {
	_, start := run.Log()
	return run.Follow(ctx, start, bridge.Sink{Write: func([]model.ChatEvent) error { return nil }})
}

func isOver(run *bridge.Run) bool {
	return run.Status == bridge.Finished || run.Status == bridge.Failed || run.Status == bridge.Cancelled
}

// taskOf folds a turn's log, at a cost that is linear in its length.
func taskOf(run *bridge.Run, settings config.Agent, historyLength *int, report func(model.Report)) *a2a.Task {
	t := newTask(report)
	t.inWords = settings.Approvals == config.InText
	log, _ := run.Log()
	for _, event := range log {
		t.add(event)
	}
	t.status.Timestamp = new(run.Updated.UTC())
	return t.snapshot(historyLength)
}

func ignore(model.Report) {}
