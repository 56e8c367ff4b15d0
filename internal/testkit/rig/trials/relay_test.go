//go:build linux

package trials

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	a2atypes "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/sourcegraph/jsonrpc2"

	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// A relay is the baseline for a codec that rests on an SDK: a process in which that
// SDK alone takes events from an agent and passes them to a client.
const relayVariable = "TRIALS_RELAY"

func startRelay(b *testing.B, kind, agent string) (url string, process *os.Process) {
	address := rig.Reserve(b)
	cmd := exec.CommandContext(b.Context(), os.Args[0], address, agent)
	cmd.Env, cmd.Stderr = append(os.Environ(), relayVariable+"="+kind), os.Stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	wait.Long(b, "the relay is ready", func() bool {
		_, _, err := rig.Do(b.Context(), http.MethodOptions, "http://"+address+"/ready", "")
		return err == nil
	})
	return "http://" + address + "/agents/a", cmd.Process
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func relay(kind, address, agent string) {
	map[string]func(own, agent string){"a2a": relayA2A, "acp": relayACP, "mcp": relayMCP, "bytes": relayBytes}[kind]("http://"+address+"/agents/a", agent)
	panic(http.ListenAndServe(address, nil))
}

type a2aRelay struct {
	a2asrv.RequestHandler
	agent *a2aclient.Client
}

func (r a2aRelay) SendStreamingMessage(ctx context.Context, req *a2atypes.SendMessageRequest) iter.Seq2[a2atypes.Event, error] {
	return r.agent.SendStreamingMessage(ctx, req)
}

func relayA2A(own, agent string) {
	at := func(base string) []*a2atypes.AgentInterface {
		return []*a2atypes.AgentInterface{a2atypes.NewAgentInterface(base+"/a2a", a2atypes.TransportProtocolJSONRPC)}
	}
	http.Handle("/agents/a/a2a", a2asrv.NewJSONRPCHandler(a2aRelay{agent: must(a2aclient.NewFromCard(context.Background(),
		&a2atypes.AgentCard{SupportedInterfaces: at(agent), Capabilities: a2atypes.AgentCapabilities{Streaming: true}}))}))
	http.Handle("/agents/a/.well-known/", a2asrv.NewStaticAgentCardHandler(
		&a2atypes.AgentCard{SupportedInterfaces: at(own), Capabilities: a2atypes.AgentCapabilities{Streaming: true}}))
}

type socket struct{ *websocket.Conn }

func (s socket) WriteObject(v any) error { return wsjson.Write(context.Background(), s.Conn, v) }
func (s socket) ReadObject(v any) error  { return wsjson.Read(context.Background(), s.Conn, v) }
func (s socket) Close() error            { return s.CloseNow() }

func relayACP(_, agent string) {
	http.HandleFunc("/agents/a/acp", func(w http.ResponseWriter, r *http.Request) {
		upstream, _, err := websocket.Dial(r.Context(), "ws"+strings.TrimPrefix(agent, "http")+"/acp", nil) //nolint:bodyclose // the library does
		known := make(chan struct{})
		var client *jsonrpc2.Conn
		toAgent := jsonrpc2.NewConn(r.Context(), socket{must(upstream, err)}, jsonrpc2.HandlerWithError(
			func(ctx context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
				<-known
				return nil, client.Notify(ctx, req.Method, req.Params)
			}))
		client = jsonrpc2.NewConn(r.Context(), socket{must(websocket.Accept(w, r, nil))}, jsonrpc2.AsyncHandler(jsonrpc2.HandlerWithError(
			func(ctx context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
				result := new(json.RawMessage)
				return result, toAgent.Call(ctx, req.Method, req.Params, result)
			})))
		close(known)
		<-client.DisconnectNotify()
	})
}

func relayMCP(_, agent string) {
	self := &mcp.Implementation{Name: "relay", Version: "1"}
	server := mcp.NewServer(self, nil)
	schema := json.RawMessage(`{"type":"object","properties":{"task":{"type":"string"}}}`)
	server.AddTool(&mcp.Tool{Name: "delegate_task", InputSchema: schema}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		session := must(mcp.NewClient(self, &mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, note *mcp.ProgressNotificationClientRequest) {
				_ = req.Session.NotifyProgress(ctx, note.Params)
			},
		}).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: agent + "/mcp"}, nil))
		defer func() { _ = session.Close() }()
		return session.CallTool(ctx, &mcp.CallToolParams{
			Meta: mcp.Meta{"progressToken": req.Params.GetProgressToken()}, Name: req.Params.Name, Arguments: req.Params.Arguments,
		})
	})
	http.Handle("/agents/a/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
}
