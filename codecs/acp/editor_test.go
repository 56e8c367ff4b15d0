package acp

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

// asStdio gives a socket's messages to the stdio server, so that one test client fits both ways in.
func asStdio(s *codec.Server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		stream := rpc.WebSocket(socket, testLimit, rpc.PingTime)
		in, typed := io.Pipe()
		go func() {
			for message, err := stream.Read(); err == nil; message, err = stream.Read() {
				_, _ = typed.Write(append(message, '\n'))
			}
			_ = typed.Close()
		}()
		_ = stdio(r.Context(), s, in, streamWriter{stream})
	}
}

type streamWriter struct{ rpc.Stream }

func (w streamWriter) Write(lines []byte) (int, error) { return len(lines), w.Stream.Write(lines) }

const (
	overStdio   = "/stdio"
	overNetwork = "/acp"
)

// editor opens a session, and also returns all that came up to the agent's commands.
func (r *rig) editor(way, can, opening string) (editor, string) {
	r.Helper()
	e := editor{url: r.url + way}.connect(r.T, can)
	opened := e.Call(methodNew, opening)
	e.session = sessionIn(opened)
	return e, opened + e.Until("available_commands_update")
}

// sessionIn returns the id in the result that ends these lines.
func sessionIn(lines string) string {
	lines = strings.TrimSpace(lines)
	return jsonx.Parse([]byte(lines[strings.LastIndex(lines, "\n")+1:])).Object("result").String("sessionId")
}

func (e editor) do(steps ...string) string {
	return e.Call(methodPrompt, e.params(`"prompt":[`+string(textBlock(strings.Join(steps, "\n")))+`]`))
}

func (e editor) cancel() {
	e.Send(`{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"` + e.session + `"}}`)
}

// unquoted shows the JSON that the fake agent has said as it was.
func unquoted(lines string) string { return strings.ReplaceAll(lines, `\"`, `"`) }

func in(folder string) string { return `{"cwd":` + string(jsonx.Quote(folder)) + `}` }

func TestAnEditorHasTheAgentsCommandsAndSettings(t *testing.T) {
	t.Parallel()
	e, opened := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, in(t.TempDir()))
	expect(t, opened, `"group":"g"`, `"currentModeId":"auto"`, `"id":"ask"`, `"name":"review"`, `"hint":"a branch"`, `"skills"`)
	expect(t, e.Call(methodSetMode, e.params(`"modeId":"ask"`)), `"result"`)
	expect(t, e.Call(methodSetOption, e.params(`"configId":"m","value":"large"`)), `"currentValue":"large"`)
	expect(t, e.Call(methodSetMode, e.params(`"modeId":"aks"`)), `"error"`, "did you mean")
	expect(t, unquoted(e.do("heard")), `"modeId":"ask"`, `"value":"large"`, "!aks")
	expect(t, e.do(`{"sessionUpdate":"current_mode_update","currentModeId":"auto"}`), "current_mode_update", `"auto"`, "!put back")
}

func TestWhatAnAgentSaysOfATurnCrossesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	e, _ := r.editor(overStdio, `{"_meta":{"terminal_output":true}}`, in(t.TempDir()))
	shown := e.do(
		`{"sessionUpdate":"tool_call","toolCallId":"a","title":"ls","kind":"execute","locations":[{"path":"/p","line":3}],"content":[{"type":"terminal","terminalId":"t"}],"_meta":{"theirs":1}}`,
		`{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"completed","_meta":{"terminal_output":{"terminal_id":"t","data":"out"}}}`,
		`{"sessionUpdate":"usage_update","used":5,"size":100,"cost":{"amount":0.25,"currency":"USD"}}`,
		`{"sessionUpdate":"session_info_update","title":"Its own title"}`,
		tokensOfQwen,
	)
	for _, part := range []string{`"line":3`, `"terminalId":"t"`, `"theirs":1`, `"data":"out"`, `"used":5`, `"amount":0.25`, "Its own title", `"durationMs":9`} {
		expect(t, shown, part)
	}
	wait.Long(t, "the thread has the agent's title", func() bool {
		threads, _ := r.bridge.Threads(t.Context(), bridge.Query{Limit: 1})
		return len(threads) == 1 && threads[0].Title == "Its own title"
	})
}

