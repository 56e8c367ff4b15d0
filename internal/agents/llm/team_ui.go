package llm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// surfacePrefix goes before the ids of a task's surfaces. It keeps tasks apart, and leads an action back.
func surfacePrefix(thread string) string { return thread + "." }

// rendererFor says that the client draws even if it does not, since the parent's thread then adds the Markdown and the form.
func rendererFor(client model.Renderer, thread string) model.Renderer {
	renderer := model.Renderer{Version: model.UI10, Catalogs: client.Catalogs}
	if client.Version == model.UI09 {
		renderer.Version = model.UI09
	}
	var all map[string]model.JSON
	_ = jsonx.Unmarshal(client.DataModels, &all) // what is no object has no surfaces
	theirs := map[string]model.JSON{}
	for id, data := range all {
		if id, ok := strings.CutPrefix(id, surfacePrefix(thread)); ok {
			theirs[id] = data
		}
	}
	if len(theirs) > 0 {
		renderer.DataModels = jsonx.Marshal(theirs)
	}
	return renderer
}

// draw makes a change to a task's surface in the parent's thread too.
func (r *run) draw(surface model.Surface, task bridge.Request) {
	r.memory.addDrawer(r, bridge.ThreadKey{Principal: task.Principal, Agent: task.Agent, ID: task.ThreadID})
	r.emit(model.Data{Name: model.UIData, Value: a2ui.Move(surface.Change, "", surfacePrefix(task.ThreadID))})
}

// deliverActions gives what the user has done on a task's surface to the thread that drew it.
// That is a step with a call of delegate_task, so that the model reads the outcome as any other.
func (r *run) deliverActions(ctx context.Context) {
	if len(r.call.New) == 0 || r.team == nil {
		return
	}
	s, sent := &step{run: r}, r.call.New[len(r.call.New)-1].UI()
	r.actions = map[string]model.JSON{}
	for _, thread := range r.memory.Drawers {
		action := a2ui.Move(sent, surfacePrefix(thread.ID), "")
		if action == nil {
			continue
		}
		s.take(model.ToolStart{Call: model.ToolCallContext{Name: delegateTool}})
		call := s.calls[len(s.calls)-1]
		call.Input = jsonx.Open(nil).String("agent_name", thread.Agent).String("task", "Handle the user's action on your surface.").Close()
		r.actions[call.ID] = action
		r.memory.wait(r, call.ID, wait{Task: &thread})
	}
	if s.begun {
		r.act(ctx, s.message())
	}
}

// A viewer answers side calls: the leader's own servers, or a sub-agent under its own policy.
type viewer func(context.Context, model.SideCall) (model.JSON, error)

// Side lets the views of sub-agents reach their servers too.
func (l leader) Side(ctx context.Context, call model.SideCall) (model.JSON, error) {
	if err := l.wait(ctx); err != nil {
		return nil, err
	}
	call.Native = nil // it would pass an AG-UI agent's policy by
	viewers := []viewer{l.agent.Side}
	for _, name := range l.names {
		viewers = append(viewers, func(ctx context.Context, call model.SideCall) (model.JSON, error) {
			return l.server.Bridge.Side(ctx, name, call)
		})
	}
	if member, ok := strings.CutSuffix(call.Method, "/list"); ok {
		return listAll(ctx, call, member, viewers), nil
	}
	if call.Server == "" && call.Method == "tools/call" {
		name := jsonx.Parse(call.Params).String("name")
		owners := slices.DeleteFunc(slices.Clone(viewers), func(v viewer) bool {
			listed, _ := v(ctx, model.SideCall{Method: "tools/list", Header: call.Header, Permit: call.Permit})
			return !slices.ContainsFunc(jsonx.Parse(listed).Objects("tools"), func(tool *jsonx.Object) bool { return tool.String("name") == name })
		})
		if len(owners) > 1 {
			return nil, model.Errorf(model.Invalid, "several servers have a tool for views named %q, so the request must name one", name)
		} else if len(owners) == 1 {
			viewers = owners
		}
	}
	return firstAnswer(ctx, call, viewers)
}

// firstAnswer passes over a viewer that does not have what is asked for. Only a tool's call is not tried again after another failure.
func firstAnswer(ctx context.Context, call model.SideCall, viewers []viewer) (model.JSON, error) {
	var missing, failure error
	for _, v := range viewers {
		result, err := v(ctx, call)
		switch {
		case err == nil:
			return result, nil
		case model.AsError(err, model.AgentFailed).Kind == model.NotFound:
			missing = cmp.Or(missing, err)
		case call.Method == "tools/call":
			return nil, err
		default:
			failure = cmp.Or(failure, err)
		}
	}
	return nil, cmp.Or(failure, missing)
}

// listAll joins the lists of those viewers that give one.
func listAll(ctx context.Context, call model.SideCall, member string, viewers []viewer) model.JSON {
	var items [][]byte
	for _, v := range viewers {
		listed, _ := v(ctx, call)
		for _, item := range jsonx.Parse(listed).Objects(member) {
			items = append(items, item.Rest())
		}
	}
	return jsonx.Open(nil).Array(member, items).Close()
}
