package acp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/store"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

const testLimit = 1 << 16

// A rig is a bridge in front of the fake agent.
type rig struct {
	*testing.T
	bridge *bridge.Bridge
	agent  *agent
	url    string
	stop   func()
	// properties go with each request.
	properties string
}

func newRig(t *testing.T, can string, settings config.Agent, secrets ...string) *rig {
	t.Helper()
	return rigAt(t, fakeTarget(can, settings, secrets...))
}

func fakeTarget(can string, settings config.Agent, secrets ...string) codec.Target {
	put(&settings.Env, "FAKE_AGENT", can)
	put(&settings.Env, "GORACE", "atexit_sleep_ms=0") // or each exit takes a second
	self, _ := os.Executable()
	return codec.Target{Address: `"` + self + `"`, Settings: settings, Secrets: secrets}
}

func rigAt(t *testing.T, target codec.Target) *rig {
	t.Helper()
	return rigFor(t, bridge.Agent{Agent: dialFake(t, target), Protocol: protocol}, target.Settings, "")
}

func dialFake(t *testing.T, target codec.Target) *agent {
	t.Helper()
	target.EventSize = testLimit
	dialled, err := dial(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dialled.(*agent).Close() })
	return dialled.(*agent)
}

// rigFor keeps its threads in a folder, or else in memory. It serves the agent at /acp, and at /stdio as if to a client that has started it.
func rigFor(t *testing.T, served bridge.Agent, settings config.Agent, data string) *rig {
	t.Helper()
	r := &rig{T: t}
	r.agent, _ = served.Agent.(*agent)
	served.Name = "a"
	open := store.Memory
	if data != "" {
		open = func() (store.Store, error) { return store.Open(data, false) }
	}
	kept, err := open()
	if err == nil {
		r.bridge, err = bridge.New(bridge.Options{Store: kept, Agents: []bridge.Agent{served}})
	}
	if err != nil {
		t.Fatal(err)
	}
	server, cfg := &codec.Server{Bridge: r.bridge, Mux: http.NewServeMux(), Life: t.Context()}, config.Default()
	cfg.Agents = map[string]config.Agent{"a": settings}
	server.SetConfig(cfg)
	mount(server)
	server.Mux.Handle("/agents/a/stdio", asStdio(server))
	listening := httptest.NewServer(server.Mux)
	t.Cleanup(listening.Close)
	r.url, r.stop = listening.URL+"/agents/a", sync.OnceFunc(func() {
		now, cancel := context.WithCancel(t.Context())
		cancel()
		_ = r.bridge.Shutdown(now)
	})
	t.Cleanup(r.stop)
	return r
}

type outcome struct {
	text string
	model.End
}

func (r *rig) start(thread, text string, answers ...model.Answer) *bridge.Run {
	r.Helper()
	req := bridge.Request{Agent: "a", Answers: answers, Request: model.Request{ThreadID: thread, Properties: model.JSON(r.properties)}}
	if text != "" {
		req.Messages = []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}
	}
	run, err := r.bridge.Start(r.Context(), req)
	if err != nil {
		r.Fatal(err)
	}
	return run
}

func (r *rig) finish(run *bridge.Run) (o outcome) {
	_, from := run.Log()
	for event := range run.Events(r.Context(), from) {
		if delta, ok := event.(model.TextDelta); ok {
			o.text += delta.Text
		}
		o.End, _ = event.(model.End)
	}
	return o
}

func (r *rig) send(thread string, steps ...string) outcome {
	r.Helper()
	return r.finish(r.start(thread, strings.Join(steps, "\n")))
}

// busy sends steps, and returns once the agent is past them.
func (r *rig) busy(thread string, steps ...string) *bridge.Run {
	run := r.start(thread, strings.Join(append(steps, say("."), "wait", "stop cancelled"), "\n"))
	for event := range run.Events(r.Context(), 0) {
		if _, ok := event.(model.TextDelta); ok {
			break
		}
	}
	return run
}

func (r *rig) cancel(thread string) {
	if err := r.bridge.Cancel(r.Context(), bridge.ThreadKey{Agent: "a", ID: thread}, ""); err != nil {
		r.Fatal(err)
	}
}

// expect checks that text has these parts in order, and none of those that start with "!".
func expect(t testing.TB, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		unwanted, negated := strings.CutPrefix(part, "!")
		if _, after, found := strings.Cut(rest, part); found {
			rest = after
		} else if !negated || strings.Contains(text, unwanted) {
			t.Errorf("want %s in:\n%s", part, text)
		}
	}
}

func (o outcome) failure() string {
	if o.Err == nil {
		return "no failure: " + o.text
	}
	return o.Err.Error()
}

