package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The SDK does not know the tasks of 2025-11-25. So a middleware adds the member that asks
// for one, and what the SDK would drop from the replies is read from the wire.

const (
	defaultPoll = time.Second
	fastestPoll = 50 * time.Millisecond
	slowestPoll = 30 * time.Second
)

type task struct {
	sdk.ResultBase
	ID      string `json:"taskId"`
	Status  string `json:"status"`
	Message string `json:"statusMessage"`
	// Poll is in milliseconds.
	Poll float64 `json:"pollInterval"`
}

type taskParams struct {
	sdk.ParamsBase
	ID string `json:"taskId"`
}

type taskCall struct {
	*sdk.CallToolParams
	Task struct{} `json:"task"`
}

type asTaskKey struct{}

func addTasks(client *sdk.Client) error {
	client.AddSendingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if call, ok := req.GetParams().(*sdk.CallToolParams); ok && ctx.Value(asTaskKey{}) != nil {
				req = &sdk.ClientRequest[*taskCall]{Session: req.GetSession().(*sdk.ClientSession), Params: &taskCall{CallToolParams: call}}
			}
			return next(ctx, method, req)
		}
	})
	return errors.Join(
		sdk.AddSendingCustomMethod[*taskParams, *task](client, "tasks/get"),
		sdk.AddSendingCustomMethod[*taskParams, *task](client, "tasks/cancel"),
		sdk.AddSendingCustomMethod[*taskParams, *sdk.CallToolResult](client, "tasks/result"),
	)
}

func (in *session) observeTasks(result *jsonx.Object) {
	if created := result.Value("task"); created != nil {
		in.locked(func() { in.created = created })
	}
	for _, tool := range result.Objects("tools") {
		if tool.Object("execution").String("taskSupport") == "required" {
			in.server.needTasks.Store(tool.String("name"), true)
		} else {
			in.server.needTasks.Delete(tool.String("name"))
		}
	}
}

// callTool sends one call. If the tool must run as a task, it follows that to its result.
func (in *session) callTool(ctx context.Context, params *sdk.CallToolParams, listener Listener) (*sdk.CallToolResult, error) {
	if _, needed := in.server.needTasks.Load(params.Name); !needed || in.client.InitializeResult().ProtocolVersion >= Stateless {
		return in.client.CallTool(ctx, params)
	}
	result, created, err := in.createTask(ctx, params)
	if err != nil || created.ID == "" {
		return result, err
	}
	result, err = in.followTask(ctx, created, listener)
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
		defer cancel()
		_, _ = sdk.CallCustomMethod[*taskParams, *task](ctx, in.client, "tasks/cancel", &taskParams{ID: created.ID}) // it may be over
	}
	return result, err
}

// createTask makes one at a time, so that the task on the wire is this call's.
func (in *session) createTask(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, *task, error) {
	in.creating.Lock()
	defer in.creating.Unlock()
	in.locked(func() { in.created = nil })
	result, err := in.client.CallTool(context.WithValue(ctx, asTaskKey{}, true), params)
	created := new(task)
	in.locked(func() {
		if err == nil && in.created != nil && jsonx.Unmarshal(in.created, created) != nil {
			err = model.Errorf(model.BadReply, "the task that it created cannot be read")
		}
	})
	return result, created, err
}

// followTask polls while the task works. tasks/result then brings its questions, and its result.
func (in *session) followTask(ctx context.Context, state *task, listener Listener) (*sdk.CallToolResult, error) {
	params, said := &taskParams{ID: state.ID}, ""
	for updates := int64(1); state.Status == "working"; {
		if state.Message != "" && state.Message != said {
			progress := jsonx.Open(nil).Int("progress", updates).String("message", state.Message).Close()
			in.locked(func() { listener.Progress(progress) })
			said = state.Message
			updates++
		}
		poll := cmp.Or(time.Duration(state.Poll*float64(time.Millisecond)), defaultPoll)
		select {
		case <-time.After(min(max(poll, fastestPoll), slowestPoll)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		var err error
		if state, err = sdk.CallCustomMethod[*taskParams, *task](ctx, in.client, "tasks/get", params); err != nil {
			return nil, err
		}
	}
	if state.Status == "cancelled" {
		return nil, &model.Error{Kind: model.AgentFailed, Detail: "the MCP server cancelled the task", Said: state.Message}
	}
	result, err := sdk.CallCustomMethod[*taskParams, *sdk.CallToolResult](ctx, in.client, "tasks/result", params)
	if err != nil && state.Status == "failed" && state.Message != "" {
		return nil, &model.Error{Kind: model.AgentFailed, Detail: "the task failed", Said: state.Message}
	}
	return result, err
}
