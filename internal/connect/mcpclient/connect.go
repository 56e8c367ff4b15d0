package mcpclient

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// lastWithSessions is the revision to offer a server that cannot be asked for its own.
const lastWithSessions = "2025-11-25"

// discoverTime is how long a process may leave server/discover unanswered, as some
// do with any method that they do not know.
const discoverTime = 15 * time.Second

// connect tries the current revision, and then the fallbacks that the specification names.
func (in *session) connect(ctx context.Context) error {
	s := in.server
	if s.endpoint.URL != nil {
		address := s.endpoint.URL.String()
		client := *s.endpoint.Client
		client.Transport = tap{client.Transport, in}
		err := in.handshake(ctx, &sdk.StreamableClientTransport{Endpoint: address, HTTPClient: &client, MaxEventSize: s.target.EventSize + 1<<10, MaxRetries: 2}, "")
		if codec.RefusedWith(err, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed) &&
			in.handshake(ctx, &sdk.SSEClientTransport{Endpoint: address, HTTPClient: &client}, lastWithSessions) == nil {
			return nil
		}
		return err
	}
	if !s.old.Load() {
		probe, cancel := context.WithTimeout(ctx, discoverTime)
		defer cancel()
		if err := in.start(probe, ""); err == nil || in.process == nil || ctx.Err() != nil || s.life.Err() != nil {
			return err
		}
	}
	err := in.start(ctx, lastWithSessions)
	s.old.Store(err == nil)
	return err
}

// start runs the server's command.
func (in *session) start(ctx context.Context, revision string) (err error) {
	if in.process, err = in.server.command.Start(); err != nil {
		return err
	}
	process, wire := in.process, in.server.target.Wire
	lines := frame.NewLines(process, in.server.target.EventSize)
	messages := frame.Reader(func() ([]byte, error) {
		for {
			line, err := lines.Next()
			wire.Got(line)
			if errors.Is(err, frame.ErrTooLong) {
				in.locked(func() { in.broken = err })
				contain.Go(func() { _, _ = io.Copy(io.Discard, process) }) // so that it gets to see its input close
			}
			if err != nil || jsonx.Parse(line).String("jsonrpc") == "2.0" {
				in.observe(line)
				return line, err
			}
			in.server.target.Log.Debug().Int("bytes", len(line)).Msg("skipped a line of output that is not JSON-RPC")
		}
	})
	return in.handshake(ctx, &sdk.IOTransport{Reader: io.NopCloser(messages), Writer: wired{process, wire}, MaxLineLength: -1}, revision)
}

// wired shows a wire the messages that the SDK writes, one at a time.
type wired struct {
	io.WriteCloser
	wire *capture.Wire
}

func (w wired) Write(message []byte) (int, error) {
	w.wire.Sent(message)
	return w.WriteCloser.Write(message)
}

func (in *session) handshake(ctx context.Context, transport sdk.Transport, revision string) (err error) {
	in.locked(func() { in.listeners, in.replies, in.broken = map[string]follower{}, map[jsonrpc.ID]Reply{}, nil })
	client := sdk.NewClient(Self(), &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{
			Form: &sdk.FormElicitationCapabilities{}, URL: &sdk.URLElicitationCapabilities{},
		}, Extensions: map[string]any{
			AppsExtension: map[string]any{"mimeTypes": []string{AppMediaType}},
			A2UIExtension: map[string]any{"rendererCapabilities": a2ui.Declare(model.Renderer{})["a2uiRendererCapabilities"]},
		}},
		// The SDK's own loop gives up after nine rounds.
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	})
	client.AddReceivingMiddleware(Contained, in.answer)
	if err := addTasks(client); err != nil {
		return err
	}

	// The session outlives the call that opens it, but not a failure to open.
	try := new(attempt)
	life, hangUp := context.WithCancel(withAttempt(capture.Without(context.WithoutCancel(ctx)), try))
	in.hangUp = hangUp
	defer context.AfterFunc(ctx, hangUp)()
	defer context.AfterFunc(in.server.life, hangUp)()
	in.locked(func() { in.life = life })
	if in.client, err = client.Connect(life, transport, &sdk.ClientSessionOptions{ProtocolVersion: revision}); err != nil {
		failure := in.explain(ctx, err, try)
		failure.Phase = model.PhaseConnect
		in.close()
		return failure
	}
	_, streamable := transport.(*sdk.StreamableClientTransport)
	in.stateful = in.client.InitializeResult().ProtocolVersion < Stateless && (!streamable || in.client.ID() != "")
	in.shared = in.process != nil && !in.stateful
	return nil
}

// explain turns an error of the SDK into one that names the cause, and holds no address or session id.
func (in *session) explain(ctx context.Context, err error, try *attempt) *model.Error {
	var broken error
	in.locked(func() { broken = in.broken })
	_, refusal := try.outcome()
	known, isKnown := errors.AsType[*model.Error](err)
	said, isSaid := errors.AsType[*jsonrpc.Error](err)
	switch {
	case ctx.Err() != nil:
		return model.AsError(context.Cause(ctx), model.Timeout)
	case broken != nil:
		return model.Errorf(model.BadReply, "%v", broken)
	case isKnown:
		return new(*known)
	case refusal != nil:
		return new(*refusal)
	case isSaid && !errors.Is(err, sdk.ErrConnectionClosed):
		return &model.Error{Kind: model.AgentFailed, Detail: "the MCP server answered with an error", Said: said.Message}
	case in.process != nil:
		if exit := in.process.Err(); exit != nil {
			return exit
		}
	}
	return model.Errorf(model.BadReply, "its reply broke off, or is not MCP")
}
