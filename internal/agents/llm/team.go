package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	delegateTool = "delegate_task"
	describeTime = 5 * time.Second
	cancelTime   = 10 * time.Second
)

// A team is the sub-agents of an agent. Each task is a thread of its own in the
// bridge, so it has the sub-agent's policy and outlives a restart like any other.
type team struct {
	names  []string
	joined chan struct{}
	server *codec.Server
	roster atomic.Pointer[func() string]
}

// A leader is an agent with a team. It is a [model.Detachable] so as to hear when a paused turn is given up.
type leader struct {
	*agent
	*team
}

func (l leader) Close() error { return l.agent.Close() }

// Join implements [codec.Delegator].
func (t *team) Join(server *codec.Server) {
	t.roster.Store(new(sync.OnceValue(t.writeRoster)))
	if t.server == nil {
		t.server = server
		close(t.joined)
	}
}

// writeRoster runs once for a config, since instructions that change defeat a provider's prompt cache.
func (t *team) writeRoster() string {
	ctx, cancel := context.WithTimeout(t.server.Life, describeTime)
	defer cancel()
	lines := make([]string, len(t.names))
	var describing sync.WaitGroup
	for i, name := range t.names {
		describing.Go(contain.Func(func() {
			about := t.server.Config().Agents[name].Description
			if agent, err := t.server.Bridge.Agent(name); about == "" && err == nil {
				description, _ := agent.Describe(ctx) // one that is down is listed by its name alone
				about = description.Description
			}
			lines[i] = strings.TrimSuffix("- "+name+": "+strings.Join(strings.Fields(about), " "), ": ")
		}))
	}
	describing.Wait()
	return "You can hand a task to one of these agents with delegate_task. It sees nothing but the task.\n" + strings.Join(lines, "\n")
}

// wait is for turns that the bridge takes up from its store while it is still starting.
func (t *team) wait(ctx context.Context) error {
	select {
	case <-t.joined:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (*team) Close() error { return nil }

func (t *team) offer(ctx context.Context, _ model.Call) (string, []tool, error) {
	if err := t.wait(ctx); err != nil {
		return "", nil, err
	}
	declared := textTool(delegateTool, "Has another agent do a task, and returns its answer.",
		"agent_name", "One of: "+strings.Join(t.names, ", ")+".", "task", "The task, with all that the agent needs to know.")
	return (*t.roster.Load())(), []tool{{Tool: declared, run: t.delegate}}, nil
}

// delegate starts a task, or gives the answers to one that waits.
func (t *team) delegate(ctx context.Context, r *run, call model.ToolCallContext) (model.ToolResult, error) {
	input := jsonx.Parse(call.Input)
	name, task := input.String("agent_name"), input.String("task")
	if !slices.Contains(t.names, name) {
		return model.ToolResult{}, fmt.Errorf("there is no agent named %q%s", name, config.Suggest(name, t.names))
	} else if strings.TrimSpace(task) == "" {
		return model.ToolResult{}, errors.New("the task is empty")
	}
	scope := scope(call.ID)
	req := bridge.Request{Principal: r.call.Principal, Agent: name, Protocol: "subagent", ByModel: true, Subtask: true, Request: model.Request{Header: r.call.Header}}
	thread := r.memory.waiting(call.ID).Task
	if thread == nil {
		thread = &bridge.ThreadKey{Principal: req.Principal, Agent: name, ID: uuid.NewString()}
		req.Messages = []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: task}}}}
		r.memory.wait(r, call.ID, wait{Task: thread})
	} else if action := r.actions[call.ID]; action != nil {
		req.Messages = []model.Message{{ID: call.ID, Role: model.User, Parts: []model.Part{model.Data{Name: model.UIData, Value: action}}}}
	} else {
		req.Answers = scope.answers(r.call.Answers)
	}
	req.ThreadID, req.Renderer = thread.ID, rendererFor(r.call.Renderer, thread.ID)

	r.emit(model.SubagentStart{ID: call.ID, Name: name, Description: task, CallID: call.ID})
	result, err := t.follow(ctx, r, req, scope)
	end := model.SubagentEnd{ID: call.ID, Result: result.Output, Suspended: errors.Is(err, errPaused)}
	if !end.Suspended {
		if err != nil {
			end.Error = err.Error()
			t.cancel(ctx, *thread)
		}
		r.memory.wait(r, call.ID, wait{})
	}
	r.emit(end)
	return result, err
}

func (t *team) follow(ctx context.Context, r *run, req bridge.Request, scope scope) (model.ToolResult, error) {
	task, err := t.server.Bridge.Start(ctx, req)
	if err != nil {
		return model.ToolResult{}, err
	}
	_, from := task.Log()
	var end model.End
	for event := range task.Events(ctx, from) {
		if last, ok := event.(model.End); ok {
			end = last
		} else if surface, ok := event.(model.Surface); ok {
			r.draw(surface, req)
		} else if event = scope.event(event); event != nil {
			r.emit(event)
		}
	}
	for _, usage := range end.Usage {
		r.count(usage)
	}
	switch end.Outcome {
	case model.Finished:
		log, _ := task.Log()
		return answerOf(log, end), nil
	case model.Paused:
		for _, ask := range end.Asks {
			r.ask(scope.ask(ask))
		}
		return model.ToolResult{}, errPaused
	case model.Failed:
		return model.ToolResult{}, end.Err
	default:
		return model.ToolResult{}, errors.New("the task was cancelled")
	}
}

func answerOf(log []model.ChatEvent, end model.End) model.ToolResult {
	var texts []string
	for _, message := range model.Transcript(log) {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				if message.Role == model.Assistant && !p.Reasoning && p.Subagent == "" {
					texts = append(texts, p.Text)
				}
			case model.Data:
				if message.Role == model.Assistant {
					texts = append(texts, string(p.Value))
				}
			case model.Surface:
				if text := a2ui.Markdown(p); text != "" {
					texts = append(texts, "The user is shown this, and what they do with it goes to the agent:\n\n"+text)
				}
			}
		}
	}
	if texts == nil {
		return model.ToolResult{Output: end.Result}
	}
	return textResult(strings.Join(texts, "\n\n"))
}

func (t *team) cancel(ctx context.Context, thread bridge.ThreadKey) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
	defer stop()
	_ = t.server.Bridge.Cancel(ctx, thread, "") // it may be over already
}

// Abandon cancels the tasks that are at work or waiting.
func (t *team) Abandon(ctx context.Context, call model.Call) error {
	if err := t.wait(ctx); err != nil {
		return err
	}
	var m memory
	m.load(call.Checkpoint)
	for _, w := range m.Waiting {
		if w.Task != nil {
			t.cancel(ctx, *w.Task)
		}
	}
	return nil
}

// Reattach gives up, since neither a model's reply nor a tool's blocked call can be taken up again.
func (t *team) Reattach(ctx context.Context, call model.Call, _ []model.ChatEvent) iter.Seq2[model.ChatEvent, error] {
	return codec.Fail(cmp.Or(t.Abandon(ctx, call), error(model.Errorf(model.Interrupted, "the bridge stopped before the reply was complete; send a new message to go on"))))
}
