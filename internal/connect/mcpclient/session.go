package mcpclient

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Listener hears what a server says during one call, in order and one at a time.
// It gets the params of each message as JSON, must not keep them, and must not block for long.
type Listener interface {
	Progress(params []byte)
	// Elicit takes a question, and returns the way to wait for its answer.
	Elicit(params []byte) Reply
}

// A Reply waits for the answer to a question. Its ctx is done if the server takes the question back.
type Reply = func(ctx context.Context) *sdk.ElicitResult

// retryTime is the pause before a call is repeated for a server that asked for no input.
const retryTime = 250 * time.Millisecond

// mostSignIns bounds how often one call sends the user to a link.
const mostSignIns = 3

// A session is one connection to a server.
type session struct {
	server *Server
	caller string

	// These are set by connect.
	client  *sdk.ClientSession
	process *child.Process
	hangUp  context.CancelFunc
	shared  bool // it is a stateless process, so calls can use it side by side
	// stateful says that the server can tell this session from others, and may keep state in it.
	stateful bool

	// The server's lock guards these.
	ready bool
	users int
	idle  *time.Timer
	owner *thread // nil until a tool is called in it
	used  time.Time

	mu        sync.Mutex
	life      context.Context      // ends its HTTP requests
	listeners map[string]follower  // by progress token
	replies   map[jsonrpc.ID]Reply // to questions that the SDK has yet to hand over
	broken    error                // why reading stopped, if the fault is the server's
	created   []byte               // the last task that the server has created
	asking    stopwatch            // runs while a question waits for its answer

	creating sync.Mutex // is held while a task is created
}

// A follower is the listener of a call, with the thread that made it.
type follower struct {
	Listener
	thread thread
}

func (in *session) call(ctx context.Context, params sdk.CallToolParams, listener follower, pause bool) (*sdk.CallToolResult, error) {
	token := rand.Text()
	meta := sdk.Meta{"progressToken": token}
	maps.Copy(meta, params.Meta)
	for name, value := range codec.TraceContext(ctx) {
		meta[name] = value
	}
	params.Meta = meta
	tap, observer := capture.From(ctx), listener
	if tap != nil {
		observer.Listener = captured{listener.Listener, tap}
	}
	in.locked(func() { in.listeners[token] = observer })
	defer in.locked(func() { delete(in.listeners, token) })
	for signIns := 0; ; {
		if tap != nil && in.process != nil { // the transport taps HTTP
			tap.Request("tools/call", jsonx.Marshal(params))
		}
		result, err := in.callTool(ctx, &params, listener)
		tap.Result(result, err)
		if links, ok, _ := sdk.ParseURLElicitationRequiredError(err); ok && len(links) > 0 && signIns < mostSignIns {
			signIns++
			if err := in.signIn(ctx, links, listener); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil || !result.NeedsInput() || pause && len(result.InputRequests) > 0 {
			return result, err
		}
		params.RequestState = result.RequestState
		if params.InputResponses, err = in.supply(ctx, result, listener); err != nil {
			return nil, err
		}
	}
}

// signIn shows the user the links that a server wants opened before it takes a call.
func (in *session) signIn(ctx context.Context, links []*sdk.ElicitParams, listener Listener) error {
	var replies []Reply
	for _, link := range links {
		question, _ := json.Marshal(link) // it came from JSON
		in.locked(func() { replies = append(replies, listener.Elicit(question)) })
	}
	var refusal error
	for _, reply := range replies {
		if in.await(ctx, reply).Action != "accept" {
			refusal = model.Errorf(model.AgentFailed, "the tool needs the user to open a link first, and the user did not")
		}
	}
	return refusal
}

// captured records messages once they are known to be one call's, since calls share a session.
type captured struct {
	Listener
	tap *capture.Tap
}

func (c captured) Progress(params []byte) {
	c.tap.Message(nil, "notifications/progress", params)
	c.Listener.Progress(params)
}

func (c captured) Elicit(params []byte) Reply {
	c.tap.Message(nil, "elicitation/create", params)
	return c.Listener.Elicit(params)
}

// supply puts all the questions of one round before it waits for any answer.
func (in *session) supply(ctx context.Context, result *sdk.CallToolResult, listener Listener) (sdk.InputResponseMap, error) {
	questions, err := Questions(result)
	if err != nil {
		return nil, err
	}
	if len(questions) == 0 {
		select {
		case <-time.After(retryTime):
		case <-ctx.Done():
		}
		return nil, ctx.Err()
	}
	replies := map[string]Reply{}
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		in.locked(func() { replies[key] = listener.Elicit(questions[key]) })
	}
	responses := sdk.InputResponseMap{}
	for key, reply := range replies {
		responses[key] = Response(in.await(ctx, reply))
	}
	return responses, ctx.Err()
}

