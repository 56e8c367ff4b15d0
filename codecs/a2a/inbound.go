package a2a

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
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
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// refusalTime is how long a stream, or a send that asked not to wait, gives the agent to
// refuse it. Until then the client has no task id to cancel by.
const refusalTime = 500 * time.Millisecond

type server struct {
	*codec.Server
	pushes *pushes
}

func mount(shared *codec.Server) {
	s := &server{Server: shared, pushes: newPushes(shared)}
	contain.Go(func() { s.pushes.sweep(s.Life) })
	for _, route := range []string{"/agents/{agent}/a2a", "/agents/{agent}/a2a/{$}"} {
		s.Mux.Handle("POST "+route, s.handler((*exchange).serveJSONRPC, reply{}))
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		s.Mux.Handle(method+" "+restRoute, s.handler((*exchange).serveREST, reply{rest: true}))
	}
	// Clients add the well-known path to whichever address they are given. ADK's adds it
	// to the folder of that address, even if that is the card's own.
	for _, base := range []string{"", "/agents/{agent}", "/agents/{agent}/a2a"} {
		s.Public("GET "+base+cardPath, s.serveCard)
		s.Public("GET "+base+path.Dir(cardPath)+cardPath, s.serveCard)
	}
	s.Public("GET /agents/{agent}", s.serveCard)
	s.Public("GET /agents/{agent}/{$}", s.serveCard)
}

// An exchange is one request and its reply.
type exchange struct {
	*server
	reply
	w http.ResponseWriter
	r *http.Request
}

func (s *server) handler(serve func(*exchange) error, binding reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{server: s, reply: binding, w: w, r: r}
		if _, err := x.Agent(r); err != nil {
			x.writeError(a2a.NewError(a2a.ErrInvalidRequest, err.Error()), http.StatusNotFound)
		} else if err := serve(x); err != nil {
			x.refuse(err)
		}
	}
}

func (x *exchange) version() string {
	return cmp.Or(x.r.Header.Get(a2a.SvcParamVersion), x.r.URL.Query().Get(a2a.SvcParamVersion))
}

var (
	knownVersion = regexp.MustCompile(`^(1|(1\.0|0\.3)(\.\d+)?)?$`)
	validID      = regexp.MustCompile(`^(["\d-]|null$|$)`)
)

// serveJSONRPC serves both versions. The method's name tells them apart, since many clients send no version.
func (x *exchange) serveJSONRPC() error {
	body, err := x.Body(x.w, x.r)
	if err != nil {
		return err
	}
	var request jsonx.Object
	if err := request.Parse(body); err != nil {
		if jsonx.Valid(body) {
			return a2a.NewError(a2a.ErrInvalidRequest, "the request must be one JSON-RPC object")
		}
		return x.notJSON(err)
	}
	if !validID.Match(request.Peek("id")) {
		return a2a.NewError(a2a.ErrInvalidRequest, "id must be a string or a number")
	}
	name, params := request.String("method"), request.Peek("params")
	x.reply = reply{id: request.Raw("id"), legacy: strings.Contains(name, "/")}
	is := func(methods ...method) bool {
		return slices.ContainsFunc(methods, func(m method) bool { return name == m.current || name == m.legacy })
	}
	switch {
	case request.String("jsonrpc") != "2.0":
		return a2a.NewError(a2a.ErrInvalidRequest, `jsonrpc must be "2.0"`)
	case name == "":
		return a2a.NewError(a2a.ErrInvalidRequest, "method must be a string")
	case !knownVersion.MatchString(x.version()):
		return a2a.NewError(a2a.ErrVersionNotSupported, "this A2A-Version is not supported; use 1.0 or 0.3")
	case jsonx.IsNull(params):
		params = []byte("{}")
	case !jsonx.IsObject(params):
		return model.Errorf(model.Invalid, "params must be an object")
	}

	if is(methodSend, methodStream) {
		return x.send(params, is(methodStream))
	}
	params = camelCased(params)
	switch {
	case is(methodGet, methodCancel, methodSubscribe) && jsonx.Parse(params).String("id") == "":
		return model.Errorf(model.Invalid, "params.id must be the id of a task")
	case is(methodSubscribe):
		return x.subscribe(a2a.TaskID(jsonx.Parse(params).String("id")))
	case name == "ListTasks":
		given := jsonx.Parse(params)
		if err := checkList(func(name string) string { return jsonx.ToText(given.Value(name)) }); err != nil {
			return err
		}
	}
	newHandler := a2asrv.NewJSONRPCHandler
	if x.legacy {
		newHandler = a2av0.NewJSONRPCHandler
	}
	x.r.Body = io.NopCloser(bytes.NewReader(jsonx.Open(nil).Raw("params", params).Merge(body).Close()))
	newHandler(tasks{exchange: x}).ServeHTTP(x.w, x.r)
	return nil
}

