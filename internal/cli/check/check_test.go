package check_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/cli/check"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/codectest"
)

func sse(events ...string) (stream string) {
	for _, event := range events {
		stream += "data: " + strings.TrimSpace(event) + "\n\n"
	}
	return stream
}

// together runs subtests side by side, which mostly wait, however few the cores.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var all sync.WaitGroup
	defer all.Wait()
	for name, c := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
}

const (
	started  = `{"type":"RUN_STARTED","threadId":"$THREAD","runId":"r"}`
	finished = `{"type":"RUN_FINISHED","threadId":"$THREAD","runId":"r"}`
	opened   = `{"type":"TEXT_MESSAGE_START","messageId":"m$N"}`
	content  = `{"type":"TEXT_MESSAGE_CONTENT","messageId":"m$N","delta":"Salt."}`
	closed   = `{"type":"TEXT_MESSAGE_END","messageId":"m$N"}`
	callOpen = `{"type":"TOOL_CALL_START","toolCallId":"c$N","toolCallName":"f"}`
	callEnd  = `{"type":"TOOL_CALL_END","toolCallId":"c$N"}`

	textStart = `{"type":"text-start","id":"0"}`
	textDelta = `{"type":"text-delta","id":"0","delta":"Salt."}`
	textEnd   = `{"type":"text-end","id":"0"}`
	call      = `{"type":"tool-input-available","toolCallId":"c","toolName":"f","input":{}}`
	finish    = `{"type":"finish"}`

	ofTask = `"taskId":"task-$N","contextId":"$THREAD"`
)

var (
	task      = result(`{"task":{"id":"task-$N","contextId":"$THREAD","status":{"state":"TASK_STATE_WORKING"}}}`)
	completed = result(`{"statusUpdate":{` + ofTask + `,"status":{"state":"TASK_STATE_COMPLETED"}}}`)
	fetched   = map[string]string{"GetTask": result(`{"id":"$TASK","contextId":"c-$N","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"a","parts":[{"text":"Salt."}]}]}`)}
	endTurn   = result(`{"stopReason":"end_turn"}`)
	salt      = update(`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Salt."}}`)
	toolDone  = result(`{"content":[{"type":"text","text":"Salt."}]}`)
)

func artifact(text, more string) string {
	return result(`{"artifactUpdate":{` + ofTask + `,"artifact":{"artifactId":"a","parts":[{"text":"` + text + `"}]}` + more + `}}`)
}

