package aisdk

import (
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A reply is what the decoders of both protocols remember of a stream.
type reply struct {
	calls  map[string]*seenCall
	order  []*seenCall
	inputs jsonx.Deltas
	// described is the approval that the last data-ask told of.
	described model.Ask
	asked     bool
	// asksInTurn says that the agent pauses at one call, and has yet to come to those after it.
	asksInTurn bool

	end    model.End
	reason string
	// finished says that the stream may stop here. Data can follow a finish chunk,
	// so the run ends only with the stream.
	finished, ended bool
}

type seenCall struct {
	id       string
	approval *model.Ask
	files    []model.File // they come before the result that they belong to

	agents, complete, reopened, invalid, settled bool
}

func (r *reply) call(id string) *seenCall {
	call := r.calls[id]
	if call == nil {
		if r.calls == nil {
			r.calls = map[string]*seenCall{}
		}
		call = &seenCall{id: id}
		r.calls[id], r.order = call, append(r.order, call)
	}
	return call
}

func (r *reply) inputDelta(id string, chunk *jsonx.Object, member string, emit func(model.ChatEvent)) {
	if !r.call(id).reopened {
		emit(model.ToolInputDelta{ID: id, Text: r.inputs.Member(chunk, member, id)})
	}
}

func (r *reply) result(result model.ToolResult, emit func(model.ChatEvent)) {
	call := r.call(result.ID)
	if result.Error == parkedText {
		call.agents = true
		return
	}
	r.withdraw(call, emit)
	result.Files, call.files, call.settled = call.files, nil, true
	emit(result)
}

// withdraw takes back an approval that the agent has settled by itself.
func (r *reply) withdraw(call *seenCall, emit func(model.ChatEvent)) {
	if call.approval != nil {
		emit(model.Withdrawn{ID: call.approval.ID})
		call.approval = nil
	}
}

func (r *reply) file(file model.File, noted notes, emit func(model.ChatEvent)) {
	file.Name, file.Subagent = noted.Filename, noted.Subagent
	if noted.ToolCallID == "" {
		emit(file)
		return
	}
	call := r.call(noted.ToolCallID)
	call.files = append(call.files, file)
}

func (r *reply) data(data model.Data, emit func(model.ChatEvent)) {
	switch event := readOwnData(data).(type) {
	case nil:
		emit(data)
	case model.Asked:
		if event.Ask.Kind == model.Approval && event.Ask.Call.ID != "" {
			r.described = event.Ask
		} else {
			r.asked = true
			emit(event)
		}
	default:
		emit(event)
	}
}

func (r *reply) metadata(value []byte, emit func(model.ChatEvent)) {
	var ours ending
	if jsonx.Unmarshal(jsonx.Parse(value).Peek(namespace), &ours) == nil {
		r.end.Result, r.end.Awaiting = ours.Result, ours.Awaiting
		for _, usage := range ours.Usage {
			r.end.Usage = append(r.end.Usage, model.Usage(usage))
		}
		return
	}
	if usage := usageIn(value); usage != nil {
		r.end.Usage = usage
	}
	if jsonx.IsObject(value) {
		emit(model.Metadata{Value: value})
	} else {
		emit(codec.Lost("message metadata that is not an object"))
	}
}

// finish ends a stream that stopped by itself.
func (r *reply) finish(emit func(model.ChatEvent)) {
	switch r.reason {
	case "length":
		r.stop(model.Failed, model.Errorf(model.Truncated, "its answer was cut off at the model's token limit"), emit)
	case "content-filter":
		r.stop(model.Failed, model.Errorf(model.Refused, "its answer was stopped by a content filter"), emit)
	case "error":
		r.stop(model.Failed, model.Errorf(model.AgentFailed, "its model stopped with an error"), emit)
	case "interrupted":
		r.stop(model.Cancelled, nil, emit)
	default:
		r.askClient(emit)
		r.stop(model.Finished, nil, emit)
	}
}

// askClient names the client's calls in a paused run. An AI SDK agent finishes its
// own before it pauses, whereas the normalizer would take them to be running.
func (r *reply) askClient(emit func(model.ChatEvent)) {
	if r.ended || r.asksInTurn || !r.asked && !slices.ContainsFunc(r.order, func(c *seenCall) bool { return c.approval != nil }) {
		return
	}
	for _, call := range r.order {
		if call.complete && !call.settled && !call.agents && call.approval == nil {
			emit(model.Asked{Ask: model.Ask{Kind: model.ClientTool, Call: model.ToolCallContext{ID: call.id}}})
		}
	}
}

func (r *reply) stop(outcome model.Outcome, err *model.Error, emit func(model.ChatEvent)) {
	if !r.ended {
		r.ended, r.end.Outcome, r.end.Err = true, outcome, err
		emit(r.end)
	}
}

func remove[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
