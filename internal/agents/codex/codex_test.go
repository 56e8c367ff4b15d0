package codex

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// With FAKE_CODEX set, the test binary is a server that has forgotten every thread.
// It echoes a turn's input, unless that is "crash" or "long".
func TestMain(m *testing.M) {
	if os.Getenv("FAKE_CODEX") == "" {
		os.Exit(m.Run())
	}
	fmt.Println("a line of a log")
	<-rpc.Open(rpc.Lines(os.Stdin, os.Stdout, 1<<20), rpc.Peer{Handle: fake, Skipped: func(*rpc.Conn, []byte, error) {}}).Done()
}

func fake(conn *rpc.Conn, m *rpc.Message) {
	if m.Method == "thread/resume" {
		conn.Fail(m.ID, &rpc.Error{Code: rpc.CodeInvalidRequest, Message: "no rollout found"})
	} else if m.ID != nil {
		conn.Reply(m.ID, []byte(`{"thread":{"id":"t"}}`))
	}
	switch input := string(jsonx.Parse(m.Params).Peek("input")); {
	case m.Method == "turn/interrupt":
		fmt.Print(completed)
	case strings.Contains(input, "crash"):
		fmt.Print(started, delta("half"))
		os.Exit(7)
	case strings.Contains(input, "long"):
		fmt.Print(started, delta(strings.Repeat("x", 5000)))
	case input != "":
		fmt.Print(started, delta(input), completed)
	}
}

const (
	started   = `{"method":"turn/started","params":{"threadId":"t","turn":{"id":"u"}}}` + "\n"
	completed = `{"method":"turn/completed","params":{"threadId":"t","turn":{"id":"u","status":"completed"}}}` + "\n"
)

func notify(method, members string) string {
	return `{"method":"` + method + `","params":{"threadId":"t","turnId":"u",` + members + "}}\n"
}

func delta(text string) string {
	return notify("item/agentMessage/delta", `"itemId":"m","delta":`+string(jsonx.Quote(text)))
}

func TestRecordedReplies(t *testing.T) { codectest.Replies(t, Codec, "*/*.ndjson", "") }

func FuzzDecode(f *testing.F) { codectest.Fuzz(f, Codec, "*/*.ndjson") }

func TestAServerThatMisbehaves(t *testing.T) {
	self, _ := os.Executable()
	agent, err := Codec.Dial(codec.Target{Address: `"` + self + `"`, EventSize: 4096, Settings: config.Agent{Env: map[string]string{"FAKE_CODEX": "1"}}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = agent.(io.Closer).Close() }()
	var checkpoint model.JSON
	ctx, frames := codectest.Capture(t)
	said := func(text string) model.Message {
		return model.Message{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}
	}
	for _, tc := range [][2]string{{"crash", `halfthe command`}, {"crash", "exit status 7"}, {"long", "limits.event_size"}, {"hi", "user: before"}} {
		call := model.Call{New: []model.Message{said(tc[0])}, Checkpoint: checkpoint}
		call.History = func() ([]model.Message, error) { return []model.Message{said("before"), said(tc[0])}, nil }
		var got strings.Builder
		for event, err := range agent.Run(ctx, call) {
			switch e := event.(type) {
			case model.Checkpoint:
				checkpoint = e.Value
			case model.TextDelta:
				got.WriteString(e.Text)
			case nil:
				got.WriteString(err.Error())
			}
		}
		if !strings.Contains(got.String(), tc[1]) {
			t.Errorf("%s: want %s in %s", tc[0], tc[1], &got)
		}
	}
	if !strings.Contains(frames(), `"delta":"half"`) {
		t.Errorf("captured %s", frames())
	}
}

func TestQuestionsAndTheirReplies(t *testing.T) {
	yes, no := model.Answer{Verdict: model.Granted}, model.Answer{Verdict: model.Declined}
	for _, tc := range []struct {
		method, members string
		answer          model.Answer
		shown, reply    string
	}{
		{"item/fileChange/requestApproval", `"itemId":"f"`, yes, `"diff":"+a"`, `{"decision":"accept"}`},
		{"item/fileChange/requestApproval", `"itemId":"f","grantRoot":"/"`, no, "grantRoot: /", `{"decision":"decline"}`},
		{"item/commandExecution/requestApproval", `"command":"ls"`, model.Answer{Verdict: model.Dismissed}, "command: ls", `{"decision":"cancel"}`},
		{"item/permissions/requestApproval", `"permissions":{"network":1}`, yes, "network", `{"permissions":{"network":1},"scope":"turn"}`},
		{"item/permissions/requestApproval", `"permissions":{"network":1}`, no, "network", `{"permissions":{},"scope":"turn"}`},
		{
			"item/tool/requestUserInput", `"questions":[{"id":"c","question":"Which?","options":[{"label":"red"}]}]`,
			model.Answer{Value: model.JSON(`"red"`)}, `"oneOf":[{"const":"red","title":"red"}]`, `{"answers":{"c":{"answers":["red"]}}}`,
		},
		{"mcpServer/elicitation/request", `"message":"Run it?","requestedSchema":{"properties":{}}`, no, `"approval"`, `{"action":"decline"}`},
		{
			"mcpServer/elicitation/request", `"requestedSchema":{"properties":{"n":{"type":"string"}}}`,
			model.Answer{Value: model.JSON(`"x"`)}, `"input"`, `{"action":"accept","content":{"n":"x"}}`,
		},
	} {
		var q question
		d := &decoder{ask: func(asked question) { q = asked }}
		change := notify("item/started", `"item":{"type":"fileChange","id":"f","changes":[{"path":"a","diff":"+a"}]}`)
		for _, line := range []string{started, change, `{"id":0,` + notify(tc.method, tc.members)[1:]} {
			_ = d.Decode([]byte(line), func(model.ChatEvent) {})
		}
		if shown, reply := codectest.Show(q.ask), q.reply(q.ask.Settle(tc.answer)); !strings.Contains(shown, tc.shown) || string(reply) != tc.reply {
			t.Errorf("%s is shown as %s, and answered with %s", tc.method, shown, reply)
		}
	}
}

func TestOutputOfAnEarlierTurnIsLeftOut(t *testing.T) {
	late := strings.Replace(delta("late"), `"u"`, `"earlier"`, 1)
	log, _ := codectest.Read(Codec, []byte(late+started+late+delta("new")+completed))
	if text := model.Transcript(log)[0].Text(); text != "new" {
		t.Errorf("got %q", text)
	}
}
