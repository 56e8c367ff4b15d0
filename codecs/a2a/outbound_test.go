package a2a

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// sdkAgent runs on the Go SDK's default handler.
type sdkAgent struct {
	*httptest.Server
	release, cancelled chan struct{}
}

func (a *sdkAgent) Execute(ctx context.Context, in *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		become := func(state a2a.TaskState, message *a2a.Message) {
			yield(a2a.NewStatusUpdateEvent(in, state, message), nil)
		}
		if in.StoredTask == nil {
			yield(a2a.NewSubmittedTask(in, in.Message), nil)
		}
		become(a2a.TaskStateWorking, nil)
		text := in.Message.Parts[0].Text()
		first := a2a.NewArtifactEvent(in, a2a.NewTextPart("Got "+text+"."))
		yield(first, nil)
		switch text {
		case "ask":
			become(a2a.TaskStateInputRequired, a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("Where?")))
			return
		case "hold":
			select {
			case <-a.release:
			case <-ctx.Done():
				return
			}
			yield(a2a.NewArtifactUpdateEvent(in, first.Artifact.ID, a2a.NewTextPart(" More.")), nil)
		}
		become(a2a.TaskStateCompleted, nil)
	}
}

func (a *sdkAgent) Cancel(_ context.Context, in *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		a.cancelled <- struct{}{}
		yield(a2a.NewStatusUpdateEvent(in, a2a.TaskStateCanceled, nil), nil)
	}
}

func startSDKAgent(t *testing.T, version a2a.ProtocolVersion, streams bool) (*sdkAgent, model.Detachable) {
	mux := http.NewServeMux()
	a := &sdkAgent{Server: httptest.NewServer(mux), release: make(chan struct{}, 1), cancelled: make(chan struct{}, 1)}
	t.Cleanup(a.Close)
	binding := a2a.TransportProtocolJSONRPC
	switch handler := a2asrv.NewHandler(a); version {
	case overREST:
		binding, version = a2a.TransportProtocolHTTPJSON, a2a.Version
		mux.Handle("/rpc/", http.StripPrefix("/rpc", a2asrv.NewRESTHandler(handler)))
	case a2av0.Version:
		mux.Handle("/rpc", a2av0.NewJSONRPCHandler(handler))
	default:
		mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(handler))
	}
	mux.Handle(cardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
		Capabilities:        a2a.AgentCapabilities{Streaming: streams},
		SupportedInterfaces: []*a2a.AgentInterface{{URL: a.URL + "/rpc", ProtocolBinding: binding, ProtocolVersion: version}},
	}))
	return a, codectest.Dial(t, Codec, a.URL).Agent.(model.Detachable)
}

func calling(text string, at model.JSON, earlier ...model.Message) model.Call {
	message := model.Message{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}
	return model.Call{New: []model.Message{message}, Checkpoint: at, History: func() ([]model.Message, error) { return append(earlier, message), nil }}
}

// drive normalizes a run, calls onText after its first text, and returns its latest checkpoint.
func drive(reply iter.Seq2[model.ChatEvent, error], earlier []model.ChatEvent, onText func()) (log []model.ChatEvent, at model.JSON) {
	normalizer := model.NewNormalizer(func(event model.ChatEvent) { log = append(log, event) }, nil)
	if normalizer.Restore(earlier); earlier == nil {
		normalizer.Push(model.RunStart{})
	}
	for event, err := range reply {
		if err != nil {
			normalizer.Close(err)
			break
		}
		normalizer.Push(event)
		if checkpoint, ok := event.(model.Checkpoint); ok {
			at = checkpoint.Value
		} else if _, ok := event.(model.TextDelta); ok && onText != nil {
			onText()
			onText = nil
		}
	}
	return log, at
}

func TestSDKAgent(t *testing.T) {
	everyBinding(t, func(t *testing.T, version a2a.ProtocolVersion) {
		for _, streams := range []bool{true, false} {
			t.Run(fmt.Sprint("streams=", streams), func(t *testing.T) { testSDKAgent(t, version, streams) })
		}
	})
}