func TestTheMetaOfAChangeCrossesEachWay(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, in(t.TempDir()))
	// The fake agent answers with the _meta that it gets.
	expect(t, e.Call(methodSetMode, e.params(`"modeId":"ask","_meta":{"n":1}`)), `"result":{"_meta":{"n":1}}`)
	expect(t, e.Call(methodSetOption, e.params(`"configId":"m","value":"small","_meta":{"n":2}`)), `"result":{"configOptions"`, `"_meta":{"n":2}`)
	expect(t, e.do(`{"sessionUpdate":"current_mode_update","currentModeId":"auto","_meta":{"n":3}}`), `"currentModeId":"auto","_meta":{"n":3}`)
	expect(t, e.do(strings.Replace(toLarge, `{`, `{"_meta":{"n":4},`, 1)), "config_option_update", `"_meta":{"n":4}`)
	expect(t, e.Call(methodSetMode, e.params(`"modeId":"ask"`)), "current_mode_update", "!_meta")

	e.prompt(askB, methodPermission)
	expect(t, unquoted(e.answer(`{"outcome":{"outcome":"selected","optionId":"cancel","_meta":{"n":5}}}`)), `"optionId":"cancel","_meta":{"n":5}`)
}

func TestAnEditorCanPickAnEmptyValue(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, in(t.TempDir()))
	e.do(`{"sessionUpdate":"config_option_update","configOptions":[{"id":"effort","currentValue":"high","options":[{"value":""},{"value":"high"}]}]}`)
	expect(t, e.Call(methodSetOption, e.params(`"configId":"effort","value":""`)), `"result"`, `"currentValue":""`)
	expect(t, unquoted(e.do("heard")), `"configId":"effort","value":""`)
}

func TestAnEditorGetsBlocksAsTheyWereSent(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, in(t.TempDir()))
	for _, update := range []string{
		`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"hi","annotations":{"audience":["user"]},"_meta":{"n":1}}}`,
		`{"sessionUpdate":"agent_message_chunk","content":{"type":"resource","resource":{"uri":"file:///p/a.go","text":"x"}},"_meta":{"n":2}}`,
		`{"sessionUpdate":"agent_message_chunk","content":{"type":"resource_link","uri":"https://a.example/","name":"a","description":"A page"}}`,
		`{"sessionUpdate":"agent_thought_chunk","content":{"type":"image","data":"AAAA","mimeType":"image/png"}}`,
	} {
		expect(t, e.do(update), strings.TrimSuffix(update, "}"))
	}
}

func TestAnEditorSeesACallForAsLongAsItRuns(t *testing.T) {
	t.Parallel()
	folder := in(t.TempDir())
	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, folder)
	const pending, running = `{"sessionUpdate":"tool_call","toolCallId":"b","title":"build"}`, `{"sessionUpdate":"tool_call_update","toolCallId":"b","status":"in_progress"}`
	expect(t, e.do(append([]string{pending, say("started"), running}, laterOn(doneB)...)...), "build", "started", "in_progress", "end_turn", "!failed")
	e.Until("completed")
	expect(t, e.Call(methodLoad, e.params(strings.Trim(folder, "{}"))), "still running when its turn ended")
}

func TestAStopDoesNotWaitForAnotherRequest(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{Env: map[string]string{"FAKE_SLOW_OPTION": "m"}}).editor(overStdio, `{}`, in(t.TempDir()))
	e.prompt(say("busy")+"\nwait\nstop cancelled", "busy")
	e.Start(methodSetOption, e.params(`"configId":"m","value":"large"`))
	e.cancel()
	expect(t, e.Until("stopReason"), `"cancelled"`)
}

