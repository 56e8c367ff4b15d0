package a2a

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// An encoder writes a task's updates as the event stream that answers one request.
type encoder struct {
	*task
	reply
	// historyLength bounds the history of the task that opens each run.
	historyLength *int
	// onlyNews leaves the artifacts of earlier runs out of that task, for a client that would show them again.
	onlyNews bool
	// unseen counts the events to come that the client gets only as part of that task.
	unseen int
	joined bool
	out    []byte
}

// A reply is how the responses to one request are written.
type reply struct {
	id     model.JSON
	legacy bool
	// rest says that the binding is HTTP+JSON, in which a result has no envelope.
	rest bool
}

func newEncoder(to reply, report func(model.Report)) *encoder {
	e := &encoder{task: newTask(report), reply: to}
	e.send = e.write
	return e
}

// joinAfter makes the stream open with the task as it stands after n events.
func (e *encoder) joinAfter(n int) {
	e.unseen, e.joined, e.send = n, true, nil
}

// Encode opens each run with the task as it stands, and goes on with updates.
func (e *encoder) Encode(dst []byte, event model.ChatEvent) []byte {
	e.out = dst
	e.add(event)
	switch _, accepted := event.(model.Accepted); {
	case e.unseen > 1:
		e.unseen--
	case e.unseen == 1, accepted && !e.joined:
		e.unseen, e.send = 0, e.write
		opening := e.snapshot(e.historyLength)
		if e.onlyNews {
			opening.Artifacts = nil
		}
		e.write(opening)
	case accepted:
		e.update(e.status, nil)
	}
	dst, e.out = e.out, nil
	return dst
}

func (e *encoder) write(event a2a.Event) {
	out, err := e.appendEvent(append(e.out, "data: "...), event)
	if out = append(out, "\n\n"...); err != nil {
		e.report(codec.Lost("content that is nested too deeply"))
		return
	}
	e.out = out
}

// appendEvent appends the response that holds an event.
func (r reply) appendEvent(dst []byte, event a2a.Event) ([]byte, error) {
	var result []byte
	var err error
	if r.legacy {
		result, err = json.Marshal(legacyEvent(event))
	} else {
		result, err = a2a.StreamResponse{Event: event}.MarshalJSON()
	}
	if r.rest {
		return jsonx.AppendValue(dst, result), err
	}
	return r.open(dst).Raw("result", result).Close(), err
}

func (r reply) open(dst []byte) jsonx.Builder {
	return jsonx.Open(dst).String("jsonrpc", "2.0").Raw("id", orNull(r.id))
}

// add takes the next event of the turn's log.
func (t *task) add(event model.ChatEvent) {
	t.announce(event)
	switch e := event.(type) {
	case model.RunStart:
		t.begin(e)
	case model.Accepted:
		t.status.State = a2a.TaskStateWorking
		t.setMetadata(with(nil, noteKey, jsonx.Marshal(note{ID: e.MessageID, Native: nativeOf(e.Extra)})))
	case model.TextStart:
		t.startText(e)
	case model.TextDelta:
		t.addText(t.texts[e.ID], e.Text, e.Extra, false)
	case model.TextEnd:
		t.addText(t.texts[e.ID], "", e.Extra, true)
		delete(t.texts, e.ID)
	case model.ToolStart:
		t.calls[e.Call.ID], t.unsaid = &outgoingCall{name: toolName(e.Call)}, &e.Call
	case model.ToolInputDelta:
		t.addInput(e)
	case model.ToolInput:
		t.calls[e.Call.ID] = &outgoingCall{name: toolName(e.Call)}
		t.tell(callPart(e.Call))
	case model.ToolResult:
		if call := t.calls[e.ID]; call != nil { // or it is late, and belongs to a task that is over
			t.tell(resultPart(call.name, e, note{}))
		}
		if e.View != nil {
			t.report(codec.LostView)
		}
	case model.File:
		t.addFile(e)
	case model.Data:
		t.addData(e)
	case model.Surface:
		if messages := a2ui.Messages(e, false); messages != nil {
			t.addPart("surface", uiPart(messages), nil)
		}
	case model.Metadata:
		t.addMetadata(e)
	case model.End:
		t.end(e)
	default:
		if n, ok := sideNote(event); ok {
			t.tell(n.part())
		}
	}
}

type outgoingCall struct {
	name  string
	input series
}

// announce tells of a call's start, unless the call is about to come whole.
func (t *task) announce(next model.ChatEvent) {
	call := t.unsaid
	if call == nil {
		return
	}
	t.unsaid = nil
	if input, ok := next.(model.ToolInput); !ok || input.Call.ID != call.ID {
		n := callNote(*call)
		n.Type, n.ID, n.Name = noteToolStart, call.ID, call.Name
		t.tell(n.part())
	}
}

