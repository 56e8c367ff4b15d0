package openai

import (
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// An encoder writes a run as the chunks of a completion.
type encoder struct {
	reply
	model     string
	created   int64
	withUsage bool
	head      []byte // what every chunk begins with
}

func (e *encoder) Encode(dst []byte, event model.ChatEvent) []byte {
	content, reasoning := e.take(event)
	switch {
	case content != "":
		dst = e.delta(dst, jsonx.Open(nil).String("content", content).Close(), "")
	case reasoning != "":
		dst = e.delta(dst, jsonx.Open(nil).String("reasoning_content", reasoning).Close(), "")
	}
	switch event.(type) {
	case model.RunStart:
		head := jsonx.Open([]byte("data: ")).String("id", e.id()).String("object", "chat.completion.chunk").
			Raw("created", jsonx.Marshal(e.created)).String("model", e.model).Close()
		e.head = head[:len(head)-1]
		return e.delta(dst, []byte(`{"role":"assistant","content":""}`), "")
	case model.End:
		return e.close(dst)
	default:
		return dst
	}
}

func (e *encoder) delta(dst, delta []byte, reason string) []byte {
	dst = append(append(append(dst, e.head...), `,"choices":[{"index":0,"delta":`...), delta...)
	if reason == "" {
		return append(dst, ",\"finish_reason\":null}]}\n\n"...)
	}
	return append(jsonx.AppendQuote(append(dst, `,"finish_reason":`...), reason), "}]}\n\n"...)
}

func (e *encoder) close(dst []byte) []byte {
	reason, failure := e.outcome()
	if failure != nil {
		return append(append(append(dst, "data: "...), writeError(failure)...), "\n\n"...)
	}
	for i, call := range e.calls {
		index := jsonx.Open(nil).Raw("index", jsonx.Marshal(i)).Merge(writeCall(call))
		dst = e.delta(dst, jsonx.Open(nil).Array("tool_calls", [][]byte{index.Close()}).Close(), "")
	}
	dst = e.delta(dst, []byte(`{}`), reason)
	if e.withUsage {
		dst = append(append(append(append(dst, e.head...), `,"choices":[],"usage":`...), jsonx.Marshal(e.usage())...), "}\n\n"...)
	}
	return append(dst, "data: [DONE]\n\n"...)
}

// whole writes a run as one completion.
func (e *encoder) whole(events []model.ChatEvent) ([]byte, *model.Error) {
	content, reasoning := e.read(events)
	reason, failure := e.outcome()
	if failure != nil {
		return nil, failure
	}
	message := object{"role": "assistant", "content": content, "refusal": nil}
	if reasoning != "" {
		message["reasoning_content"] = reasoning
	}
	var calls []model.JSON
	for _, call := range e.calls {
		calls = append(calls, writeCall(call))
	}
	if calls != nil {
		if message["tool_calls"] = calls; content == "" {
			message["content"] = nil
		}
	}
	return jsonx.Marshal(object{
		"id": e.id(), "object": "chat.completion", "created": e.created, "model": e.model, "usage": e.usage(),
		"choices": []object{{"index": 0, "message": message, "finish_reason": reason, "logprobs": nil}},
	}), nil
}

func writeCall(call model.ToolCallContext) []byte {
	function := jsonx.Open(nil).String("name", call.Label()).String("arguments", string(call.Input))
	return jsonx.Open(nil).String("id", call.ID).String("type", "function").Raw("function", function.Close()).Close()
}

func writeError(failure *model.Error) []byte {
	class := "invalid_request_error"
	if failure.HTTPStatus() >= 500 {
		class = "server_error"
	}
	return jsonx.Marshal(object{"error": object{"message": failure.Error(), "type": class, "param": nil, "code": failure.Kind}})
}
