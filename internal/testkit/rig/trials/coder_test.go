//go:build linux

package trials

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

// startCoder serves an ACP agent, and returns its target. A message that is a number
// has it make that many calls, "build" print a log slowly, and "ask" wait for an approval.
func startCoder(t testing.TB) (target string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stream := rpc.WebSocket(must(websocket.Accept(w, r, nil)), 64<<20, rpc.PingTime)
		<-rpc.Open(stream, rpc.Peer{Skipped: func(*rpc.Conn, []byte, error) {}, Handle: func(conn *rpc.Conn, m *rpc.Message) {
			switch m.Method {
			case "initialize":
				conn.Reply(m.ID, []byte(`{"protocolVersion":1,"agentCapabilities":{}}`))
			case "session/new":
				conn.Reply(m.ID, fmt.Appendf(nil, `{"sessionId":%q}`, rand.Text()))
			case "session/prompt":
				params, id := jsonx.Parse(m.Params), rpc.Keep(m.ID)
				blocks := params.Objects("prompt")
				session, cue := params.String("sessionId"), blocks[len(blocks)-1].String("text")
				go func() {
					code(r.Context(), conn, session, cue)
					conn.Reply(id, []byte(`{"stopReason":"end_turn"}`))
				}()
			}
		}}).Done()
	}))
	t.Cleanup(server.Close)
	return "acp:ws" + strings.TrimPrefix(server.URL, "http")
}

func code(ctx context.Context, conn *rpc.Conn, session, cue string) {
	update := func(format string, args ...any) {
		conn.Notify("session/update", fmt.Appendf(nil, `{"sessionId":%q,"update":{%s}}`, session, fmt.Sprintf(format, args...)))
	}
	const call = `"sessionUpdate":"tool_call","toolCallId":"c%d","title":"make","kind":"execute","status":"in_progress","rawInput":{"command":"make"}`
	switch cue {
	case "ask":
		_, _ = conn.Call(ctx, "session/request_permission", fmt.Appendf(nil, `{"sessionId":%q,"toolCall":{"toolCallId":"c","title":"remove","rawInput":{"path":"a"}},`+
			`"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"},{"optionId":"no","name":"No","kind":"reject_once"}]}`, session))
	case "build":
		update(call, 0)
		for i := range 400 {
			update(`"sessionUpdate":"tool_call_update","toolCallId":"c0","_meta":{"terminal_output_delta":{"terminal_id":"c0","data":"%099d\n"}}`, i)
			time.Sleep(50 * time.Millisecond)
		}
		update(`"sessionUpdate":"tool_call_update","toolCallId":"c0","status":"completed"`)
	default:
		n, _ := strconv.Atoi(cue)
		for i := range n {
			update(call, i)
			update(`"sessionUpdate":"tool_call_update","toolCallId":"c%d","status":"completed","rawOutput":%q`, i, row)
		}
	}
	update(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Done."}`)
}
