package aisdk

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"
	"sync/atomic"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type outbound struct {
	endpoint  codec.Endpoint
	eventSize int
	// dialect is the agent's setting, which is empty for auto.
	dialect string
	// version is that of the agent's last reply, or zero.
	version atomic.Int32
}

func dial(target codec.Target) (model.Agent, error) {
	dialect, err := target.Dialect(mastraDialect, pydanticDialect)
	if err != nil {
		return nil, err
	}
	endpoint, err := target.Endpoint(target.Address)
	return &outbound{endpoint: endpoint, eventSize: target.EventSize, dialect: dialect}, err
}

// Describe can say only what the protocol allows: it has no route to ask an agent.
func (*outbound) Describe(context.Context) (model.Description, error) {
	yes := model.Capability{Support: model.Available}
	return model.Description{Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Rewind: yes, model.Cancel: yes,
	}}, nil
}

// Run cancels by dropping the connection, which is the SDK's only way.
func (o *outbound) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		stored := version(jsonx.Parse(call.Checkpoint).Int("version"))
		known := cmp.Or(version(o.version.Load()), stored)
		if leavesSuspended(call) {
			yield(model.End{Outcome: model.Cancelled}, nil)
			return
		}
		call, due := withoutEdits(call)
		resp, err := o.postInAnyForm(ctx, call, known)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		d := &decoder{plain: o.dialect == codec.NoDialect}
		if !d.plain {
			d.dialect = o.dialect
		}
		found, events := sniff(resp.Body, o.eventSize, d)
		if found != 0 {
			o.version.Store(int32(found))
		}
		for _, event := range learned(call, known, stored, found) {
			if !yield(event, nil) {
				return
			}
		}
		remembered := codec.DialectAt(call.Checkpoint)
		for event, err := range events {
			if d.dialect != remembered && d.dialect != "" {
				remembered = d.dialect
				if !yield(model.Checkpoint{Value: jsonx.Open(nil).Int("version", int64(found)).String("dialect", d.dialect).Close()}, nil) {
					return
				}
			}
			if _, opens := event.(model.Accepted); !opens && due != nil {
				if slices.ContainsFunc(due, func(event model.ChatEvent) bool { return !yield(event, nil) }) {
					return
				}
				due = nil
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// withoutEdits refuses each call whose input the user has changed. An agent signs or
// looks up the input that it asked about, so it would run the call as it was, or fail.
func withoutEdits(call model.Call) (_ model.Call, due []model.ChatEvent) {
	if !slices.ContainsFunc(call.Answers, model.Answer.Edited) {
		return call, nil
	}
	call.Answers = slices.Clone(call.Answers)
	for i, answer := range call.Answers {
		if answer.Edited() {
			var told []model.ChatEvent
			call.Answers[i], told = codec.RefuseEdit(answer)
			due = append(due, told...)
		}
	}
	return call, due
}

// postInAnyForm posts to an agent of a known version, or else tries the forms that it may take.
// A v4 agent chokes on messages without content, and a strict later one on messages with it.
func (o *outbound) postInAnyForm(ctx context.Context, call model.Call, known version) (*http.Response, error) {
	resp, err := o.post(ctx, call, known)
	switch {
	case known != 0:
	case call.Native.For(protocol) != nil:
		if len(call.Answers) == 0 && codec.RefusedWith(err, http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError) {
			call.Native = nil
			return o.post(ctx, call, known)
		}
	case codec.RefusedWith(err, http.StatusBadRequest, http.StatusUnprocessableEntity):
		return o.post(ctx, call, v5)
	}
	return resp, err
}

func (o *outbound) post(ctx context.Context, call model.Call, agent version) (*http.Response, error) {
	call.Properties = withCatalogs(call)
	files := codec.SetFilesAside(&call)
	body, err := writeRequest(call, agent)
	if err != nil {
		return nil, err
	}
	return o.endpoint.Post(ctx, &call, body, files, "text/event-stream", "text/plain")
}

// learned returns what follows from the version of an agent's reply.
func learned(call model.Call, known, stored, found version) (events []model.ChatEvent) {
	// After a restart the request is a poor guess at the version only where v4 is involved.
	if found != 0 && found != stored && (found == v4 || stored == v4 || call.Native.For(protocolV4) != nil) {
		events = append(events, model.Checkpoint{Value: jsonx.Open(nil).Int("version", int64(found)).Close()})
	}
	hasFile := func(m model.Message) bool {
		return slices.ContainsFunc(m.Parts, func(p model.Part) bool { _, ok := p.(model.File); return ok })
	}
	if found == v4 && known != v4 && call.Native.For(protocol) != nil && slices.ContainsFunc(call.New, hasFile) {
		events = append(events, codec.Lost("the files of the first request to an AI SDK 4 agent, whose version was not yet known"))
	}
	return events
}

// checkedKeys are the members of a request that name a thread or can hold an approval.
var checkedKeys = []string{"id", "messages", "message"}

// writeRequest returns the body for an agent of this version, or of any if it is zero.
func writeRequest(call model.Call, agent version) ([]byte, error) {
	native, shape := call.Native.For(protocol), v5
	if native == nil {
		native, shape = call.Native.For(protocolV4), v4
	}
	b := jsonx.Open(make([]byte, 0, len(native)+1024)).String("id", call.ThreadID)

	// A v4 request lacks the ids that later agents require, so it waits to be known to fit.
	if sent := jsonx.Parse(native); native != nil && (shape == agent || shape == v5 && agent == 0) {
		sent.SkipAliases(checkedKeys...)
		if amended, ok := amend(b, sent, call, shape); ok {
			return withBodyKeys(amended, call, sent), nil
		}
	}

	tools := cmp.Or(agent, v5)
	if agent == 0 && native != nil {
		tools = shape
	}
	messages, continues, err := writeHistory(call, agent, tools)
	if err != nil {
		return nil, err
	}
	b = jsonx.Open(nil).String("id", call.ThreadID).Array("messages", messages)
	if agent != v4 {
		b = b.String("trigger", "submit-message").Optional("messageId", continues)
	}
	properties := jsonx.Parse(call.Properties)
	properties.SkipAliases(checkedKeys...)
	if properties.Skip("messages", "trigger", "messageId"); jsonx.IsObject(properties.Peek("message")) {
		properties.Skip("message") // it could hold an approval
	}
	return withBodyKeys(b, call, properties), nil
}

// withBodyKeys adds the unread keys of the app, and then what the protocol has no
// field for. Tools have the shape that assistant-ui gives them.
func withBodyKeys(b jsonx.Builder, call model.Call, app *jsonx.Object) []byte {
	app.Skip("id")
	if _, run := mastraResumed(call); run != "" {
		app.SkipAliases("runId", "toolCallId", "resumeData")
	}
	b = withMastraResume(b, call).Members(app)
	if app.Peek("state") == nil && string(call.State) != "{}" {
		b = b.Raw("state", call.State)
	}
	if app.Peek("context") == nil && len(call.Context) > 0 {
		var items [][]byte
		for _, item := range call.Context {
			items = append(items, jsonx.Open(nil).String("description", item.Description).String("value", item.Value).Close())
		}
		b = b.Array("context", items)
	}
	if app.Peek("tools") == nil && len(call.Tools) > 0 {
		tools := map[string]model.JSON{}
		for _, tool := range call.Tools {
			tools[tool.Name] = jsonx.Open(nil).Optional("description", tool.Description).Raw("parameters", tool.Parameters).Close()
		}
		b = b.Raw("tools", jsonx.Marshal(tools))
	}
	return b.Close()
}
