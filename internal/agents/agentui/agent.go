// Package agentui calls an AgentUI backend. Its session is a thread, and its list of
// nodes is one A2UI surface. The protocol has no end of turn, so a quiet time ends one.
package agentui

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Codec is the kind "agentui".
var Codec = codec.Codec{
	Kind: "agentui",
	Keys: slices.Concat(codec.EndpointKeys, []string{"argument", "components", "message_action", "quiet_time"}),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewEvents(r, limit).Next, new(decoder))
	},
	Dial: func(target codec.Target) (model.Agent, error) {
		endpoint, err := target.Endpoint(target.Address)
		return agent{target: target, endpoint: endpoint}, err
	},
}

// firstWaits is how many quiet times a backend has for its first event.
const firstWaits = 5

type agent struct {
	target   codec.Target
	endpoint codec.Endpoint
	caller   model.Request // of the run that this copy serves
}

// A checkpoint has the nodes too, since a backend never sends them again.
type checkpoint struct {
	Session string
	Nodes   []*node
}

func (agent) Describe(context.Context) (model.Description, error) {
	no := model.Capability{Support: model.Unsupported, Reason: "AgentUI has only UI events and actions"}
	return model.Description{Capabilities: map[model.Feature]model.Capability{
		model.Attachments: no, model.ClientTools: no, model.SharedState: no, model.Cancel: no,
	}}, nil
}

func (a agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	a.caller = call.Request
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, stop := context.WithCancel(codec.WithCaller(ctx, call))
		defer stop()
		emit := func(event model.ChatEvent) {
			if ctx.Err() == nil && !yield(event, nil) {
				stop()
			}
		}
		if err := a.run(ctx, call, emit); err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}

func (a agent) run(ctx context.Context, call model.Call, emit func(model.ChatEvent)) error {
	var at checkpoint
	_ = jsonx.Unmarshal(call.Checkpoint, &at) // a new thread has none
	stream, err := a.listen(ctx, at.Session)
	if codec.RefusedWith(err, http.StatusNotFound) || at.Session == "" {
		if at.Session != "" {
			emit(codec.Lost("the backend's session, which has ended"))
		}
		var reply []byte
		if reply, err = a.post(ctx, []byte("{}"), "session"); err != nil {
			return err
		}
		if at = (checkpoint{Session: jsonx.Parse(reply).String("sessionId")}); at.Session == "" {
			return model.Errorf(model.BadReply, "it gave the new session no sessionId")
		}
		stream, err = a.listen(ctx, at.Session)
	}
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()

	// The stream has no replay, and a backend may answer an action only once it has replied on it.
	frames, posted, broken := make(chan string), make(chan error, 1), make(chan error, 1)
	contain.Go(func() {
		events := frame.NewEvents(stream, a.target.EventSize)
		for ctx.Err() == nil {
			data, err := events.Next()
			if err != nil {
				broken <- model.Errorf(model.BadReply, "its stream broke off: %v", err)
				return
			}
			select {
			case frames <- string(data):
			case <-ctx.Done():
			}
		}
	})
	contain.Go(func() {
		var err error
		for _, action := range a.actions(call, at.Session) {
			if err == nil {
				_, err = a.post(ctx, action, url.PathEscape(at.Session), "action")
			}
		}
		posted <- err
	})
	d := &decoder{nodes: at.Nodes, components: a.target.Settings.Components}
	quiet := cmp.Or(a.target.Settings.QuietTime.Std(), 2*time.Second)
	var timeout <-chan time.Time
	for wait := firstWaits * quiet; err == nil; {
		select {
		case data := <-frames:
			wait, err = quiet, d.Decode([]byte(data), emit)
		case err = <-posted:
			posted = nil
		case err = <-broken:
		case <-ctx.Done():
			return nil
		case <-timeout:
			err = io.EOF
		}
		if posted == nil {
			timeout = time.After(wait)
		}
	}
	emit(model.Checkpoint{Value: jsonx.Marshal(checkpoint{at.Session, d.nodes})})
	if !errors.Is(err, io.EOF) {
		return err
	}
	d.Finish(emit)
	return nil
}

// listen opens nothing if there is no session yet.
func (a agent) listen(ctx context.Context, session string) (io.ReadCloser, error) {
	if session == "" {
		return http.NoBody, nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.endpoint.URL.JoinPath(url.PathEscape(session), "stream").String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "text/event-stream")
	resp, err := a.endpoint.Client.Do(req)
	if err != nil {
		return nil, codec.Unreached(err)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, codec.Refusal(resp)
	}
	capture.From(ctx).Body(resp)
	return resp.Body, nil
}

func (a agent) post(ctx context.Context, body []byte, path ...string) ([]byte, error) {
	route := codec.Endpoint{URL: a.endpoint.URL.JoinPath(path...), Client: a.endpoint.Client}
	resp, err := route.Post(ctx, &model.Call{Request: a.caller}, body, nil, "application/json")
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	return io.ReadAll(io.LimitReader(resp.Body, 1<<20))
}

// actions turns the user's text, and each A2UI action, into an AgentUI action.
func (a agent) actions(call model.Call, session string) (actions [][]byte) {
	open := func(kind, name string, payload []byte) jsonx.Builder {
		return jsonx.Open(nil).Int("v", 1).String("id", uuid.NewString()).String("ts", time.Now().UTC().Format(time.RFC3339)).
			String("sessionId", session).String("kind", "action").String("type", kind).String("name", name).Raw("payload", payload)
	}
	for _, message := range call.New {
		if text := message.Text(); text != "" {
			payload := jsonx.Open(nil).String(cmp.Or(a.target.Settings.Argument, "message"), text).Close()
			actions = append(actions, open("action.submit", cmp.Or(a.target.Settings.MessageAction, "chat.send"), payload).Close())
		}
		for _, sent := range jsonx.Objects(message.UI()) {
			action := sent.Object("action")
			name, payload := action.String("name"), action.Object("context")
			kind, approved := payload.String(typeKey), []byte(nil)
			switch {
			case name == "":
				continue
			case kind == "action.approve" || kind == "" && payload.Peek("approved") != nil:
				kind, approved = "action.approve", jsonx.Marshal(payload.Bool("approved"))
			case kind != "action.submit" && kind != "action.select":
				kind = "action" // the validator's name for action.generic
			}
			actions = append(actions, open(kind, name, payload.Rest()).Raw("approved", approved).Optional("uiKey", keyOf(action.String("sourceComponentId"))).Close())
		}
	}
	return actions
}

// typeKey is the member of an action's context that names the type of AgentUI action.
const typeKey = "actionType"
