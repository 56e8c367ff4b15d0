package mcp

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// outbound is one tool of a server.
type outbound struct {
	server   *mcpclient.Server
	name     string
	settings config.Agent
	// tool is as the server last listed it. A failure drops it, since it may have changed.
	tool atomic.Pointer[sdk.Tool]
}

func dial(target codec.Target) (model.Agent, error) {
	i := strings.LastIndexByte(target.Address, '#')
	if i <= 0 || i == len(target.Address)-1 {
		return nil, errors.New("the target must be a URL or a command line, and then #TOOL, such as mcp:http://127.0.0.1:3001/mcp#ask")
	}
	server, err := mcpclient.New(target, strings.TrimSpace(target.Address[:i]))
	if err != nil {
		return nil, err
	}
	return &outbound{server: server, name: target.Address[i+1:], settings: target.Settings}, nil
}

func (o *outbound) Close() error { return o.server.Close() }

func (o *outbound) Describe(ctx context.Context) (model.Description, error) {
	tool, err := o.find(ctx, model.Call{})
	if err != nil {
		return model.Description{}, err
	}
	yes := model.Capability{Support: model.Available}
	view := codec.Extra(kind, jsonx.Open(nil).Optional("view", mcpclient.ViewURI(tool)).Close())
	return model.Description{Name: tool.Title, Description: tool.Description, Extra: view, Capabilities: map[model.Feature]model.Capability{
		model.Approvals: yes, model.Cancel: yes,
		model.Streaming:   {Support: model.Degraded, Reason: "an MCP tool shows its progress, and answers at the end"},
		model.Attachments: {Support: model.Unsupported, Reason: "an MCP tool gets only the user's text"},
		model.ClientTools: {Support: model.Unsupported, Reason: "an MCP tool cannot call its client's tools"},
		model.SharedState: {Support: model.Unsupported, Reason: "MCP has no shared state"},
	}}, nil
}

func (o *outbound) find(ctx context.Context, call model.Call) (*sdk.Tool, error) {
	if tool := o.tool.Load(); tool != nil {
		return tool, nil
	}
	tools, err := o.server.Tools(ctx, call)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, tool := range tools {
		if names = append(names, tool.Name); tool.Name == o.name {
			o.tool.Store(tool)
			return tool, nil
		}
	}
	return nil, unusable("the MCP server has no tool named %q%s", o.name, config.Suggest(o.name, names))
}

func unusable(format string, args ...any) error {
	err := model.Errorf(model.AgentFailed, format, args...)
	err.Phase = model.PhaseConnect
	return err
}

// textArgument names the argument that takes the user's text: the configured one, the
// one required string that the config leaves open, or else the only string.
func (o *outbound) textArgument(tool *sdk.Tool) (string, error) {
	schema := jsonx.Parse(marshal(tool.InputSchema))
	properties := members(schema.Value("properties"))
	if name := o.settings.Argument; name != "" {
		if len(properties) > 0 && properties[name] == nil {
			return "", unusable("the tool %q has no argument %q%s", o.name, name, config.Suggest(name, slices.Sorted(maps.Keys(properties))))
		}
		return name, nil
	}
	var required, open, texts []string
	_ = jsonx.Unmarshal(schema.Value("required"), &required) // without it, nothing is required
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if _, fixed := o.settings.Arguments[name]; !fixed && name != o.settings.ThreadArgument && jsonx.Parse(properties[name]).String("type") == "string" {
			if texts = append(texts, name); slices.Contains(required, name) {
				open = append(open, name)
			}
		}
	}
	if len(open) == 0 {
		open = texts
	}
	if len(open) != 1 {
		return "", unusable("the tool %q has no single required string argument for the user's text (its strings: %s); name one with the agent's setting \"argument\"",
			o.name, cmp.Or(strings.Join(texts, ", "), "none"))
	}
	return open[0], nil
}

