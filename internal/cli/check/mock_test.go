package check_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/internal/cli/check"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
)

func tap(t *testing.T, agent config.Agent) (bridge.Agent, *capture.Wire) {
	t.Helper()
	cfg := config.Default()
	cfg.Logins, cfg.Agents = config.Path(t.TempDir()), map[string]config.Agent{"it": agent}
	dialled, wire, err := daemon.Tap(cfg, agentbridge.Codecs(), zerolog.Nop(), "it")
	if err != nil {
		t.Fatal(err)
	}
	return dialled, wire
}

func run(t *testing.T, settings config.Agent, timeout time.Duration) *check.Report {
	t.Helper()
	agent, wire := tap(t, settings)
	codecs := agentbridge.Codecs()
	c := codecs[slices.IndexFunc(codecs, func(c codec.Codec) bool { return c.Kind == agent.Protocol })]
	report, err := check.Run(t.Context(), c, agent, wire, check.Options{Message: "Hello.", LongMessage: "Go on.", Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// A mock gives one reply to every message. In it, $N is the number of the message, $ID the
// id of the request, $TASK its task, $THREAD its thread,
// $TOKEN its progress token, and $WORD the last code word of any thread.
type mock struct {
	kind, reply string
	// answers replaces the replies to other methods of JSON-RPC. For ACP, the one to session/cancel lets the long message wait for it.
	answers map[string]string

	mu       sync.Mutex
	messages int
	word     string
}

var codeWord = regexp.MustCompile(`heron-\w+`)

func (m *mock) fill(reply string, request []byte, thread string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.messages++
	m.word = cmp.Or(codeWord.FindString(string(request)), m.word)
	o := jsonx.Parse(request)
	return strings.NewReplacer(
		"$N", strconv.Itoa(m.messages), "$TASK", o.Object("params").String("id"), "$ID", string(o.Peek("id")), "$WORD", m.word,
		"$THREAD", cmp.Or(thread, fmt.Sprint("thread-", m.messages)), "$TOKEN", string(o.Object("params").Object("_meta").Peek("progressToken")),
	).Replace(reply)
}

func result(value string) string { return `{"jsonrpc":"2.0","id":$ID,"result":` + value + "}\n" }
func failure(code int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":$ID,"error":{"code":%d,"message":"no"}}`+"\n", code)
}

var usualAnswers = map[string]string{
	"initialize":      result(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"m","version":"1"}}`),
	"tools/list":      result(`{"tools":[{"name":"ask","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}]}`),
	"server/discover": failure(-32601),
	"GetTask":         failure(-32001), "tasks/get": failure(-32001), "SubscribeToTask": failure(-32004), "tasks/resubscribe": failure(-32004),
	"CancelTask": failure(-32002), "tasks/cancel": failure(-32002),
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if m.kind == "acp" {
		m.serveACP(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	o := jsonx.Parse(body)
	reply := cmp.Or(m.answers[o.String("method")], usualAnswers[o.String("method")], m.reply)
	switch {
	case r.Method == http.MethodGet && m.kind == "a2a":
		where := `"supportedInterfaces":[{"url":"/","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]`
		if strings.Contains(m.reply, `"kind"`) {
			where = `"url":"/","protocolVersion":"0.3.0","skills":[],"defaultInputModes":[],"defaultOutputModes":[]`
		}
		reply = cmp.Or(m.answers["card"], `{"name":"m","description":"d","version":"1","capabilities":{"streaming":true},`+where+"}")
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case strings.HasPrefix(o.String("method"), "notifications/"):
		w.WriteHeader(http.StatusAccepted)
		return
	case strings.Count(string(body), `"user"`) > 1 && m.answers["second"] != "":
		http.Error(w, m.answers["second"], http.StatusBadRequest)
		return
	}
	w.Header().Set("X-Vercel-Ai-Ui-Message-Stream", "v1")
	w.Header().Set("Content-Type", map[bool]string{true: "application/json", false: "text/event-stream"}[strings.HasPrefix(reply, "{")])
	reply, hangs := strings.CutSuffix(reply, "$HANG")
	_, _ = io.WriteString(w, m.fill(reply, body, cmp.Or(o.String("threadId"), o.Object("params").Object("message").String("contextId"))))
	if hangs {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func (m *mock) serveACP(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	var prompt []byte
	for ctx := context.Background(); ; {
		_, data, err := socket.Read(ctx)
		if err != nil {
			return
		}
		o := jsonx.Parse(data)
		reply := m.answers[o.String("method")]
		switch o.String("method") {
		case "initialize":
			reply = result(fmt.Sprintf(`{"protocolVersion":1,"agentCapabilities":{"loadSession":%t}}`, m.answers["session/load"] != ""))
		case "session/new":
			reply = cmp.Or(reply, result(`{"sessionId":"$THREAD"}`))
		case "session/prompt":
			if prompt, reply = data, m.reply; m.answers["session/cancel"] != "" && strings.Contains(string(data), "Go on.") {
				reply, _, _ = strings.Cut(reply, "\n")
			}
		case "session/cancel":
			data = prompt
		case "": // the answer to a question
			if data, reply = prompt, result(`{"stopReason":"end_turn"}`); strings.Contains(string(o.Peek("result")), `"yes"`) {
				reply = "approved\n" + reply
			}
		}
		for line := range strings.Lines(m.fill(reply, data, jsonx.Parse(data).Object("params").String("sessionId"))) {
			_ = socket.Write(ctx, websocket.MessageText, []byte(strings.TrimSpace(line)))
		}
	}
}

func (m *mock) start(t *testing.T) config.Agent {
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	target := map[string]string{"acp": "ws" + server.URL[len("http"):], "mcp": server.URL + "#ask"}[m.kind]
	// Not even a policy may approve.
	return config.Agent{Target: m.kind + ":" + cmp.Or(target, server.URL), Policy: []config.Rule{{Tool: "*", Action: config.Allow}}}
}
