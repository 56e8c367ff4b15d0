package a2a

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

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
	refusal, _ := asA2A(err)
	switch model.AsError(err, model.Internal).Kind {
	case model.Conflict:
		refusal.Err = a2a.ErrTaskNotCancelable
	case model.Forbidden:
		refusal.Err = a2a.ErrUnsupportedOperation
	default:
	}
	return refusal
}

func (t tasks) GetTask(_ context.Context, req *a2a.GetTaskRequest) (*a2a.Task, error) {
	if req.HistoryLength != nil && *req.HistoryLength < 0 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "params.historyLength must not be negative")
	}
	run, err := t.turn(req.ID)
	if err != nil {
		return nil, forSDK(err)
	}
	return t.show(run, req.HistoryLength), nil
}

func (t tasks) show(run *bridge.Run, historyLength *int) *a2a.Task {
	task := taskOf(run, t.Settings(t.r), historyLength, ignore)
	if run.Witnessed() {
		body, _ := t.appendEvent(nil, taskOf(run, t.Settings(t.r), historyLength, ignore)) // the SDK reports what has no form
		run.Sent(body)
	}
	if t.legacy {
		openData(task)
	}
	return task
}

func (t tasks) CancelTask(ctx context.Context, req *a2a.CancelTaskRequest) (*a2a.Task, error) {
	run, err := t.turn(req.ID)
	if err == nil && run.Status != bridge.Cancelled { // a repeated cancel succeeds
		err = t.Bridge.Cancel(ctx, codec.Key(t.r, run.ThreadID), run.TurnID)
		t.pushes.follow(codec.Key(t.r, run.ThreadID), run.TurnID)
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

const (
	usualPage   = 50
	largestPage = 100
	// mostCounted is where totalSize stops, so that a page costs the same in any store.
	mostCounted = 10_000
)

// checkList checks the arguments of ListTasks as they were written, since the SDK reads
// an unknown state, or a size of zero, as none. given returns nothing for one that is absent.
func checkList(given func(name string) string) error {
	within := func(name string, least, most int) bool {
		n, err := strconv.Atoi(given(name))
		return given(name) == "" || err == nil && n >= least && n <= most
	}
	status := given("status")
	_, badTime := time.Parse(time.RFC3339, given("statusTimestampAfter"))
	switch {
	case status != "" && status != "TASK_STATE_UNSPECIFIED" && statuses[a2a.TaskState(status)] == nil:
		return model.Errorf(model.Invalid, "status must be the name of a state, such as %s", a2a.TaskStateWorking)
	case !within("pageSize", 1, largestPage):
		return model.Errorf(model.Invalid, "pageSize must be from 1 to %d", largestPage)
	case !within("historyLength", 0, math.MaxInt32):
		return model.Errorf(model.Invalid, "historyLength must be a number that is not negative")
	case given("statusTimestampAfter") != "" && badTime != nil:
		return model.Errorf(model.Invalid, "statusTimestampAfter must be a time such as 2026-01-05T09:30:00Z")
	}
	return nil
}

func (t tasks) ListTasks(ctx context.Context, req *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	if err := t.MayList(); err != nil {
		return nil, forSDK(err)
	}
	key := codec.Key(t.r, req.ContextID)
	query := bridge.Query{
		Principal: key.Principal, Agent: key.Agent, ThreadID: key.ID, Statuses: statuses[req.Status],
		After: req.PageToken, Limit: cmp.Or(req.PageSize, usualPage),
	}
	if req.StatusTimestampAfter != nil {
		query.Since = *req.StatusTimestampAfter
	}
	turns, err := t.Bridge.TurnPage(ctx, query, mostCounted)
	if err != nil {
		return nil, forSDK(err)
	}
	page := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: turns.Total, NextPageToken: turns.Next}
	found := map[string]*a2a.Task{}
	for _, thread := range slices.Compact(slices.Sorted(slices.Values(turns.ThreadIDs))) {
		runs, err := t.Bridge.TurnsOf(ctx, codec.Key(t.r, thread), turns.IDs)
		if err != nil {
			return nil, forSDK(err)
		}
		for id, run := range runs {
			if found[id] = t.show(run, req.HistoryLength); !req.IncludeArtifacts {
				found[id].Artifacts = nil
			}
		}
	}
	for _, id := range turns.IDs {
		if task := found[id]; task != nil && (req.Status == a2a.TaskStateUnspecified || task.Status.State == req.Status) {
			page.Tasks = append(page.Tasks, task)
		} else {
			page.TotalSize--
		}
	}
	page.PageSize = len(page.Tasks)
	return page, nil
}

func (tasks) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.NewError(a2a.ErrUnsupportedOperation, "there is no extended agent card")
}

// pushed returns a task of the caller's whose push configs are asked for.
func (t tasks) pushed(id a2a.TaskID) (*bridge.Run, error) {
	if len(t.Config().PushHosts) == 0 {
		return nil, errNoPush()
	}
	run, err := t.turn(id)
	return run, forSDK(err)
}

func (t tasks) CreateTaskPushConfig(ctx context.Context, config *a2a.PushConfig) (*a2a.PushConfig, error) {
	run, err := t.pushed(config.TaskID)
	if err != nil {
		return nil, err
	}
	if err = t.pushes.check(config); err == nil {
		key := codec.Key(t.r, run.ThreadID)
		err = t.pushes.add(ctx, key, run.TurnID, config, t.legacy)
		t.pushes.follow(key, run.TurnID)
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

func (t tasks) ListTaskPushConfigs(ctx context.Context, req *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	run, err := t.pushed(req.TaskID)
	if err != nil {
		return nil, err
	}
	list := &a2a.ListTaskPushConfigResponse{Configs: []*a2a.PushConfig{}}
	hooks, err := t.pushes.hooks(ctx, codec.Key(t.r, run.ThreadID), run.TurnID)
	for _, hook := range hooks {
		push, err := t.pushes.open(hook)
		if err != nil {
			return nil, forSDK(err)
		}
		list.Configs = append(list.Configs, push.Config)
	}
	return list, forSDK(err)
}

func (t tasks) DeleteTaskPushConfig(ctx context.Context, req *a2a.DeleteTaskPushConfigRequest) error {
	run, err := t.pushed(req.TaskID)
	if err == nil {
		err = forSDK(t.pushes.remove(ctx, codec.Key(t.r, run.ThreadID), run.TurnID, req.ID))
	}
	return err
}