// notJSON is the error for a body that cannot be parsed. One that can is served whatever its Content-Type.
func (x *exchange) notJSON(err error) error {
	if given := x.r.Header.Get("Content-Type"); given != "" && !strings.Contains(given, "json") {
		return a2a.NewError(a2a.ErrUnsupportedContentType, "the request must be application/json")
	}
	return a2a.NewError(a2a.ErrParseError, "the request is "+err.Error())
}

var snakeJoint = regexp.MustCompile(`_[a-z]`)

// camelCased renames members such as task_id, which ProtoJSON allows and the SDK does not read.
func camelCased(params []byte) []byte {
	renamed := map[string]any{}
	for name, value := range members(params) {
		renamed[snakeJoint.ReplaceAllStringFunc(name, func(joint string) string { return strings.ToUpper(joint[1:]) })] = value
	}
	return jsonx.Marshal(renamed)
}

func (x *exchange) writeJSON(status int, body []byte) {
	mediaType := "application/json"
	if x.rest && strings.Contains(x.r.Header.Get("Accept"), restMediaType) {
		mediaType = restMediaType
	}
	x.w.Header().Set("Content-Type", mediaType)
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // it fails only if the client has left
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
	if err := x.activateExtensions(); err != nil {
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
	key := codec.Key(x.r, run.ThreadID)
	if options.PushConfig != nil {
		if err := x.pushes.add(context.WithoutCancel(x.r.Context()), key, run.TurnID, options.PushConfig, x.legacy); err != nil {
			run.Report(codec.Lost("a push notification config: " + err.Error()))
		}
	}
	x.pushes.follow(key, run.TurnID)
	// Echoing an attachment would double its cost, and some clients cap an event's size.
	if options.HistoryLength == nil && len(params) > 1<<20 {
		options.HistoryLength = new(0)
	}
	if streams {
		x.stream(run, func(e *encoder, log []model.ChatEvent, start int) {
			e.historyLength, e.onlyNews = options.HistoryLength, isADK(send.Message)
			e.joinAfter(min(len(log), start+2))
		})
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
		x.writeJSON(http.StatusOK, body)
	}
	return err
}

func (x *exchange) start(req bridge.Request, send *a2a.SendMessageRequest, params []byte) (*bridge.Run, error) {
	req.Renderer = rendererOf(send.Message, x.r.Header)
	req.Header, req.Native, req.TurnID = x.r.Header, codec.Extra(kind, params), string(send.Message.TaskID)
	if req.ThreadID == "" && req.TurnID == "" {
		req.ThreadID = threadFor(req.Messages)
	}
	x.readPlainAnswer(&req, send.Message)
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

func (x *exchange) subscribe(id a2a.TaskID) error {
	run, err := x.turn(id)
	if err != nil {
		return err
	}
	if isOver(run) {
		return model.Errorf(model.Conflict, "task %q is over; get it instead", id)
	}
	x.stream(run, func(e *encoder, log []model.ChatEvent, _ int) { e.joinAfter(len(log)) })
	return nil
}

// stream sends the task and then the run's updates. prepare says where in the log the updates begin.
func (x *exchange) stream(run *bridge.Run, prepare func(e *encoder, log []model.ChatEvent, start int)) {
	x.Stream(x.w, x.r, run, codec.Stream{
		Patience: refusalTime,
		Refuse:   func(_ http.ResponseWriter, err error) { x.refuse(err) },
		NewEncoder: func(report func(model.Report)) codec.Encoder {
			e := newEncoder(x.reply, report)
			e.inWords = x.Settings(x.r).Approvals == config.InText
			log, start := run.Log()
			prepare(e, log, start)
			return e
		},
	})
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
