package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func agentSaying(t *testing.T, events ...string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sse(events...)) }))
	t.Cleanup(server.Close)
	return "agui:" + server.URL
}

func TestChat(t *testing.T) {
	t.Parallel()
	saying := func(last ...string) string {
		return agentSaying(t, append([]string{runStarted, textStart, textContent, textEnd}, last...)...)
	}
	asking := saying(`{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"input","message":"Which?"}]}}`)
	steering := agentSaying(t, runStarted, textStart, `{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"a\u001b[2J\u009b\r\u202e\tb"}`, textEnd, runFinished)
	file := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(file, []byte("agents:\n  cook:\n    target: "+saying(runFinished)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const answer = "Salt, then pepper.\n"
	for _, c := range []struct {
		args                  []string
		stdin, stdout, failed string
	}{
		{args: []string{saying(runFinished), "Hi"}, stdout: answer},
		{args: []string{"cook", "--config", file}, stdin: "\uFEFFHi\r\n\r\nAgain", stdout: answer + answer},
		{args: []string{steering, "Hi"}, stdout: "a\uFFFD[2J\uFFFD\uFFFD\tb\n"},
		{args: []string{saying(`{"type":"RUN_ERROR","message":"Burnt."}`), "Hi"}, stdout: answer, failed: "Burnt."},
		{args: []string{saying(), "Hi"}, stdout: answer, failed: "agent"},
		{args: []string{saying(`{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"cancelled"}}`), "Hi"}, stdout: answer, failed: "cancelled"},
		{args: []string{asking, "Hi"}, stdin: "yes\n", stdout: answer, failed: "nobody is there"},
		{args: []string{"cok", "--config", file}, failed: `"cook"`},
		{args: []string{"http://127.0.0.1:1"}, failed: "KIND:TARGET"},
	} {
		stdout, _, err := run(c.stdin, append([]string{"chat"}, c.args...)...)
		if stdout != c.stdout || (err != nil) != (c.failed != "") || err != nil && !strings.Contains(err.Error(), c.failed) {
			t.Errorf("%v: got %q and %v", c.args, stdout, err)
		}
	}
}

func TestChatApprovesOnlyOnAYes(t *testing.T) {
	for answer, want := range map[string]string{"y": "You approved", "no": "You said no", "yes please": "does not answer"} {
		t.Run(answer, func(t *testing.T) {
			t.Parallel()
			stdout, stderr, err := run("Hello\n"+answer+"\n", "chat", "demo:")
			if err != nil {
				stdout += err.Error()
			}
			if !strings.Contains(stdout, want) || !strings.Contains(stderr, `wants to run "save_note"`) {
				t.Errorf("got %q and %q", stdout, stderr)
			}
		})
	}
}

func TestCheckExitsByItsFindings(t *testing.T) {
	t.Parallel()
	stdout, _, err := run("", "check", "--json", agentSaying(t, runStarted, textStart, runFinished))
	if err == nil || !strings.Contains(stdout, `"id": "agui/left-open"`) || !strings.Contains(stdout, `"ok": false`) {
		t.Errorf("got %s and %v", stdout, err)
	}
	if stdout, _, err = run("", "check", agentSaying(t, runStarted, runFinished)); err != nil {
		t.Errorf("got %s and %v", stdout, err)
	}
}

func TestRecordKeepsTheBytes(t *testing.T) {
	t.Parallel()
	events := []string{runStarted, `{ "type":"RUN_ERROR", "message":"Burnt." }`, runFinished}
	if stdout, _, err := run("", "record", agentSaying(t, events...), "Hi"); stdout != sse(events...) || err == nil {
		t.Errorf("got %q and %v", stdout, err)
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"check a":                "a2a:\nacp:\nagui:\naisdk:\n:",
		"chat ol":                "ollama:\n:",
		"serve --agent x=ope":    "x=openai:\n",
		"serve --on-disconnect ": "cancel\ncontinue\n:",
		"translate --to ":        "aisdk-v4\n",
		"stdio --as ":            "acp\nmcp\n:",
		"chat --log-level ":      "debug\ninfo\n",
	} {
		if stdout, _, _ := run("", append([]string{"__complete"}, strings.Split(line, " ")...)...); !strings.Contains(stdout, want) {
			t.Errorf("%s: got %q", line, stdout)
		}
	}
}