func TestOnlyALocalEditorBringsItsMachine(t *testing.T) {
	t.Parallel()
	const can = `{"fs":{"readTextFile":true},"terminal":true}`
	const read = `call fs/read_text_file {"path":"/open"}`
	folder := t.TempDir()
	opening := `{"cwd":` + string(jsonx.Quote(folder)) + `,"mcpServers":[{"name":"mine","command":"my-server"}],"_meta":{"mine":true}}`

	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, can, opening)
	expect(t, unquoted(e.do("heard")), `"readTextFile":true`, "session/new", t.Name(), "my-server", `"mine":true`)
	expect(t, e.prompt(read, "fs/read_text_file"), `"sessionId":"`+e.session+`"`, "/open")
	expect(t, e.answer(`{"content":"not saved yet"}`), "not saved yet")

	e, _ = newRig(t, `{}`, config.Agent{}).editor(overNetwork, can, opening)
	expect(t, unquoted(e.do("heard")), `"readTextFile":false`, `"terminal":false`, "!"+t.Name(), "!my-server", `!"mine"`)
	expect(t, e.do(read), "Method not found", `!"path"`)
}

func TestAnEditorIsToldOfAFolderThatTheConfigRulesOut(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{Cwd: config.Path(t.TempDir())}).editor(overStdio, `{}`, in(t.TempDir()))
	expect(t, e.do(say("hi")), "and not in", "allow_cwd", "hi")
	expect(t, e.do(say("hi")), "!allow_cwd")

	r := newRig(t, `{}`, config.Agent{AllowCwd: []config.Path{config.Path(t.TempDir())}})
	expect(t, editor{url: r.url + overStdio}.connect(t, `{}`).Call(methodNew, in(t.TempDir())), `"error"`, "may work only in")
}

func TestExtensionMethodsCrossEachWay(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		way     string
		allowed []string
		want    string
	}{{overStdio, nil, `"n":1`}, {overNetwork, []string{"_fake/*"}, `"n":1`}, {overNetwork, nil, "`extensions`"}} {
		e, _ := newRig(t, `{}`, config.Agent{Extensions: tc.allowed}).editor(tc.way, `{}`, in(t.TempDir()))
		expect(t, e.Call("_fake/echo", e.params(`"n":1`)), tc.want, `!"s1"`)
		expect(t, e.prompt(`call _editor/show {"n":2}`, "_editor/show"), e.session, `"n":2`)
		expect(t, unquoted(e.answer(`{"n":3}`)), `{"n":3}`)
	}
}

func TestAForkHasTheHistoryAndASessionOfItsOwn(t *testing.T) {
	t.Parallel()
	for can, want := range map[string][]string{
		`{"sessionCapabilities":{"fork":{}}}`: {`session/fork {"sessionId":"s1"`, `session/prompt {"sessionId":"s2"`, "!conversation so far"},
		`{}`:                                  {`session/prompt {"sessionId":"s2"`, "conversation so far", "!session/fork"},
	} {
		folder := t.TempDir()
		e, _ := newRig(t, can, config.Agent{}).editor(overStdio, `{}`, in(folder))
		e.do(say("remember me"))
		where := `"cwd":` + string(jsonx.Quote(folder))
		e.session = sessionIn(e.Call(methodFork, e.params(where)))
		expect(t, unquoted(e.do("heard")), want...)
		expect(t, e.Call(methodLoad, e.params(where)), "remember me")
	}
}

func TestAnEditorSeesATurnThatTheAgentBegins(t *testing.T) {
	t.Parallel()
	e, _ := newRig(t, `{}`, config.Agent{}).editor(overStdio, `{}`, in(t.TempDir()))
	expect(t, e.do(laterOn(say("built"), askB, "answered", doneB, endOfReply)...), "end_turn", "!built")
	expect(t, e.Until(methodPermission), "built", "rm b")
	expect(t, unquoted(e.answer(picked("once"))), `"optionId":"once"`)
}