const (
	loads  = `{"loadSession":true}`
	closes = `{"loadSession":true,"sessionCapabilities":{"close":{}}}`
)

func TestThreadsShareAProcessThatIsRestartedAfterACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t, loads, config.Agent{})
	if _, _ = r.agent.Describe(t.Context()); r.agent.Latest() != nil {
		t.Error("the agent was started before it was needed")
	}
	pid := r.send("one", "pid").text
	if other := r.send("two", "pid").text; other != pid {
		t.Errorf("the threads have processes %s and %s", pid, other)
	}
	crashed := r.send("one", say("half"), "crash")
	expect(t, crashed.text+crashed.failure(), "half", "exit status 7")
	expect(t, r.send("two", "heard").text, "initialize", "session/load", `"s2"`, "session/prompt", "!replayed", "!so far", "!session/new")
}

func TestAnAgentThatCannotLoadGetsTheTranscript(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{IdleTimeout: config.Duration(time.Millisecond)})
	r.send("one", say("remember me"))
	<-r.agent.Latest().Gone // it is idle
	expect(t, r.send("one", "heard").text, "initialize", "session/new", "conversation so far", "remember me")
}

func TestASessionIsNeverAnotherThreads(t *testing.T) {
	t.Parallel()
	r := newRig(t, loads, config.Agent{})
	r.send("one", "crash")
	r.send("two", "heard") // the new process calls this one s1 too
	expect(t, r.send("one", "heard").text, "session/new", `"sessionId":"s2"`, "!session/load")
}

func TestSettingsReachTheAgent(t *testing.T) {
	t.Setenv("OURS", "the bridge's secret")
	t.Setenv("COMMON", "plain")
	dir := t.TempDir()
	r := newRig(t, `{"mcpCapabilities":{"http":true}}`, config.Agent{
		Cwd: config.Path(dir), Mode: "ask", Model: "large", Env: map[string]string{"FAKE_SIGN_IN": "1"},
		MCPServers: map[string]config.MCPServer{"a": {Command: "no-such-server -v"}, "b": {URL: "http://127.0.0.1/mcp"}},
	}, "OURS")
	expect(t, r.send("one", "env OURS", "env COMMON", "heard").text,
		"OURS=;COMMON=plain;", `authenticate {"methodId":"api-key"}`, `session/new {"cwd":`+string(jsonx.Quote(dir)),
		`{"name":"a","command":"no-such-server","args":["-v"],"env":[]},{"type":"http","name":"b","url":"http://127.0.0.1/mcp","headers":[]}`,
		`"modeId":"ask"`, `"configId":"m","value":"large"`, "session/prompt")

	expect(t, newRig(t, `{}`, config.Agent{Mode: "careful"}).send("one", "pid").failure(), `no mode "careful"; its modes are auto, ask`)
}

func TestARequestPicksAnAllowedModel(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	if models, err := r.agent.Models(t.Context()); strings.Join(models, " ") != "small large" {
		t.Errorf("the models are %v, %v", models, err)
	}
	r.properties = `{"model":"large"}`
	if heard := r.send("one", "heard").text; strings.Count(heard, "session/new") != 1 || !strings.Contains(heard, `"value":"large"`) {
		t.Errorf("the agent heard:\n%s", heard)
	}
	r.properties = `{"model":"larg"}`
	expect(t, r.send("one", "pid").failure(), `did you mean "large"?`)
	r.properties = ""
	expect(t, r.send("one", "heard").text, `"value":"small"`, "!session/new")

	r = newRig(t, `{}`, config.Agent{Models: []string{"small"}})
	r.properties = `{"model":"large"}`
	expect(t, r.send("one", "pid").failure(), "may not use it")
}

