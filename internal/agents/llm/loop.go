package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"agentbridge/internal/agents/llm/schema"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	defaultSteps = 25
	// approvalPrefix and a call's id make the id of its approval.
	approvalPrefix = "approve-"
)

// A run calls the model and its tools in turn. When it needs the user it ends, and
// the next one finds its place in the transcript, in this process or another.
type run struct {
	*agent
	call    model.Call
	tools   []tool
	names   toolNames
	history []model.Message
	stop    context.CancelFunc

	mu    sync.Mutex // tools run side by side
	yield func(model.ChatEvent, error) bool
	asks  []model.Ask
	usage []model.Usage

	memory memory
	// actions are the user's on the surfaces of sub-agents, by the call that delivers them.
	actions map[string]model.JSON
}

func (r *run) emit(event model.ChatEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.yield != nil && !r.yield(event, nil) {
		r.yield = nil
		r.stop()
	}
}

// ask keeps a question for the end of the run.
func (r *run) ask(ask model.Ask) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asks = append(r.asks, ask)
}

func (r *run) count(more model.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.usage, func(u model.Usage) bool { return u.Provider == more.Provider && u.Model == more.Model })
	if i < 0 {
		i, r.usage = len(r.usage), append(r.usage, model.Usage{Provider: more.Provider, Model: more.Model})
	}
	u := &r.usage[i]
	u.Input, u.Output, u.Total = u.Input+more.Input, u.Output+more.Output, u.Total+cmp.Or(more.Total, more.Input+more.Output)
	u.Reasoning, u.CacheRead, u.CacheWrite = u.Reasoning+more.Reasoning, u.CacheRead+more.CacheRead, u.CacheWrite+more.CacheWrite
}

