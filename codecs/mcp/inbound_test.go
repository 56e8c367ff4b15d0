package mcp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type object = map[string]any

var finished = model.End{Outcome: model.Finished}

func inEachRevision(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{"2026-07-28", "2025-11-25", "2025-06-18"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			test(t, revision)
		})
	}
}

func serve(t *testing.T, agent codectest.Script, configure ...func(*config.Config)) string {
	return codectest.Serve(t, Codec, bridge.Agent{Agent: agent}, configure...) + "/mcp"
}

func impatient(c *config.Config) { c.MCPWait = config.Duration(100 * time.Millisecond) }

type elicitor = func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error)

func always(reply sdk.ElicitResult) elicitor {
	return func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		return &sdk.ElicitResult{Action: reply.Action, Content: maps.Clone(reply.Content)}, nil // the SDK writes defaults into it
	}
}

func connect(t *testing.T, url, revision string, options sdk.ClientOptions) *sdk.ClientSession {
	t.Helper()
	transport := &sdk.StreamableClientTransport{Endpoint: url, DisableStandaloneSSE: true}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "host"}, &options).Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// A reply is a result as a host reads it.
type reply struct {
	answer, ownWords string
	failed           bool
	outcome
}

func delegate(t *testing.T, session *sdk.ClientSession, arguments object) (r reply) {
	t.Helper()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: toolName, Arguments: arguments})
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range result.Content {
		if text, ok := block.(*sdk.TextContent); ok && text.Meta == nil {
			r.answer += text.Text
		} else if ok {
			r.ownWords += text.Text
		}
	}
	r.failed = result.IsError
	_ = jsonx.Unmarshal(marshal(result.Meta[metaOutcome]), &r.outcome)
	return r
}

// collect calls again until the result is whole, and joins the answers.
func collect(t *testing.T, session *sdk.ClientSession, r reply) reply {
	t.Helper()
	for r.Status == unfinished {
		before := r.answer
		r = delegate(t, session, object{"task": "again", "resume": r.Resume})
		r.answer = before + r.answer
	}
	return r
}

var removal = model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: "remove", Input: model.JSON(`{"path":"a.txt"}`)}}

// asker puts an ask, and says what the answer was.
func asker(ask model.Ask) codectest.Script {
	return func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) == 0 {
			emit(model.TextDelta{Text: "Asking. "}, model.Asked{Ask: ask}, finished)
		} else {
			a := call.Answers[0]
			emit(model.TextDelta{Text: strings.TrimSpace(fmt.Sprintf("%s %s%s", a.Verdict, a.Option, a.Value))}, finished)
		}
		return nil
	}
}

func TestAsks(t *testing.T) {
	withOptions := removal
	withOptions.Options = []model.Option{{ID: "ever", Allow: true, Always: true}, {ID: "once", Allow: true}, {ID: "no"}}
	nested := model.Ask{ID: "q", Kind: model.Input, Schema: model.JSON(`{"type":"object","properties":{"n":{"type":"integer"},"deep":{"type":"object"}}}`)}
	cases := []struct {
		ask   model.Ask
		reply sdk.ElicitResult
		want  string
	}{
		{removal, sdk.ElicitResult{Action: accept}, "granted"},
		{removal, sdk.ElicitResult{Action: decline}, "declined"},
		{removal, sdk.ElicitResult{Action: cancel}, "dismissed"},
		{removal, sdk.ElicitResult{Action: accept, Content: object{"approved": false}}, "declined"},
		{withOptions, sdk.ElicitResult{Action: accept}, "granted once"},
		{withOptions, sdk.ElicitResult{Action: accept, Content: object{optionField: "ever"}}, "granted ever"},
		{withOptions, sdk.ElicitResult{Action: accept, Content: object{optionField: "no"}}, "declined no"},
		{withOptions, sdk.ElicitResult{Action: decline}, "declined no"},
		{model.Ask{ID: "q", Kind: model.Input}, sdk.ElicitResult{Action: accept, Content: object{onlyField: "blue"}}, `granted "blue"`},
		{nested, sdk.ElicitResult{Action: accept, Content: object{"n": 1, "deep": `{"a":[2]}`}}, `granted {"deep":{"a":[2]},"n":1}`},
	}
	inEachRevision(t, func(t *testing.T, revision string) {
		for _, c := range cases {
			session := connect(t, serve(t, asker(c.ask)), revision, sdk.ClientOptions{ElicitationHandler: always(c.reply)})
			if r := delegate(t, session, object{"task": "go"}); r.answer != "Asking. "+c.want || r.ownWords != "" {
				t.Errorf("%s answered with %v: got %+v, want %q", codectest.Show(c.ask), c.reply, r, c.want)
			}
		}
	})
}