// Questions returns the params of the elicitations that a result asks for, by their keys.
func Questions(result *sdk.CallToolResult) (map[string]model.JSON, error) {
	questions := map[string]model.JSON{}
	for key, request := range result.InputRequests {
		question, ok := request.(*sdk.ElicitParams)
		if !ok {
			return nil, model.Errorf(model.BadReply, "it asked for sampling or roots, which the bridge does not offer")
		}
		questions[key], _ = json.Marshal(question) // it came from JSON
	}
	return questions, nil
}

// Response is the answer to one of the [Questions], as the next round sends it.
func Response(answer *sdk.ElicitResult) sdk.InputResponse { return elicitResult{answer} }

// observe sees each message before the SDK does. The SDK's own handlers run apart
// from its reader, so a result could overtake its progress, and one question another.
func (in *session) observe(data []byte) {
	message := jsonx.Parse(data)
	switch message.String("method") {
	case "":
		in.observeTasks(message.Object("result"))
	case "notifications/progress":
		in.locked(func() {
			if listener, ok := in.listeners[message.Object("params").String("progressToken")]; ok {
				listener.Progress(message.Peek("params"))
			}
		})
	case "elicitation/create":
		decoded, _ := jsonrpc.DecodeMessage(data) // the SDK reports what is malformed
		if request, ok := decoded.(*jsonrpc.Request); ok && request.IsCall() {
			in.locked(func() {
				if listener := in.soleThread(); listener != nil {
					in.replies[request.ID] = listener.Elicit(request.Params)
				}
			})
		}
	}
}

// soleThread returns a listener if all calls in progress are one thread's. A server does
// not say which call a question belongs to, and it must never reach another thread.
func (in *session) soleThread() Listener {
	var found follower
	for _, listener := range in.listeners {
		if found.Listener != nil && listener.thread != found.thread {
			return nil
		}
		found = listener
	}
	return found.Listener
}

// answer is the SDK's middleware that replies to the questions that observe has put.
func (in *session) answer(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if method != "elicitation/create" {
			return next(ctx, method, req)
		}
		var reply Reply
		in.locked(func() {
			reply = in.replies[req.GetID()]
			delete(in.replies, req.GetID())
		})
		if reply == nil {
			return &sdk.ElicitResult{Action: "cancel"}, nil
		}
		return elicitResult{in.await(ctx, reply)}, nil
	}
}

// An elicitResult keeps the content of a form with no fields, which the SDK would leave out and some servers require.
type elicitResult struct{ *sdk.ElicitResult }

func (r elicitResult) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Action  string         `json:"action"`
		Content map[string]any `json:"content,omitzero"`
	}{r.Action, r.Content})
}

func (in *session) locked(do func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	do()
}

func (in *session) alive() bool {
	var broken error
	if in.locked(func() { broken = in.broken }); broken != nil || in.process == nil {
		return broken == nil
	}
	select {
	case <-in.process.Done():
		return false
	default:
		return true
	}
}

// lost reports whether a request failed because its session is gone, before the server could act on it.
func (in *session) lost(err error, try *attempt) bool {
	if in.process != nil {
		return false
	}
	sent, refusal := try.outcome()
	return !sent && errors.Is(err, sdk.ErrConnectionClosed) || in.client.ID() != "" && unknownSession(refusal)
}

func (in *session) close() {
	if in.process != nil {
		_ = in.process.Close() // it cannot fail
	}
	if in.client != nil {
		// The SDK waits for calls in progress, which only hanging up ends.
		defer time.AfterFunc(cancelTime, contain.Func(in.hangUp)).Stop()
		_ = in.client.Close() // a server that is not told forgets the session in time
	}
	in.hangUp()
}
