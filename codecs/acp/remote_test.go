package acp

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// A network leads to a test's own bridge, and can be cut.
type network struct {
	mu    sync.Mutex
	to    string
	down  bool
	conns []net.Conn
}

func (n *network) set(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close()
	}
	n.down, n.conns = down, nil
}

func (n *network) carry(ctx context.Context, near net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", n.to)
	if err != nil {
		_ = near.Close()
		return
	}
	n.conns = append(n.conns, near, far)
	for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
		go func(down bool) {
			if !down {
				_, _ = io.Copy(way[0], way[1])
			}
			_ = way[0].Close()
		}(n.down)
	}
}

func (n *network) leadTo(server *rig) {
	far, _ := url.Parse(server.url)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.to = far.Host
}

// newLaptop returns a bridge whose agent is at the other end of the network.
func (n *network) newLaptop(t *testing.T) *rig {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = listener.Close()
		n.set(true)
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			n.carry(t.Context(), near)
		}
	}()
	return rigAt(t, codec.Target{Address: "ws://" + listener.Addr().String() + "/agents/a/acp"})
}

// A job is a remote agent that says "one", waits to be let go, says "two", and asks for an approval.
type job struct {
	*rig
	network
	laptop *rig
	goOn   chan struct{}
	// serve starts the remote bridge, again after a stop.
	serve func()
}

func newJob(t *testing.T) *job {
	t.Helper()
	j := &job{goOn: make(chan struct{})}
	var script codectest.Script = func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if len(call.New) == 0 {
			emit(model.TextDelta{Text: string(call.Answers[0].Verdict)}, model.End{})
			return nil
		}
		emit(model.TextDelta{Text: "one"})
		select {
		case <-j.goOn:
		case <-ctx.Done():
		}
		deploy := model.ToolCallContext{ID: "c", Name: "deploy", Input: model.JSON(`{}`), Executor: model.ByAgent}
		emit(model.TextDelta{Text: "two"}, model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: deploy}}, model.End{})
		return nil
	}
	data := t.TempDir()
	j.serve = func() {
		j.rig = rigFor(t, bridge.Agent{Agent: script}, config.Agent{}, data)
		j.leadTo(j.rig)
	}
	j.serve()
	j.laptop = j.newLaptop(t)
	return j
}

func (j *job) start() editor {
	e := editor{url: j.laptop.url + overStdio}.connect(j.T, `{}`)
	e.session = sessionIn(e.Call(methodNew, in("/work")))
	e.prompt("deploy", `"one"`)
	return e
}

// untilAsked runs the job until the editor has its question.
func (j *job) untilAsked() editor {
	e := j.start()
	close(j.goOn)
	e.Until(methodPermission)
	return e
}

// approve answers from another client than the editor, as the console does.
func (j *job) approve(e editor) {
	ask := asksOf(j.turn(e.session, 0, bridge.Paused))[0]
	j.finish(j.rig.start(e.session, "", verdict(ask, model.Granted)))
}

func TestARemoteJobOutlivesTheEditor(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.start()
	e.Close()
	close(j.goOn)
	j.approve(e)

	e = e.connect(t, `{}`)
	expect(t, e.Call(methodList, `{}`), e.session)
	expect(t, e.Call(methodLoad, e.params(`"cwd":"/work"`)), `"deploy"`, "one", "two", "granted", `"result"`, "!position")
}

func TestAnApprovalThatIsRaisedDuringACutArrives(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.start()
	j.set(true)
	close(j.goOn)
	j.turn(e.session, 0, bridge.Paused)
	j.set(false)
	expect(t, e.Until(methodPermission), `"two"`, `!"one`)
	expect(t, e.answer(picked("allow")), "granted", `"id":"r3"`, "end_turn")
}

func TestAnAnswerThatIsGivenDuringACutArrives(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.untilAsked()
	j.set(true)
	e.Send(`{"jsonrpc":"2.0","id":1,"result":` + picked("allow") + `}`)
	j.set(false)
	expect(t, e.Until("stopReason"), "granted", "end_turn", "!"+methodPermission, `!"two"`)
}

func TestAnAnswerThatIsGivenWhileTheServerStopsArrives(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.untilAsked()
	j.stop()
	e.Send(`{"jsonrpc":"2.0","id":1,"result":` + picked("allow") + `}`)
	time.Sleep(3 * firstLook) // the connection outlasts the store
	j.serve()
	j.set(false)
	expect(t, e.Until(`"id":"r3"`), "granted", "end_turn", "!"+methodPermission)
}

func TestAWrongAddressIsExplained(t *testing.T) {
	t.Parallel()
	far := rigFor(t, bridge.Agent{Agent: scripted}, config.Agent{}, "")
	laptop := rigAt(t, codec.Target{Address: "ws" + strings.TrimPrefix(far.url, "http") + "b/acp"})
	expect(t, codectest.Connect(t, laptop.url+overStdio).Call(methodInitialize, `{"protocolVersion":1}`), "the remote bridge", "404", "no agent named")
}

func TestAQuestionThatWasAnsweredDuringACutIsTakenBack(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.untilAsked()
	j.set(true)
	j.approve(e)
	j.set(false)
	rest := e.Until("stopReason")
	expect(t, rest, methodWithdraw, "granted", "end_turn")
	if turns, _ := j.bridge.History(t.Context(), bridge.ThreadKey{Agent: "a", ID: e.session}); len(turns) != 1 || strings.Count(rest, "granted") != 1 {
		t.Errorf("%d turns came of one prompt, and the editor got:\n%s", len(turns), rest)
	}
}

func TestACancelDuringACutStopsTheJob(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.start()
	j.set(true)
	e.cancel()
	j.set(false)
	expect(t, e.Until("stopReason"), `"cancelled"`)
	j.turn(e.session, 0, bridge.Cancelled)
}

func TestACancelDuringACutStopsAJobThatWasLoaded(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	e := j.start()
	e.Close()
	e = e.connect(t, `{}`)
	e.Call(methodLoad, e.params(`"cwd":"/work"`))
	j.set(true)
	time.Sleep(5 * firstRedial) // the laptop notices
	e.cancel()
	j.set(false)
	j.turn(e.session, 0, bridge.Cancelled)
}

func TestAChangeOfModeDuringACutArrives(t *testing.T) {
	t.Parallel()
	var n network
	server := newRig(t, `{}`, config.Agent{Modes: []string{"ask"}})
	n.leadTo(server)
	e, _ := n.newLaptop(t).editor(overStdio, `{}`, in("/"))
	e.do(laterOn(toAsk)...)
	n.set(true)
	wait.Long(t, "the agent has switched", func() bool {
		session, _ := server.bridge.Session(t.Context(), bridge.Request{Agent: "a", Request: model.Request{ThreadID: e.session}})
		mode, _ := modeOf(session)
		return mode.Value == "ask"
	})
	n.set(false)
	e.Until(`"currentModeId":"ask"`)
}