func TestManyApprovalsInOneTurn(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		asked := 0
		session := connect(t, serve(t, func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
			if asked++; asked <= 20 {
				emit(model.TextDelta{Text: "."}, model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval}})
			}
			emit(finished)
			return nil
		}), revision, sdk.ClientOptions{ElicitationHandler: always(sdk.ElicitResult{Action: accept})})
		if r := collect(t, session, delegate(t, session, object{"task": "go"})); r.answer != strings.Repeat(".", 20) || r.failed {
			t.Errorf("got %+v", r)
		}
	})
}

func TestHostWithNoElicitation(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		session := connect(t, serve(t, asker(removal)), revision, sdk.ClientOptions{})
		if r := delegate(t, session, object{"task": "go"}); r.answer != "Asking. declined" || !strings.Contains(r.ownWords, "a.txt") || !strings.Contains(r.ownWords, nobodyToAsk) {
			t.Errorf("got %+v", r)
		}

		session = connect(t, serve(t, asker(removal), func(c *config.Config) {
			c.Agents = map[string]config.Agent{"a": {ModelApprovals: true}}
		}), revision, sdk.ClientOptions{})
		r := delegate(t, session, object{"task": "go"})
		if r.Status != awaiting || !strings.Contains(r.ownWords, "a.txt") || !strings.Contains(r.ownWords, r.Thread) {
			t.Errorf("got %+v", r)
		}
		if r = delegate(t, session, object{"task": "yes", "thread": r.Thread}); r.answer != "granted" {
			t.Errorf("got %+v", r)
		}
	})
}

func TestTheModelsYesApprovesNothing(t *testing.T) {
	session := connect(t, serve(t, asker(removal)), "", sdk.ClientOptions{
		ElicitationHandler: always(sdk.ElicitResult{}), MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	})
	delegate(t, session, object{"task": "go", "thread": "t"})
	if r := delegate(t, session, object{"task": "yes", "thread": "t"}); r.answer != "dismissed" {
		t.Errorf("got %+v", r)
	}
}

func TestAModelAnswersNoQuestionThatMayBeAGate(t *testing.T) {
	gate := model.Ask{ID: "q", Kind: model.Input, Prompt: "Refund A1?", Truthy: true}
	session := connect(t, serve(t, asker(gate)), "", sdk.ClientOptions{})
	if r := delegate(t, session, object{"task": "go"}); r.answer != "Asking. declined" || !strings.Contains(r.ownWords, "Refund A1?") {
		t.Errorf("got %+v", r)
	}

	session = connect(t, serve(t, asker(gate)), "", sdk.ClientOptions{
		ElicitationHandler: always(sdk.ElicitResult{}), MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	})
	delegate(t, session, object{"task": "go", "thread": "t"})
	if r := delegate(t, session, object{"task": "yes", "thread": "t"}); r.answer != "dismissed" {
		t.Errorf("got %+v", r)
	}

	gate.Prompt = "Which order?"
	session = connect(t, serve(t, asker(gate)), "", sdk.ClientOptions{})
	delegate(t, session, object{"task": "go", "thread": "t"})
	if r := delegate(t, session, object{"task": "A1", "thread": "t"}); r.answer != `granted "A1"` {
		t.Errorf("got %+v", r)
	}
}

