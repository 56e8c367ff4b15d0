// Package detect finds out which protocol the agent at a URL speaks.
package detect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	// stepTime is how long one request may take. A server in development compiles on its first.
	stepTime = 15 * time.Second
	// replySize is as much of a reply as is read.
	replySize = 1 << 20
)

// IsURL reports whether an argument is a URL with no kind before it.
func IsURL(arg string) bool {
	scheme, _, _ := strings.Cut(arg, "://")
	return slices.Contains([]string{"http", "https", "ws", "wss"}, scheme) && scheme != arg
}

// A Search looks for the protocol of one agent.
type Search struct {
	// Target has the URL as its address, and the headers and logins for it.
	Target codec.Target
	// A2A is the codec that knows every place where a card may be.
	A2A codec.Codec
	// MaySend allows a message to be sent, if nothing else has told. It is dropped at the first event.
	MaySend bool
}

// Run returns the agent's target, as KIND:TARGET. It begins with the requests that can start no work.
func (s Search) Run(ctx context.Context) (string, error) {
	address := s.Target.Address
	if strings.HasPrefix(address, "ws") {
		return "acp:" + address, nil
	}
	p := &prober{Search: s}
	p.address, p.tool, _ = strings.Cut(address, "#")
	var err error
	if p.endpoint, err = s.Target.Endpoint(p.address); err != nil {
		return "", err
	}
	steps := []func(context.Context) (string, error){p.ownCard, p.webSocket, p.ping, p.anyCard}
	if s.MaySend {
		steps = append(steps, p.emptyRun, p.hello)
	}
	for _, step := range steps {
		limited, cancel := context.WithTimeout(ctx, stepTime)
		target, err := step(limited)
		cancel()
		if target != "" || err != nil {
			return target, err
		}
	}
	return "", fmt.Errorf("it answers in none of the protocols: to a POST, %s", p.lastReply)
}

// A prober's steps return nothing if the agent is not of their kind, and an error if no other step can do better.
type prober struct {
	Search
	endpoint      codec.Endpoint
	address, tool string
	// lastReply says what became of the latest POST.
	lastReply   string
	takesNoPost bool
}

// ownCard looks for an A2A card at the URL, and below it. One at the root may be another agent's.
func (p *prober) ownCard(ctx context.Context) (string, error) {
	at := p.endpoint.URL
	for _, place := range []*url.URL{at.JoinPath("/.well-known/agent-card.json"), at.JoinPath("/.well-known/agent.json"), at} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, place.String(), nil)
		if err != nil {
			return "", err
		}
		req.Header.Set("Accept", "application/json")
		resp, err := p.endpoint.Client.Do(req)
		if err != nil {
			if failure := codec.Unreached(err); failure.Kind == model.Unreachable && ctx.Err() == nil {
				return "", failure
			}
			continue // a server may guard the paths that it does not have
		}
		var card *jsonx.Object
		if resp.StatusCode == http.StatusOK && mediaType(resp) != "text/event-stream" {
			body, _ := io.ReadAll(io.LimitReader(resp.Body, replySize))
			card = jsonx.Parse(body)
		}
		_ = resp.Body.Close()
		if card != nil && card.Peek("name") != nil && (card.Peek("supportedInterfaces") != nil || card.Peek("skills") != nil) {
			return "a2a:" + p.address, nil
		}
	}
	return "", nil
}

func (p *prober) webSocket(ctx context.Context) (string, error) {
	socket, _, err := websocket.Dial(ctx, p.address, &websocket.DialOptions{HTTPClient: p.endpoint.Client}) //nolint:bodyclose // the library closes it
	if err != nil {
		return "", nil
	}
	_ = socket.CloseNow()
	return "acp:ws" + strings.TrimPrefix(p.address, "http"), nil
}