// request writes the call, and returns the events that are due once the server has taken it.
func (o *outbound) request(ctx context.Context, call model.Call) (params sdk.CallToolParams, due []model.ChatEvent, err error) {
	tool, err := o.find(ctx, call)
	if err != nil {
		return params, nil, err
	}
	argument, err := o.textArgument(tool)
	if err != nil {
		return params, nil, err
	}
	var texts []string
	for _, message := range call.New {
		texts = append(texts, message.Text()+string(message.UI()))
		if slices.ContainsFunc(message.Parts, func(p model.Part) bool { _, isText := p.(model.Text); return !isText && !model.IsUI(p) }) {
			due = append(due, codec.Lost("what the user attached"))
		}
	}
	if call.System != "" || len(call.Context) > 0 {
		due = append(due, codec.Lost("the app's instructions and context"))
	}
	arguments, seed := map[string]any{}, ""
	maps.Copy(arguments, o.settings.Arguments)
	if name := o.settings.ThreadArgument; name != "" {
		thread, known := jsonx.Unquote(call.Checkpoint)
		if !known {
			thread = uuid.NewString()
			due = append(due, model.Checkpoint{Value: jsonx.Quote(thread)})
			if seed, err = codec.Seed(call); err != nil {
				return params, nil, err
			} else if seed != "" {
				due = append(due, codec.Seeded)
			}
		}
		arguments[name] = thread
	}
	arguments[argument] = seed + strings.Join(texts, "\n\n")
	params = sdk.CallToolParams{Name: o.name, Arguments: arguments, Meta: sdk.Meta{}}
	if call.Properties != nil {
		params.Meta[metaProperties] = call.Properties
	}
	if n := len(call.New); n > 0 && call.New[n-1].UI() != nil {
		params.Meta[mcpclient.A2UIExtension] = map[string]model.JSON{"messages": call.New[n-1].UI()}
	}
	return params, due, nil
}

// Run stays inside the call while the user is asked, in either generation.
func (o *outbound) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		params, due, err := o.request(ctx, call)
		if err == nil {
			x := &exchange{ctx: ctx, call: call, tool: o.tool.Load(), events: make(chan model.ChatEvent)}
			failed := make(chan error, 1)
			contain.Go(func() { failed <- contain.Call(func() error { return x.run(o.server, params) }) })
			for running := true; running; {
				select {
				case err = <-failed:
					running = false
				case event := <-x.events:
					for _, event := range append(due, event) {
						if !yield(event, nil) {
							return
						}
					}
					due = nil
				}
			}
		}
		if err != nil {
			o.tool.Store(nil)
			yield(nil, err)
		}
	}
}

// An exchange brings what the server says during a call to the goroutine that yields.
type exchange struct {
	ctx     context.Context
	call    model.Call
	tool    *sdk.Tool
	decoder decoder
	events  chan model.ChatEvent
}

func (x *exchange) run(server *mcpclient.Server, params sdk.CallToolParams) error {
	for {
		result, err := server.Call(x.ctx, x.call, params, x)
		if err != nil {
			return err
		}
		if view := server.View(x.tool, result); view != nil { // hosts show a view as the result of a call
			id := "view-" + x.call.RunID
			x.emit(model.ToolInput{Call: model.ToolCallContext{ID: id, Name: params.Name, Input: marshal(params.Arguments), Executor: model.ByAgent}})
			x.emit(model.ToolResult{ID: id, Output: view.Result, View: view})
		}
		end, resume := x.decoder.result(jsonx.Parse(marshal(result)), x.emit)
		if resume == "" {
			x.emit(end)
			return nil
		}
		params.Arguments.(map[string]any)["resume"] = resume
	}
}

func (x *exchange) emit(event model.ChatEvent) {
	select {
	case x.events <- event:
	case <-x.ctx.Done():
	}
}

func (x *exchange) Progress(params []byte) { x.decoder.progress(jsonx.Parse(params), x.emit) }

func (x *exchange) Elicit(params []byte) mcpclient.Reply {
	question := jsonx.Parse(params)
	return askInside(x.ctx, x.call, x.decoder.ask(question), question.Value("requestedSchema"), x.emit)
}

// askInside raises a blocking ask, which is withdrawn if the run or the server gives up on it.
func askInside(run context.Context, call model.Call, ask model.Ask, schema model.JSON, emit emitter) mcpclient.Reply {
	emit(model.Asked{Ask: ask})
	return func(ctx context.Context) *sdk.ElicitResult {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(run, stop)()
		answer, err := call.Wait(ctx, ask.ID)
		if err != nil {
			emit(model.Withdrawn{ID: ask.ID})
		}
		if answer.Edited() {
			emit(codec.Lost("the edited input of an approved call, which was refused instead"))
		}
		return writeAnswer(answer, schema)
	}
}