func update(value string) string {
	return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"$THREAD","update":` + value + "}}\n"
}

func progress(value string) string {
	return `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$TOKEN,"progress":` + value + `}}`
}

func TestFindings(t *testing.T) {
	t.Parallel()
	type answers = map[string]string
	// The mock is named for its kind. A finding that is wanted is given with a piece of its event.
	type example struct {
		reply       string
		answers     answers
		rule, event string
	}
	together(t, map[string]example{
		"agui with CRLF, comments and split data": {reply: ": hi\r\nretry: 1\r\n\r\nid: 1\r\ndata:" + strings.Replace(started, ",", ",\r\ndata: ", 1) + "\r\n\r\n" + sse(opened, content, closed, finished)},
		"agui that fails with text open":          {reply: sse(started, opened, `{"type":"RUN_ERROR","message":"no"}`)},
		"agui with text left open":                {sse(started, opened, content, finished), nil, "agui/left-open", "RUN_FINISHED"},
		"agui finished after an error":            {sse(started, `{"type":"RUN_ERROR","message":"no"}`, finished), nil, "agui/after-ending", "RUN_FINISHED"},
		"agui with a call sent twice":             {sse(started, callOpen, callEnd, callOpen, callEnd, finished), nil, "agui/call-id", "TOOL_CALL_START"},
		"agui with no start":                      {sse(opened, closed, finished), nil, "agui/first-event", "TEXT_MESSAGE_START"},
		"agui with content alone":                 {sse(started, content, finished), nil, "agui/not-open", "Salt."},
		"agui cut off":                            {sse(started, opened, content), nil, "agui/no-ending", "Salt."},
		"agui with a null":                        {sse(started, `{"type":"RAW","event":1,"source":null}`, finished), nil, "agui/shape", "null"},
		"agui with one id for all":                {strings.ReplaceAll(sse(started, opened, closed, finished), "$N", ""), nil, "agui/message-id", `"m"`},
		"agui with one memory":                    {strings.ReplaceAll(sse(started, opened, content, closed, finished), "Salt.", "$WORD"), nil, "leak", "heron-"},
		"agui with one turn":                      {sse(started, finished), answers{"second": "one only"}, "second-turn", "HTTP 400 one only"},

		"aisdk with no steps":            {reply: sse(textStart, textDelta, textEnd, textStart, textEnd, "[DONE]")},
		"aisdk 4":                        {reply: "b:{\"toolCallId\":\"c\",\"toolName\":\"f\"}\n9:{\"toolCallId\":\"c\",\"toolName\":\"f\",\"args\":{}}\na:{\"toolCallId\":\"c\",\"result\":1}\nd:{\"finishReason\":\"stop\"}\n"},
		"aisdk 4 with a stray code":      {"0:\"a\"\nz:1\nd:{\"finishReason\":\"stop\"}\n", nil, "aisdk/shape", "z:1"},
		"aisdk with no text-start":       {sse(textDelta, finish, "[DONE]"), nil, "aisdk/not-open", "Salt."},
		"aisdk with text left open":      {sse(textStart, finish), nil, "aisdk/left-open", "finish"},
		"aisdk with a stray output":      {sse(`{"type":"tool-output-available","toolCallId":"c","output":1}`, finish), nil, "aisdk/no-call", "tool-output"},
		"aisdk with a call in two steps": {sse(call, `{"type":"start-step"}`, call, finish), nil, "aisdk/call-id", "tool-input-available"},
		"aisdk cut off":                  {sse(textStart, textDelta), nil, "aisdk/no-ending", "Salt."},
		"aisdk with flat metadata":       {sse(`{"type":"text-start","id":"0","providerMetadata":{"a":1}}`, textEnd, finish), nil, "malformed", `{"a":1}`},

		"a2a with growing snapshots":     {reply: sse(task, artifact("Sa", ""), artifact("Salt.", ""), completed), answers: fetched},
		"a2a that repeats itself":        {reply: sse(task, artifact("Sa", ""), artifact("lt.", `,"append":true`), artifact("Salt.", `,"lastChunk":true`), completed), answers: fetched},
		"a2a with a message":             {reply: sse(result(`{"message":{"messageId":"m$N","role":"ROLE_AGENT","parts":[{"text":"Salt."}]}}`))},
		"a2a that answers with an error": {reply: failure(-32603)},
		"a2a that only appends":          {sse(task, artifact("Salt.", `,"append":true`), completed), fetched, "a2a/append", `"append":true`},
		"a2a cut off":                    {sse(task, artifact("Sa", "")), nil, "a2a/no-ending", `"Sa"`},
		"a2a that goes on":               {sse(task, completed, artifact("Salt.", "")), fetched, "a2a/after-ending", "Salt."},
		"a2a with no task":               {sse(artifact("Salt.", ""), completed), fetched, "a2a/first-event", "Salt."},
		"a2a that forgets its tasks":     {sse(task, completed), nil, "a2a/replay", "-32001"},
		"a2a with no card":               {"", answers{"card": "<html>"}, "undiscoverable", "<html>"},

		"acp with a long line": {reply: strings.Replace(salt, "Salt.", strings.Repeat("塩", 30000), 1) + endTurn},
		"acp that asks for a call that it never announced": {reply: `{"jsonrpc":"2.0","id":0,"method":"session/request_permission","params":{"sessionId":"$THREAD",` +
			`"toolCall":{"toolCallId":"c$N","name":"rm","rawInput":{}},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"},{"optionId":"no","name":"No","kind":"reject_once"}]}}`},
		"acp that cancels and replays": {reply: salt + endTurn, answers: answers{"session/cancel": result(`{"stopReason":"cancelled"}`), "session/load": salt + result("{}")}},
		"acp with log lines":           {"Starting \x1b[33mup\n" + salt + endTurn, nil, "jsonrpc/stray-output", "Starting \uFFFD[33mup"},
		"acp with text after its turn": {endTurn + salt, nil, "acp/after-ending", "Salt."},
		"acp that answers twice":       {endTurn + endTurn, nil, "jsonrpc/response-id", "end_turn"},
		"acp with a reason of its own": {result(`{"stopReason":"done"}`), nil, "acp/shape", "done"},
		"acp that fails a cancel":      {salt + endTurn, answers{"session/cancel": failure(-32603)}, "acp/cancel", "-32603"},
		"acp with an empty replay":     {salt + endTurn, answers{"session/load": result("{}")}, "replay", `"result":{}`},
		"acp with one session":         {endTurn, answers{"session/new": result(`{"sessionId":"s"}`)}, "acp/session-id", `"s"`},

		"mcp with progress":              {reply: sse(progress("1"), progress("1.5"), toolDone)},
		"mcp with progress that stands":  {sse(progress("1"), progress("1"), toolDone), nil, "mcp/progress", `"progress":1`},
		"mcp with progress too late":     {sse(toolDone, progress("1")), nil, "mcp/progress-token", `"progress":1`},
		"mcp that answers with an error": {reply: failure(-32603)},
		"mcp cut off":                    {sse(progress("1")), nil, "unreadable", `"progress":1`},
		"mcp with no content":            {result(`{"structuredContent":{}}`), nil, "mcp/shape", "structuredContent"},
	}, func(t *testing.T, c example) {
		kind, _, _ := strings.Cut(strings.TrimPrefix(t.Name(), "TestFindings/"), "_")
		report := run(t, (&mock{kind: kind, reply: c.reply, answers: c.answers}).start(t), 20*time.Second)
		found := slices.DeleteFunc(slices.Clone(report.Findings), func(f check.Finding) bool { return c.rule != "" && !f.Broken })
		if c.rule == "" && (len(found) > 0 || !report.OK) ||
			c.rule != "" && (len(found) != 1 || report.OK || found[0].ID != c.rule || !strings.Contains(found[0].Event, c.event)) {
			t.Errorf("want only %q at %q, got:\n%s", c.rule, c.event, report)
		}
	})
}