func TestUnfinishedCallIsCollected(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		release := make(chan struct{})
		session := connect(t, serve(t, func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
			emit(model.TextDelta{Text: "Bé"}, model.TextDelta{Text: "fore. "})
			<-release
			emit(model.TextDelta{Text: "After."}, finished)
			return nil
		}, impatient), revision, sdk.ClientOptions{})
		r := delegate(t, session, object{"task": "go"})
		if r.Status != unfinished || !strings.Contains(r.ownWords, r.Resume) {
			t.Errorf("got %+v", r)
		}
		close(release)
		if r = collect(t, session, r); r.answer != "Béfore. After." || r.ownWords != "" {
			t.Errorf("got %+v", r)
		}
	})
}

func TestQuestionOutlivesItsCall(t *testing.T) {
	var shown atomic.Int32
	asking, decided := make(chan struct{}, 8), make(chan struct{})
	session := connect(t, serve(t, asker(removal), impatient), "2025-11-25", sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			shown.Add(1)
			asking <- struct{}{}
			<-decided
			return &sdk.ElicitResult{Action: accept}, nil
		},
	})
	r := delegate(t, session, object{"task": "go"})
	for waited := false; !waited; {
		waited = len(asking) > 0
		r = delegate(t, session, object{"resume": r.Resume})
	}
	close(decided)
	if r = collect(t, session, r); !strings.HasSuffix(r.answer, "granted") || shown.Load() != 1 {
		t.Errorf("asked %d times, and got %+v", shown.Load(), r)
	}
}

func TestACallThatLagsBehindTheAnswerDoesNotAskAgain(t *testing.T) {
	var (
		in    inbound
		shown atomic.Int32
	)
	lagging, answered := make(chan struct{}), make(chan struct{})
	lag := sync.OnceFunc(func() { close(lagging); <-answered })
	slow := codec.Codec{Mount: func(server *codec.Server) {
		in.Server = server
		in.start.Do(in.setUp)
		in.server.AddSendingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
			return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
				if method == "notifications/progress" {
					lag()
				}
				return next(ctx, method, req)
			}
		})
		server.Mux.Handle("/agents/{agent}/mcp", &in)
	}}
	session := connect(t, codectest.Serve(t, slow, bridge.Agent{Agent: asker(removal)})+"/mcp", "2025-11-25", sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			shown.Add(1)
			<-lagging
			return &sdk.ElicitResult{Action: accept}, nil
		},
	})
	go func() {
		defer close(answered)
		_, _ = session.CallTool(t.Context(), &sdk.CallToolParams{Name: toolName, Arguments: object{"task": "go", "thread": "t"}})
	}()
	wait.Until(t, "the question is shown", func() bool { return shown.Load() > 0 })
	run, err := in.Bridge.Latest(t.Context(), bridge.ThreadKey{Agent: "a", ID: "t"})
	if err != nil {
		t.Fatal(err)
	}
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{
		Name: toolName, Arguments: object{"resume": cursor{turn: run.TurnID}.String()}, Meta: sdk.Meta{"progressToken": "p"},
	})
	if got := string(marshal(result)); err != nil || !strings.Contains(got, "granted") || shown.Load() != 1 {
		t.Errorf("asked %d times, and got %s, %v", shown.Load(), got, err)
	}
}

func TestCancelReachesTheAgent(t *testing.T) {
	inEachRevision(t, func(t *testing.T, revision string) {
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan struct{})
		session := connect(t, serve(t, func(ctx context.Context, _ model.Call, _ func(...model.ChatEvent)) error {
			stop()
			<-ctx.Done()
			close(stopped)
			return nil
		}), revision, sdk.ClientOptions{})
		if _, err := session.CallTool(ctx, &sdk.CallToolParams{Name: toolName, Arguments: object{"task": "go"}}); err == nil {
			t.Error("the call succeeded")
		}
		<-stopped
	})
}

