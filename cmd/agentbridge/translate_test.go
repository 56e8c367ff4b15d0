package main

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"agentbridge/codecs/agui"
	"agentbridge/codecs/aisdk"
	"agentbridge/internal/codec"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func run(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errs)
	err = root.Execute()
	return out.String(), errs.String(), err
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

const (
	runStarted  = `{"type":"RUN_STARTED","threadId":"t","runId":"r"}`
	runFinished = `{"type":"RUN_FINISHED","threadId":"t","runId":"r"}`
	textStart   = `{"type":"TEXT_MESSAGE_START","messageId":"m"}`
	textContent = `{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"Salt, then pepper."}`
	textEnd     = `{"type":"TEXT_MESSAGE_END","messageId":"m"}`
)

func task(state, message string) string {
	if message != "" {
		message = `,"message":{"messageId":"s","role":"ROLE_AGENT","parts":[{"text":"` + message + `"}]}`
	}
	return `{"jsonrpc":"2.0","id":1,"result":{"statusUpdate":{"taskId":"k","contextId":"c","status":{"state":"TASK_STATE_` + state + `"` + message + `}}}}`
}

func artifact(text, appends string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"k","contextId":"c","append":` + appends +
		`,"artifact":{"artifactId":"a","parts":[{"text":"` + text + `"}]}}}}`
}

// Each kind of fault that agents are known for leaves the client with the answer, once.
func TestAwkwardStreams(t *testing.T) {
	clean := sse(runStarted, textStart, textContent, textEnd, runFinished)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	call := []string{`{"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"f"}`, `{"type":"TOOL_CALL_ARGS","toolCallId":"c","delta":"{\"n\":1}"}`, `{"type":"TOOL_CALL_END","toolCallId":"c"}`}
	for name, tc := range map[string]struct {
		from, stream string
		calls        int
		fails        bool
	}{
		"saved on Windows":     {from: "agui", stream: "\uFEFF\r\n: hello\r\n\r\n" + strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\r\n"))},
		"saved by PowerShell":  {from: "agui", stream: utf16},
		"text left open":       {from: "agui", stream: sse(runStarted, textStart, textContent, runFinished)},
		"finish after error":   {from: "agui", stream: sse(runStarted, textStart, textContent, `{"type":"RUN_ERROR","message":"no"}`, runFinished), fails: true},
		"a call sent twice":    {from: "agui", calls: 1, stream: sse(runStarted) + sse(call...) + sse(call...) + sse(`{"type":"TOOL_CALL_RESULT","toolCallId":"c","content":"1"}`, textStart, textContent, textEnd, runFinished)},
		"text with no start":   {from: "aisdk", stream: sse(`{"type":"text-delta","id":"9","delta":"Salt, then pepper."}`, `{"type":"finish"}`)},
		"v4 input, then whole": {from: "aisdk", calls: 1, stream: `b:{"toolCallId":"c","toolName":"f"}` + "\n" + `c:{"toolCallId":"c","argsTextDelta":"{\"n\":1}"}` + "\n" + `9:{"toolCallId":"c","toolName":"f","args":{"n":1}}` + "\n" + `a:{"toolCallId":"c","result":1}` + "\n" + `0:"Salt, then pepper."` + "\n" + `d:{"finishReason":"stop"}`},
		"answer repeated":      {from: "a2a", stream: sse(artifact("Salt, ", "false"), artifact("then pepper.", "true"), artifact("Salt, then pepper.", "false"), task("COMPLETED", "Salt, then pepper."))},
		"append to nothing":    {from: "a2a", stream: sse(artifact("Salt, ", "true"), artifact("then pepper.", "true"), task("COMPLETED", ""))},
		"growing snapshots":    {from: "a2a", stream: sse(artifact("Salt", "false"), artifact("Salt, then pepper.", "false"), task("COMPLETED", ""))},
		"cut off":              {from: "a2a", stream: sse(task("WORKING", ""), artifact("Salt, then pepper.", "false")), fails: true},
	} {
		for _, to := range []codec.Codec{agui.Codec, aisdk.Codec} {
			out, _, err := run(tc.stream, "translate", "--from", tc.from, "--to", to.Kind)
			log, repairs := codectest.Read(to, []byte(out))
			reply, calls := model.Transcript(log)[0], 0
			for _, part := range reply.Parts {
				if use, ok := part.(model.ToolUse); ok && string(use.Call.Input) == `{"n":1}` && use.Result != nil {
					calls++
				}
			}
			failed := log[len(log)-1].(model.End).Outcome == model.Failed
			if reply.Text() != "Salt, then pepper." || calls != tc.calls || failed != tc.fails || (err != nil) != tc.fails || repairs != nil {
				t.Errorf("%s, to %s: error %v, repairs %v, output:\n%s", name, to.Kind, err, repairs, out)
			}
		}
	}
}

func TestStrict(t *testing.T) {
	args := []string{"translate", "--strict", "--from", "agui", "--to", "aisdk"}
	if _, stderr, err := run(sse(runStarted, textStart, textContent, textEnd, runFinished), args...); err != nil || stderr != "" {
		t.Errorf("a clean stream: %v, %s", err, stderr)
	}
	if _, stderr, err := run(sse(runStarted, textStart, textContent, runFinished), args...); err == nil || !strings.Contains(stderr, "repair missing_end") {
		t.Errorf("a stream that needs repair: %v, %s", err, stderr)
	}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"translate --from ag-ui --to aisdk":                `did you mean "agui"?`,
		"translate --from agui":                            "--to is required",
		"serve --agent agui:http://localhost/":             "NAME=KIND:TARGET",
		"serve --agent a/b=demo:":                          "cannot be an agent's name",
		"serve --agent a=demo: --agent a=demo:":            `"a" twice`,
		"serve --alow-origin x":                            "did you mean --allow-origin?",
		"serve -listen :1":                                 "did you mean --listen?",
		"serve --on-disconnect stop":                       "cancel, continue",
		"serve --listen 0.0.0.0:0":                         "--no-auth",
		"serve --listen 127.0.0.1:0 --agent a=agi:x":       `--agent a: unknown kind of agent "agi"; did you mean "agui"?`,
		"serve --listen 127.0.0.1:0 --agent a=agui:nohost": "--agent a: the target must be a URL",
	} {
		if _, _, err := run("", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestTranslateNamesWhatItCannotRead(t *testing.T) {
	const end = `{"jsonrpc":"2.0","id":1,"result":{"stopReason":"end_turn"}}`
	for stream, want := range map[string]string{
		"":              "has no event of the kind acp",
		"[" + end + "]": "has no event of the kind acp",
		`{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text"}}}}` + "\n" + end: "has no text",
	} {
		_, stderr, err := run(stream, "translate", "--from", "acp", "--to", "agui", "--strict")
		if err == nil || !strings.Contains(stderr+err.Error(), want) {
			t.Errorf("%s: got %q and %v", stream, stderr, err)
		}
	}
}