func TestAnAgentThatNeverEndsIsGivenUp(t *testing.T) {
	t.Parallel()
	together(t, map[string]*mock{
		"agui": {kind: "agui", reply: sse(started) + "$HANG"},
		"a2a":  {kind: "a2a", reply: sse(task) + "$HANG"},
		"acp":  {kind: "acp", reply: salt, answers: map[string]string{"session/cancel": endTurn}},
		"mcp":  {kind: "mcp", reply: sse(progress("1")) + "$HANG"},
	}, func(t *testing.T, m *mock) {
		if report := run(t, m.start(t), time.Second); report.OK || !strings.Contains(report.String(), "BROKEN timeout") {
			t.Errorf("got:\n%s", report)
		}
	})
}

func TestAnAgentThatLetsNobodyInBreaksNoRuleAndDoesNotPass(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	for _, target := range []string{"agui:" + server.URL, "a2a:" + server.URL, "mcp:" + server.URL + "#ask", "acp:no-such-program"} {
		report := run(t, config.Agent{Target: target}, 20*time.Second)
		if report.OK || len(report.Findings) > 0 || slices.ContainsFunc(report.Tests, func(t check.Test) bool { return t.Status != check.Untested }) {
			t.Errorf("%s:\n%s", target, report)
		}
	}
}

func TestTheBridgesOwnRoutes(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.Store, cfg.Agents = config.InMemory, map[string]config.Agent{"demo": {Target: "demo:"}}
	d, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(d)
	defer server.Close()
	defer func() { _ = d.Shutdown(context.Background()) }()
	base := server.URL + "/agents/demo"
	together(t, map[string]string{
		"agui": "agui:" + base + "/agui", "a2a": "a2a:" + base, "acp": "acp:ws" + base[len("http"):] + "/acp",
		"aisdk": "aisdk:" + base + "/aisdk", "aisdk 5": "aisdk:" + base + "/aisdk/v5", "aisdk 4": "aisdk:" + base + "/aisdk/v4",
		"mcp": "mcp:" + base + "/mcp#delegate_task", "mcp for all": "mcp:" + server.URL + "/mcp#delegate_task",
	}, func(t *testing.T, target string) {
		settings := config.Agent{Target: target}
		if strings.HasPrefix(target, "mcp") {
			settings.ThreadArgument, settings.Arguments = "thread", map[string]any{"agent_name": "demo"}
		}
		report := run(t, settings, 20*time.Second)
		untested := slices.DeleteFunc(slices.Clone(report.Tests), func(t check.Test) bool { return t.Status == check.Passed })
		if !report.OK || len(report.Findings) > 0 || len(untested) > map[string]int{"agui": 2, "aisdk": 2, "mcp": 1}[report.Protocol] {
			t.Errorf("got:\n%s", report)
		}

		agent, wire := tap(t, settings)
		reply, err := check.Record(t.Context(), agent, wire, "Hello")
		for _, c := range agentbridge.Codecs() {
			if c.Kind != agent.Protocol {
				continue
			}
			log, _ := codectest.Read(c, []byte(reply))
			if got := codectest.Show(log); err != nil || !strings.Contains(got, "count_words") || strings.Contains(got, "failed") || strings.Contains(got, "saved") {
				t.Errorf("error %v, and the recording reads as %s", err, got)
			}
		}
	})
}