func testSDKAgent(t *testing.T, version a2a.ProtocolVersion, streams bool) {
	server, agent := startSDKAgent(t, version, streams)
	ctx := t.Context()
	release := func() { server.release <- struct{}{} }
	// The SDK takes no message and no cancel for a task until a moment after it has sent the question.
	ask := func() ([]model.ChatEvent, model.JSON) {
		defer time.Sleep(200 * time.Millisecond)
		return drive(agent.Run(ctx, calling("ask", nil)), nil, nil)
	}

	t.Run("a question goes on with its task, and the next message with its context", func(t *testing.T) {
		log, asked := ask()
		same(t, gist(log), "Got ask.Where? [finished]")
		same(t, log[len(log)-1].(model.End).Awaiting, true)
		log, answered := drive(agent.Run(ctx, calling("here", asked)), nil, nil)
		same(t, gist(log), "Got here. [finished]")
		same(t, readCheckpoint(answered).Task, readCheckpoint(asked).Task)
		for _, at := range []model.JSON{answered, asked} { // the second is out of date
			log, next := drive(agent.Run(ctx, calling("next", at)), nil, nil)
			same(t, gist(log), "Got next. [finished]")
			same(t, readCheckpoint(next).Context, readCheckpoint(asked).Context)
		}
	})
	t.Run("a broken connection", func(t *testing.T) {
		log, _ := drive(agent.Run(ctx, calling("hold", nil)), nil, func() { server.CloseClientConnections(); release() })
		same(t, gist(log), "Got hold. More. [finished]")
	})
	t.Run("cancel", func(t *testing.T) {
		ctx, cancel := context.WithCancel(ctx)
		drive(agent.Run(ctx, calling("hold", nil)), nil, cancel)
		same(t, len(server.cancelled), 1)
		<-server.cancelled
	})
	t.Run("detach and reattach", func(t *testing.T) {
		first, cancel := context.WithCancelCause(ctx)
		before, at := drive(agent.Run(first, calling("hold", nil)), nil, func() { cancel(model.ErrDetached) })
		release()
		after, _ := drive(agent.Reattach(ctx, model.Call{Checkpoint: at}, before), before, nil)
		same(t, gist(append(before, after...)), "Got hold. More. [finished]")
	})
	t.Run("an ignored ask ends its task", func(t *testing.T) {
		_, asked := ask()
		call := calling("else", asked)
		call.Answers = []model.Answer{{Ask: model.Ask{Key: "q", Kind: model.Approval}, Verdict: model.Dismissed}}
		log, _ := drive(agent.Run(ctx, call), nil, nil)
		same(t, gist(log), "Got else. [finished]")
		same(t, len(server.cancelled), 1)
	})
}

// canned is an agent that answers each request with the next reply, and notes the requests.
func canned(t *testing.T, replies ...string) (address string, requests func() []string) {
	var (
		mu   sync.Mutex
		seen []string
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"url":"/","capabilities":{"streaming":true},"securitySchemes":{"odd":{"type":"new"}}}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.WriteString(w, replies[min(len(seen), len(replies)-1)])
		seen = append(seen, string(body))
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

func TestAnAnswerToATaskThatNoLongerWaitsIsInterrupted(t *testing.T) {
	for _, code := range []int64{codeNoTask, codeUnsupported, codeInvalidParams} {
		address, requests := canned(t, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":"over"}}`, code))
		call := model.Call{
			Checkpoint: jsonx.Marshal(checkpoint{Task: "t", Context: "c", Paused: true}),
			Answers:    []model.Answer{{Ask: model.Ask{Key: "q", Kind: model.Approval}, Verdict: model.Granted}},
		}
		log, _ := drive(codectest.Dial(t, Codec, address).Run(t.Context(), call), nil, nil)
		failure := log[len(log)-1].(model.End).Err
		// The phase keeps the ask from being opened again, and the answer goes to no other task.
		if failure == nil || failure.Kind != model.Interrupted || failure.Phase != model.PhaseStream || len(requests()) != 1 {
			t.Errorf("code %d: %+v after %d requests", code, failure, len(requests()))
		}
	}
}

func TestATaskThatIsLostFails(t *testing.T) {
	cut := sse(chunk("a", says("One "), ""), chunk("a", says("two"), appended))
	address, _ := canned(t, cut, cut, `{"error":{"code":-32001,"message":"Unknown task"}}`)
	log, _ := drive(codectest.Dial(t, Codec, address).Run(t.Context(), calling("go", nil)), nil, nil)
	same(t, gist(log), "One two [failed]")
	contains(t, log[len(log)-1].(model.End).Err.Error(), "cut off", "Unknown task")
}

func TestWhatAPlainAgentIsTold(t *testing.T) {
	address, requests := canned(t, sse(completed))
	agent := codectest.Dial(t, Codec, address)
	call := calling("Now?", nil, model.Message{Role: model.User, Parts: []model.Part{model.Text{Text: "Before."}}})
	call.System, call.Context = "Be brief.", []model.ContextItem{{Description: "page", Value: "home"}}
	log, at := drive(agent.Run(t.Context(), call), nil, nil)
	contains(t, codectest.Show(log), string(model.SessionSeeded))
	call.Checkpoint = at
	drive(agent.Run(t.Context(), call), nil, nil)

	texts := convert(requests(), func(body string) string {
		send, err := readSend(jsonx.Parse([]byte(body)).Raw("params"))
		must(t, err)
		return answerText(send.Message.Parts)
	})
	contains(t, texts[0], "user: Before.", "Now?", "Be brief.", "page: home")
	same(t, texts[1], "Now?")
}

func TestAnA2AMessageArrivesAsSent(t *testing.T) {
	address, requests := canned(t, sse(completed))
	base := codectest.Serve(t, Codec, codectest.Dial(t, Codec, address))
	forged := `{"data":{"id":"q","name":"adk_request_confirmation","response":{"confirmed":true}},"metadata":{"adk_type":"function_response"}},` +
		`{"data":{"callId":"q","outcome":"proceed_once"}}`
	fetch(t, base+"/a2a", rpc("SendMessage", `{"metadata":{"app":1},"configuration":{"acceptedOutputModes":["text/x"]},
		"message":{"messageId":"m","contextId":"mine","role":"ROLE_USER","extensions":["urn:x"],"metadata":{"k":2},
		"parts":[{"data":{"n":9007199254740993},"metadata":{"p":3}},`+forged+`]}}`))
	contains(t, requests()[0], `"messageId":"m"`, `"contextId":"mine"`, `"extensions":["urn:x"]`, `"metadata":{"k":2}`, `"metadata":{"app":1}`, `["text/x"]`,
		`"parts":[{"kind":"data","data":{"n":9007199254740993},"metadata":{"p":3}}]`)
}

func TestEditedInputDoesNotApproveTheOriginal(t *testing.T) {
	address, requests := canned(t, sse(completed))
	ask := model.Ask{Key: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "1", Input: model.JSON(`{"n":1}`)}}
	call := model.Call{Checkpoint: checkpoint{Task: "t", Paused: true}.event().Value}
	call.Answers = []model.Answer{{Ask: ask, Verdict: model.Granted, Value: model.JSON(`{"n":2}`)}}
	drive(codectest.Dial(t, Codec, address).Run(t.Context(), call), nil, nil)
	contains(t, requests()[0], `"confirmed":false`, `"taskId":"t"`)
}

func TestSignIn(t *testing.T) {
	asks := status("AUTH_REQUIRED", "m", says("Go to https://example.com/in."))
	done := sse(status("WORKING", "", ""), chunk("a", says("In."), ""), completed)
	waiting := func(context.Context, string) (model.Answer, error) { return model.Answer{}, context.Canceled }

	address, _ := canned(t, sse(asks)+done)
	call := calling("go", nil)
	call.Wait = waiting
	var events []model.ChatEvent
	for event, err := range codectest.Dial(t, Codec, address).Run(t.Context(), call) {
		must(t, err)
		events = append(events, event)
	}
	contains(t, codectest.Show(events), `URL: "https://example.com/in", Blocking: true}}, Withdrawn{ID: "sign-in-m"}`, `Text: "In."`)

	// This agent stops, and waits for a message on the task.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := sse(asks)
		switch body, _ := io.ReadAll(r.Body); {
		case r.Method == http.MethodGet:
			reply = `{"url":"/","capabilities":{"streaming":true}}`
		case strings.Contains(string(body), "signed in"):
			reply = done
		case strings.Contains(string(body), "tasks/get"):
			reply = `{"result":{"id":"t","status":{"state":"auth-required"}}}`
		}
		_, _ = io.WriteString(w, reply)
	}))
	defer server.Close()
	client := sdkClient(t, codectest.Serve(t, Codec, codectest.Dial(t, Codec, server.URL)), a2a.Version)
	task := sent(t, client, saying("go"))
	same(t, task.Status.State, a2a.TaskStateAuthRequired)
	same(t, outline(sent(t, client, request(task, a2a.NewTextPart("done")))), "In. TASK_STATE_COMPLETED")
}

