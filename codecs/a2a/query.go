package a2a

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// tasks gives the SDK's handlers the methods that carry no run.
type tasks struct {
	// RequestHandler is nil: send and subscribe never reach the SDK.
	a2asrv.RequestHandler
	*exchange
}

// forSDK gives an error the sentinel from which the SDK takes its code.
func forSDK(err error) error {
	if err == nil {
		return nil
	}
	sentinel := a2a.ErrInternalError
	switch model.AsError(err, model.Internal).Kind {
	case model.NotFound:
		sentinel = a2a.ErrTaskNotFound
	case model.Conflict:
		sentinel = a2a.ErrTaskNotCancelable
	case model.Invalid:
		sentinel = a2a.ErrInvalidParams
	case model.Forbidden:
		sentinel = a2a.ErrUnsupportedOperation
	default:
	}
	if errors.Is(err, errNoPush) {
		sentinel = a2a.ErrPushNotificationNotSupported
	}
	return a2a.NewError(sentinel, err.Error())
}

func (t tasks) GetTask(_ context.Context, req *a2a.GetTaskRequest) (*a2a.Task, error) {
	if req.HistoryLength != nil && *req.HistoryLength < 0 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "params.historyLength must not be negative")
	}
	run, err := t.turn(req.ID)
	if err != nil {
		return nil, forSDK(err)
	}
	task := taskOf(run, t.Settings(t.r), req.HistoryLength, ignore)
	if run.Witnessed() {
		body, _ := t.appendEvent(nil, taskOf(run, t.Settings(t.r), req.HistoryLength, ignore)) // the SDK reports what has no form
		run.Sent(body)
	}
	if t.legacy {
		openData(task)
	}
	return task, nil
}

func (t tasks) CancelTask(ctx context.Context, req *a2a.CancelTaskRequest) (*a2a.Task, error) {
	run, err := t.turn(req.ID)
	if err == nil && run.Status != bridge.Cancelled { // a repeated cancel succeeds
		err = t.Bridge.Cancel(ctx, codec.Key(t.r, run.ThreadID), run.TurnID)
		t.pushes.wake(run.TurnID)
	}
	if err != nil {
		return nil, forSDK(err)
	}
	return t.GetTask(ctx, &a2a.GetTaskRequest{ID: req.ID})
}

// statuses are those that a turn may have while its task is in a state.
var statuses = map[a2a.TaskState][]bridge.Status{
	a2a.TaskStateSubmitted:     {bridge.Queued},
	a2a.TaskStateWorking:       {bridge.Running},
	a2a.TaskStateInputRequired: {bridge.Paused, bridge.Awaiting},
	a2a.TaskStateAuthRequired:  {bridge.Paused},
	a2a.TaskStateCompleted:     {bridge.Finished},
	a2a.TaskStateFailed:        {bridge.Failed},
	a2a.TaskStateRejected:      {bridge.Failed},
	a2a.TaskStateCanceled:      {bridge.Cancelled},
}

func (t tasks) ListTasks(ctx context.Context, req *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	if err := t.MayList(); err != nil {
		return nil, forSDK(err)
	}
	key := codec.Key(t.r, req.ContextID)
	query := bridge.Query{Principal: key.Principal, Agent: key.Agent, ThreadID: key.ID, Statuses: statuses[req.Status], Limit: cmp.Or(req.PageSize, 50)}
	if req.StatusTimestampAfter != nil {
		query.Since = *req.StatusTimestampAfter
	}
	var err error
	if query.Offset, err = strconv.Atoi(cmp.Or(req.PageToken, "0")); err != nil || query.Offset < 0 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "params.pageToken must come from an earlier page")
	}
	if query.Limit < 1 || query.Limit > 100 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "params.pageSize must be from 1 to 100")
	}
	ids, total, err := t.Bridge.Turns(ctx, query)
	if err != nil {
		return nil, forSDK(err)
	}
	page := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: total, PageSize: query.Limit}
	if next := query.Offset + len(ids); next < total {
		page.NextPageToken = strconv.Itoa(next)
	}
	for _, id := range ids {
		task, err := t.GetTask(ctx, &a2a.GetTaskRequest{ID: a2a.TaskID(id), HistoryLength: req.HistoryLength})
		switch {
		case errors.Is(err, a2a.ErrTaskNotFound), err == nil && req.Status != a2a.TaskStateUnspecified && task.Status.State != req.Status:
			page.TotalSize--
			continue
		case err != nil:
			return nil, err
		case !req.IncludeArtifacts:
			task.Artifacts = nil
		}
		page.Tasks = append(page.Tasks, task)
	}
	return page, nil
}

func (tasks) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.NewError(a2a.ErrUnsupportedOperation, "there is no extended agent card")
}

// pushed returns a task of the caller's whose push configs are asked for.
func (t tasks) pushed(id a2a.TaskID) (*bridge.Run, error) {
	if len(t.Config().PushHosts) == 0 {
		return nil, forSDK(errNoPush)
	}
	run, err := t.turn(id)
	return run, forSDK(err)
}

func (t tasks) CreateTaskPushConfig(_ context.Context, config *a2a.PushConfig) (*a2a.PushConfig, error) {
	run, err := t.pushed(config.TaskID)
	if err != nil {
		return nil, err
	}
	if err = t.pushes.check(config); err == nil {
		err = t.pushes.add(codec.Key(t.r, run.ThreadID), run.TurnID, config, t.legacy)
	}
	return config, forSDK(err)
}

func (t tasks) GetTaskPushConfig(ctx context.Context, req *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	list, err := t.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: req.TaskID})
	if err != nil {
		return nil, err
	}
	for _, config := range list.Configs {
		if config.ID == req.ID || req.ID == "" { // 0.3 needs no id
			return config, nil
		}
	}
	return nil, a2a.NewError(a2a.ErrTaskNotFound, "the task has no such push notification config")
}

func (t tasks) ListTaskPushConfigs(_ context.Context, req *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	run, err := t.pushed(req.TaskID)
	if err != nil {
		return nil, err
	}
	list := &a2a.ListTaskPushConfigResponse{Configs: []*a2a.PushConfig{}}
	for _, hook := range t.pushes.hooks(run.TurnID) {
		list.Configs = append(list.Configs, hook.PushConfig)
	}
	return list, nil
}

func (t tasks) DeleteTaskPushConfig(_ context.Context, req *a2a.DeleteTaskPushConfigRequest) error {
	run, err := t.pushed(req.TaskID)
	if err == nil {
		t.pushes.remove(run.TurnID, req.ID)
	}
	return err
}