func (t *task) addInput(delta model.ToolInputDelta) {
	input := &t.calls[delta.ID].input
	piece := note{Type: noteToolInput, ID: delta.ID, Text: delta.Text, Offset: input.body.Len()}
	t.tellPiece(input, delta.Text, piece.part(), func() *a2a.Part {
		return note{Type: noteToolInput, ID: delta.ID, Text: input.body.String()}.part()
	})
}

// outgoing is a text on its way to the client: the answer in an artifact, or reasoning.
type outgoing struct {
	model.TextStart
	slot     *slot
	thoughts series
	question bool
	// restarts says that the client must drop what it has of the text.
	restarts, ended bool
}

func (t *task) startText(start model.TextStart) {
	key := textKey{start.Key, start.Reasoning}
	text := &outgoing{TextStart: start, question: keptIn(start.Extra).Question}
	if earlier := t.byKey[key]; start.Replaces && len(earlier) > 0 {
		for _, gone := range earlier[1:] {
			gone.restarts = true
			t.addText(gone, "", nil, true)
		}
		text, t.byKey[key] = earlier[0], nil
		text.restarts = true
	}
	t.texts[start.ID], t.byKey[key] = text, append(t.byKey[key], text)
}

func (t *task) addText(text *outgoing, chunk string, extra *model.Extra, last bool) {
	restarts := text.restarts
	text.restarts, text.ended = false, last
	switch {
	case text.question:
		t.waiting.WriteString(chunk)
	case text.Reasoning:
		t.addThought(text, chunk, extra, restarts)
	case text.slot == nil && chunk == "":
	case text.slot == nil:
		text.slot = t.place(text.ID, textPart(chunk, extra), text.Extra)
		text.slot.body = new(strings.Builder)
		text.slot.body.WriteString(chunk)
		in := text.slot.in
		in.head.Metadata = note{Subagent: text.Subagent, Native: nativeOf(text.Extra)}.addTo(in.head.Metadata)
		t.sendPart(in, text.slot.part, len(in.slots) == 1, false)
	case restarts:
		text.slot.body.Reset()
		text.slot.body.WriteString(chunk)
		t.sendWhole(text.slot.in, last)
	default:
		text.slot.body.WriteString(chunk)
		t.sendPart(text.slot.in, textPart(chunk, extra), false, last)
	}
}

func textPart(text string, extra *model.Extra) *a2a.Part {
	if extra == nil {
		return a2a.NewTextPart(text)
	}
	return dress(a2a.NewTextPart(text), note{}, extra)
}

func (t *task) addThought(text *outgoing, chunk string, extra *model.Extra, restarts bool) {
	thought := func(chunk string, offset int, extra *model.Extra) *a2a.Part {
		n := note{ID: text.ID, Offset: offset, Last: text.ended}
		if offset == 0 {
			n.Subagent, extra = text.Subagent, cmp.Or(extra, text.Extra)
		}
		part := dress(a2a.NewTextPart(chunk), n, extra)
		part.SetMeta(adkThought, true)
		return part
	}
	body := &text.thoughts.body
	if restarts {
		body.Reset()
	} else if body.Len() == 0 && chunk == "" && extra == nil && text.Extra == nil {
		return
	}
	t.tellPiece(&text.thoughts, chunk, thought(chunk, body.Len(), extra), func() *a2a.Part { return thought(body.String(), 0, nil) })
}

// addPart sends a file or data as an artifact.
func (t *task) addPart(what string, part *a2a.Part, extra *model.Extra) *slot {
	added := t.place(what+"-"+strconv.Itoa(len(t.artifacts)+1), part, extra)
	t.sendPart(added.in, part, len(added.in.slots) == 1, keptIn(extra).Artifact == nil)
	return added
}

func (t *task) addFile(file model.File) {
	if part := partOf(file); part != nil {
		t.addPart("file", part, file.Extra)
	} else {
		t.report(codec.Lost("a file whose content is not Base64"))
	}
}

func (t *task) addData(data model.Data) {
	key, part := [2]string{data.Name, data.ID}, partOf(data)
	switch earlier := t.data[key]; {
	case data.Name == model.SessionData: // in a message, some clients would show it as the answer
		t.addMetadata(model.Metadata{Value: jsonx.Open(nil).Raw(model.SessionData, data.Value).Close()})
	case data.Transient:
		t.tell(part)
	case earlier != nil && data.ID != "":
		earlier.part = part
		t.sendWhole(earlier.in, len(earlier.in.slots) == 1)
	default:
		t.data[key] = t.addPart("data", part, data.Extra)
	}
}

// addMetadata merges into the task's, unless the keys would be taken for the codec's own.
func (t *task) addMetadata(metadata model.Metadata) {
	keys := members(metadata.Value)
	if len(keys) == 0 || len(foreign(keys)) < len(keys) {
		n, _ := sideNote(metadata)
		t.tell(n.part())
		return
	}
	t.setMetadata(keys)
	t.update(a2a.TaskStatus{State: a2a.TaskStateWorking}, keys)
}
