package aisdk

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"iter"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// read decodes a reply of any version.
func read(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		_, events := sniff(r, limit, new(decoder))
		events(yield)
	}
}

// sniff waits for the start of a reply, and returns its version (zero if it has no
// content) and its events. A v4 line has a code of one character before its colon,
// and no field of a server-sent event is that short.
func sniff(r io.Reader, limit int, d *decoder) (version, iter.Seq2[model.ChatEvent, error]) {
	const enough = 64
	head := bufio.NewReaderSize(r, enough)
	var found version
	for n := 1; n <= enough && found == 0; n++ {
		start, err := head.Peek(n)
		if start = bytes.TrimLeft(start, "\uFEFF\r\n"); len(start) >= 2 && start[0] != "\uFEFF"[0] {
			if found = v5; start[1] == ':' && start[0] != ':' {
				return v4, codec.Decode(frame.NewLines(head, limit).Next, &decoderV4{})
			}
		}
		if err != nil {
			// Peek hands an error over only once.
			return 0, codec.Decode(func() ([]byte, error) { return nil, err }, d)
		}
	}
	return found, codec.Decode(frame.NewEvents(head, limit).Next, d)
}

// A decoder reads the UI Message Stream.
type decoder struct {
	reply
	chunk                jsonx.Object
	lastType, lastID     string
	texts, thoughts      jsonx.Deltas
	openTexts            []model.TextEnd
	begun, stepOpen, any bool
	// dialect is the agent's, once it is known. With plain, none is looked for.
	dialect string
	plain   bool
}

var _ codec.Decoder = (*decoder)(nil)

func (d *decoder) Decode(data []byte, emit func(model.ChatEvent)) error {
	if d.ended {
		return nil // a stock server goes on after an error, but no client reads on
	}
	if string(bytes.TrimSpace(data)) == "[DONE]" {
		d.finish(emit)
		return nil
	}
	if err := d.chunk.Parse(data); err != nil {
		return model.Errorf(model.BadReply, "it sent a chunk that is %v", err)
	}
	kind := d.chunk.Intern("type", &d.lastType)
	if !d.any && kind != "start" {
		if err := codec.CheckOpening(protocol, data); err != nil {
			return err
		}
	}
	d.any = true
	switch kind {
	case "":
		return model.Errorf(model.BadReply, "it sent a chunk with no type, so it does not speak the AI SDK's UI Message Stream")
	case "text-delta", "reasoning-delta", "text-start", "reasoning-start", "text-end", "reasoning-end":
		d.text(kind, emit)
	case "tool-input-start", "tool-input-delta", "tool-input-available", "tool-input-error",
		"tool-output-available", "tool-output-error", "tool-output-denied", "tool-approval-request", "tool-approval-response":
		d.tool(kind, data, emit)
	case "start", "start-step", "finish-step", "reset-step", "message-metadata", "finish", "abort", "error":
		d.control(kind, data, emit)
	case "file":
		file := codec.FileAt(d.chunk.String("url"), d.chunk.String("mediaType"))
		noted, extra := d.rest(emit)
		file.Extra = extra
		d.file(file, noted, emit)
	case "source-url", "source-document":
		source := readSource(&d.chunk, "sourceId")
		_, source.Extra = d.rest(emit)
		emit(source)
	default:
		if name, ok := strings.CutPrefix(kind, "data-"); ok {
			part := readData(name, &d.chunk)
			_, part.Extra = d.rest(emit)
			d.data(part, emit)
			if !d.plain {
				d.mastra(part, emit)
			}
		} else {
			emit(rawChunk(kind, data))
		}
	}
	return nil
}

// Finish ends a stream that lacks its [DONE]. Without a finish chunk it was cut.
func (d *decoder) Finish(emit func(model.ChatEvent)) {
	switch {
	case d.finished:
		d.finish(emit)
	case !d.any && !d.ended:
		emit(model.End{Outcome: model.Failed, Err: model.Errorf(model.BadReply, "its reply holds no AI SDK stream")})
	}
}

func (d *decoder) text(kind string, emit func(model.ChatEvent)) {
	id, reasoning := d.chunk.Intern("id", &d.lastID), kind[0] == 'r'
	if strings.HasPrefix(id, ownID) {
		return // the wording of an ask, which has a data part too
	}
	end := model.TextEnd{ID: id, Reasoning: reasoning}
	switch {
	case strings.HasSuffix(kind, "-delta"):
		deltas := &d.texts
		if reasoning {
			deltas = &d.thoughts
		}
		if value := d.chunk.Peek("delta"); len(value) == 0 || value[0] != '"' {
			emit(codec.Malformed(kind + " has no delta"))
			return
		}
		delta := model.TextDelta{ID: id, Reasoning: reasoning, Text: deltas.Member(&d.chunk, "delta", id)}
		_, delta.Extra = d.rest(emit)
		emit(delta)
	case strings.HasSuffix(kind, "-start"):
		noted, extra := d.rest(emit)
		d.openTexts, d.finished = append(d.openTexts, end), false
		emit(model.TextStart{ID: id, Reasoning: reasoning, Subagent: noted.Subagent, Extra: extra})
	default:
		d.openTexts = remove(d.openTexts, end)
		_, end.Extra = d.rest(emit)
		emit(end)
	}
}