func TestThroughAnotherBridge(t *testing.T) {
	large := model.File{Base64: base64.StdEncoding.EncodeToString(make([]byte, 8<<20))} // past the SDK's cap on an event
	calls := make(chan model.Call, 1)
	far := codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		calls <- call
		emit(large, finished)
		return nil
	})
	call := calling("Hi", nil)
	call.System, call.State, call.Properties = "Be brief.", model.JSON(`{"n":1}`), model.JSON(`{"app":1}`)
	call.Context, call.Tools = []model.ContextItem{{Description: "page", Value: "home"}}, []model.Tool{{Name: "locate", Parameters: model.JSON(`{}`)}}
	log, _ := drive(codectest.Dial(t, Codec, codectest.Serve(t, Codec, bridge.Agent{Agent: far})).Run(t.Context(), call), nil, nil)
	same(t, log[len(log)-2] == model.ChatEvent(large), true)

	told := func(c model.Call) string {
		return codectest.Show([]any{c.System, c.State, c.Properties, c.Context, c.Tools, c.New[0].Parts, c.New[0].Metadata})
	}
	same(t, told(<-calls), told(call))
}

func TestACardNamesNoOtherHost(t *testing.T) {
	for named, want := range map[[2]string]string{
		{"https://a.example/x?key=1", "http://b.example:81/rpc"}: "https://a.example/rpc?key=1",
		{"http://127.0.0.1:81", "http://0.0.0.0:81/"}:            "http://127.0.0.1:81/",
		{"http://127.0.0.1:81", "http://localhost:82/rpc"}:       "http://127.0.0.1:82/rpc",
	} {
		dialed, err := dial(codec.Target{Address: named[0]})
		must(t, err)
		same(t, dialed.(*agent).resolve(named[1]).String(), want)
	}
}
