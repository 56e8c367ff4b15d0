package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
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
	"agentbridge/model"
)

// TestMain lets the test binary be a stdio server.
func TestMain(m *testing.M) {
	switch revision := os.Getenv("MCP_TEST_SERVER"); revision {
	case "":
		os.Exit(m.Run())
	case "exit":
		os.Exit(3)
	default:
		fmt.Println("listening\n{\"level\":\"info\"}")
		_ = toolServer(revision).Run(context.Background(), &sdk.StdioTransport{})
	}
}

func toolServer(revision string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "tools"}, &sdk.ServerOptions{SupportedProtocolVersions: []string{revision}})
	say := func(text string) *sdk.CallToolResult {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
	}
	type question struct {
		Text string `json:"text"`
		Tone string `json:"tone,omitempty"`
	}
	sdk.AddTool(server, &sdk.Tool{Name: "ask"}, func(ctx context.Context, req *sdk.CallToolRequest, in question) (*sdk.CallToolResult, any, error) {
		cue, _, _ := strings.Cut(in.Text, " ")
		if answer, ok := req.Params.InputResponses["q"].(*sdk.ElicitResult); ok {
			return say(fmt.Sprint(in.Text, ": ", answer.Action, answer.Content)), nil, nil
		}
		switch cue {
		case "count":
			for i := range 200 {
				_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: float64(i + 1)})
			}
		case "boolean", "string":
			schema := object{"type": "object", "properties": object{"field": object{"type": cue}}}
			return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"q": &sdk.ElicitParams{Message: in.Text, RequestedSchema: schema}}}, nil, nil
		case "pid":
			return say(strconv.Itoa(os.Getpid())), nil, nil
		case "crash":
			os.Exit(4)
		case "long":
			return say(strings.Repeat("x", 1<<17)), nil, nil
		case "fail":
			return nil, nil, io.ErrNoProgress
		}
		return say(in.Text + in.Tone), nil, nil
	})
	sdk.AddTool(server, &sdk.Tool{Name: "two"}, func(_ context.Context, _ *sdk.CallToolRequest, in struct{ A, B string }) (*sdk.CallToolResult, any, error) {
		return say(in.A + "/" + in.B), nil, nil
	})
	return server
}

func httpHandler(revision string) http.Handler {
	server := toolServer(revision)
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: revision > "2026"})
}

func listen(t *testing.T, handler http.Handler) string {
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.URL
}

func command(revision string) string {
	return "MCP_TEST_SERVER=" + revision + " '" + os.Args[0] + "'"
}

func withEachServer(t *testing.T, test func(t *testing.T, address string)) {
	for name, address := range map[string]func(t *testing.T) string{
		"2026 http":  func(t *testing.T) string { return listen(t, httpHandler("2026-07-28")) },
		"2025 http":  func(t *testing.T) string { return listen(t, httpHandler("2025-11-25")) },
		"2026 stdio": func(*testing.T) string { return command("2026-07-28") },
		"2025 stdio": func(*testing.T) string { return command("2025-06-18") },
		"2024 sse": func(t *testing.T) string {
			return listen(t, sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return toolServer("2025-06-18") }, nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, address(t))
		})
	}
}

// A caller talks to a tool through a bridge.
type caller struct {
	*testing.T
	bridge *bridge.Bridge
}

func newCaller(t *testing.T, address string, settings config.Agent) caller {
	agent, err := dial(codec.Target{Address: address, EventSize: 1 << 16, Settings: settings})
	if err != nil {
		t.Fatal(err)
	}
	b, err := bridge.New(bridge.Options{Agents: []bridge.Agent{{Name: "a", Agent: agent}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = b.Shutdown(t.Context())
		_ = agent.(io.Closer).Close()
	})
	return caller{t, b}
}

// say returns the text of the run or its error, its activities, and its ending.
func (c caller) say(thread, text string) (said string, activities int, end model.End) {
	req := bridge.Request{Agent: "a", Messages: []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}}
	req.ThreadID = thread
	run, err := c.bridge.Start(c.Context(), req)
	if err != nil {
		return err.Error(), 0, end
	}
	_, start := run.Log()
	for event := range run.Events(c.Context(), start) {
		switch e := event.(type) {
		case model.TextDelta:
			said += e.Text
		case model.Activity:
			activities++
		case model.End:
			if end = e; e.Err != nil {
				said = e.Err.Error()
			}
		}
	}
	return said, activities, end
}

func (c caller) expect(thread, text, want string) {
	c.Helper()
	if said, _, _ := c.say(thread, text); !strings.Contains(said, want) {
		c.Errorf("%q: got %q, want %q", text, said, want)
	}
}

func TestCallingATool(t *testing.T) {
	withEachServer(t, func(t *testing.T, address string) {
		c := newCaller(t, address+"#ask", config.Agent{})
		if said, activities, _ := c.say("", "count"); said != "count" || activities != 200 {
			t.Errorf("got %q after %d notifications", said, activities)
		}
		c.expect("", "fail", io.ErrNoProgress.Error())
		c.expect("", "long", "longer than the limit of 65536 bytes")
		c.expect("", "hello", "hello")
	})
}

