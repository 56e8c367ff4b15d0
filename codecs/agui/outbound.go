package agui

import (
	"context"
	"iter"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type outbound struct {
	endpoint  codec.Endpoint
	eventSize int
	views     *views
}

func dial(target codec.Target) (model.Agent, error) {
	endpoint, err := target.Endpoint(target.Address)
	return outbound{endpoint, target.EventSize, &views{agent: target.Name}}, err
}

// Describe can say only what the protocol allows: AG-UI has no route to ask an agent.
func (outbound) Describe(context.Context) (model.Description, error) {
	yes := model.Capability{Support: model.Available}
	return model.Description{Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Rewind: yes, model.Cancel: yes,
	}}, nil
}

// Run cancels by dropping the connection, which is AG-UI's only way.
func (o outbound) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	files := codec.SetFilesAside(&call)
	body, err := writeRequest(call)
	if err != nil {
		return codec.Fail(err)
	}
	return func(yield func(model.ChatEvent, error) bool) {
		resp, err := o.endpoint.Post(ctx, &call, files.Fill(body), "text/event-stream")
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = resp.Body.Close() }()
		events := codec.Decode(frame.NewEvents(resp.Body, o.eventSize).Next, &decoder{request: body})
		if call.Native.For(protocol) == nil {
			events = o.views.translate(events)
		}
		events(yield)
	}
}

func writeRequest(call model.Call) ([]byte, error) {
	var (
		resume  []resumeEntry
		command []byte
	)
	for _, answer := range call.Answers {
		switch {
		case answer.Ask.Kind == model.ClientTool:
		case !isLegacy(answer.Ask):
			resume = append(resume, writeResume(answer))
		case answer.Verdict == model.Granted:
			command = answer.Value
		}
	}
	native := call.Native.For(protocol)
	b := jsonx.Open(make([]byte, 0, len(native)+256)).String("threadId", call.ThreadID).String("runId", call.RunID)
	if resume != nil {
		b = b.Raw("resume", jsonx.Marshal(resume))
	}
	properties := withCommand(withUI(call.Properties, call), command, len(resume) > 0)
	if native != nil {
		sent := jsonx.Parse(native)
		if sent.Skip("resume"); properties != nil {
			b = b.Raw("forwardedProps", properties)
		}
		return b.Members(sent).Close(), nil
	}

	messages, err := call.History()
	if err != nil {
		return nil, err
	}
	var h history
	for _, message := range messages {
		h.add(message, ids{turn: message.ID, own: true})
	}
	tools, context := []wireTool{}, []wireContext{}
	for _, tool := range call.Tools {
		tools = append(tools, wireTool(tool))
	}
	for _, item := range call.Context {
		context = append(context, wireContext(item))
	}
	// 0.x agents require all of these.
	return b.String("protocolVersion", version).Raw("state", orEmpty(call.State)).Raw("forwardedProps", orEmpty(properties)).
		Raw("tools", jsonx.Marshal(tools)).Raw("context", jsonx.Marshal(context)).Array("messages", h.messages).Close(), nil
}

// withCommand makes command.resume, where LangGraph looks for an answer, hold the
// recorded one or none. An app's own copy of an answer that goes in resume may stay.
func withCommand(properties, answer []byte, resumed bool) []byte {
	o := jsonx.Parse(properties)
	command := o.Object("command")
	if answer == nil && (command.Peek("resume") == nil || resumed) {
		return properties
	}
	command.Skip("resume")
	return jsonx.Open(nil).Raw("command", jsonx.Open(nil).Raw("resume", answer).Members(command).Close()).Members(o).Close()
}