func (d *decoder) control(kind string, data []byte, emit func(model.ChatEvent)) {
	metadata := d.chunk.Value("messageMetadata")
	if d.dialect == "" && !d.plain && isPydantic(metadata) {
		d.dialect = pydanticDialect
	}
	switch kind {
	case "start":
		// Each stream that a server merges into its reply may have a start and a finish.
		if d.finished = false; !d.begun {
			accepted := model.Accepted{MessageID: d.chunk.String("messageId")}
			_, accepted.Extra = d.rest(emit)
			d.begun = true
			emit(accepted)
		}
	case "start-step":
		_, extra := d.rest(emit)
		d.finished, d.stepOpen = false, true
		emit(model.StepStart{Extra: extra})
	case "finish-step":
		if _, extra := d.rest(emit); d.stepOpen {
			d.stepOpen = false
			emit(model.StepEnd{Extra: extra})
		}
	case "reset-step":
		d.resetStep(emit)
		emit(rawChunk(kind, data))
	case "finish":
		d.finished = true
		d.reason, _ = jsonx.Unquote(d.chunk.Peek("finishReason"))
		_, d.end.Extra = d.rest(emit)
	case "abort":
		_, d.end.Extra = d.rest(emit)
		d.stop(model.Cancelled, nil, emit)
	case "error":
		d.end.Extra = nil
		d.stop(model.Failed, &model.Error{Kind: model.AgentFailed, Said: jsonx.ToText(d.chunk.Value("errorText"))}, emit)
	}
	if metadata != nil && !d.ended {
		d.metadata(metadata, emit)
	}
}

// resetStep closes what a retried step had open. Only a v7 client takes it back.
func (d *decoder) resetStep(emit func(model.ChatEvent)) {
	for _, end := range d.openTexts {
		emit(end)
	}
	d.openTexts = nil
	for _, call := range d.order {
		if !call.settled {
			d.withdraw(call, emit)
			d.result(model.ToolResult{ID: call.id, Error: "The step was retried."}, emit)
		}
	}
	emit(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "the output that a reset-step takes back"})
}

// optionalFields are those that clients refuse to take as null, which is what
// servers in other languages write for an absent value.
var optionalFields = []string{
	"providerMetadata", "providerExecuted", "dynamic", "title", "toolMetadata", "inputEncoding",
	"citations", "signature", "isAutomatic", "reason", "finishReason",
}

// rest returns our notes on the chunk, and the members that nobody has read.
func (d *decoder) rest(emit func(model.ChatEvent)) (notes, *model.Extra) {
	if d.chunk.Rest() == nil {
		return notes{}, nil
	}
	for _, name := range optionalFields {
		if jsonx.IsNull(d.chunk.Peek(name)) {
			d.chunk.Skip(name)
		}
	}
	if metadata := d.chunk.Peek("providerMetadata"); !jsonx.IsNull(metadata) && !twoLevels(metadata) {
		emit(codec.Malformed("the providerMetadata of a " + d.lastType + " is not an object of objects"))
		d.chunk.Skip("providerMetadata")
	}
	noted, rest := takeNotes(d.chunk.Rest(), "providerMetadata")
	return noted, codec.Extra(protocol, rest)
}

func twoLevels(metadata []byte) bool {
	var providers map[string]model.JSON
	if jsonx.Unmarshal(metadata, &providers) != nil {
		return false
	}
	for _, value := range providers {
		if !jsonx.IsObject(value) {
			return false
		}
	}
	return true
}

// takeNotes removes our notes from the provider metadata in one member of an object.
func takeNotes(object []byte, member string) (noted notes, rest []byte) {
	o := jsonx.Parse(object)
	metadata := o.Object(member)
	if jsonx.Unmarshal(metadata.Raw(namespace), &noted) != nil {
		return notes{}, object
	}
	others, rest := metadata.Rest(), o.Rest()
	if others == nil {
		return noted, rest
	}
	return noted, jsonx.Open(nil).Raw(member, others).Merge(rest).Close()
}

func readSource(o *jsonx.Object, id string) model.Source {
	return model.Source{ID: o.String(id), Title: o.String("title"), URL: o.String("url"), MediaType: o.String("mediaType"), Filename: o.String("filename")}
}

func readData(name string, o *jsonx.Object) model.Data {
	return model.Data{Name: cmp.Or(name, unnamedData), ID: o.String("id"), Value: orNull(o.Raw("data")), Transient: o.Bool("transient")}
}

func rawChunk(kind string, data []byte) model.Raw {
	return model.Raw{Protocol: protocol, Name: kind, Value: bytes.Clone(data)}
}