func (r *run) loop(ctx context.Context) error {
	req, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	r.resume(ctx)
	limit := cmp.Or(r.target.Settings.MaxSteps, defaultSteps)
	for len(r.asks) == 0 && ctx.Err() == nil {
		if stepsTaken(r.history) >= limit {
			return r.fail(model.Errorf(model.Truncated, "it was not done after %d steps (max_steps)", limit))
		}
		reply, err := r.step(ctx, req)
		if err != nil {
			return r.fail(err)
		}
		if !r.act(ctx, reply) {
			break
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, ask := range r.asks {
		r.emit(model.Asked{Ask: ask})
	}
	r.emit(model.End{Outcome: model.Finished, Usage: r.usage})
	return nil
}

// act runs the calls of a step and ends it. It reports whether there were any.
func (r *run) act(ctx context.Context, reply model.Message) bool {
	r.history = append(r.history, reply)
	calls := openCalls(r.history[len(r.history)-1:])
	r.execute(ctx, calls, nil)
	r.emit(model.StepEnd{})
	return len(calls) > 0
}

// fail ends the run with the tokens that it has cost. With none, the error is left
// to the bridge, which knows whether the run had begun.
func (r *run) fail(err *model.Error) error {
	if len(r.usage) == 0 {
		return err
	}
	err.Phase = model.PhaseStream
	r.emit(model.End{Outcome: model.Failed, Err: err, Usage: r.usage})
	return nil
}

// prepare returns what is the same in every call of the model.
func (r *run) prepare(ctx context.Context) (req Request, err error) {
	settings := r.target.Settings
	req = Request{URL: r.baseURL(), Header: r.listHeaders, MaxTokens: settings.MaxTokens, Options: settings.Options, Model: settings.Model}
	if len(settings.Models) > 0 {
		if req.Model, err = r.target.Model(r.call, nil); err != nil {
			return req, err
		}
	}
	if req.Key, err = r.key(); err != nil {
		return req, err
	}
	if r.history, err = r.call.History(); err != nil {
		return req, err
	}
	var offered []string
	if offered, r.tools, err = r.offer(ctx, r.call); err != nil {
		return req, err
	}
	for _, t := range r.tools {
		req.Tools = append(req.Tools, t.Tool)
	}
	for _, t := range r.call.Tools {
		if r.tool(t.Name) != nil {
			return req, &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: fmt.Sprintf("the client's tool %q has the name of one of its own", t.Name)}
		}
		if !slices.ContainsFunc(req.Tools, func(other model.Tool) bool { return other.Name == t.Name }) {
			req.Tools = append(req.Tools, t)
		}
	}
	r.names = newToolNames(req.Tools)
	for i, t := range req.Tools {
		req.Tools[i].Name, req.Tools[i].Parameters = r.names.shown(t.Name), schema.Portable(t.Parameters)
	}

	system := append([]string{settings.Instructions}, offered...)
	for _, message := range r.history {
		if message.Role == model.System {
			system = append(system, message.Text())
		}
	}
	for _, item := range r.call.Context {
		system = append(system, "Context from the app ("+item.Description+"):\n\n"+item.Value)
	}
	req.System = strings.Join(slices.DeleteFunc(system, IsBlank), "\n\n")
	return req, nil
}

func (r *run) tool(name string) *tool {
	if i := slices.IndexFunc(r.tools, func(t tool) bool { return t.Name == name }); i >= 0 {
		return &r.tools[i]
	}
	return nil
}

// resume goes on with the calls that the last run left open. Only an answer that
// came with this call counts, so an approved tool runs at most once.
func (r *run) resume(ctx context.Context) {
	r.memory.load(r.call.Checkpoint)
	r.recoverView()
	approved := map[string]model.Answer{}
	for _, answer := range r.call.Answers {
		id, ours := strings.CutPrefix(answer.Ask.Key, approvalPrefix)
		switch {
		case !ours || answer.Ask.Call.Subagent != "":
		case answer.Verdict == model.Granted:
			approved[id] = answer
		case len(r.call.New) == 0:
			denial := *answer.Result()
			denial.ID = id
			r.emit(denial)
		}
	}
	calls := slices.DeleteFunc(openCalls(r.history), func(slot *model.Part) bool {
		id := keyOf((*slot).(model.ToolUse).Call)
		_, granted := approved[id]
		return !granted && r.memory.waiting(id) == wait{}
	})
	r.execute(ctx, calls, approved)
	if len(r.asks) == 0 {
		r.abandon(ctx)
		r.deliverActions(ctx)
	}
}

// abandon gives up the calls that the user has moved on from. No tool is running.
func (r *run) abandon(ctx context.Context) {
	for call, w := range r.memory.Waiting {
		if w.Task != nil && r.team != nil {
			r.team.cancel(ctx, *w.Task)
		}
		r.memory.wait(r, call, wait{})
	}
}

// execute runs calls side by side, and puts each result into the history.
func (r *run) execute(ctx context.Context, calls []*model.Part, approved map[string]model.Answer) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, slot := range calls {
		use := (*slot).(model.ToolUse)
		call, t := use.Call, r.tool(use.Call.Name)
		call.ID = keyOf(call)
		answer, granted := approved[call.ID]
		switch {
		case !jsonx.IsObject(call.Input): // there is nothing to approve: invoke answers with an error
		case call.Executor == model.ByClient:
			r.ask(model.Ask{Kind: model.ClientTool, Call: call})
			continue
		case t != nil && t.guarded && !granted && r.memory.waiting(call.ID).Pause == nil:
			r.ask(model.Ask{ID: approvalPrefix + call.ID, Kind: model.Approval, Call: call})
			continue
		case answer.Value != nil:
			call.Input, use.Call.Input = answer.Value, answer.Value
			r.emit(model.ToolInput{Call: call})
		}
		running.Go(contain.Func(func() {
			var result model.ToolResult
			err := contain.Call(func() (err error) {
				result, err = r.invoke(ctx, t, call)
				return err
			})
			if errors.Is(err, errPaused) || ctx.Err() != nil {
				return
			}
			if result.ID = call.ID; err != nil {
				result.Error = err.Error()
			}
			use.Result = &result
			*slot = use
			r.emit(result)
		}))
	}
}

func (r *run) invoke(ctx context.Context, t *tool, call model.ToolCallContext) (model.ToolResult, error) {
	if !jsonx.IsObject(call.Input) {
		const quoted = 2000
		return model.ToolResult{}, fmt.Errorf("the arguments are not a valid JSON object, so the tool was not run; call it again. They were: %s", shorten(jsonx.ToText(call.Input), quoted))
	}
	if t != nil {
		return t.run(ctx, r, call)
	}
	names := []string{}
	for _, t := range r.tools {
		names = append(names, r.names.shown(t.Name))
	}
	for _, t := range r.call.Tools {
		names = append(names, r.names.shown(t.Name))
	}
	return model.ToolResult{}, fmt.Errorf("there is no tool named %q%s", call.Name, config.Suggest(call.Name, names))
}

// keyOf returns the id by which the bridge's normalizer knows our call.
func keyOf(call model.ToolCallContext) string { return cmp.Or(call.Key, call.ID) }
