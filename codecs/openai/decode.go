package openai

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Decoder reads the chunks of one completion. The zero value is ready.
//
// Deprecated: this is the bridge's own plumbing. It serves model-backed agents.
type Decoder struct {
	chunk   jsonx.Object
	deltas  jsonx.Deltas
	calls   []string
	byIndex map[int64]string
	// whole says that the last call came in one piece.
	whole   bool
	reason  string
	refusal string
	usage   []model.Usage
	failure *model.Error
}

// Decode implements [codec.Decoder].
func (d *Decoder) Decode(data []byte, emit func(model.ChatEvent)) error {
	if string(data) == "[DONE]" {
		return nil
	}
	if d.chunk.Parse(data) != nil {
		return model.Errorf(model.BadReply, "a chunk is not a JSON object")
	}
	if said := d.chunk.Value("error"); said != nil {
		failure := jsonx.Parse(said)
		d.failure = &model.Error{Kind: model.AgentFailed, Said: cmp.Or(failure.String("message"), jsonx.ToText(said)), Code: failure.String("code")}
	}
	if d.chunk.Value("usage") != nil {
		usage := d.chunk.Object("usage")
		d.usage = []model.Usage{{
			Model: d.chunk.String("model"), Input: usage.Int("prompt_tokens"), Output: usage.Int("completion_tokens"), Total: usage.Int("total_tokens"),
			Reasoning: usage.Object("completion_tokens_details").Int("reasoning_tokens"), CacheRead: usage.Object("prompt_tokens_details").Int("cached_tokens"),
		}}
	}
	for _, choice := range d.chunk.Objects("choices") {
		if choice.Int("index") == 0 {
			d.delta(choice.Object("delta"), emit)
			d.reason = cmp.Or(strings.ToLower(choice.String("finish_reason")), d.reason)
		}
	}
	return nil
}

// Compatible servers have two names for reasoning. Some want it back, under the one that they used.
var reasoningFields = []*model.Extra{
	codec.Extra(kind, []byte(`{"field":"reasoning_content"}`)),
	codec.Extra(kind, []byte(`{"field":"reasoning"}`)),
}

func (d *Decoder) delta(delta *jsonx.Object, emit func(model.ChatEvent)) {
	for i, field := range [...]string{"reasoning_content", "reasoning"} {
		if text := d.deltas.Member(delta, field, field); text != "" {
			emit(model.TextDelta{Text: text, Reasoning: true, Extra: reasoningFields[i]})
			break
		}
	}
	if text := d.deltas.Member(delta, "content", "content"); text != "" {
		emit(model.TextDelta{Text: text})
	}
	for _, part := range delta.Objects("content") {
		d.part(part, emit)
	}
	d.refusal += delta.String("refusal")
	for _, call := range delta.Objects("tool_calls") {
		index, id, function := call.Int("index"), call.String("id"), call.Object("function")
		// Some servers give every call the same index, some give none an id, and some do both.
		whole := isWholeCall(function)
		if known := d.byIndex[index]; known == "" || id != "" && id != known && function.String("name") != "" || id == "" && whole && d.whole {
			d.whole = whole
			if d.byIndex == nil {
				d.byIndex = map[int64]string{}
			}
			id = cmp.Or(id, "call_"+strconv.Itoa(len(d.calls)))
			d.byIndex[index], d.calls = id, append(d.calls, id)
			start := model.ToolCallContext{ID: id, Name: function.String("name"), Executor: model.ByClient}
			if signed := call.Value("extra_content"); signed != nil { // Gemini's thought signature
				start.Extra = codec.Extra(kind, jsonx.Open(nil).Raw("extra_content", signed).Close())
			}
			emit(model.ToolStart{Call: start})
		}
		id = d.byIndex[index]
		if text := d.deltas.Member(function, "arguments", id); text != "" {
			emit(model.ToolInputDelta{ID: id, Text: text})
		} else if object := function.Peek("arguments"); jsonx.IsObject(object) { // Mistral may send them so
			emit(model.ToolInputDelta{ID: id, Text: string(object)})
		}
	}
}

func isWholeCall(function *jsonx.Object) bool {
	if function.String("name") == "" {
		return false
	}
	arguments := []byte(jsonx.ToText(function.Peek("arguments")))
	return jsonx.IsObject(arguments) && jsonx.Valid(arguments)
}

// wholeReasons say that a reply is complete. Gateways pass on the word of the server behind them.
var wholeReasons = []string{stop, toolCalls, "eos", "eos_token", "stop_sequence", "end_turn", "tool_use"}

var thinkingPart = codec.Extra(kind, []byte(`{"field":"thinking"}`))

// part reads one item of content that is an array, as Mistral's is when its model reasons.
func (d *Decoder) part(part *jsonx.Object, emit func(model.ChatEvent)) {
	switch partType := part.String("type"); partType {
	case "text":
		emit(model.TextDelta{Text: d.deltas.Member(part, "text", "content")})
	case "thinking":
		pieces := []string{part.String("thinking")}
		for _, piece := range part.Objects("thinking") {
			pieces = append(pieces, d.deltas.Member(piece, "text", "thinking"))
		}
		emit(model.TextDelta{Text: strings.Join(pieces, ""), Reasoning: true, Extra: thinkingPart})
	default:
		emit(codec.Lost("content of the type " + partType))
	}
}

// Finish implements [codec.Decoder]. It always emits an End.
func (d *Decoder) Finish(emit func(model.ChatEvent)) {
	end := model.End{Outcome: model.Failed, Err: d.failure, Usage: d.usage}
	switch {
	case d.failure != nil:
	case d.reason == "":
		end.Err = model.Errorf(model.BadReply, "its reply was cut off before the end")
	case d.reason == length || d.reason == "model_length":
		end.Err = model.Errorf(model.Truncated, "the model ran out of tokens before the end of its reply")
	case d.reason == contentFilter || d.refusal != "":
		end.Err = &model.Error{Kind: model.Refused, Detail: "the model, or its content filter, would not answer", Said: d.refusal}
	case !slices.Contains(wholeReasons, d.reason):
		end.Err = &model.Error{Kind: model.BadReply, Detail: "the model stopped before the end of its reply", Said: d.reason}
	default:
		end.Outcome = model.Finished
		for _, id := range d.calls {
			emit(model.ToolInput{Call: model.ToolCallContext{ID: id}})
		}
	}
	emit(end)
}