func TestEachQuestionReachesItsOwnThread(t *testing.T) {
	withEachServer(t, func(t *testing.T, address string) {
		c := newCaller(t, address+"#ask", config.Agent{})
		var asked, done sync.WaitGroup
		cases := map[string]struct {
			kind         model.AskKind
			answer, want string
		}{
			"boolean 1": {model.Approval, "yes", "acceptmap[field:true]"},
			"boolean 2": {model.Approval, "no", "declinemap[]"},
			"string 3":  {model.Input, "blue", "acceptmap[field:blue]"},
		}
		asked.Add(len(cases))
		for text, want := range cases {
			done.Go(func() {
				_, _, end := c.say(text, text)
				asked.Done()
				asked.Wait()
				if len(end.Asks) != 1 || end.Asks[0].Prompt != text || end.Asks[0].Kind != want.kind {
					t.Errorf("%s: got %s", text, codectest.Show(end))
				}
				c.expect(text, want.answer, text+": "+want.want)
			})
		}
		done.Wait()
		c.say("passed over", "boolean")
		c.expect("passed over", "hello", "hello")
	})
}

func TestTheArgumentForTheText(t *testing.T) {
	address := listen(t, httpHandler("2026-07-28"))
	newCaller(t, address+"#two", config.Agent{}).expect("", "x", `its strings: A, B); name one with the agent's setting "argument"`)
	newCaller(t, address+"#two", config.Agent{Arguments: object{"A": "fixed"}}).expect("", "x", "fixed/x")
	newCaller(t, address+"#ask", config.Agent{Argument: "tone", Arguments: object{"text": "fixed "}}).expect("", "x", "fixed x")
	newCaller(t, address+"#ask", config.Agent{Argument: "tune"}).expect("", "x", `did you mean "tone"?`)
	newCaller(t, address+"#asks", config.Agent{}).expect("", "x", `no tool named "asks"; did you mean "ask"?`)

	c := newCaller(t, address+"#two", config.Agent{ThreadArgument: "B"})
	first, _, _ := c.say("t", "x")
	again, _, _ := c.say("t", "x")
	if other, _, _ := c.say("u", "x"); first != again || first == other {
		t.Errorf("one thread got %q and %q, and another %q", first, again, other)
	}
	if _, err := dial(codec.Target{Address: address}); err == nil || !strings.Contains(err.Error(), "#TOOL") {
		t.Errorf("a target with no tool: %v", err)
	}
}

func TestProcessesComeAndGo(t *testing.T) {
	newCaller(t, "no-such-command-here#ask", config.Agent{}).expect("", "x", `cannot start the command "no-such-command-here"`)
	newCaller(t, command("exit")+"#ask", config.Agent{}).expect("", "x", "exit status 3")

	c := newCaller(t, command("2025-11-25")+"#ask", config.Agent{})
	first, _, _ := c.say("t", "pid")
	if other, _, _ := c.say("u", "pid"); other == first {
		t.Errorf("two threads had the process %s", first)
	}
	c.expect("t", "pid", first)
	c.expect("t", "crash", "exit status 4")
	c.expect("t", "hello", "hello")

	c = newCaller(t, command("2025-11-25")+"#ask", config.Agent{MCPSessions: config.MCPSessions{ShareSession: true}})
	first, _, _ = c.say("t", "pid")
	c.expect("u", "pid", first)

	c = newCaller(t, command("2026-07-28")+"#ask", config.Agent{IdleTimeout: config.Duration(time.Millisecond)})
	first, _, _ = c.say("", "pid")
	wait.Until(t, "the idle server is replaced", func() bool {
		next, _, _ := c.say("", "pid")
		return next != first
	})
}

func TestServerThatForgetsItsSessions(t *testing.T) {
	var current atomic.Pointer[http.Handler]
	c := newCaller(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*current.Load()).ServeHTTP(w, r) }))+"#ask", config.Agent{})
	for range 2 {
		current.Store(new(httpHandler("2025-11-25")))
		c.expect("", "hello", "hello")
	}
}

func TestOneBridgeCallsAnother(t *testing.T) {
	release := make(chan struct{})
	address := serve(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.Answers) > 0 {
			time.AfterFunc(150*time.Millisecond, func() { close(release) })
			emit(model.TextDelta{Text: "Before. "})
			<-release
		}
		return asker(removal)(ctx, call, emit)
	}, impatient)
	c := newCaller(t, address+"#"+toolName, config.Agent{ThreadArgument: "thread"})
	if said, _, end := c.say("t", "go"); said != "Asking. " || len(end.Asks) != 1 || string(end.Asks[0].Call.Input) != string(removal.Call.Input) {
		t.Fatalf("got %q and %s", said, codectest.Show(end))
	}
	if said, _, _ := c.say("t", "yes"); said != "Before. granted" {
		t.Errorf("got %q", said)
	}
}