func TestBadArguments(t *testing.T) {
	session := connect(t, serve(t, asker(removal)), "", sdk.ClientOptions{})
	for want, arguments := range map[string]object{
		"task is required":             {"task": " "},
		`no agent named "b"`:           {"task": "go", "agent_name": "b"},
		"task":                         {"task": 7},
		"files[0]: data is not base64": {"task": "go", "files": []object{{"data": "%"}}},
		"files[0]: needs exactly one":  {"task": "go", "files": []object{{"name": "a.txt"}}},
		"not a value that an earlier":  {"resume": "soon"},
		"was not found":                {"resume": "1-x.0.0.0"},
	} {
		if r := delegate(t, session, arguments); !r.failed || !strings.Contains(r.ownWords, want) {
			t.Errorf("%v: got %+v, want %q", arguments, r, want)
		}
	}
}

func twoAgents(t *testing.T) *codec.Server {
	echo := codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		emit(model.TextDelta{Text: call.New[0].Text()}, finished)
		return nil
	})
	b, err := bridge.New(bridge.Options{Agents: []bridge.Agent{{Name: "open", Agent: echo}, {Name: "private", Agent: echo}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Shutdown(t.Context()) })
	server := &codec.Server{Bridge: b, Mux: http.NewServeMux(), Life: t.Context()}
	cfg := config.Default()
	cfg.Agents = map[string]config.Agent{"open": {Description: "Says it\nagain."}}
	server.SetConfig(cfg)
	return server
}

func TestCallersGetOnlyWhatIsTheirs(t *testing.T) {
	server := twoAgents(t)
	mount(server)
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := codec.WithAccess(codec.WithPrincipal(r.Context(), r.URL.RawQuery), func(agent string) bool { return agent == "open" })
		server.Mux.ServeHTTP(w, r.WithContext(ctx))
	}))
	t.Cleanup(listening.Close)
	inEachRevision(t, func(t *testing.T, revision string) {
		session := connect(t, listening.URL+"/mcp?first", revision, sdk.ClientOptions{})
		tools, err := session.ListTools(t.Context(), nil)
		said := session.InitializeResult().Instructions
		if err != nil || !strings.HasSuffix(said, "- open: Says it again.") || strings.Contains(string(marshal(tools.Tools)), "private") {
			t.Errorf("offered %q and %s, %v", said, marshal(tools), err)
		}
		if r := delegate(t, session, object{"agent_name": "private", "task": "go"}); !r.failed {
			t.Errorf("got %+v", r)
		}
		if session.ID() == "" {
			return
		}
		req, _ := http.NewRequest(http.MethodDelete, listening.URL+"/mcp?second", nil)
		req.Header.Set("Mcp-Session-Id", session.ID())
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if r := delegate(t, session, object{"task": "go"}); resp.StatusCode != http.StatusNotFound || r.answer != "go" {
			t.Errorf("another principal got %s, and the session's own %+v", resp.Status, r)
		}
	})
}

func TestStdioAnswersAllThatItRead(t *testing.T) {
	input := "\uFEFF" + strings.Join([]string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"h","version":"1"}}}`,
		``, `not JSON`, `{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"delegate_task","arguments":{"agent_name":"private","task":"hello"}}}`,
	}, "\r\n")
	out, written := io.Pipe()
	server := twoAgents(t)
	go func() { _ = written.CloseWithError(serveStdio(t.Context(), server, strings.NewReader(input), written)) }()
	var got []string
	lines := bufio.NewScanner(out)
	for lines.Scan() {
		message := jsonx.Parse(lines.Bytes())
		got = append(got, fmt.Sprintf("%s %d %s", message.Peek("id"), message.Object("error").Int("code"), message.Object("result").Peek("content")))
	}
	slices.Sort(got)
	if want := []string{"1 0 ", `2 0 [{"type":"text","text":"hello"}]`, "null -32700 "}; !slices.Equal(got, want) || lines.Err() != nil {
		t.Errorf("got %q, %v", got, lines.Err())
	}
}