func TestAClientCannotLeaveTheConfiguredFolders(t *testing.T) {
	t.Parallel()
	root, _ := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"home", "home-2", "more/below"} {
		if err := os.MkdirAll(filepath.Join(root, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	_ = os.Symlink(root, filepath.Join(root, "home", "link")) // where that fails, the folder is refused as missing
	r := newRig(t, `{}`, config.Agent{Cwd: config.Path(filepath.Join(root, "home")), AllowCwd: []config.Path{config.Path(filepath.Join(root, "more"))}})
	for _, cwd := range []string{root, "..", "../home-2", "link", "missing"} {
		r.properties = `{"cwd":` + strconv.Quote(cwd) + `}`
		expect(t, r.send(cwd, "pid").failure(), "may work only in")
	}
	r.properties = `{"cwd":"../more/below"}`
	expect(t, r.send("one", "heard").text, "session/new", `below","mcpServers":[]`)
	r.properties = ""
	expect(t, r.send("one", "heard").text, "!session/new")
}

func TestACommandThatCannotRun(t *testing.T) {
	t.Parallel()
	expect(t, rigAt(t, codec.Target{Address: "no-such-agent acp"}).send("one", "hi").failure(), `"no-such-agent"`, "not found")
	self, _ := os.Executable()
	expect(t, rigAt(t, codec.Target{Address: `"` + self + `" -no-such-flag`}).send("one", "hi").failure(), "exit status 2")
}

func TestALongLineFailsOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	other := r.busy("two")
	expect(t, r.send("one", "long", "wait", "stop cancelled").failure(), "longer than the limit of 65536 bytes")
	expect(t, r.send("one", say("fine")).text, "fine")
	if r.cancel("two"); r.finish(other).Outcome != model.Cancelled {
		t.Error("the other thread's run did not last until its cancel")
	}
}

func TestTextAfterTheResponseIsPartOfTheTurn(t *testing.T) {
	t.Parallel()
	if o := newRig(t, `{}`, config.Agent{}).send("one", say("a"), "stop end_turn", say("b")); o.text != "ab" || o.Outcome != model.Finished {
		t.Errorf("got %+v", o)
	}
}

const (
	announceA = `{"sessionUpdate":"tool_call","toolCallId":"a","title":"bash","kind":"execute","status":"pending","rawInput":{}}`
	askA      = `ask {"toolCallId":"a","title":"rm a","rawInput":{}}`
	inputA    = `{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"in_progress","rawInput":{"command":"rm a"}}`
	askB      = `ask {"toolCallId":"b","title":"rm b","kind":"execute"}`
)

func verdict(ask model.Ask, v model.Verdict) model.Answer {
	return model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: v}
}

func TestApprovals(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	asks := r.send("one", announceA, askA, inputA, askB, "stop cancelled").Asks
	if len(asks) != 2 {
		t.Fatalf("the asks are %+v", asks)
	}
	expect(t, asks[0].Call.Name+string(asks[0].Call.Input)+asks[1].Call.Name+string(asks[1].Call.Input), `bash{"command":"rm a"}{"title":"rm b"}`)
	o := r.finish(r.start("one", "", verdict(asks[0], model.Granted), verdict(asks[1], model.Declined)))
	if expect(t, o.text, `"optionId":"once"`, `"selected","optionId":"cancel"`); o.Outcome != model.Finished {
		t.Errorf("a turn that a no has ended is %s", o.Outcome)
	}

	edited := verdict(r.send("two", askB).Asks[0], model.Granted)
	edited.Value = model.JSON(`{"command":"ls"}`)
	expect(t, r.finish(r.start("two", "", edited)).text, `"optionId":"cancel"`)

	r.send("three", "form")
	expect(t, r.send("three", "blue").text, `{"action":"accept","content":{"colour":"blue"}}`)
	expect(t, r.send("four", askB, "withdraw").text, `"cancelled"`)

	r.send("five", "heard", askB, "stop cancelled")
	expect(t, r.send("five", "heard").text, "session/cancel", "session/prompt", "!outcome")
}

func TestANoWaitsForTheAnswersBesideIt(t *testing.T) {
	var sent bytes.Buffer
	silent, _ := io.Pipe()
	defer func() { _ = silent.Close() }()
	r := &run{link: &link{Link: &uplink.Link{Conn: rpc.Open(rpc.Lines(silent, &sent, testLimit), rpc.Peer{})}}}
	for _, id := range []string{"1", "2"} {
		r.decoder.questions = append(r.decoder.questions, &question{request: []byte(id), ask: model.Ask{ID: id, Kind: model.Approval}})
	}
	r.held = []answered{{"1", model.Answer{Verdict: model.Declined, Option: "no"}}}
	r.reply()
	r.held = append(r.held, answered{"2", model.Answer{Verdict: model.Granted, Option: "yes"}})
	r.reply()
	expect(t, sent.String(), `"id":2`, `"yes"`, `"id":1`, `"no"`)
}

func TestACancelStopsACommandAndItsLateOutput(t *testing.T) {
	t.Parallel()
	r := newRig(t, closes, config.Agent{})
	r.busy("one", announceA, inputA)
	r.cancel("one")
	run := r.start("one", `{"sessionUpdate":"tool_call_update","toolCallId":"a","name":"exec","status":"completed"}`+"\nheard")
	expect(t, r.finish(run).text, "session/cancel", "session/close", "session/load")
	events, _ := run.Log()
	if reply := model.Transcript(events)[1]; len(reply.Parts) != 1 {
		t.Errorf("the next reply is %+v", reply.Parts)
	}
}