// ping sends what MCP answers, and every other protocol refuses.
func (p *prober) ping(ctx context.Context) (string, error) {
	kind, err := p.post(ctx, []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if kind != codec.JSONRPC {
		return p.target(kind), err
	}
	server, err := mcpclient.New(p.Target, p.address)
	if err != nil {
		return "", err
	}
	defer func() { _ = server.Close() }()
	tools, err := server.Tools(ctx, model.Call{})
	if err != nil {
		return "a2a:" + p.address, nil // the other protocol on JSON-RPC, whose codec says if the card is missing
	}
	var names []string
	for _, tool := range tools {
		if mcpclient.ForModel(tool) {
			names = append(names, tool.Name)
		}
	}
	switch {
	case p.tool != "":
		return "mcp:" + p.address + "#" + p.tool, nil
	case len(names) == 1:
		return "mcp:" + p.address + "#" + names[0], nil
	default:
		return "", &ManyTools{Names: names}
	}
}

// ManyTools is the error for an MCP server that has no one tool to be the agent.
type ManyTools struct{ Names []string }

func (e *ManyTools) Error() string {
	if len(e.Names) == 0 {
		return "it is an MCP server with no tools"
	}
	return "it is an MCP server, so name it as mcp:URL#TOOL; its tools are " + strings.Join(e.Names, ", ")
}

// anyCard is for a URL that takes no POST, such as a server's root or a page about the agent.
func (p *prober) anyCard(ctx context.Context) (string, error) {
	if !p.takesNoPost {
		return "", nil
	}
	agent, err := p.A2A.Dial(p.Target)
	if err != nil {
		return "", err
	}
	if _, err := agent.Describe(ctx); err != nil {
		return "", nil
	}
	return "a2a:" + p.address, nil
}

// emptyRun sends a request that is valid in AG-UI and the AI SDK, but has no message to answer.
func (p *prober) emptyRun(ctx context.Context) (string, error) {
	kind, err := p.post(ctx, runRequest())
	return p.target(kind), err
}

func (p *prober) hello(ctx context.Context) (string, error) {
	for _, message := range []string{
		`{"id":"m1","role":"user","parts":[{"type":"text","text":"Hello"}]}`,
		`{"id":"m1","role":"user","content":"Hello"}`,
	} {
		if kind, err := p.post(ctx, runRequest([]byte(message))); p.target(kind) != "" || err != nil {
			return p.target(kind), err
		}
	}
	return "", nil
}

func runRequest(messages ...[]byte) []byte {
	id, none := uuid.NewString(), []byte("{}")
	return jsonx.Open(nil).String("id", id).String("trigger", "submit-message").String("threadId", id).String("runId", uuid.NewString()).
		Raw("state", none).Raw("forwardedProps", none).Array("tools", nil).Array("context", nil).Array("messages", messages).Close()
}

func (p *prober) target(kind string) string {
	if kind == "" || kind == codec.JSONRPC {
		return ""
	}
	return kind + ":" + p.address
}

// post returns the kind that the reply's headers or its first event show, and hangs up.
func (p *prober) post(ctx context.Context, body []byte) (kind string, err error) {
	req, err := codec.NewPost(ctx, p.address, [][]byte{body})
	if err != nil {
		return "", err
	}
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := p.endpoint.Client.Do(req)
	if failure, refused := errors.AsType[*model.Error](err); refused {
		return "", failure
	} else if err != nil {
		p.lastReply = codec.Unreached(err).Detail
		return "", nil
	}
	defer func() { _ = resp.Body.Close() }()
	p.takesNoPost = resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusMethodNotAllowed
	if resp.StatusCode/100 != 2 {
		refusal := codec.Refusal(resp)
		p.lastReply = refusal.Detail
		return codec.KindOfRefusal(refusal.Said), nil
	}
	p.lastReply = fmt.Sprintf("it answered with %q", resp.Header.Get("Content-Type"))
	if resp.Header.Get("X-Vercel-AI-UI-Message-Stream")+resp.Header.Get("X-Vercel-AI-Data-Stream") != "" {
		return "aisdk", nil
	}
	var first []byte
	if mediaType(resp) == "application/json" {
		first, _ = io.ReadAll(io.LimitReader(resp.Body, replySize))
	} else {
		first, _ = frame.NewEvents(io.LimitReader(resp.Body, replySize), replySize).Next()
	}
	return codec.KindOfEvent(first), nil
}

func mediaType(resp *http.Response) string {
	given, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return given
}
